"""The leaderboard: a table with a row for each template that the search tried."""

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
    """The most rows that the trial was trained on, or the table's row count if it finished every fold."""
    loss: float
    seconds: float
    weight: float
    cause: str


@dataclass(frozen=True)
class GeneralTemplate:
    """The best template that still has wildcards, and how the concrete templates drawn from it did.

    `loss` is the mean or the best loss of the `draws` drawn templates, in the first stage of successive
    halving.
    """

    template: str
    loss: float
    draws: int


def entries_of(
    trials: Sequence[Trial], weights: Mapping[Trial, float], schedule: Schedule, all_rows: int
) -> tuple[Entry, ...]:
    """Return the trials' leaderboard entries, sorted by stages finished (most first) and then by loss."""

    def entry(trial: Trial) -> Entry:
        stages = trial.stages_done
        result = trial.result
        rows = schedule.training_size(schedule.stages[stages - 1][0]) if stages else 0
        rows = all_rows if stages == len(schedule.stages) else rows
        weight = weights.get(trial, 0.0)
        return Entry(
            str(trial.template),
            trial.origin,
            result.status,
            rows,
            result.loss,
            trial.seconds,
            weight,
            result.cause,
        )

    def rank(trial: Trial) -> tuple[int, float]:
        return -trial.stages_done, math.inf if math.isnan(trial.result.loss) else trial.result.loss

    return tuple(map(entry, sorted(trials, key=rank)))


def as_table(entries: Sequence[Entry]) -> pd.DataFrame:
    return pd.DataFrame(map(vars, entries), columns=[field.name for field in fields(Entry)])
