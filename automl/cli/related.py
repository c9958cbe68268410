"""Related tables on the command line: opening them, asking a question of them, and `automl examples`."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from automl.cli.running import check_output, files_of
from automl.model.model import Model
from automl.printing import counted, printable
from automl.related.aggregating import aggregate_values
from automl.related.catalog import open_catalog
from automl.related.database import Database, database_like
from automl.related.opening import Join, reading_for
from automl.tables.files.output import write_csv, write_table
from automl.tables.names import own_name
from automl.tables.reading import Reading
from game.errors import InputError
from game.expressions.expression import quoted

_SHARED_OPTIONS = ("sep", "decimal", "encoding")
"""The read options that hold for the related tables as well as for the table that a command is given."""


def _shared(read_options: Mapping[str, Any] | None) -> dict[str, Any] | None:
    return {
        name: value for name, value in (read_options or {}).items() if name in _SHARED_OPTIONS and value
    } or None


def new_database(
    path: Path, read_options: Mapping[str, Any] | None, column_types: Mapping[str, str] | None, has_table: bool
) -> tuple[Database, dict[str, str] | None]:
    """Open related tables to learn from, and return them with the column types that are not theirs.

    Beside a training table, the database's types are those with a table's name, such as `orders.zip`.
    """
    types = dict(column_types or {})
    theirs = types
    if has_table and types:
        prefixes = tuple(f"{table}." for table in open_catalog(path).sources)
        theirs = {name: kind for name, kind in types.items() if name.startswith(prefixes)}
    database = Database(path, read_options=_shared(read_options), column_types=theirs or None, verbose=False)
    return database, {name: kind for name, kind in types.items() if name not in theirs} or None


def database_for(
    model: Model, path: Path | None, read_options: Mapping[str, Any] | None = None
) -> Database | None:
    """Open the tables that --related names as the model's own were read, or return None without that flag."""
    if path is None:
        return None
    if model.schema.related is None:
        raise InputError("The model was fitted without related tables; leave out --related.")
    return database_like(path, model.schema.related.schema.tables, _shared(read_options))


def reading_of(model: Model, read: dict[str, Any], related: Path | None, predicts: bool = False) -> Reading:
    """Return the options for reading a model's rows, from flags such as --sep and --related."""
    database = database_for(model, related, read["read_options"])
    return reading_for(model.schema, Reading.of(**read), database, predicts)


def join_to_serve(model: Model, related: Path | None) -> Join | None:
    """Return what computes the aggregates of a served model, or None if requests hold all of its inputs."""
    database = database_for(model, related)
    if database is not None and model.schema.related:
        return Join(database, model.schema.related, warns=False)
    if model.schema.aggregates:
        tell("Note: without --related, each row of a request has to hold the model's aggregates.")
    return None


def tell(*lines: str) -> None:
    print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)


def described(examples: pd.DataFrame, table: str) -> str:
    """Return a line about the examples that a question has made."""
    line = f"Examples: {len(examples):,} of {table!r}"
    if "cutoff" not in examples:
        return line
    cutoffs = examples["cutoff"].drop_duplicates()
    first, last = (str(each).removesuffix(" 00:00:00") for each in (cutoffs.min(), cutoffs.max()))
    return f"{line}, at {counted(len(cutoffs), 'cut-off')} from {first} to {last}"


def examples_again(model: Model, database: Database | None) -> pd.DataFrame:
    """Return the examples for the question that a model has learned from, asked of today's tables."""
    question = _question_of(model)
    if database is None:
        raise InputError("Give DATA, or --related for the model's question to be asked of those tables.")
    return database.examples(question["table"], question["target"], question["where"])


def current_rows(model: Model, database: Database | None, keep: Sequence[str]) -> pd.DataFrame:
    """Return a row as of now for each entity that the model's question was about, with its `keep` columns."""
    question = _question_of(model)
    if database is None:
        raise InputError(f"Give --related, to score the {question['table']} in those tables, or give DATA.")
    assert model.schema.related
    schema = model.schema.related.schema
    table = question["table"]
    rows = database.current(table, question["where"])
    for name in [name for name in keep if name not in rows]:
        column = own_name(name, schema[table].columns, f"The table {table!r}")
        text = f"{quoted(table)}.{quoted(column)}"
        values = aggregate_values(database, schema, [text], rows)[text]
        is_date = schema[table].columns[column] == "date"
        rows[name] = pd.to_datetime(values, unit="D").dt.round("s") if is_date else values.convert_dtypes()
    chosen = f" with {question['where']}" if question["where"] else ""
    moment = f", as of {database.now}" if model.schema.related.cutoff else ""
    tell(f"Scoring {counted(len(rows), 'row')} of {table!r}{chosen}{moment}.")
    return rows


def _question_of(model: Model) -> dict[str, Any]:
    related = model.schema.related
    if related is None:
        raise InputError("Missing argument 'DATA'; give the table of rows.")
    if related.question is None:
        columns = ", ".join(map(repr, model.schema.given_names))
        raise InputError(
            f"The model was fitted on a table, not with --for; give DATA with the columns {columns}."
        )
    return related.question


def write_examples(
    related: Path, read: dict[str, Any], question: dict[str, Any], out: Path | None, raw: bool
) -> None:
    """Write the labelled rows for a question, and describe them and the tables on standard error."""
    if str(out) == "-":
        out = None
    if out:
        check_output(out, *files_of(related))
    database, _ = new_database(related, read["read_options"], read["column_types"], has_table=False)
    tell(*str(database).splitlines())
    examples = database.examples(**question)
    tell(described(examples, question["table"]))
    if days := examples.attrs["question"]["horizon"]:
        # A file cannot carry the question, and the cut-offs may be closer together than this.
        tell(f"A target looks {days:g} days ahead, so fit these examples with --horizon {days:g}D.")
    if out:
        write_table([examples], out, raw)
    else:
        write_csv([examples], sys.stdout, raw)
