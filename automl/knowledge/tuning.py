"""Tuning each learner's hyperparameters on a sample of a table, with a tree-structured Parzen estimator."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from automl.execution.fit_task import Folds
from automl.knowledge.cache import Cache
from automl.knowledge.fold_fits import fitted_on
from evolution.portfolio import core_cost, suited
from evolution.space import Space
from evolution.trial import RunState
from evolution.tuning.domain import Domain
from evolution.tuning.parzen import Parzen
from evolution.tuning.tuner import Tuner
from game.dataset import Dataset
from game.metrics import metric_named
from game.template import WILDCARD, Template
from metafeatures.predictors import TUNED

_FOLDED_ROWS = 800
_MOST_FOLDED_SECONDS = 1.0
_LEAST_FIT_SECONDS = 0.35
_COSTLY = {"NN": 0.6}
"""The fraction of the usual number of tuning trials that each expensive learner gets.

A neural network costs more than all other learners together.
"""


@dataclass(frozen=True, eq=False)
class SampleTuner:
    """Evaluates and tunes templates on a sample of a table, and caches the results on disk.

    A small, cheap sample uses three-fold cross-validation. Any other uses one holdout of a third of the rows.
    """

    data: Dataset
    cache: Cache

    @cached_property
    def _folds(self) -> Folds:
        splits = self.data.folds(3, np.random.default_rng(0))
        small = len(self.data) < _FOLDED_ROWS and self._allowance < _MOST_FOLDED_SECONDS
        return Folds(self.data, tuple(splits if small else splits[:1]))

    @cached_property
    def _allowance(self) -> float:
        """The time limit of one fit in seconds, at which an iterative learner stops as it would in a search."""
        return max(_LEAST_FIT_SECONDS, core_cost(replace(self.data.shape, rows=2 * len(self.data) // 3)))

    @cached_property
    def _digest(self) -> str:
        parts = (self.data.values, self.data.target, self.data.levels, np.array(self.data.classes))
        return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()

    def loss_of(self, template: Template) -> float | None:
        """Return the template's held-out log loss or RMSE, or None if it fails."""

        def found() -> dict[str, Any]:
            loss = self._loss(template)
            return {"loss": loss} if np.isfinite(loss) else {}

        return self.cache.through(template, (self._digest, "loss"), found).get("loss")

    def optimum(self, node: str, trials: int) -> Template | None:
        """Tune the named learner, and return its best template, or None if every trial fails."""
        trials = max(1, round(trials * _COSTLY.get(node, 1)))
        pattern = Template(node, tuple((name, WILDCARD) for name in TUNED[node]))
        found = self.cache.through(pattern, (self._digest, trials), lambda: self._tuned(pattern, trials))
        return suited([found["best"]], self.data.shape)[0] if found else None

    def _loss(self, template: Template) -> float:
        fits = fitted_on(self._folds, template, self._allowance)
        if not fits:
            return np.inf
        scored = self.data.take(np.concatenate([rows for _, rows in self._folds.splits]))
        metric = metric_named(None, self.data.shape.task)
        loss = metric.loss(scored.target, fits.out_of_fold.astype(float), scored.row_weights)
        return loss if np.isfinite(loss) else np.inf

    def _tuned(self, pattern: Template, trials: int) -> dict[str, Any]:
        """Search the pattern's wildcards, and return {"best": template text}, or an empty dict if all fail."""
        rng = np.random.default_rng(int(self._digest[:8], 16))
        domain = Domain(Space(self.data.shape, (), pattern))
        tuner = Tuner(domain, Parzen(domain.box, rng), rng)
        losses: dict[Template, float] = {}
        run = RunState(lambda template, pruner, parent=None: template not in losses)
        while len(losses) < trials:
            trial = tuner.ask(run)
            if not trial:
                break
            loss = self._loss(trial.template)
            losses[trial.template] = loss
            if np.isfinite(loss):
                trial.close_stage(loss, loss)
            tuner.tell(trial)
        best = min(losses, key=losses.__getitem__)
        return {"best": str(best)} if np.isfinite(losses[best]) else {}
