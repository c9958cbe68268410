"""Completes what the user has declared about a database into its structure: kinds, keys, links and times."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from automl.related import naming
from automl.related.catalog import Catalog
from automl.related.declarations import split_name, table_named
from automl.related.formats import Format, naming_table, zone_named
from automl.related.key_inference import inferred_key
from automl.related.keys import Dictionary, refuse_duplicates
from automl.related.link_inference import LinkInference
from automl.related.profiles import Profile, profile_of
from automl.related.sources import Rows
from automl.related.store import Store
from automl.related.time_inference import (
    Question,
    TimeInference,
    asking_for_times,
    foreign_midnight,
    has_whole_days,
    inferred_zone,
    read_years_as_dates,
    require_one_clock,
)
from automl.tables.names import found_as, own_name
from game.errors import InputError, advice
from game.related.schema import TableSchema

_MOSTLY_DISTINCT = 0.5


@dataclass(frozen=True)
class Findings:
    """What inference has found out about a database."""

    structure: dict[str, TableSchema]
    rows: dict[str, int] = field(default_factory=dict)
    has_guesses: bool = False
    """Whether any key, time or link was not declared."""
    remarks: list[str] = field(default_factory=list)
    """What the user should check, such as a column that may be a link."""
    ignored: list[str] = field(default_factory=list)
    """The tables, and the columns as `table.column`, that were left out."""
    mostly_distinct: set[tuple[str, str]] = field(default_factory=set)
    """The tables and columns of the categories whose values seldom repeat."""
    warnings: list[str] = field(default_factory=list)
    """The warnings that opening the database gave, which every model that is fitted on it keeps."""


class _Declared:
    """The user's declarations, checked against the tables and columns that exist."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        said = catalog.declarations
        ignored = [self._split(name, "ignore") for name in said.ignore]
        self.ignored = [table if column is None else f"{table}.{column}" for table, column in ignored]
        self.columns = {
            table: [column for column in catalog.names(table) if (table, column) not in ignored]
            for table in catalog.sources
            if (table, None) not in ignored
        }
        self.keys = self._by_table(said.keys)
        self.times = self._by_table(said.times)
        self.known_ahead: dict[str, list[str]] = defaultdict(list)
        for name in said.known_ahead:
            table, column = self._split(name, "known_ahead")
            if column is None:
                raise InputError(
                    f"known_ahead takes a column and not the table {table!r}; write {table}.COLUMN."
                )
            self.known_ahead[table].append(column)
        self.links: dict[str, dict[str, str | None]] = defaultdict(dict)
        self.with_all_links: set[str] = set()
        """The tables whose links are declared, so that no further ones are inferred."""
        for name, parent in said.links.items():
            self._add_link(name, parent)

    def _split(self, name: str, argument: str) -> tuple[str, str | None]:
        tables = self._catalog.sources
        found = split_name(name, tables)
        if found is None:
            cure = advice(name.partition(".")[0], tables)
            raise InputError(f"{argument} has {name!r}, which is no table and no table.column; {cure}")
        table, column = found
        return table, None if column is None else self._column(table, column)

    def _column(self, table: str, column: str) -> str:
        return own_name(column, self._catalog.names(table), f"The table {table!r}")

    def _require_kept(self, table: str, column: str) -> None:
        if column not in self.columns[table]:
            raise InputError(
                f"{table}.{column} is ignored, but is also a key, time or link; keep one of the two."
            )

    def _by_table(self, said: dict[str, str | None]) -> dict[str, str | None]:
        found: dict[str, str | None] = {}
        for name, given in said.items():
            table = table_named(name, self._catalog.sources)
            if table in self.columns:
                found[table] = column = None if given is None else self._column(table, given)
                if column:
                    self._require_kept(table, column)
        return found

    def _add_link(self, name: str, target: str | None) -> None:
        table, column = self._split(name, "links")
        if table not in self.columns:
            return
        if column is None and target is not None:
            raise InputError(f"A link starts at a column; write links={{'{table}.COLUMN': {target!r}}}.")
        if column is None or target is not None:
            self.with_all_links.add(table)
        if column is None:
            return
        self.links[table][column] = None
        if target is not None:
            parent, key = self._split(target, "links")
            if key and self.keys.setdefault(parent, key) != key:
                raise InputError(
                    f"The link {name} leads to {target}, which is not that table's key; link to its key."
                )
            if parent in self.columns and column in self.columns[table]:
                self.links[table][column] = parent

    def add_constraints(self) -> None:
        """Add the primary and foreign keys of a DuckDB or SQLite file, where the user has said nothing else."""
        sources = {table: self._catalog.source(table) for table in self.columns}
        for table, source in sources.items():
            key = source.primary_key
            if key and set(key) <= set(self.columns[table]):
                self.keys.setdefault(table, key[0] if len(key) == 1 else None)
        for table, source in sources.items():
            for column, parent, target in () if table in self.with_all_links else source.foreign_keys:
                if parent not in sources or column not in self.columns[table]:
                    continue
                named = (
                    found_as([target], self.columns[parent]).get(target) if target else self.keys.get(parent)
                )
                is_to_key = named is not None and self.keys.setdefault(parent, named) == named
                self.links[table].setdefault(column, parent if is_to_key else None)

    def identifiers(self, table: str) -> set[str]:
        links = {column for column, parent in self.links[table].items() if parent}
        return links | set(filter(None, [self.keys.get(table)]))

    def dates(self, table: str) -> set[str]:
        return {*self.known_ahead[table], *filter(None, [self.times.get(table)])}


