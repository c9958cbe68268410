"""A table's trials, with their predictions kept: out of fold, and on rows held out of the training part.

From those, a portfolio, a selection or a sharing of time can be replayed without a fit.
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
from automl.validation.codes import has_codes
from evolution.features.hosts import behind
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

_MOST_HELD_OUT, _ENOUGH_SCORED, _THREE_FOLDS = 4000, 1200, 1500
_ALLOWANCES = (0.6, 4.0)
"""A fit is held to the modelled seconds of all main learners, as a search would hold it, within these."""
_CARRYING = 0.2
"""Where features take this share of a booster's loss, a search puts its portfolio behind them."""


@dataclass(frozen=True)
class Answers:
    """What the predictions are scored against, and what a search would know of the training part."""

    out_of_fold: np.ndarray
    held_out: np.ndarray
    prior: np.ndarray
    classes: int
    rows: int
    """Each model learned from about so many rows."""
    has_codes: bool


@dataclass(frozen=True)
class Kept:
    out_of_fold: np.ndarray
    held_out: np.ndarray
    """These are the mean predictions of the fold models."""
    seconds: float
    """This is the cost of one fold's model."""


@dataclass(frozen=True, eq=False)
class Trials:
    """The table is read only for a trial that the cache lacks."""

    table: ListedTable
    cache: Cache

    @cached_property
    def answers(self) -> Answers:
        def found() -> dict[str, Any]:
            folds, held_out = self._parts
            scored = np.concatenate([scored for _, scored in folds.splits])
            data, rows = folds.data, len(folds.splits[0][0])
            targets = data.target[scored], held_out.target
            return vars(Answers(*targets, data.prior, data.classes, rows, self._space.shape.has_codes))

        return Answers(**self.cache.through(Template("Constant"), (self._digest, "targets"), found))

    @property
    def payoffs(self) -> dict[str, float]:
        """The share of a booster's loss that evolved features of each kind take away."""
        return by_kind(*self._features)

    def of(self, text: str) -> Kept | None:
        """Return the template's trial, or None if it does not suit the table or fails."""
        found = self.cache.through(parse(text), (self._digest, "kept"), lambda: self._fit(text))
        return Kept(**found) if found else None

    @cached_property
    def _digest(self) -> str:
        return digest_of(self.table, FOR_THE_POOL)

    @cached_property
    def _parts(self) -> tuple[Folds, Dataset]:
        data, rng = capped_sample(self.table, FOR_THE_POOL), np.random.default_rng(0)
        split = data.holdout(min(1 / 3, _MOST_HELD_OUT / len(data)), rng)
        train = data.take(split[0]) if split else data
        if not (split and (folds := train.folds(3 if len(train) < _THREE_FOLDS else 4, rng))):
            raise InputError(f"{self.table.path} has too few groups or times to hold any out; leave it out.")
        return Folds(train, tuple(folds[: math.ceil(_ENOUGH_SCORED / len(folds[0][1]))])), data.take(split[1])

    @cached_property
    def _space(self) -> Space:
        shape = replace(self._parts[0].data.shape, has_identifiers=has_codes(self._parts[0].data))
        return Space(shape, chosen_nodes(None, shape))

    @cached_property
    def _features(self) -> tuple[list[Expression], float]:
        def found() -> dict[str, Any]:
            folds = self._parts[0]
            if not (rows := FeatureRows.of(folds.data, Schedule(folds.splits, 0), 0, math.inf)):
                return {"gain": 0.0, "confirmed": ()}
            confirmed, gain = bred(Folds(folds.data, ((rows.searched, rows.confirming),)).dataset(0), rows)
            return {"gain": gain, "confirmed": tuple(map(str, confirmed))}

        kept = self.cache.through(Template(FEATURES), self._digest, found)
        return [parse_expressions(text)[0] for text in kept["confirmed"]], float(kept["gain"])

    def _fit(self, text: str) -> dict[str, Any]:
        (folds, held_out), (features, gain) = self._parts, self._features
        if not (suited := adapted_to([text], self._space)):
            return {}
        template = behind(features * (gain > _CARRYING), suited[0])
        allowance = float(np.clip(core_cost(replace(folds.data.shape, rows=self.answers.rows)), *_ALLOWANCES))
        if not (fits := fitted_on(folds, template, allowance)):
            return {}
        unseen = np.mean([model.predict(held_out.values) for model in fits.models], axis=0)
        kind = np.float32 if held_out.classes else np.float64
        both = fits.out_of_fold.astype(kind), unseen.astype(kind)
        is_finite = all(np.isfinite(each).all() for each in both)
        return vars(Kept(*both, fits.seconds)) if is_finite else {}
