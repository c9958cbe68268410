"""Fitted fold models, kept on disk until selection has spoken."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from automl.archive import opened_archive, write_archive
from game.forms.base import Fitted
from game.forms.packing import pack, unpack


@dataclass(frozen=True)
class Store:
    folder: Path

    def _path(self, trial: int, split: int) -> Path:
        return self.folder / f"{trial}-{split}.zip"

    def put(self, trial: int, split: int, model: Fitted) -> int:
        """Returns about the most bytes that the model will take in a model file, where text is compressed."""
        arrays: dict[str, np.ndarray] = {}
        packed = pack(model, arrays)
        write_archive(self._path(trial, split), packed, arrays, compress=False)
        sizes = [300 + array.nbytes // (2 if array.dtype == np.uint8 else 1) for array in arrays.values()]
        return len(json.dumps(packed)) // 2 + sum(sizes)

    def get(self, trial: int, split: int) -> Fitted:
        with opened_archive(self._path(trial, split)) as (packed, array_named):
            return unpack(packed, array_named, trust=True)

    def drop(self, trial: int, split: int) -> None:
        self._path(trial, split).unlink(missing_ok=True)
