"""Entities that have no table of their own, such as the users of a lone log of events.

When they are asked about, they get an implied table. It is named after the column that identifies them, and its
rows are that column's distinct values. No aggregate reads it, so a query in SQL needs no such table either.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

from automl.related.naming import Names, names_an_entity
from automl.tables.names import found_as
from game.related.schema import TableSchema

Structure = Mapping[str, TableSchema]


def loose_columns(structure: Structure) -> list[str]:
    """Return the names of the columns that link nowhere, and could identify something."""
    names = [
        name
        for table in structure.values()
        for name, kind in table.columns.items()
        if kind != "date" and not table.has_role(name)
    ]
    return [name for name in dict.fromkeys(names) if not found_as([name], structure)]


def column_meant(name: str, structure: Structure) -> str | None:
    """Return the column that a name such as `users` or `user_id` stands for, if it is no table's name."""
    if found_as([name], structure):
        return None
    columns = loose_columns(structure)
    if found := found_as([name], columns):
        return found[name]
    names = Names([name])
    subjects = {column: names.subject(column) for column in columns}
    meant = [column for column, subject in subjects.items() if names.is_exactly(subject, name)]
    return max(meant, key=lambda column: subjects[column].is_identifier, default=None)


def entity_columns(structure: Structure, wanted: Collection[str]) -> dict[str, str]:
    """Map the loose columns that are named like identifiers to those of the `wanted` names that match them."""
    names = Names(structure)
    return found_as([each for each in loose_columns(structure) if names_an_entity(names.subject(each))], wanted)


def with_implied_table(structure: Structure, key: str) -> dict[str, TableSchema]:
    """Return the structure with a table of the values of `key`, to which every column of that name links."""
    tables = {}
    for name, table in structure.items():
        column = found_as([key], table.columns).get(key)
        if column and column != table.time and column not in table.links:
            table = replace(
                table,
                columns={**table.columns, column: "category"},
                links={**table.links, column: key},
                formats={each: written for each, written in table.formats.items() if each != column},
            )
        tables[name] = table
    return tables | {key: TableSchema({key: "category"}, key)}
