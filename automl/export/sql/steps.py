"""Lays a graph of terms out as one query: a chain of common table expressions, called steps.

A term that is used twice, or nested too deeply, becomes a column of a step. Each step passes on the columns
that later steps still need. No step has a join or an aggregate, so the query gives one row for each row of the
table, and an engine can stream it.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from automl.export.sql.dialects import Dialect, DuckDB, Postgres
from automl.export.sql.terms import Term
from game.program.graph import in_order

ROW = "automl_row"
"""The name by which terms refer to the current row of the user's table."""
FEATURES = "automl_features"
"""The name by which terms refer to the current row's aggregates of related tables."""
_MOST_NESTING = 9
"""The deepest nesting at which a term is still written inside another. SQLite's parser has a small stack."""
_FEWEST_AT_ONCE = 50
_MOST_ARGUMENTS = 100
"""The most arguments that a function of SQLite's is given."""


class TooWideError(ValueError):
    """Raised if a model needs more values at one time than a SELECT of the dialect can have."""


@dataclass(frozen=True)
class Source:
    """What follows FROM to give the rows that are scored, and the names by which it offers each row."""

    sql: str
    rows: tuple[str, ...] = (ROW,)

    @staticmethod
    def of(table: str) -> "Source":
        """Return the source for the quoted name of a table."""
        return Source(f"{table} AS {ROW}")


@dataclass(frozen=True)
class Output:
    """One column that the query adds to those of the table."""

    name: str
    term: Term
    labels: Sequence[str] = ()
    """If there are any, the column has the literal among these whose place the term gives."""

    def selected(self, dialect: Dialect, value: str) -> str:
        if self.labels:
            cases = "".join(f" WHEN {place} THEN {label}" for place, label in enumerate(self.labels))
            value = f"CASE {value}{cases} END"
        return f"{value} AS {dialect.identifier(self.name)}"


def query_for(dialect: Dialect, source: Source, outputs: Sequence[Output]) -> str:
    """Return the query that adds the outputs to each row of `source`."""
    results = list(dict.fromkeys(output.term for output in outputs))
    reads = _columns(results)
    names = {term: f"v{number}" for number, term in enumerate(reads)}
    steps = _select_lists(reads, results, names, dialect.most_columns)
    values = [names[output.term] for output in outputs]
    prefix = "step"
    while prefix in source.sql.lower():  # A step would hide a table of the same name.
        prefix += "_"
    if isinstance(dialect, DuckDB):
        return _carrying_the_row(dialect, source, prefix, steps, outputs, values)
    if isinstance(dialect, Postgres):
        return _lateral(dialect, source, prefix, steps, outputs, values)
    return _through_json(dialect, source, prefix, steps, outputs, values)


def _columns(results: Sequence[Term]) -> dict[Term, set[Term]]:
    """Return the terms that become columns, each after those that it needs, with the columns that it reads."""
    terms = in_order(*results)
    uses = Counter(part for term in terms for part in term.parts if isinstance(part, Term))
    columns = {*results, *(term for term in terms if term.is_column)}
    depths: dict[Term, int] = {}
    for term in terms:
        for operand in term.operands:
            is_too_deep = term.nesting + depths[operand] > _MOST_NESTING
            if operand.operands and not operand.is_lazy and (uses[operand] > 1 or is_too_deep):
                columns.add(operand)
        inner = (depths[operand] for operand in term.operands if operand not in columns)
        depths[term] = term.nesting + max(inner, default=0)
    reads: dict[Term, set[Term]] = {}
    for term in terms:
        reads[term] = set()
        for operand in term.operands:
            reads[term] |= {operand} if operand in columns else reads[operand]
    return {term: reads[term] for term in terms if term in columns}


def _lifetimes(reads: Mapping[Term, set[Term]], results: Sequence[Term], at_once: int) -> dict[Term, range]:
    """Return the steps that have each column: the one that computes it, and those that pass it on.

    The columns are taken in order, `at_once` at a time, and each is computed as early as its group allows.
    """
    firsts: dict[Term, int] = {}
    ends: dict[Term, int] = {}
    earliest = latest = 0
    for number, (term, needed) in enumerate(reads.items()):
        if number % at_once == 0:
            earliest = latest
        firsts[term] = step = max([earliest, *(firsts[each] + 1 for each in needed)])
        latest = max(latest, step)
        for each in needed:
            ends[each] = max(ends.get(each, 0), step)
    ends |= dict.fromkeys(results, latest + 1)
    return {term: range(first, ends[term]) for term, first in firsts.items()}


def _widest(lifetimes: Mapping[Term, range]) -> int:
    changes = Counter(each.start for each in lifetimes.values())
    changes.subtract(each.stop for each in lifetimes.values())
    return max(accumulate(changes[step] for step in sorted(changes)))


