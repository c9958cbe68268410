"""Reads a training table whose rows are examples of a database, and works out how the two belong together."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from automl.notes import warn
from automl.related.aggregating import example_table
from automl.related.database import Database, database_like, with_entities
from automl.related.formats import clock_of
from automl.related.implied import entity_columns, loose_columns
from automl.related.label_tables import labels_in_database
from automl.related.matching import (
    Tables,
    inferred_cutoff,
    is_cutoff_name,
    key_names,
    kinds_of,
    matched_keys,
    named_columns,
    visible_schema,
)
from automl.related.opening import as_database
from automl.tables.examples import Examples
from automl.tables.inputs import FitInputs, is_path
from automl.tables.names import found_as, name_or_position
from automl.tables.reading import Expected
from automl.tables.related import NUMBERS, RelatedInputs
from game.errors import InputError
from game.expressions.notation import is_aggregate, parse_related
from game.related.planning import plan_of
from game.related.reading import needed_columns
from game.related.schema import Kind, Schema, TableSchema

_FEWEST_ENTITIES = 20


@dataclass(frozen=True, eq=False)
class ReadExamples:
    """The examples before they have their aggregates, and how they belong to the database."""

    given: FitInputs
    """The inputs of the fit, set to read further rows, such as those for validation, in the same way."""
    examples: Examples
    related: RelatedInputs
    database: Database | None
    """It is None only in a refit on rows that hold the aggregates already."""


def read_anew(given: FitInputs, monotone: Collection[str] = (), looks_ahead: bool = False) -> ReadExamples:
    """Read the training table, find its keys and its cut-off, and hide from it what it must not see.

    No aggregate may read the `monotone` columns or the exposure, since it would undo their promised effects.
    `looks_ahead` says that the user has given the target's window.
    """
    database = as_database(given.related)
    tables, original = database.structure, given
    # A table in memory shows its columns. Of a file, only names such as `orders.note` are surely not its own.
    elsewhere = named_columns(given.ignore, tables, getattr(given.table, "columns", None))
    ignore = [name for name in given.ignore if name not in elsewhere]
    roles = [each for each in (given.target, given.answers, given.weights) if isinstance(each, str)]
    candidates = key_names(tables)
    candidates -= found_as(candidates, roles).keys()
    given = replace(
        given,
        ignore=ignore,
        join_columns=[*candidates, str(given.time_column)],
        reading=given.reading.knowing(dict.fromkeys(candidates, Expected("category"))),
    )
    examples = given.whole()

    columns = examples.frame.columns.tolist()
    if implied := _implied_keys(examples.frame, tables, _question_in(given.table)):
        return read_anew(replace(original, related=with_entities(database, implied)), monotone, looks_ahead)
    keys = matched_keys(columns, tables, examples.source)
    # An ignored key is not used, unless the rows have no other.
    keys = {name: table for name, table in keys.items() if name not in ignore} or keys
    answers = [str(examples.answers.name), *roles, *ignore]
    tables = _without_tables_of_examples(database, given, [*columns, *answers], keys.values())
    kinds = kinds_of(examples.frame.drop(columns=list(keys)), examples.expected)
    examples, cutoff = _with_cutoff(examples, kinds, tables)
    other_roles = found_as([*ignore, str(given.groups)], columns).values()
    unused = [name for name in other_roles if name not in keys and name != cutoff]
    examples = replace(examples, frame=examples.frame.drop(columns=unused))

    own: dict[str, Kind] = dict.fromkeys(keys, "category")
    unread = {*unused, *(name for name, said in examples.expected.items() if said.is_exposure)}
    unread |= {name_or_position(name, columns) for name in monotone if not is_aggregate(name)} - {cutoff}
    own |= {name: kind for name, kind in kinds.items() if name not in unread and kind != "text"}
    cutoff_format = ""
    if cutoff:
        style = examples.spelling.styles.get(cutoff)
        if own[cutoff] == "number":
            cutoff_format = NUMBERS
        elif style:
            cutoff_format = style.format_hint
        own[cutoff] = "date"
    schema = Schema(tables, TableSchema(own, time=cutoff, links=keys))
    question = _question_in(given.table)
    schema = _without_labels(database, schema, examples, question, looks_ahead)
    ignored = [pair for pairs in elsewhere.values() for pair in pairs]
    schema = visible_schema(schema, answers, ignored, question)
    related = RelatedInputs(schema, (), cutoff_format=cutoff_format, question=question)
    given = replace(given, join_columns=[*keys, *filter(None, [cutoff])])
    return ReadExamples(given, examples, related, database)


def _implied_keys(frame: pd.DataFrame, tables: Tables, question: dict[str, Any] | None) -> list[str]:
    """Return the columns of the logs that identify the examples, if those have no key of any table."""
    if found_as(key_names(tables), frame.columns):
        return []
    if question and question["table"] in loose_columns(tables):
        return [question["table"]]
    counts = {name: frame[own].nunique() for name, own in entity_columns(tables, frame.columns).items()}
    # A column with few values, such as a status_id, is rather an input.
    return [name for name, count in counts.items() if count >= min(_FEWEST_ENTITIES, max(counts.values()))]


def _question_in(table: Any) -> dict[str, Any] | None:
    """Return the question that `Database.examples` has attached to a frame, if it made this one."""
    question = getattr(table, "attrs", {}).get("question")
    return question if isinstance(question, dict) and "horizon" in question else None


def _without_tables_of_examples(
    database: Database, given: FitInputs, columns: Collection[str], keyed: Collection[str]
) -> dict[str, TableSchema]:
    """Return the database's tables, without any files of examples that merely lie in the same folder."""
    tables = database.structure
    own_files = {database.table_at(path) for path in (given.table, given.validation) if is_path(path)}
    needed = {*keyed, *(parent for table in tables.values() for parent in table.links.values())}

    def holds_examples(name: str, table: TableSchema) -> bool:
        has_no_other_columns = len(found_as(table.columns, columns)) == len(table.columns)
        return name in own_files or (is_cutoff_name(str(table.time)) and has_no_other_columns)

    return {name: table for name, table in tables.items() if name in needed or not holds_examples(name, table)}


