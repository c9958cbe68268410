"""Serialises fitted models as JSON and arrays. Loading builds only declared classes, so it runs no code."""

import hashlib
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import numpy as np

from game.errors import InputError
from game.fitted.base import STORED_CLASSES, Stopped

_SMALL_ARRAY = 256
"""Arrays of up to this many finite numbers are written in the JSON itself."""


def pack(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Return JSON for `value`.

    Its large arrays go into `arrays` under a hash, so that equal ones are stored once.
    """
    if isinstance(value, Stopped):
        return pack(value.model, arrays)
    if isinstance(value, np.ndarray):
        if value.size <= _SMALL_ARRAY and np.isfinite(value).all():
            return {"numbers": value.ravel().tolist(), "type": value.dtype.name, "shape": value.shape}
        digest = hashlib.sha256(f"{value.dtype}{value.shape}".encode())
        digest.update(value.tobytes())
        arrays[digest.hexdigest()[:24]] = value
        return {"array": digest.hexdigest()[:24]}
    if isinstance(value, tuple | list):
        return [pack(item, arrays) for item in value]
    if isinstance(value, float | np.floating) and not np.isfinite(value):
        return {"float": str(float(value))}  # JSON has no NaN and no infinity.
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if not hasattr(value, "form_name"):
        raise InputError(f"A fitted {type(value).__name__} cannot be stored; declare its class with game.form.")
    content = {field.name: pack(getattr(value, field.name), arrays) for field in fields(value)}
    return {"form": value.form_name, "fields": content}


def unpack(packed: Any, array_named: Callable[[str], np.ndarray], trust: bool) -> Any:
    """Rebuild a fitted model from the JSON that `pack` made.

    `array_named` loads a large array by its name. A pickled estimator is refused unless `trust` is set.
    """
    if isinstance(packed, list):
        return tuple(unpack(item, array_named, trust) for item in packed)
    if not isinstance(packed, dict):
        return packed
    if "array" in packed:
        return array_named(packed["array"])
    if "float" in packed:
        return float(packed["float"])
    if "numbers" in packed:
        return np.array(packed["numbers"], dtype=packed["type"]).reshape(packed["shape"])
    if packed["form"] not in STORED_CLASSES:
        raise InputError(
            f"The model holds the unknown form {packed['form']!r}; import the code that declares it."
        )
    declared = STORED_CLASSES[packed["form"]]
    if getattr(declared, "needs_trust", False) and not trust:
        raise InputError(
            "The model holds a pickled estimator, which can run any code; "
            "if you trust its maker, load it with trust=True (--trust)."
        )
    return declared(**{name: unpack(item, array_named, trust) for name, item in packed["fields"].items()})
