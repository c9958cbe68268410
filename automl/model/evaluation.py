"""Scores a model on rows with known targets, for `automl evaluate` and for the report."""

import math
import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from automl.model.amounts import AmountScores, Outcomes, reported_deviance
from automl.model.costs import mean_cost, savings
from automl.model.drift import DriftDetector
from automl.model.model import Model
from automl.model.rows import Rows, batches, source_name
from automl.notes import AutoMLWarning
from automl.tables.reading import Reading
from automl.validation.metrics import metric_for
from game.dataset import Dataset
from game.errors import InputError
from game.losses import Pinball
from game.metrics import Metric, all_metrics

_REPORTED = {"classification": ("accuracy", "roc_auc", "log_loss"), "regression": ("rmse", "mae", "r2")}


@dataclass(frozen=True, eq=False)
class Evaluation:
    model: Model
    truth: np.ndarray
    """Each row's true target: a number or a class code.

    The code after the model's last class stands for any class that the model has never seen.
    """
    outputs: np.ndarray
    weights: np.ndarray | None
    quantiles: np.ndarray | None = None
    scales: np.ndarray | None = None
    """For the MASE, what each row's error is divided by."""
    exposure: np.ndarray | None = None

    @cached_property
    def scores(self) -> dict[str, float | None]:
        """Return the model's scores by name: the task's usual metrics, and the one that it was fitted for.

        A score that is undefined for these rows is None.
        """
        weighed = self.model.weighed(self.outputs)
        return self._scores(self.outputs, weighed) | self._cost(weighed) | self._pinball(of_constant=False)

    @cached_property
    def baselines(self) -> dict[str, float | None]:
        """Return the scores of a constant prediction: the mean target, or the classes' frequencies."""
        constant = np.tile(np.average(self._data.target_matrix, 0, self.weights), (len(self.truth), 1))
        if self.exposure is not None:
            constant = self._outcomes.of_constant.expected[:, None]
        costs = self.model.costs
        cheapest = constant if costs is None else constant @ savings(costs)
        return self._scores(constant, constant) | self._cost(cheapest) | self._pinball(of_constant=True)

    @property
    def amount_scores(self) -> dict[str, float | None]:
        """For counts and amounts, return the deviance, the Gini index and the totals; otherwise nothing."""
        model = self.model
        if not model.setup.deviance:
            return {}
        loss = reported_deviance(model.settings.get("metric"), model.setup.tweedie_power, self.truth)
        scores = AmountScores.of(self._outcomes, loss)
        actual = float(self._outcomes.weights @ self.truth)
        return {
            "deviance": scores.deviance,
            "constant_deviance": AmountScores.of(self._outcomes.of_constant, loss).deviance,
            "gini": scores.gini,
            "actual_total": actual,
            "predicted_total": scores.total,
            "predicted_over_actual": scores.total / actual if actual else None,
        }

    @cached_property
    def _outcomes(self) -> Outcomes:
        return Outcomes.of(self.truth, self.outputs[:, 0], self.exposure, self.weights)

    @cached_property
    def decision_scores(self) -> set[str]:
        """Return the names of the scores that depend on a threshold."""
        of_labels = {name for name, metric in self._metrics.items() if metric and metric.of_labels}
        return {"cost", *(name.removeprefix("neg_") for name in of_labels)}

    def _cost(self, weighed: np.ndarray) -> dict[str, float | None]:
        costs = self.model.costs
        if costs is None:
            return {}
        return {"cost": mean_cost(costs, self.truth, weighed.argmax(axis=1), self.weights)}

    def _pinball(self, of_constant: bool) -> dict[str, float | None]:
        """Return the pinball loss, and the share of targets at or below each predicted quantile.

        With `of_constant`, the best constant quantiles are scored in place of the model's.
        """
        if not (self.model.quantiles and self.quantiles is not None):
            return {}
        levels = self.model.quantiles.levels
        weights = self._data.row_weights
        predicted = self.quantiles
        loss = Pinball(levels)
        if of_constant:
            predicted = np.tile(loss.best_constant(self.truth, weights), (len(self.truth), 1))
        covered = np.average(self.truth[:, None] <= predicted, 0, weights).tolist()
        coverages = {f"below_{level:g}": share for level, share in zip(levels, covered, strict=True)}
        return {"pinball": loss.mean(self.truth, predicted, weights), **coverages}

    @cached_property
    def _data(self) -> Dataset:
        return Dataset(np.empty((len(self.truth), 0)), (), self.truth, self.model.target.classes, self.weights)

    @cached_property
    def _has_unknown_class(self) -> bool:
        return 0 < self.model.target.classes <= self.truth.max()

    @cached_property
    def _metrics(self) -> dict[str, Metric | None]:
        """Return the metrics by name, with None for one that does not apply to these rows."""
        model = self.model
        found: dict[str, Metric | None] = {}
        for name in filter(None, [*_REPORTED[model.target.task], model.settings.get("metric")]):
            if name == "mase" and self.scales is None:  # The rows' series are not known.
                continue
            found[name] = None
            ranks_one_class = name in ("roc_auc", "average_precision") and not np.ptp(self.truth)
            if not ranks_one_class and (name in all_metrics() or not self._has_unknown_class):
                with suppress(InputError):
                    found[name] = metric_for(
                        name, model.positive, model.target, self._data, model.setup.tweedie_power
                    )
        return found

    def _scores(self, outputs: np.ndarray, weighed: np.ndarray) -> dict[str, float | None]:
        if self._has_unknown_class:
            outputs, weighed = (np.pad(each, ((0, 0), (0, 1))) for each in (outputs, weighed))

        def score(metric: Metric) -> float | None:
            predictions = weighed if metric.of_labels else outputs
            loss = metric.scaled_loss(self.truth, predictions, self._data.row_weights, self.scales)
            if not math.isfinite(loss):
                return None
            return 1 - loss if metric.is_score else loss

        # This covers scikit-learn's UndefinedMetricWarning, whose import would take a second of a fit's time.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return {
                name.removeprefix("neg_"): score(each) if each else None for name, each in self._metrics.items()
            }