def _without_labels(
    database: Database, schema: Schema, examples: Examples, question: dict[str, Any] | None, looks_ahead: bool
) -> Schema:
    """Return the schema without the tables and the columns whose rows show that they hold the labels."""
    logs = set(schema.examples.links.values())
    logs |= {parent for table in schema.tables.values() for parent in table.links.values()}
    if question:
        # The tables that a question reads are events, and a refit or a prediction reads them again.
        texts = filter(None, [question["target"], question["where"]])
        whole = replace(schema, tables=database.structure)
        logs |= needed_columns(
            [plan_of(parse_related(text)[0], whole, is_label=True) for text in texts], whole
        ).keys()
    rows = example_table(database, schema, examples.frame)
    labels = labels_in_database(database, schema, rows, examples.answers, looks_ahead, logs)
    for name in sorted(labels.tables):
        warn(
            f"The table {name!r} lists examples and not events, so it would show the future, and no aggregate "
            "reads it. If it is a log of events, make the examples from it with a question (--for)."
        )
    for name, column in sorted(labels.columns):
        if name not in labels.tables:
            warn(f"The column {name}.{column} holds the target, so no aggregate reads it.")
    tables = {name: table for name, table in schema.tables.items() if name not in labels.tables}
    return replace(schema, tables=tables).without(labels.columns)


def _with_cutoff(examples: Examples, kinds: dict[str, Kind], tables: Tables) -> tuple[Examples, str | None]:
    """Return the examples with their times, and the name of their cut-off column.

    If no table has times, there is no cut-off, and a time column only puts the rows in order.
    """
    dates = [name for name, kind in kinds.items() if kind == "date"]
    if clock_of(tables).numeric_time:
        dates += [name for name, kind in kinds.items() if kind == "number"]
    if examples.times is None and (name := inferred_cutoff(dates, tables, examples.source)):
        examples = replace(examples, times=examples.frame[name])
    if examples.times is None or not any(table.time for table in tables.values()):
        return examples, None
    name = str(examples.times.name)
    if name not in dates:
        raise InputError(
            f"The time column {name!r} has to hold dates, since each row's history is read up to it; "
            "give dates such as 2024-01-31."
        )
    return examples, name


def read_like_before(given: FitInputs) -> ReadExamples:
    """Read the table of a refit, which has the keys, the cut-off and the aggregates of the earlier model."""
    assert given.like and given.like.related
    related = given.like.related
    given = replace(given, join_columns=list(related.schema.examples.columns))
    question = _question_in(given.table) or related.question
    database = None if given.related is None else database_like(given.related, related.schema.tables)
    return ReadExamples(given, given.whole(), replace(related, question=question, importances={}), database)
