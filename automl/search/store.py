"""Fitted fold models, kept on disk until selection has spoken."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from automl.archive import opened_archive, write_archive
from game.forms.base import Fitted
from game.forms.packing import pack, unpack


@dataclass(frozen=True)
class Store:
    folder: Path

    def path(self, trial: int, split: int) -> Path:
        return self.folder / f"{trial}-{split}.zip"

    def put(self, trial: int, split: int, model: Fitted) -> int:
        """Returns its `file_bytes`."""
        arrays: dict[str, np.ndarray] = {}
        packed = pack(model, arrays)
        write_archive(self.path(trial, split), packed, arrays, compress=False)
        return _bytes(packed, arrays)

    def get(self, trial: int, split: int) -> Fitted:
        with opened_archive(self.path(trial, split)) as (packed, array_named):
            return unpack(packed, array_named, trust=True)

    def drop(self, trial: int, split: int) -> None:
        self.path(trial, split).unlink(missing_ok=True)


@contextmanager
def temporary_store() -> Iterator[Store]:
    with tempfile.TemporaryDirectory(prefix="automl-", ignore_cleanup_errors=True) as folder:
        yield Store(Path(folder))


def file_bytes(model: Fitted) -> int:
    """About the most that the model will take in a model file, where text is compressed."""
    arrays: dict[str, np.ndarray] = {}
    return _bytes(pack(model, arrays), arrays)


def _bytes(packed: Any, arrays: dict[str, np.ndarray]) -> int:
    sizes = [300 + array.nbytes // (2 if array.dtype == np.uint8 else 1) for array in arrays.values()]
    return len(json.dumps(packed)) // 2 + sum(sizes)
