"""The result of a fit: the fitted ensemble, the encoding of its inputs, and what validation measured."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from automl.cores import cores_for, one_thread
from automl.model.amounts import AmountSummary
from automl.model.backtest import Backtest
from automl.model.bounds import Bounds, bounded_outputs
from automl.model.conformal import ConformalScores
from automl.model.costs import cost_matrix, savings
from automl.model.fit_history import FitHistory
from automl.model.forecast_errors import ForecastErrors
from automl.model.forward import Forward
from automl.model.front import FormulaFront
from automl.model.held_out import HeldOut
from automl.model.leaderboard import Entry, GeneralTemplate
from automl.model.long_exposures import at_any_exposure
from automl.model.monotone import directed_columns
from automl.model.profile import Profile
from automl.model.quantiles import Quantiles
from automl.model.selection_bias import SelectionBias
from automl.model.series_errors import SeriesErrors
from automl.model.series_scales import SeriesScales
from automl.model.setup import Roles, Setup
from automl.model.slices import Slice
from automl.model.summary import Summary
from automl.model.training_rows import TrainingRows
from automl.tables.schema import Schema
from automl.tables.target import Target
from evolution.forecasts import is_simple_rule
from game.dataset import Column
from game.errors import InputError
from game.fitted.amounts import Rescaled
from game.fitted.base import Fitted
from game.fitted.composite import Layered, Tempered
from game.fitted.lowering import Program
from game.fitted.pooling import first_folds
from game.fitted.row_cost import row_cost
from game.metrics import Metric
from game.templates.notation import parse

_FEWEST_ROWS_AT_ONCE = 256
_MOST_ROWS_AT_ONCE = 2048
_MOST_CELLS_AT_ONCE = 2_000_000
_BLOCKS = 8
"""The number of blocks into which a batch is split for threads, within the limits on a block's size.

It is fixed, so that no prediction depends on the number of cores.
"""
_NOT_PICKLED = ("training_rows", "program", "sketch")
_QUICK_US = 10
"""The microseconds per row up to which a model is fast enough to serve as its own `sketch`."""
Finish = Literal["folds", "holdout", "refit", "thinned", "chunks", "all rows", "formula"]
"""How the final model of each ensemble member was made.