class BatchEvaluator:
    """Predicts a table batch by batch, and collects the targets, predictions and weights for scoring it."""

    def __init__(self, model: Model, source: str) -> None:
        self._model, self._source = model, source
        self._parts: list[tuple[np.ndarray, ...]] = []

    def add(self, batch: Rows) -> None:
        if batch.truth is not None:
            model = self._model
            outputs = model.predicted(batch.values)
            quantiles = model.quantiles_of(batch.values, outputs) if model.quantiles else outputs[:, :0]
            names = model.series_names(batch.values)
            place = model.schema.exposure_place
            exposure = batch.values[:, [] if place is None else [place]]
            self._parts.append((batch.truth, outputs, batch.row_weights, quantiles, names, exposure))

    @property
    def has_targets(self) -> bool:
        return any(not np.isnan(truth).all() for truth, *_ in self._parts)

    def evaluation(self) -> Evaluation:
        target = self._model.target
        source = self._source
        if not self.has_targets:
            raise InputError(
                f"{source} has no row with a value for {target.name!r}; give rows with known answers."
            )
        truth, outputs, weights, quantiles, names, exposure = map(
            np.concatenate, zip(*self._parts, strict=True)
        )
        if unanswered := int(np.isnan(truth).sum()):
            _warn(f"Rows with no value for {target.name!r} are left out: {unanswered:,}.")
        kept = ~np.isnan(truth) & (weights > 0)
        if not kept.any():
            raise InputError(f"Every weight in {source} is zero; give some rows a positive weight.")
        truth, outputs, weights = truth[kept], outputs[kept], weights[kept]
        is_unknown = ~target.loss.is_known(truth)
        if is_unknown.all():
            example = target.label_list[0]
            raise InputError(
                f"{source} has none of the model's classes in {target.name!r}; spell them like {example!r}."
            )
        if is_unknown.any():
            _warn(f"Rows of a class that the model has never seen count as wrong: {is_unknown.sum():,}.")
        truth = np.where(is_unknown, target.classes, truth).astype(target.loss.target_dtype)
        return Evaluation(
            self._model,
            truth,
            outputs,
            weights if np.ptp(weights) else None,
            quantiles[kept],
            self._model.scales_of(names[kept], truth, weights),
            exposure[kept, 0] if self._model.schema.exposure else None,
        )


def evaluate(model: Model, path: Path, reading: Reading) -> dict[str, float | None]:
    evaluator = BatchEvaluator(model, source_name(path))
    drift = DriftDetector(model)
    for batch in batches(model, path, None, reading, needs_answers=True):
        evaluator.add(batch)
        drift.add(batch.values)
    drift.warn()
    evaluation = evaluator.evaluation()
    return evaluation.amount_scores | evaluation.scores


def _warn(message: str) -> None:
    warnings.warn(message, AutoMLWarning, stacklevel=3)
