"""All numbers and texts in a file or a response, found without knowing what its fields mean."""

import io
import json
import re
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

_DECIMAL = re.compile(r"-?\d+\.\d+(?:[eE][-+]?\d+)?")


@dataclass
class Contents:
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    """The numbers that were found, keyed by their location in the file. A single number is an array too."""
    texts: list[str] = field(default_factory=list)

    def add_text(self, place: str, text: str) -> None:
        self.texts.append(text)
        if numbers := _DECIMAL.findall(text):
            self.arrays[place] = np.array(numbers, dtype=float)

    def add_array(self, place: str, array: np.ndarray) -> None:
        if array.dtype.kind in "OSU":
            cells = [cell.decode() if isinstance(cell, bytes) else str(cell) for cell in array.flat]
            self.add_text(place, "\n".join(cells))
            return
        self.arrays[place] = array.astype(float)
        if array.dtype == np.uint8:  # A LightGBM model is its own text, as bytes.
            self.add_text(f"{place} as text", array.tobytes().decode(errors="replace"))

    def add_json(self, place: str, value: Any) -> None:
        if isinstance(value, str):
            self.add_text(place, value)
        elif isinstance(value, dict):
            self.texts += list(value)
            for key, inner in value.items():
                self.add_json(f"{place}/{key}", inner)
        elif (array := _as_numbers(value)) is not None:
            self.arrays[place] = array
        else:
            for position, inner in enumerate(value):
                self.add_json(f"{place}/{position}", inner)


def _as_numbers(value: Any) -> np.ndarray | None:
    """Return a number, or a regular nest of lists of numbers, as an array. A null is NaN."""
    try:
        return np.array(value, dtype=float)
    except (TypeError, ValueError):
        return None


def of_json(text: str) -> Contents:
    contents = Contents()
    contents.add_json("", json.loads(text))
    return contents


def of_page(path: Path) -> Contents:
    contents = Contents()
    contents.add_text("the page", path.read_text(encoding="utf-8"))
    return contents


def of_model_file(path: Path) -> Contents:
    contents = Contents()
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if name.endswith(".npy"):
                contents.add_array(name, np.load(io.BytesIO(archive.read(name))))
            else:
                contents.add_json(name, json.loads(archive.read(name)))
    return contents


def of_onnx_file(path: Path) -> Contents:
    import onnx

    contents = Contents()
    _add_message(contents, "", onnx.load(path))
    return contents


def _add_message(contents: Contents, place: str, message: Any) -> None:
    """Add every field of a protocol buffer: initializers, attributes, subgraphs and metadata alike."""
    import onnx

    if isinstance(message, onnx.TensorProto):
        contents.add_array(place, onnx.numpy_helper.to_array(message))
        return
    for description, value in message.ListFields():
        is_repeated = isinstance(value, Iterable) and not isinstance(value, str | bytes)
        values = list(value) if is_repeated else [value]
        if description.message_type is None:
            contents.add_array(f"{place}/{description.name}", np.array(values))
        else:
            for position, inner in enumerate(values):
                _add_message(contents, f"{place}/{description.name}/{position}", inner)
