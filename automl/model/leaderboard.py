"""A row per trial."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import pandas as pd

from evolution.schedule import Schedule
from evolution.trial import Trial


@dataclass(frozen=True)
class Entry:
    template: str
    origin: str
    status: str
    rows: int
    """This counts all rows for a trial that finished every fold, or else the most that it learned from."""
    loss: float
    seconds: float
    weight: float
    cause: str


@dataclass(frozen=True)
class General:
    """This is the best template with wildcards, and its draws' mean or best loss in the first stage."""

    template: str
    loss: float
    draws: int


def entries_of(
    trials: Sequence[Trial], weights: Mapping[Trial, float], schedule: Schedule, all_rows: int
) -> tuple[Entry, ...]:
    """Return the best first, and those that went further in the race before those that stopped sooner."""

    def entry(trial: Trial) -> Entry:
        stages, result = trial.stages_done, trial.result
        rows = schedule.training_size(schedule.stages[stages - 1][0]) if stages else 0
        rows = all_rows if stages == len(schedule.stages) else rows
        facts = (result.status, rows, result.loss, trial.seconds, weights.get(trial, 0.0), result.cause)
        return Entry(str(trial.template), trial.origin, *facts)

    def rank(trial: Trial) -> tuple[int, float]:
        return -trial.stages_done, math.inf if math.isnan(trial.result.loss) else trial.result.loss

    return tuple(map(entry, sorted(trials, key=rank)))


def as_table(entries: Sequence[Entry]) -> pd.DataFrame:
    return pd.DataFrame(map(vars, entries), columns=[field.name for field in fields(Entry)])
