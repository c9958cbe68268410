"""Categories in ONNX, which can only look a string up and cannot match it loosely as `predict` does."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from automl.export.spellings import in_utf8
from automl.export.writer import ML, Writer
from automl.tables.cells import NO_LABEL
from automl.tables.fields import Field
from game.program.tracing import Traced


def category_of(field: Field) -> Field:
    """Return a categorical field unchanged, or for a text, a categorical field of its repeated values."""
    if field.kind == "category":
        return field
    return Field(field.name, "category", field.levels, loose=field.loose)


def looked_up(writer: Writer, field: Field, seen: Iterable[str]) -> Traced:
    """Add the lookup from a category's strings to its codes to the ONNX graph, and return the codes.

    The lookup knows the usual spellings of each level, and any in `seen` that match a level.
    """
    spellings = sorted({"", " ", *map(in_utf8, seen), *usual_spellings([*field.levels, *NO_LABEL])})
    [codes] = field.encode(pd.Series(spellings, dtype=object))
    new = len(field.levels)
    # Any other string is the user's data, and no part of the model.
    known = {spelling: code for spelling, code in zip(spellings, codes, strict=True) if code != new}
    known |= {in_utf8(level): code for code, level in enumerate(field.levels)}
    table: dict[str, Any] = {
        "keys_tensor": np.array(list(known), dtype=object),
        "values_tensor": np.array(list(known.values()), dtype=float),
        "default_tensor": np.array([new], dtype=float),
    }
    return writer.traced(writer.node("LabelEncoder", field.name, domain=ML, **table))


def usual_spellings(levels: Iterable[str]) -> set[str]:
    """Return the levels in the usual letter cases, and with a space before or after."""
    cased = {"NaN"}
    for level in map(in_utf8, levels):
        cased |= {level, level.lower(), level.upper(), level.title(), level.capitalize()}
        if level.lstrip("-").isdigit():
            cased.add(f"{level}.0")
    return {spaced for word in cased for spaced in (word, f" {word}", f"{word} ")}
