"""A row per trial."""

import math
from collections.abc import Sequence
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
    """All rows for a trial that finished every fold, or else the most that it learned from."""
    loss: float
    seconds: float
    weight: float
    cause: str


@dataclass(frozen=True)
class General:
    """The best template with wildcards, and the mean or best loss of its draws in the race's first stage."""

    template: str
    loss: float
    draws: int


def entries_of(trials: Sequence[Trial], schedule: Schedule, all_rows: int) -> tuple[Entry, ...]:
    """Best first, and those that went further in the race before those that stopped sooner."""

    def entry(trial: Trial) -> Entry:
        stages = len(trial.stage_losses)
        rows = schedule.training_size(schedule.stages[stages - 1][0]) if stages else 0
        rows = all_rows if stages == len(schedule.stages) else rows
        facts = (trial.origin, trial.status, rows, trial.loss, trial.seconds, trial.weight, trial.cause)
        return Entry(str(trial.template), *facts)

    def rank(trial: Trial) -> tuple[int, float]:
        return -len(trial.stage_losses), math.inf if math.isnan(trial.loss) else trial.loss

    return tuple(map(entry, sorted(trials, key=rank)))


def as_table(entries: Sequence[Entry]) -> pd.DataFrame:
    return pd.DataFrame(map(vars, entries), columns=[field.name for field in fields(Entry)])
