"""How tables are related: their columns, keys, times and links. A model stores this, and no row."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self

Kind = Literal["number", "date", "category", "text"]
"""What a column holds. Keys and links are categories, and true and false are the numbers 1 and 0."""

EXAMPLES = ""
"""The name under which the examples count as one more table. No real table has an empty name."""


@dataclass(frozen=True)
class TableSchema:
    """The columns of one table, and the roles that some of them have."""

    columns: dict[str, Kind]
    """Every column, including the key, the time and the links."""
    key: str | None = None
    time: str | None = None
    """The date column that says when a row became known. For the examples, it is the cut-off."""
    links: dict[str, str] = field(default_factory=dict)
    """For each column that holds keys of a table, the name of that table."""
    whole_days: tuple[str, ...] = ()
    """The date columns that have no times of day. Such a date has passed only at the end of its day."""
    known_ahead: tuple[str, ...] = ()
    """The date columns, such as a due date, that can be read while they still lie in the future."""
    formats: dict[str, dict[str, Any]] = field(default_factory=dict)
    """How columns were written, such as the order of day and month. Only the readers of tables use this."""

    def has_role(self, column: str) -> bool:
        """Return whether a column is the key, the time or a link, by which rows are found."""
        return column in (self.key, self.time) or column in self.links

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        lists = {name: tuple(stored[name]) for name in ("whole_days", "known_ahead")}
        return cls(**{**stored, **lists})


@dataclass(frozen=True)
class Schema:
    """The tables of a database, and the examples that are described by them."""

    tables: dict[str, TableSchema]
    examples: TableSchema
    """The examples' keys are its `links`, and their cut-off is its `time`, if they have one."""

    def __getitem__(self, table: str) -> TableSchema:
        return self.examples if table == EXAMPLES else self.tables[table]

    def children(self, parent: str) -> list[tuple[str, str]]:
        """Return the table and the column of every link to `parent`."""
        return [
            (name, link)
            for name, table in self.tables.items()
            for link, linked in table.links.items()
            if linked == parent
        ]

    def without(self, hidden: Collection[tuple[str, str]]) -> "Schema":
        """Return the schema without some columns, each given after its table. Keys, times and links stay."""
        tables = {}
        for name, table in self.tables.items():
            shown = [each for each in table.columns if table.has_role(each) or (name, each) not in hidden]
            tables[name] = replace(table, columns={each: table.columns[each] for each in shown})
        return replace(self, tables=tables)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        tables = {name: TableSchema.from_json(table) for name, table in stored["tables"].items()}
        return cls(tables, TableSchema.from_json(stored["examples"]))
