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
    """A folder with one file for each fitted fold model, named by its trial and split numbers."""

    folder: Path
    durable: bool = False
    """Whether the folder is kept after the fit, so that the run can be resumed.

    Files are then written atomically, and pickles in them are refused unless the user has registered custom
    nodes.
    """

    def path(self, trial: int, split: int) -> Path:
        return self.folder / f"{trial}-{split}.zip"

    def put(self, trial: int, split: int, archive: bytes) -> None:
        destination = self.path(trial, split)
        writing = replacing(destination) if self.durable else nullcontext(destination)
        with reporting_full_disk(self.folder.parent), writing as path:
            path.write_bytes(archive)

    def get(self, trial: int, split: int) -> Fitted:
        """Load the fitted model of one trial on one split.

        In a durable store, a model that contains a pickle is loaded only if the user has registered custom
        nodes.
        """
        with self._opened(trial, split) as (packed, array_named):
            return unpack(migrated_fold_model(packed), array_named, not self.durable or bool(added_nodes()))

    def stops(self, trial: int, split: int) -> dict[str, float] | None:
        """Return the early-stopping points of a fold model's learners; None in a version 1 run folder."""
        with self._opened(trial, split) as (packed, _):
            return {name: float(own) for name, own in packed["stops"].items()} if "stops" in packed else None

    @contextmanager
    def _opened(self, trial: int, split: int) -> Iterator[tuple[Any, Callable[[str], np.ndarray]]]:
        path = self.path(trial, split)
        try:
            with opened_archive(path) as content:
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
    """Serialise a fold model for a `Store`, and return the bytes and its estimated size in a model file."""
    arrays: dict[str, np.ndarray] = {}
    packed = pack(model, arrays)
    file = io.BytesIO()
    write_archive(file, packed | {"version": VERSION, "stops": stops}, arrays, compress=False)
    return file.getvalue(), _bytes(packed, arrays)


def file_bytes(model: Fitted) -> int:
    """Return a generous estimate of the bytes that the model will take in a compressed model file."""
    arrays: dict[str, np.ndarray] = {}
    return _bytes(pack(model, arrays), arrays)


def _bytes(packed: Any, arrays: dict[str, np.ndarray]) -> int:
    sizes = [300 + array.nbytes // (2 if array.dtype == np.uint8 else 1) for array in arrays.values()]
    return len(json.dumps(packed)) // 2 + sum(sizes)
