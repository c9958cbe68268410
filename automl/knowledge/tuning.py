"""Each learner tuned by TPE on a sample of a table's rows."""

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
"""These learners get only a share of the trials, since a network costs more than the others together."""


@dataclass(frozen=True, eq=False)
class Probe:
    """A probe fits templates on three folds of a small sample, or on one holdout of a third."""

    data: Dataset
    cache: Cache

    @cached_property
    def _folds(self) -> Folds:
        splits = self.data.folds(3, np.random.default_rng(0))
        small = len(self.data) < _FOLDED_ROWS and self._allowance < _MOST_FOLDED_SECONDS
        return Folds(self.data, tuple(splits if small else splits[:1]))

    @cached_property
    def _allowance(self) -> float:
        """Return the seconds that a fit may take, which an iterative learner is held to as in a search."""
        return max(_LEAST_FIT_SECONDS, core_cost(replace(self.data.shape, rows=2 * len(self.data) // 3)))

    @cached_property
    def _digest(self) -> str:
        parts = (self.data.values, self.data.target, self.data.levels, np.array(self.data.classes))
        return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()

    def loss_of(self, template: Template) -> float | None:
        """Return the template's held-out log loss or RMSE, or None if it fails."""

        def found() -> dict[str, Any]:
            return {"loss": loss} if np.isfinite(loss := self._loss(template)) else {}

        return self.cache.through(template, (self._digest, "loss"), found).get("loss")

    def optimum(self, node: str, trials: int) -> Template | None:
        trials = max(1, round(trials * _COSTLY.get(node, 1)))
        pattern = Template(node, tuple((name, WILDCARD) for name in TUNED[node]))
        found = self.cache.through(pattern, (self._digest, trials), lambda: self._tuned(pattern, trials))
        return suited([found["best"]], self.data.shape)[0] if found else None

    def _loss(self, template: Template) -> float:
        if not (fits := fitted_on(self._folds, template, self._allowance)):
            return np.inf
        scored = self.data.take(np.concatenate([rows for _, rows in self._folds.splits]))
        metric = metric_named(None, self.data.shape.task)
        loss = metric.loss(scored.target, fits.out_of_fold.astype(float), scored.row_weights)
        return loss if np.isfinite(loss) else np.inf

    def _tuned(self, pattern: Template, trials: int) -> dict[str, Any]:
        rng, domain = (
            np.random.default_rng(int(self._digest[:8], 16)),
            Domain(Space(self.data.shape, (), pattern)),
        )
        tuner, losses = Tuner(domain, Parzen(domain.box, rng), rng), dict[Template, float]()

        run = RunState(lambda template, pruner, parent=None: template not in losses)
        while len(losses) < trials and (trial := tuner.ask(run)):
            losses[trial.template] = self._loss(trial.template)
            if np.isfinite(loss := losses[trial.template]):
                trial.close_stage(loss, loss)
            tuner.tell(trial)
        best = min(losses, key=losses.__getitem__)
        return {"best": str(best)} if np.isfinite(losses[best]) else {}
