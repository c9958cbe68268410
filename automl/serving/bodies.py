"""Parsing the JSON or CSV body of a prediction request into rows and parameters.

Each parser takes `names`, the training table's column names in order, and `named`, which is False if the model
was fitted on an array without column names. In that case any header of the right length is accepted, and
columns are matched by position, as in `predict`.
"""

import csv
import io
import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from automl.tables.names import check_names, found_as
from game.errors import InputError

Record = Mapping[str, Any]
FORMS = ("dataframe_records", "dataframe_split", "instances", "inputs")
_BODY = "The body"


def single_cell(cell: Any, number: int, name: str) -> Any:
    """Return a cell of row `number` in a form that a frame can hold, or refuse it if it is no single value.

    An integer of over 64 bits becomes a string, since pandas 2 fails on one that is too large for a float.
    """
    if isinstance(cell, list | dict):
        raise InputError(f"Row {number}: the column {name!r} holds a list or an object; give one value.")
    return str(cell) if isinstance(cell, int) and cell.bit_length() > 64 else cell


def from_csv(body: bytes, names: Sequence[str], named: bool = True) -> list[Record]:
    try:
        text = body.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"The body is not UTF-8 at byte {error.start + 1:,}; send it in UTF-8.") from None
    # The body's size is limited already. The csv module's own limit on a cell is one for the whole process.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = csv.reader(io.StringIO(text, newline=""), strict=True)
    try:
        lines = [line for line in reader if line]
    except csv.Error as error:
        raise InputError(
            f"The body is not valid CSV at line {reader.line_num:,} ({error}); "
            "put a cell that has a quote in quotes, and double the quotes inside it."
        ) from None
    return _from_lists(lines[0] if lines else [], lines[1:], names, named)


def from_json(body: bytes, names: Sequence[str], named: bool = True) -> tuple[list[Record], Mapping[str, Any]]:
    """Parse a JSON request body in one of MLflow's formats, and return its rows and its `params` object."""
    try:
        content = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not JSON ({error}); correct it.") from None
    forms = [each for each in FORMS if each in content] if isinstance(content, dict) else []
    if len(forms) != 1:
        raise InputError(f"The body needs exactly one of {', '.join(FORMS)}; send an object with one.")
    params = content.get("params") or {}
    if not isinstance(params, dict):
        raise InputError('params has to be an object, such as {"probabilities": true}.')
    return _from_form(forms[0], content[forms[0]], names, named), params


def _from_form(form: str, table: Any, names: Sequence[str], named: bool) -> list[Record]:
    if form == "dataframe_split":
        split = table if isinstance(table, dict) else {}
        return _from_lists(split.get("columns"), split.get("data"), names, named)
    if isinstance(table, dict) and form != "dataframe_records":
        columns = [each if isinstance(each, list) else [each] for each in table.values()]
        if len({len(column) for column in columns}) > 1:
            raise InputError(f"The columns of {form} differ in length; give each a value for every row.")
        table = [dict(zip(table, row, strict=True)) for row in zip(*columns, strict=True)]
    if isinstance(table, list) and table and all(isinstance(each, dict) for each in table):
        return _from_objects(table, names, named)
    return _from_lists(None, table, names, named)


def _from_objects(rows: list[Record], names: Sequence[str], named: bool) -> list[Record]:
    keys = list(rows[0])
    if not _goes_by_position(keys, names, named):
        return rows
    # pandas numbers an array's columns, and a client that sorts an object's keys puts "10" before "2".
    numbers = [str(position) for position in range(len(names))]
    if set(keys) == set(numbers):
        keys = numbers
    for number, row in enumerate(rows, 1):
        if row.keys() != rows[0].keys():
            raise InputError(f"Row {number} has other columns than row 1; give the same, with null if missing.")
    return [{name: row[key] for name, key in zip(names, keys, strict=True)} for row in rows]


def _from_lists(header: Any, rows: Any, names: Sequence[str], named: bool) -> list[Record]:
    if not (isinstance(rows, list) and rows):
        raise InputError("The body has no list of rows; send at least one row.")
    if not isinstance(header, list | None):
        raise InputError("columns has to be a list of names.")
    keys = list(names) if header is None else [str(each) for each in header]
    check_names(keys, _BODY)
    if _goes_by_position(keys, names, named):
        keys = list(names)
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != len(keys):
            raise InputError(f"Row {number} is not a list of {len(keys)} cells; give one for each column.")
    return [dict(zip(keys, row, strict=True)) for row in rows]


def _goes_by_position(keys: Collection[str], names: Sequence[str], named: bool) -> bool:
    """Return whether a request's columns, `keys`, must be matched to the model's by position and not by name.

    That is so if the model was fitted on an unnamed array and the request uses none of the generated `names`. A
    request with the wrong number of columns then raises an InputError.
    """
    if named or found_as(set(names), keys):
        return False
    if len(keys) != len(names):
        raise InputError(
            f"The body has {len(keys):,} columns, but the model was fitted on an array of {len(names):,}; "
            "give the same columns, in the same order."
        )
    return True
