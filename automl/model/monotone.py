"""Translates the user's `monotone` constraints into directions on the encoded columns."""

from collections.abc import Mapping
from dataclasses import replace

from automl.tables.names import name_or_position
from automl.tables.schema import Schema
from automl.tables.target import Target
from game.dataset import Column
from game.errors import InputError


def directed_columns(
    schema: Schema, target: Target, monotone: Mapping[str, int] | None, positive: int
) -> tuple[Column, ...]:
    """Return the schema's encoded columns, each with its monotone direction (1, -1 or 0).

    In binary classification the user's directions refer to the positive class and the returned ones to class 1,
    so they are reversed if the positive class is class 0.
    """
    columns = list(schema.columns)
    fields = {field.name: field for field in schema.fields}
    for given, direction in (monotone or {}).items():
        name = name_or_position(given, schema.names)
        if name not in fields or not direction:  # No prediction moves with a column that is left out.
            continue
        if fields[name].kind not in ("number", "duration"):
            raise InputError(
                f"monotone needs numbers, but {name!r} is a {fields[name].kind} column; leave it out."
            )
        if name == schema.exposure and direction < 0:
            raise InputError(f"Predictions rise with the exposure {name!r}; leave it out of monotone.")
        place = schema.places[name].start
        own = columns[place]
        if own.calendar or own.names_series:
            raise InputError(f"{name!r} is the time or names a series, so it cannot be monotone; leave it out.")
        columns[place] = replace(own, direction=direction if positive == 1 else -direction)
    return tuple(columns)