def infer_structure(catalog: Catalog) -> tuple[Findings, dict[str, Rows]]:
    """Return the structure of a database, or raise an error that asks for what cannot be inferred safely.

    The rows of the short tables that were read whole for this are returned too, to save reading them again.
    """
    declared = _Declared(catalog)
    remarks = [
        f"The subfolder {name} is left out; if it is one table, list it under tables."
        for name in catalog.skipped
    ]
    for table, columns in list(declared.columns.items()):
        # Their targets are dated at the cut-off but tell what came after it.
        are_examples = {"cutoff", "target"} <= set(columns) and table not in declared.times
        if are_examples or not columns:
            del declared.columns[table]
            remarks.append(
                f"The table {table} is left out, since it holds {'examples' if columns else 'nothing'}."
            )
    declared.add_constraints()
    names = naming.Names(declared.columns)
    profiles = {
        table: profile_of(catalog, table, columns, declared.identifiers(table), declared.dates(table), names)
        for table, columns in declared.columns.items()
    }
    keys = {
        table: declared.keys[table] if table in declared.keys else inferred_key(profile, profiles, names)
        for table, profile in profiles.items()
    }
    for table, key in keys.items():
        if key:
            refuse_duplicates(table, key, profiles[table].keys(key))
    links = _links(catalog, declared, profiles, keys, names, remarks)
    for table, profile in profiles.items():
        for column in filter(None, [keys[table], *links[table]]):
            profile.kinds[column], profile.formats[column] = "category", Format()
    times = _times(declared, TimeInference(profiles, keys, links, declared.known_ahead), catalog.home)
    read_years_as_dates(profiles, times)
    require_one_clock(profiles, times)
    zone = catalog.declarations.zone or inferred_zone(profiles, times)
    structure = {
        table: _table_schema(
            profile, keys[table], times[table], links[table], declared.known_ahead[table], zone
        )
        for table, profile in profiles.items()
    }
    findings = Findings(
        structure,
        {table: profile.rows for table, profile in profiles.items()},
        any(
            not set(profiles) <= set(said) for said in (declared.keys, declared.times, declared.with_all_links)
        ),
        remarks,
        declared.ignored,
        {
            (table, column)
            for table, profile in profiles.items()
            for column in profile.possible_keys
            if profile.kinds[column] == "category" and profile.distinct_share(column) > _MOSTLY_DISTINCT
        },
    )
    kept = [
        table
        for table, profile in profiles.items()
        if profile.is_whole and catalog.source(table).is_worth_keeping
    ]
    return findings, {table: profiles[table].written for table in kept}


def _links(
    catalog: Catalog,
    declared: _Declared,
    profiles: dict[str, Profile],
    keys: dict[str, str | None],
    names: naming.Names,
    remarks: list[str],
) -> dict[str, dict[str, str]]:
    """Return each table's links, the declared and the inferred ones, having checked them against the keys."""
    read: dict[str, Dictionary] = {}

    def all_keys(table: str) -> Dictionary:
        key = str(keys[table])
        if table not in read and profiles[table].is_whole:
            read[table] = Dictionary(profiles[table].keys(key).levels)
        elif table not in read:
            store = Store(catalog, {table: TableSchema({key: "category"}, key)})
            store.load({table: [key]})
            read[table] = store.dictionary(table, key)
        return read[table]

    inference = LinkInference(profiles, keys, names, all_keys, remarks)
    links: dict[str, dict[str, str]] = {}
    for table, profile in profiles.items():
        links[table] = {}
        for column, kind in profile.kinds.items():
            parent = declared.links[table].get(column)
            is_open = table not in declared.with_all_links and column not in declared.links[table]
            if is_open and kind != "date":
                parent = inference.parent_of(table, column)
            if parent in profiles:
                inference.check(table, column, parent)
                links[table][column] = parent
    return links


def _times(declared: _Declared, inference: TimeInference, home: Path | None) -> dict[str, str | None]:
    times: dict[str, str | None] = {}
    questions = {}
    for table, profile in inference.profiles.items():
        with naming_table(table):
            found = declared.times[table] if table in declared.times else inference.time_of(table)
        if isinstance(found, Question):
            questions[table] = found
            continue
        times[table] = found
        for column in declared.dates(table) & set(profile.kinds):
            if profile.sample[column].isna().all():  # An empty column has shown no kind of its own.
                profile.kinds[column], profile.formats[column] = "date", Format()
        if found and found in (inference.keys[table], *inference.links[table]):
            raise InputError(
                f"{table}.{found} cannot be both a time and a key or link; copy it to a second column."
            )
    if questions:
        raise asking_for_times(questions, declared.times, home)
    return times


def _table_schema(
    profile: Profile,
    key: str | None,
    time: str | None,
    links: dict[str, str],
    known_ahead: list[str],
    zone: str,
) -> TableSchema:
    if zone:
        zone_named(zone)
    for column in profile.dates:
        profile.formats[column] = replace(profile.formats[column], zone=zone)
        profile.formats[column] = replace(profile.formats[column], midnight=foreign_midnight(profile, column))
    if odd := [
        column for column in known_ahead if profile.kinds.get(column, "date") != "date" or column == time
    ]:
        problem = "is the table's time" if odd[0] == time else "holds no dates"
        raise InputError(f"{profile.name}.{odd[0]} {problem}, so it cannot be known ahead; leave it out there.")
    with naming_table(profile.name):
        whole_days = tuple(column for column in profile.dates if has_whole_days(profile, column))
    formats = {column: written.to_json() for column, written in profile.formats.items() if written != Format()}
    ahead = tuple(column for column in profile.dates if column in known_ahead)
    return TableSchema(profile.kinds, key, time, links, whole_days, ahead, formats)
