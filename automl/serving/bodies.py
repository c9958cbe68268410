"""From a request's body to its rows and its parameters."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from typing import Any

from automl.tables.names import check_names
from game.errors import InputError

Record = Mapping[str, Any]
FORMS = ("dataframe_records", "dataframe_split", "instances", "inputs")
_BODY = "The body"


def from_csv(body: bytes, names: Sequence[str]) -> list[Record]:
    try:
        header, *rows = [
            *filter(None, csv.reader(io.StringIO(body.decode("utf-8-sig"), newline=""), strict=True))
        ] or [[]]
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"The body is not CSV in UTF-8 ({error}); send it with a header and commas.") from None
    return _zipped(header, rows, names)


def from_json(body: bytes, names: Sequence[str]) -> tuple[list[Record], Mapping[str, Any]]:
    """Return the rows and the parameters. Rows without names have the model's `names`, in order."""
    try:
        content = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not JSON ({error}); correct it.") from None
    if not isinstance(content, dict) or len(forms := [each for each in FORMS if each in content]) != 1:
        raise InputError(f"The body needs exactly one of {', '.join(FORMS)}; send an object with one.")
    table, params = content[forms[0]], content.get("params") or {}
    if not isinstance(params, dict):
        raise InputError('params has to be an object, such as {"probabilities": true}.')
    if forms[0] == "dataframe_split":
        split = table if isinstance(table, dict) else {}
        return _zipped(split.get("columns"), split.get("data"), names), params
    if isinstance(table, dict) and forms[0] != "dataframe_records":
        columns = [each if isinstance(each, list) else [each] for each in table.values()]
        if len({*map(len, columns)}) > 1:
            raise InputError(f"The columns of {forms[0]} differ in length; give each a value for every row.")
        return _zipped(list(table), list(map(list, zip(*columns, strict=True))), names), params
    if isinstance(table, list) and table and all(isinstance(each, dict) for each in table):
        return table, params
    return _zipped(None, table, names), params


def _zipped(header: Any, rows: Any, names: Sequence[str]) -> list[Record]:
    if not (isinstance(rows, list) and rows):
        raise InputError("The body has no list of rows; send at least one row.")
    if not isinstance(header, list | None):
        raise InputError("columns has to be a list of names.")
    names = names if header is None else list(map(str, header))
    check_names(list(names), _BODY)
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != len(names):
            raise InputError(f"Row {number} is not a list of {len(names)} cells; give one for each column.")
    return [dict(zip(names, row, strict=True)) for row in rows]