def _select_lists(
    reads: Mapping[Term, set[Term]], results: Sequence[Term], names: Mapping[Term, str], most_columns: int
) -> list[str]:
    """Return the columns of each step as SQL. If a step would be too wide, less is computed at once."""
    at_once = len(reads)
    while _widest(lifetimes := _lifetimes(reads, results, at_once)) > most_columns:
        if at_once <= _FEWEST_AT_ONCE:
            raise TooWideError
        at_once //= 2

    def text_of(term: Term) -> str:
        return "".join(
            part if isinstance(part, str) else names.get(part) or text_of(part) for part in term.parts
        )

    steps: list[list[str]] = [[] for _ in range(lifetimes[results[0]].stop)]
    for term, (_, *later) in lifetimes.items():
        for step in later:
            steps[step].append(names[term])
    for term, lifetime in lifetimes.items():
        steps[lifetime.start].append(f"\n  {text_of(term)} AS {names[term]}")
    return [",".join(columns) for columns in steps]


def _carrying_the_row(
    dialect: Dialect,
    source: Source,
    prefix: str,
    steps: list[str],
    outputs: Sequence[Output],
    values: list[str],
) -> str:
    """Return DuckDB's query, whose steps pass the table's row on as one struct."""
    rows = ",".join(source.rows)
    chain = [f"{prefix}0 AS (SELECT {rows} FROM {source.sql})"]
    for number, columns in enumerate(steps):
        chain.append(f"{prefix}{number + 1} AS (SELECT {rows},{columns}\nFROM {prefix}{number})")
    selected = _selected(dialect, outputs, values)
    return "WITH " + ",\n".join(chain) + f"\n{selected}\nFROM {prefix}{len(steps)}"


def _for_one_row(prefix: str, steps: list[str], fenced: str) -> str:
    """Return the steps as a WITH clause inside a correlated subquery.

    `fenced` is the template of a step. It keeps the engine from copying a column's expression into each of its
    uses, which would make the query grow exponentially with its steps.
    """
    chain = []
    for number, columns in enumerate(steps):
        source = f"\nFROM {prefix}{number}" if number else ""
        chain.append(f"{prefix}{number + 1} AS {fenced.format(f'SELECT {columns}{source}')}")
    return "WITH " + ",\n".join(chain)


def _lateral(
    dialect: Dialect,
    source: Source,
    prefix: str,
    steps: list[str],
    outputs: Sequence[Output],
    values: list[str],
) -> str:
    """Return PostgreSQL's query, which computes the steps for each row in a lateral subquery.

    The steps are materialised, since the planner would copy nested subqueries at each level, in gigabytes.

    PostgreSQL compiles a query whose estimated cost is high, and that would take it many minutes. So the one
    row of scores follows a series that is empty, but seems long. The planner spreads the cost over that series.
    """
    results = list(dict.fromkeys(values))
    nulls = ", ".join(f"NULL AS {name}" for name in results)
    selected = _selected(dialect, outputs, [f"automl_scores.{value}" for value in values])
    return (
        f"{selected}\nFROM {source.sql} CROSS JOIN LATERAL (\n"
        "/* This empty series lowers the estimated cost, so that no time goes to just-in-time compilation. */\n"
        f"SELECT {nulls} FROM generate_series(1, 1000000000) WHERE (SELECT FALSE)\nUNION ALL (\n"
        f"{_for_one_row(prefix, steps, 'MATERIALIZED ({})')}\n"
        f"SELECT {', '.join(results)} FROM {prefix}{len(steps)}\n) LIMIT 1) AS automl_scores"
    )


def _through_json(
    dialect: Dialect,
    source: Source,
    prefix: str,
    steps: list[str],
    outputs: Sequence[Output],
    values: list[str],
) -> str:
    """Return SQLite's query. It has no lateral subquery, but `json_each` can take one and unpack its result.

    Unlike a join on the rowid, that also works on views and on tables without a rowid.
    """
    # The numbers travel as texts, since SQLite's JSON keeps only 15 digits, and has no infinity.
    texts = [f"NULLIF(replace(quote({value}), 'Inf', '9e999'), 'NULL')" for value in values]
    groups = [texts[first : first + _MOST_ARGUMENTS] for first in range(0, len(texts), _MOST_ARGUMENTS)]
    packed = ", ".join(f"json_array({', '.join(group)})" for group in groups)
    paths = [f"$[{place // _MOST_ARGUMENTS}][{place % _MOST_ARGUMENTS}]" for place in range(len(values))]
    unpacked = [f"CAST(json_extract(automl_scores.value, '{path}') AS REAL)" for path in paths]
    selected = _selected(dialect, outputs, unpacked)
    return (
        f"{selected}\nFROM {source.sql} CROSS JOIN json_each((\n"
        f"{_for_one_row(prefix, steps, '({} LIMIT -1 OFFSET 0)')}\n"
        f"SELECT json_array(json_array({packed})) FROM {prefix}{len(steps)}\n)) AS automl_scores"
    )


def _selected(dialect: Dialect, outputs: Sequence[Output], values: Sequence[str]) -> str:
    added = (output.selected(dialect, value) for output, value in zip(outputs, values, strict=True))
    return ",\n  ".join([f"SELECT {ROW}.*", *added])
