"""An experiment's table, and its seeded split."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from automl.tables.files.reader import opened_table
from automl.tables.names import own_name
from automl.tables.reading import Reading
from automl.tables.target import as_written
from automl.tables.target_inference import target_for
from benchmarks.documents import at
from benchmarks.experiments.spec import Experiment
from game.errors import InputError

OPENML = "openml:"
PARTS = ("train", "validation", "test")


@dataclass(frozen=True, eq=False)
class ExperimentData:
    inputs: pd.DataFrame
    target: np.ndarray
    """Each row's target: a number, or the code of its class."""
    classes: int
    cuts: tuple[float, float]

    @cached_property
    def digest(self) -> str:
        hashes = pd.util.hash_pandas_object(self.inputs, index=False).to_numpy()
        return hashlib.sha256(hashes.tobytes() + self.target.astype(float).tobytes()).hexdigest()[:16]

    def parts(self, seed: int, fraction: float) -> dict[str, np.ndarray]:
        """Return the row indices of the train, validation and test parts.

        Only `fraction` of the first two is kept. Smaller fractions are nested in larger ones, and the test rows
        are the same for all.
        """
        draws = np.random.default_rng(seed).random(len(self.target))
        train, validation, test = np.split(np.argsort(draws), np.searchsorted(np.sort(draws), self.cuts))
        kept = [part[: max(1, round(fraction * len(part)))] for part in (train, validation)]
        return dict(zip(PARTS, map(np.sort, (*kept, test)), strict=True))


def rows_of(experiment: Experiment) -> ExperimentData:
    source = experiment._source
    given = experiment.x
    with at(source, "filename"):
        frame = _table(experiment.filename)
    names = list(frame.columns)
    table = Path(experiment.filename).name
    with at(source, "y"):
        y = _column(experiment.y, names, table)
    x = [] if given else [name for name in names if name != y]
    for position, each in enumerate(given or ()):
        with at(given, position):
            if (name := _column(each, names, table)) in (y, *x):
                raise InputError(f"The column {name!r} is given twice, or is y too; take it out of x.")
            x.append(name)
    with at(source, "task" if experiment.task else "y"):
        answers = as_written(frame[y])
        target = target_for(experiment.task)(answers)
        codes = target.encode(answers)
        known = ~np.isnan(codes)
    return ExperimentData(
        frame.loc[known, x].reset_index(drop=True),
        codes[known].astype(int if target.classes else float),
        target.classes,
        (experiment.train_ratio, experiment.validation_ratio),
    )


def _column(given: Any, names: list[str], table: str) -> str:
    if isinstance(given, bool) or not isinstance(given, int):
        return own_name(str(given), names, table)
    if not -len(names) <= given < len(names):
        raise InputError(f"{table} has no column {given}; give an index from 0 to {len(names) - 1}.")
    return names[given]


def _table(filename: str | Path) -> pd.DataFrame:
    if not str(filename).startswith(OPENML):
        with opened_table(Path(filename), Reading()) as file:
            frame, spelling = file.whole()
        return spelling.plain(frame)
    from sklearn.datasets import fetch_openml

    number = str(filename).removeprefix(OPENML).strip()
    if not number.isdecimal():
        raise InputError(f"{filename!r} has no number; write it like openml:31.")
    try:
        return fetch_openml(data_id=int(number), as_frame=True).frame
    except (OSError, ValueError) as error:
        raise InputError(f"OpenML did not give table {number} ({error}); check it and the network.") from None
