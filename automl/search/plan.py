"""All that is decided about a search before its first trial."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from automl.ensemble.choice import Chooser
from automl.execution.threads import useful_threads
from automl.validation.origins import RollingOrigins
from evolution.features.search import FeatureSearch
from evolution.portfolio import core_cost
from evolution.schedule import Schedule
from evolution.sources import Source
from game.dataset import Dataset
from game.metrics import Metric
from game.splitting import Split
from game.template import Template
from game.templates.concrete import modelled_cost

_CALIBRATING_SECONDS = 0.06
"""A classifier predicts some rows to calibrate its sets, and has to parse its boosters for that."""
_CLOSING_SECONDS_A_ROW = 4e-7


@dataclass(frozen=True)
class SearchPlan:
    data: Dataset
    schedule: Schedule
    metric: Metric
    sources: Sequence[Source]
    chooser: Chooser
    seed: int
    deadline: float = math.inf
    """The clock's reading by which the search has returned."""
    max_trials: int | None = None
    recipe: Mapping[Template, float] | None = None
    """Fixed templates and their ensemble weights. If given, they are fitted and no selection is run."""
    capped: bool = True
    """Whether templates that are too expensive are skipped. False if the user has said what to try."""
    refitted: np.ndarray | None = None
    """For time-ordered data, the rows on which the ensemble's members are refitted after the selection."""
    extra_splits: Sequence[Split] = ()
    """For data without time order, the splits on which the ensemble's members get further models at the end."""
    max_latency_us: float | None = None
    sql_bytes: float | None = None
    """The most bytes that the members may take as SQL, if the model is meant for a database."""
    keep_rows: bool = False
    insight: dict[str, Any] | None = None
    """If the knowledge base was asked: how well it covers the table, and the predicted hyperparameters."""
    left_out: int = 0
    """How many of the data's rows a finished trial does not learn from, such as the user's validation rows."""
    features: FeatureSearch | None = None
    untouched: np.ndarray | None = None
    """If some columns were chosen on the data's targets, as aggregates are, the rows with no part in it."""
    expects_a_constant: bool = False
    """Whether a constant is a normal result, which needs no warning."""
    origins: RollingOrigins | None = None
    """For a forecast, what was known of each series at the start of each fold."""

    @property
    def refits(self) -> bool:
        return self.refitted is not None

    @property
    def closing_seconds(self) -> float:
        """The time that building the model needs, to describe a forecast's errors and to calibrate sets."""
        describing = _CLOSING_SECONDS_A_ROW * len(self.data) if self.origins else 0.0
        return describing + (_CALIBRATING_SECONDS if self.data.classes else 0.0)

    @property
    def training_rows(self) -> int:
        return len(self.data) - self.left_out

    @property
    def refit_threads(self) -> int:
        """The most threads that a member's refit can use."""
        return useful_threads(self.training_rows * self.data.shape.columns)

    @property
    def modelled_seconds(self) -> float:
        """The estimated seconds that the whole search takes on one core, if no deadline cuts it short."""
        if self.recipe:
            return sum(modelled_cost(each, self.data.shape) for each in self.recipe) * len(self.schedule.folds)
        return (self.max_trials or math.inf) * core_cost(self.data.shape) / 3
