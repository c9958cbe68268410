"""A model of what a search's fits return and how long they take, built from a few real fits.

Really running 64 workers for 300 s takes five core-hours. So one learner of each main kind is cross-validated
once, and every other fit is derived from those with the same kinds of learner:

- Its time is the engine's cost formula for the template and its rows, times the ratio of measured to
  calculated time for those learners, times a random factor for the template.
- Its predictions are those learners' held-out ones, with noise of its own, which is larger on fewer rows.
  Averaging removes such noise, so new trials keep joining the ensemble, as often as in a real search or more.

The losses of such a search mean nothing. The scheduler's work on each result is the real one.
"""

import math
import os
import random
import time
from dataclasses import dataclass, replace
from functools import cache
from statistics import geometric_mean

import numpy as np

from automl.execution.fit_task import FitResult, FitTask, FitWorkspace, Folds
from evolution.portfolio import suited
from evolution.space import pick
from game.dataset import Dataset
from game.shape import Shape
from game.template import Template
from game.templates.concrete import modelled_cost

_LEARNERS = ("GLM", "GBM", "NN", "GAM", "ExtraTrees", "SVM")
_FOLDS = 3
_TIME_SPREAD = 0.3
"""The standard deviation of the logarithm of a template's random factor on its time. It is assumed."""
_NOISE = 0.3
"""The noise in a fit's predictions, as a share of their difference from another learner's. It is assumed."""


@dataclass(frozen=True)
class _Measured:
    """One learner's real cross-validation."""

    predictions: np.ndarray
    time_ratio: float
    fit: FitResult
    """The result of its last fold, whose model stands for that of every derived fit."""


@dataclass(frozen=True)
class TaskModel:
    learners: dict[str, _Measured]

    @staticmethod
    def measured_on(data: Dataset) -> "TaskModel":
        folds = data.folds(_FOLDS, np.random.default_rng(0))
        workspace = FitWorkspace(Folds(data, tuple(folds)), None, 0, keep_rows=False)
        learners = {}
        for template in suited(_LEARNERS, data.shape):
            predictions: np.ndarray = np.tile(data.prior, (len(data), 1)).astype(data.loss.prediction_dtype)
            ratios = []
            for split, (train, scored) in enumerate(folds):
                start = time.thread_time()
                fit = FitTask(0, split, template, math.inf).run(workspace, math.inf)
                seconds = time.thread_time() - start
                ratios.append(seconds / modelled_cost(template, replace(data.shape, rows=len(train))))
                predictions[scored] = fit.predictions
            # The median leaves out the imports of a learner's first fit.
            learners[template.name] = _Measured(predictions, float(np.median(ratios)), fit)
        return TaskModel(learners)

    def learners_like(self, template: Template) -> list[str]:
        """Return the measured learners that stand for a template's. The linear one stands for any other."""
        names = [part.name for part in template.walk() if not part.children]
        return [name if name in self.learners else _LEARNERS[0] for name in names]

    def seconds(self, template: Template, shape: Shape, rows: int) -> float:
        """Return the time of a fit on so many rows of a table of this shape."""
        ratio = geometric_mean(self.learners[name].time_ratio for name in self.learners_like(template))
        factor = random.Random(str(template)).lognormvariate(0, _TIME_SPREAD)
        return modelled_cost(template, replace(shape, rows=rows)) * ratio * factor


class ModelledFits:
    """The results of one search's fits, on the splits of its workspace."""

    def __init__(self, model: TaskModel, workspace: FitWorkspace) -> None:
        assert isinstance(workspace.splits, Folds) and workspace.store
        self._model, self._folds, self._store = model, workspace.splits, workspace.store
        self._rng = np.random.default_rng(0)
        self._noise = self._rng.standard_normal((2 * len(self._folds.data), 1), np.float32)
        self._held_out = cache(
            lambda name, split: model.learners[name].predictions[self._folds.splits[split][1]]
        )
        for name, learner in model.learners.items():
            (self._store.folder / name).write_bytes(learner.fit.archive)

    def seconds(self, task: FitTask) -> float:
        """Return the time of a fit that no deadline cuts short."""
        return self._model.seconds(
            task.template, self._folds.data.shape, len(self._folds.splits[task.split][0])
        )

    def result(self, task: FitTask) -> FitResult:
        """Return a fit's result, and put a model in the store, as a worker would."""
        train, scored = self._folds.splits[task.split]
        names = self._model.learners_like(task.template)
        self._store.drop(task.trial, task.split)
        os.link(self._store.folder / names[0], self._store.path(task.trial, task.split))
        predictions = self._predictions(names, task.split, len(train)) if len(scored) else None
        fit = self._model.learners[names[0]].fit
        return FitResult(predictions, fit.size, len(train), len(train), row_us=fit.row_us)

    def _predictions(self, names: list[str], split: int, training_rows: int) -> np.ndarray:
        data = self._folds.data
        own = np.add.reduce([self._held_out(name, split) for name in names]) / len(names)
        other = self._held_out(
            pick([name for name in self._model.learners if name != names[0]], self._rng), split
        )
        first = self._rng.integers(len(data))
        noise = _NOISE * math.sqrt(len(data) / training_rows) * self._noise[first : first + len(own)]
        predictions = own + noise * (other - own)
        if not data.classes:
            return np.clip(predictions, own.min(), own.max())
        predictions = np.maximum(predictions, own / 2)
        return predictions / (predictions @ np.ones((data.classes, 1), predictions.dtype))
