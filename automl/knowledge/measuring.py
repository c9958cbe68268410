"""One table's experience: the pool measured on a sample of its rows, and each learner tuned by TPE."""

import hashlib
import time
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from automl.cores import one_thread
from automl.execution.fit_task import Folds
from automl.knowledge.cache import Cache
from automl.knowledge.index import ListedTable
from automl.tables.inputs import FitInputs
from automl.tables.target import target_for
from evolution.portfolio import core_cost, suited, within
from evolution.space import Space, chosen_nodes
from evolution.trial import RunState
from evolution.tuning.domain import Domain
from evolution.tuning.parzen import Parzen
from evolution.tuning.tuner import Tuner
from game.context import FitContext, derived_seed
from game.dataset import Dataset
from game.errors import InputError
from game.metrics import metric_named
from game.template import WILDCARD, Template
from game.templates.concrete import brief
from metafeatures.blends import best_weights, error_products
from metafeatures.experience import Experience
from metafeatures.extraction import metafeatures
from metafeatures.predictors import TUNED

LEAST_ROWS = 30
_ROW_CAPS = (500, 20_000)
_MOST_CORE_SECONDS = 8.0
_FOLDED_ROWS = 800
_MOST_FOLDED_SECONDS = 1.0
_LEAST_FIT_SECONDS = 0.35
_COSTLY = {"NN": 0.6}
"""These learners get only a share of the trials, since a network costs more than the others together."""
_WINNERS = 2


def capped_sample(table: ListedTable) -> Dataset:
    """Return a sample of the table's rows.

    Caps vary between tables, so that size is learned apart from origin. A costly table's cap is halved.
    """
    examples = FitInputs(table.path, target=table.target).whole()
    rng = np.random.default_rng(derived_seed(table.name))
    least, most = _ROW_CAPS
    with warnings.catch_warnings(action="ignore"):
        whole = examples.prepared(target_for(table.task))
        if len(whole.data) < LEAST_ROWS:
            raise InputError(
                f"{table.path} has under {LEAST_ROWS} rows with a target; leave it out of the index."
            )
        # Skewed, so that most caps are small: the time goes to the few that are large.
        cap = min(len(whole.data), round(least * (most / least) ** rng.random() ** 1.5))
        while cap >= 2 * least and core_cost(replace(whole.data.shape, rows=cap)) > _MOST_CORE_SECONDS:
            cap //= 2
        rows = np.flatnonzero(whole.kept)[whole.data.subsample(cap, rng)]
        sample = replace(examples, frame=examples.frame.iloc[rows], answers=examples.answers.iloc[rows])
        return sample.prepared(lambda answers: whole.target).data


@dataclass(frozen=True)
class Measured:
    errors: np.ndarray
    """The errors are by held-out row and output, in units of a numeric target's spread."""
    loss: float
    """The loss is log loss or RMSE."""
    seconds: float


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
    def scored(self) -> Dataset:
        rows = np.concatenate([scored for _, scored in self._folds.splits])
        # Shuffled, so that each half of the rows is a fair one.
        return self.data.take(rows[self._order])

    @cached_property
    def _order(self) -> np.ndarray:
        return np.random.default_rng(0).permutation(sum(len(scored) for _, scored in self._folds.splits))

    @cached_property
    def _digest(self) -> str:
        """Return the rows' key in the cache. Its prefix sets it apart from measurements that kept rows."""
        parts = (self.data.values, self.data.target, self.data.levels, np.array(self.data.classes))
        return hashlib.sha256(b"no kept rows" + b"".join(part.tobytes() for part in parts)).hexdigest()

    def errors_of(self, predictions: np.ndarray) -> np.ndarray:
        errors = predictions - self.scored.target_matrix
        errors = errors[:, -self.data.shape.scores :] if self.data.classes else errors / self.data.target_spread
        return np.clip(errors, -1e3, 1e3).astype(np.float32)

    def measured(self, template: Template) -> Measured | None:
        """Return the template's held-out errors, loss and seconds, or None if it fails."""
        found = self.cache.through(template, self._digest, lambda: self._fit(template))
        return Measured(**found) if found else None

    def optimum(self, node: str, trials: int) -> Template | None:
        trials = max(1, round(trials * _COSTLY.get(node, 1)))
        pattern = Template(node, tuple((name, WILDCARD) for name in TUNED[node]))
        found = self.cache.through(pattern, (self._digest, trials), lambda: self._tuned(pattern, trials))
        return suited([found["best"]], self.data.shape)[0] if found else None

    def _fit(self, template: Template) -> dict[str, Any]:
        start, parts = time.process_time(), []
        try:
            for split in range(len(self._folds.splits)):
                data = self._folds.dataset(split)
                assert data.eval_set
                context = FitContext(0, time.monotonic() + self._allowance, keep_rows=False)
                parts.append(context.fit_child(template, data).predict(data.eval_set.values))
        except Exception:
            return {}
        predictions, scored = np.concatenate(parts)[self._order].astype(float), self.scored
        loss = metric_named(None, self.data.shape.task).loss(scored.target, predictions, scored.row_weights)
        seconds = (time.process_time() - start) / len(parts)
        return vars(Measured(self.errors_of(predictions), loss, seconds)) if np.isfinite(loss) else {}

    def _tuned(self, pattern: Template, trials: int) -> dict[str, Any]:
        rng, domain = (
            np.random.default_rng(int(self._digest[:8], 16)),
            Domain(Space(self.data.shape, (), pattern)),
        )
        tuner, losses = Tuner(domain, Parzen(domain.box, rng), rng), dict[Template, float]()

        run = RunState(lambda template, pruner, parent=None: template not in losses)
        while len(losses) < trials and (trial := tuner.ask(run)):
            losses[trial.template] = self._fit(trial.template).get("loss", np.inf)
            if np.isfinite(loss := losses[trial.template]):
                trial.close_stage(loss, loss)
            tuner.tell(trial)
        best = min(losses, key=losses.__getitem__)
        return {"best": str(best)} if np.isfinite(losses[best]) else {}


def experience_of(table: ListedTable, pool: tuple[str, ...], trials: int, cache: Cache) -> Experience:
    with one_thread():
        probe = Probe(capped_sample(table), cache)
        optima = {node: best for node in TUNED if (best := probe.optimum(node, trials))}
        space = Space(probe.data.shape, chosen_nodes(None, probe.data.shape))
        templates = [*(next(iter(within([text], space)), None) for text in pool), *optima.values()]
        results = [template and probe.measured(template) for template in templates]
        constant = probe.errors_of(probe.data.prior)
        products = error_products(
            np.array([constant, *(each.errors if each else constant for each in results)])
        )
        weights = best_weights(products.mean(axis=0), np.array([True, *map(bool, results)]))[1:]
        winners = [templates[each] for each in np.argsort(-weights, kind="stable")[:_WINNERS] if weights[each]]
        return Experience(
            table.name,
            table.family,
            metafeatures(probe.data),
            {node: {name: best[name] for name in TUNED[node]} for node, best in optima.items()},
            tuple(str(brief(each)) for each in winners if each),
            np.array([each.seconds if each else np.nan for each in results[: len(pool)]]),
            products[:, : len(pool) + 1, : len(pool) + 1],
        )
