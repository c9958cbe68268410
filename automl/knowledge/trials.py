"""Fitting templates on one table, and caching their out-of-fold and holdout predictions.

With the predictions, a portfolio, an ensemble selection or a time allocation can be simulated without fitting
anything again.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from automl.execution.fit_task import Folds
from automl.knowledge.cache import Cache
from automl.knowledge.fold_fits import fitted_on
from automl.knowledge.index import ListedTable
from automl.knowledge.sampling import FOR_THE_POOL, capped_sample, digest_of
from automl.validation.crossed_keys import shape_with_keys
from evolution.features.downstream import downstream_of
from evolution.features.payoffs import bred, by_kind
from evolution.features.rows import FeatureRows
from evolution.portfolio import adapted_to, core_cost
from evolution.schedule import Schedule
from evolution.space import Space, chosen_nodes
from game.dataset import Dataset
from game.errors import InputError
from game.expressions.expression import Expression
from game.expressions.notation import parse_expressions
from game.template import FEATURES, Template
from game.templates.notation import parse

_MOST_HELD_OUT = 4000
"""The largest size of the holdout, in rows."""
_ENOUGH_SCORED = 1200
"""Only as many folds are fitted as it takes to get out-of-fold predictions for this many rows."""
_THREE_FOLDS = 1500
"""Training data with fewer rows than this is split into three folds, and larger data into four."""
_ALLOWANCES = (0.6, 4.0)
"""The lower and upper bounds, in seconds, on the time limit of one fold's fit.

Between the bounds, the limit is the estimated time of fitting one learner of each main kind.
"""
_LEAST_FEATURE_GAIN = 0.2
"""If evolved features remove over this fraction of a boosted model's loss, every template is given them."""


@dataclass(frozen=True)
class TrialTargets:
    """The targets of a table's out-of-fold rows and holdout rows, with a few facts about its training rows."""

    out_of_fold: np.ndarray
    held_out: np.ndarray
    prior: np.ndarray
    classes: int
    rows: int
    """The approximate number of rows that each fold model was trained on."""
    has_codes: bool


@dataclass(frozen=True)
class TrialPredictions:
    """One template's cached predictions on a table, and the time that it took to fit."""

    out_of_fold: np.ndarray
    held_out: np.ndarray
    """The predictions for the holdout rows, averaged over the fold models."""
    seconds: float
    """The CPU time of one fold's model, in seconds."""


@dataclass(frozen=True, eq=False)
class Trials:
    """The cross-validation results of templates on one table, computed on demand and cached on disk.

    The table is parsed only when a result is not in the cache.
    """

    table: ListedTable
    cache: Cache

    @cached_property
    def answers(self) -> TrialTargets:
        def found() -> dict[str, Any]:
            folds, held_out = self._parts
            scored = np.concatenate([scored for _, scored in folds.splits])
            data = folds.data
            answers = TrialTargets(
                out_of_fold=data.target[scored],
                held_out=held_out.target,
                prior=data.prior,
                classes=data.classes,
                rows=len(folds.splits[0][0]),
                has_codes=self._space.shape.has_codes,
            )
            return vars(answers)

        return TrialTargets(**self.cache.through(Template("Constant"), (self._digest, "targets"), found))

    @property
    def payoffs(self) -> dict[str, float]:
        """For each kind of evolved feature, the fraction of a boosted model's loss that it removes."""
        return by_kind(*self._features)

    def of(self, text: str) -> TrialPredictions | None:
        """Return the predictions of the template written as `text`, or None if it fails or does not apply."""
        found = self.cache.through(parse(text), (self._digest, "kept"), lambda: self._fit(text))
        return TrialPredictions(**found) if found else None

    @cached_property
    def _digest(self) -> str:
        return digest_of(self.table, FOR_THE_POOL)

    @cached_property
    def _parts(self) -> tuple[Folds, Dataset]:
        """The cross-validation folds of the sample's training rows, and the sample's holdout."""
        data = capped_sample(self.table, FOR_THE_POOL)
        rng = np.random.default_rng(0)
        split = data.holdout(min(1 / 3, _MOST_HELD_OUT / len(data)), rng)
        if split:
            training_rows, held_out_rows = split
            train = data.take(training_rows)
            if folds := train.folds(3 if len(train) < _THREE_FOLDS else 4, rng):
                _, scored_rows = folds[0]
                count = math.ceil(_ENOUGH_SCORED / len(scored_rows))
                return Folds(train, tuple(folds[:count])), data.take(held_out_rows)
        raise InputError(f"{self.table.path} has too few groups or times to hold any out; leave it out.")

    @cached_property
    def _space(self) -> Space:
        shape = shape_with_keys(self._parts[0].data)
        return Space(shape, chosen_nodes(None, shape))

    @cached_property
    def _features(self) -> tuple[list[Expression], float]:
        """The features that a search confirms on the table, and the fraction of loss that they remove."""

        def found() -> dict[str, Any]:
            folds = self._parts[0]
            rows = FeatureRows.of(folds.data, Schedule(folds.splits, 0), 0, math.inf)
            if not rows:
                return {"gain": 0.0, "confirmed": ()}
            confirmed, gain = bred(Folds(folds.data, ((rows.searched, rows.confirming),)).dataset(0), rows)
            return {"gain": gain, "confirmed": tuple(map(str, confirmed))}

        kept = self.cache.through(Template(FEATURES), self._digest, found)
        return [parse_expressions(text)[0] for text in kept["confirmed"]], float(kept["gain"])

    def _fit(self, text: str) -> dict[str, Any]:
        """Cross-validate a template, and return its predictions for the cache, or an empty dict on failure."""
        folds, held_out = self._parts
        features, gain = self._features
        suited = adapted_to([text], self._space)
        if not suited:
            return {}
        template = downstream_of(features if gain > _LEAST_FEATURE_GAIN else [], suited[0])
        allowance = float(np.clip(core_cost(replace(folds.data.shape, rows=self.answers.rows)), *_ALLOWANCES))
        fits = fitted_on(folds, template, allowance)
        if not fits:
            return {}
        unseen = np.mean([model.predict(held_out.values) for model in fits.models], axis=0)
        kind = np.float32 if held_out.classes else np.float64
        both = fits.out_of_fold.astype(kind), unseen.astype(kind)
        is_finite = all(np.isfinite(each).all() for each in both)
        return vars(TrialPredictions(*both, fits.seconds)) if is_finite else {}