`folds` averages the models of all cross-validation folds. `holdout` uses the model that was validated on a
holdout, with any that were fitted on other rows. `refit` uses refits on all rows, where there was time.
`thinned` keeps as many fold models as a latency limit allows. `chunks` has one model for each chunk of a large
table. `all rows` is a single model fitted on all rows. `formula` is one formula, with nothing around it.
"""


@dataclass(frozen=True, eq=False)
class Model:
    schema: Schema
    target: Target
    fitted: Fitted
    members: dict[str, float]
    """The weight of each ensemble member, by the text of its template."""
    leaderboard: tuple[Entry, ...]
    finish: Finish
    setup: Setup = field(default_factory=Setup)
    loss_name: str = ""
    estimated_loss: float = math.nan
    folds: int = 0
    chunks: int = 0
    general: GeneralTemplate | None = None
    insight: dict[str, Any] | None = None
    """The meta-learned advice that `inspect` shows: the data's readiness, and predicted hyperparameters."""
    estimated_loss_error: float = math.nan
    constant_loss: float = math.nan
    """The best constant prediction's loss on the rows of the estimate, or NaN if that was not recorded."""
    profile: Profile | None = None
    conformal_scores: ConformalScores | None = None
    summary: Summary | None = None
    """The stored summary of performance on held-out rows, or None in the earliest model files.

    While the held-out rows are in memory, `held_out_summary` computes it from them.
    """
    fit_history: FitHistory | None = None
    """The record of how the model was fitted, or None in the earliest model files."""
    selection_bias: SelectionBias | None = None
    bounds: Bounds | None = None
    forward: Forward | None = None
    outlook: SeriesErrors | ForecastErrors | None = None
    """A forecast's intervals."""
    backtest: Backtest | None = None
    """The held-out loss by period, if the rows are in time order."""
    series_scales: SeriesScales | None = None
    """Each series' scale, if the metric is the MASE."""
    quantiles: Quantiles | None = None
    slices: tuple[Slice, ...] | None = None
    amounts: AmountSummary | None = None
    """For counts and amounts, the binned totals of the held-out rows."""
    glm: Fitted | None = None
    """For counts and amounts, the GLM that the report compares the model with."""
    front: FormulaFront | None = None
    """The best formula of each size, if formulas were searched for."""
    out_of_fold: np.ndarray | None = None
    """The out-of-fold predictions for the training rows. They are saved only with `keep_rows`."""
    held_out: HeldOut | None = None
    """The data on individual held-out rows. It is saved only with `keep_rows`, for privacy."""
    training_rows: TrainingRows | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _NOT_PICKLED}

    @property
    def settings(self) -> dict[str, Any]:
        return self.setup.settings

    @property
    def roles(self) -> Roles:
        return self.setup.roles

    @property
    def positive(self) -> int:
        return self.setup.positive

    @property
    def decision(self) -> np.ndarray | None:
        """The factor on each class's probability before the largest is chosen as the predicted label.

        It is None if the decision rule is not of that form.
        """
        if self.setup.decision is None and self.costs is not None and self.target.classes == 2:
            return savings(self.costs).diagonal()
        return self.setup.decision

    @cached_property
    def costs(self) -> np.ndarray | None:
        given = self.settings.get("costs")
        return cost_matrix(given, self.target) if given else None

    @property
    def columns(self) -> tuple[Column, ...]:
        return directed_columns(self.schema, self.target, self.settings.get("monotone"), self.positive)

    @property
    def validated(self) -> bool:
        """Whether the model has a held-out loss. A single template fitted on all rows has none."""
        return bool(self.loss_name)

    @property
    def corrections(self) -> dict[str, float]:
        """The stacking layer's coefficient for each member, or nothing if there is no stacking layer.

        A coefficient says how far the prediction is moved from the weighted mean towards that member's.
        """
        top = self.fitted.model if isinstance(self.fitted, Tempered | Rescaled) else self.fitted
        if not isinstance(top, Layered):
            return {}
        return dict(zip(self.members, top.coefficients[:-1].tolist(), strict=True))

    def weight_text(self, member: str) -> str:
        correction = f" {self.corrections[member]:+4.0%}" if self.corrections else ""
        return f"{self.members[member]:4.0%}{correction} "

    @property
    def best_template(self) -> str:
        """The template with the best loss as a single model, among the trials that were validated
        most fully.
        """
        return self.leaderboard[0].template

    @property
    def best_rule(self) -> Entry | None:
        """The leaderboard entry of the best naive forecast, in a model file of release 0.3 or earlier.

        A later model has the best simple rule in its `backtest`.
        """
        is_earlier = isinstance(self.outlook, ForecastErrors)
        entries = (each for each in self.leaderboard if is_earlier and each.status == "ok")
        return next((each for each in entries if is_simple_rule(parse(each.template))), None)

    @cached_property
    def program(self) -> Program:
        """The compiled computation from encoded rows to the model's outputs, including its bounds."""
        return Program(self.fitted, partial(bounded_outputs, bounds=self.bounds))

    @cached_property
    def sketch(self) -> "Model":
        """A faster approximation of the model, in which each ensemble member keeps only one fold model.

        A model that is already fast is left as it is.
        """
        is_thinned = self.finish in ("folds", "holdout", "refit") and row_cost(self.fitted) > _QUICK_US
        return replace(self, fitted=first_folds(self.fitted) if is_thinned else self.fitted)

    def encoded(self, frame: pd.DataFrame, source: str = "X") -> np.ndarray:
        """Return the numeric matrix that the model reads, for a frame whose cells have already been parsed."""
        return self.schema.encode(self.schema.matched(frame, True, source))

    def predicted(self, values: np.ndarray, n_jobs: int | None = -1) -> np.ndarray:
        """Predict encoded rows, and return a column of probabilities per class, or one column of numbers."""
        outputs = np.empty((len(values), self.target.loss.width))
        program = self.program
        most = min(_MOST_ROWS_AT_ONCE, _MOST_CELLS_AT_ONCE // (values.shape[1] or 1))
        step = max(_FEWEST_ROWS_AT_ONCE, min(most, math.ceil(len(values) / _BLOCKS)))

        def fill(first: int) -> None:
            outputs[first : first + step] = program.predict(values[first : first + step])

        if len(values) > step:
            limits = one_thread() if program.runs_in_numpy(values) else nullcontext()
            with limits, ThreadPoolExecutor(cores_for(n_jobs)) as threads:
                list(threads.map(fill, range(0, len(values), step)))
        elif len(values):
            fill(0)
        return outputs

    def made_up(self, count: int) -> np.ndarray:
        """Return synthetic encoded rows, with each column drawn independently from its
        training distribution.
        """
        if self.profile is None:
            raise InputError(
                "This model does not record what its columns looked like; give some rows, or refit it."
            )
        return self.profile.drawn(count, np.random.default_rng(0))

    def conformal(self, values: np.ndarray, outputs: np.ndarray, level: float) -> np.ndarray:
        """Return conformal intervals, or sets of classes, at the confidence level `level`.

        `values` are the encoded rows, and `outputs` are the model's predictions for them.
        """
        if self.conformal_scores is None:
            cure = "refit it" if self.validated else "give the template to an AutoML estimator"
            if self.fit_history and self.fit_history.distillation:
                cure = "distil it again on rows with their targets that its teacher has not learned from"
            raise InputError(f"The model has no held-out answers to measure its errors by; {cure}.")
        regions_of = partial(self._regions, level=level)
        if self.schema.exposure_place is None:
            found = regions_of(values, outputs)
        else:
            found = at_any_exposure(
                regions_of, values, outputs, self.schema.exposure_place, self.longest_exposure
            )
        return self.conformal_scores.within(found, self.bounds) if self.bounds else found

    def _regions(self, values: np.ndarray, outputs: np.ndarray, level: float) -> np.ndarray:
        assert self.conformal_scores
        if self.outlook:
            return self.outlook.interval(values, outputs, level)
        found = self.conformal_scores.region(outputs, level)
        if self.forward:
            later = self.forward.later(values)
            if later.any():
                found[later] = self.forward.conformal_scores.region(outputs[later], level)
        return found

    @property
    def longest_exposure(self) -> float | None:
        """The exposure up to which the held-out errors hold, which is exceeded by 1% of the training rows.

        It is None for a forecast, whose errors are scaled to each series anyway.
        """
        if self.schema.exposure_place is None or self.profile is None or self.outlook:
            return None
        return float(self.profile.quantiles[-1, self.schema.exposure_place])

    def series_names(self, values: np.ndarray) -> np.ndarray:
        """Return the columns of these encoded rows that `scales_of` needs, which are few enough to collect."""
        return values[:, list(self.series_scales.index.series_places) if self.series_scales else []]

    def scales_of(self, names: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
        """Return what `Metric.scaled_loss` divides by, given the rows' `series_names`, or None if nothing."""
        return self.series_scales.of_rows(names, truth, weights) if self.series_scales else None

    def decided(self, outputs: np.ndarray) -> np.ndarray:
        """Return the predicted labels for class probabilities, or the predicted numbers for a regression."""
        return self.target.decode(self.weighed(outputs))

    def weighed(self, outputs: np.ndarray) -> np.ndarray:
        """Return class scores whose largest in each row is the class to predict.

        They are the probabilities, adjusted for any decision threshold or misclassification costs.
        """
        if self.decision is not None:
            return outputs * self.decision
        return outputs if self.costs is None else outputs @ savings(self.costs)

    def scored_by(self, metric: Metric, outputs: np.ndarray) -> np.ndarray:
        """Return what a metric scores: the outputs, weighed if it judges the predicted classes."""
        return self.weighed(outputs) if metric.of_labels else outputs

    def quantiles_of(self, values: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Return the predicted quantiles of encoded rows, with a column for each fitted quantile level.

        `outputs` are the model's point predictions for the same rows.
        """
        if not self.quantiles:
            raise InputError("The model has no quantiles; fit one with quantiles=[0.1, 0.9] (--quantile).")
        blocks = (
            slice(first, first + _MOST_ROWS_AT_ONCE) for first in range(0, len(values), _MOST_ROWS_AT_ONCE)
        )
        with np.errstate(over="ignore", under="ignore"):
            found = [self.quantiles.predict(values[block], outputs[block], self.bounds) for block in blocks]
        return np.vstack([np.empty((0, len(self.quantiles.levels))), *found])

    def with_threshold(self, threshold: float) -> "Model":
        if self.threshold is None:
            raise InputError(
                f"A threshold needs two classes, but this is {self.target.description}; leave it unset."
            )
        return replace(self, setup=self.setup.with_threshold(threshold))

    @property
    def threshold(self) -> float | None:
        """The probability above which the positive class is predicted, or None unless there are two classes."""
        return self.target.threshold(self.decision, self.positive)
