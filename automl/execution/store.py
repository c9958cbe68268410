"""Fitted fold models, kept on disk until the ensemble is selected."""

import io
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from automl.archive import DAMAGE, opened_archive, write_archive
from automl.model.migrations import VERSION, migrated_fold_model
from automl.saving import replacing, reporting_full_disk
from automl.temporary import temporary_folder
from game.errors import InputError
from game.fitted.base import Fitted
from game.fitted.packing import pack, unpack
from game.registry import added_nodes


@dataclass(frozen=True)
class Store:
    folder: Path
    durable: bool = False
    """Whether it outlasts the run, so that files are written by rename and not trusted with a pickle."""

    def path(self, trial: int, split: int) -> Path:
        return self.folder / f"{trial}-{split}.zip"

    def put(self, trial: int, split: int, archive: bytes) -> None:
        writing = (replacing if self.durable else nullcontext)(self.path(trial, split))
        with reporting_full_disk(self.folder.parent), writing as path:
            path.write_bytes(archive)

    def get(self, trial: int, split: int) -> Fitted:
        """Load a fold model. Only a program that has wrapped an estimator of its own expects a pickle."""
        with self._opened(trial, split) as (packed, array_named):
            return unpack(migrated_fold_model(packed), array_named, not self.durable or bool(added_nodes()))

    def stops(self, trial: int, split: int) -> dict[str, float] | None:
        """Return where a fold model's learners stopped early. A run folder of version 1 does not say."""
        with self._opened(trial, split) as (packed, _):
            return {name: float(own) for name, own in packed["stops"].items()} if "stops" in packed else None

    @contextmanager
    def _opened(self, trial: int, split: int) -> Iterator[tuple[Any, Callable[[str], np.ndarray]]]:
        try:
            with opened_archive(path := self.path(trial, split)) as content:
                yield content
        except InputError:
            raise
        except DAMAGE as error:
            raise InputError(
                f"{path} is damaged; remove it, and the run goes on without that trial."
            ) from error

    def drop(self, trial: int, split: int) -> None:
        self.path(trial, split).unlink(missing_ok=True)


@contextmanager
def temporary_store() -> Iterator[Store]:
    with temporary_folder() as folder:
        yield Store(folder)


def archived(model: Fitted, stops: Mapping[str, float]) -> tuple[bytes, int]:
    """Return the content of a model's file in a store, and its `file_bytes`."""
    arrays: dict[str, np.ndarray] = {}
    packed = pack(model, arrays)
    write_archive(file := io.BytesIO(), packed | {"version": VERSION, "stops": stops}, arrays, compress=False)
    return file.getvalue(), _bytes(packed, arrays)


def file_bytes(model: Fitted) -> int:
    """Return about the most bytes that the model will take in a model file, where text is compressed."""
    arrays: dict[str, np.ndarray] = {}
    return _bytes(pack(model, arrays), arrays)


def _bytes(packed: Any, arrays: dict[str, np.ndarray]) -> int:
    sizes = [300 + array.nbytes // (2 if array.dtype == np.uint8 else 1) for array in arrays.values()]
    return len(json.dumps(packed)) // 2 + sum(sizes)
