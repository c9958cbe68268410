"""Removing redundant features from the confirmed set, by forward selection and backward elimination.

Rounds confirm features in sets, so a useless one can pass beside a good one. That costs a search little, since
its learners ignore it. Another library's model may not, so there each feature has to lower the loss by itself.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evolution.features.confirming import PROXY_ROUNDS, Tested, held_out_losses, with_features
from game.context import FitContext
from game.dataset import Dataset
from game.evaluation.errors import fit_proxy
from game.evaluation.evaluator import Evaluator
from game.expressions.algebra import product_of
from game.expressions.expression import Expression
from game.fitted.steps import Picked
from game.losses import AbsoluteError
from game.template import Template
from game.templates.concrete import concrete

_ENOUGH_HELD_OUT = 3000
"""With fewer held-out rows than this, gains are also measured by cross-validation on the rows of the search."""
_FOLDS = 3
_LIKELY = 1.0
"""The gain, in standard errors, that a feature needs to be added in forward selection."""
_SURE = 1.5
"""The gain, in standard errors, that a feature needs to survive backward elimination."""
_SURE_ON_SEARCHED_ROWS = 2.5
"""The gain, in standard errors, needed to survive elimination when rows that the search saw are scored too."""
_LEAST_SHARE = 0.002
"""The least drop in loss that a feature must bring, as a share of the loss of a constant prediction.

Without this floor, negligible gains would be significant on tables with little noise.
"""
_CURVES = Template("GAM", (("alpha", 0.01), ("bins", 16), ("scaling", "plain")))


class RedundancyTest:
    """Compares sets of features by the held-out loss of a quick model that gets them beside all original
    columns.
    """

    def __init__(self, data: Dataset, context: FitContext) -> None:
        """Prepare the splits. `data` holds the rows that the search saw, and its eval set the rows that confirm
        features.
        """
        assert data.eval_set
        self._context = context
        parts = [data]
        self._sure = _SURE
        if len(data.eval_set) < _ENOUGH_HELD_OUT:
            folds = data.folds(_FOLDS, context.rng)
            parts += [replace(data.take(train), eval_set=data.take(scored)) for train, scored in folds]
            self._sure = _SURE_ON_SEARCHED_ROWS
        self._evaluators = [Evaluator(each, context) for each in parts]
        constant_losses = [_losses(each, each.prior[None]) for each in parts]
        self._least_drop = _LEAST_SHARE * np.concatenate(constant_losses).sum()
        self._confirming = slice(len(constant_losses[0]))

    def needed(self, features: Sequence[Expression]) -> tuple[Expression, ...]:
        """Return the features that are not redundant. If time runs out, untested ones are left out.

        Forward selection, in the given order, takes each feature that is likely to help. Backward elimination
        then drops features for as long as the full selected set is not clearly better than what remains. So
        small gains stay if they add up.
        """
        features = list(dict.fromkeys(map(self._straightened, features)))
        if len(features) < 2:
            return tuple(features)
        full = self.tested(features[:1])
        for feature in features[1:]:
            wider = self.tested([*full.features, feature])
            if self._context.out_of_time:  # A fit that was cut short shows nothing.
                return full.features
            if self._is_better(wider, full, _LIKELY):
                full = wider
        kept = full.features
        for feature in reversed(full.features):
            if len(kept) == 1:
                break
            narrower = self.tested([each for each in kept if each != feature])
            if self._context.out_of_time:
                break
            if not (self._is_better(full, narrower, self._sure) and self._is_confirmed(full, narrower)):
                kept = narrower.features
        return kept

    def _straightened(self, feature: Expression) -> Expression:
        """Return a ratio or its reciprocal, whichever is the more linear in the target.

        Trees cannot tell `a / b` from `b / a`, so the search may have found either. A linear model can.
        """
        if feature.name != "divide":
            return feature
        evaluator, reciprocal = self._evaluators[0], product_of([(feature, -1)])
        with np.errstate(all="ignore"):
            own, flipped = evaluator.values(feature), evaluator.values(reciprocal)
            target = evaluator.data.target_matrix
            is_straighter = _correlation(flipped, target) > _correlation(own, target)
        return reciprocal if is_straighter and np.isfinite(flipped[np.isfinite(own)]).all() else feature

    def tested(self, features: Sequence[Expression]) -> Tested:
        with np.errstate(all="ignore"):
            losses = [self._held_out_losses(evaluator, features) for evaluator in self._evaluators]
        return Tested(tuple(features), np.concatenate(losses))

    def _is_better(self, wider: Tested, narrower: Tested, standard_errors: float) -> bool:
        drop = narrower.losses.sum() - wider.losses.sum()
        return bool(drop >= self._least_drop and wider.gain_over(narrower)[1] >= standard_errors)

    def _is_confirmed(self, wider: Tested, narrower: Tested) -> bool:
        """Return whether the wider set has the lower loss on the held-out rows alone.

        On the rows that the search saw, a feature can look good by selection bias.
        """
        return bool(wider.losses[self._confirming].sum() < narrower.losses[self._confirming].sum())

    def _held_out_losses(self, evaluator: Evaluator, features: Sequence[Expression]) -> np.ndarray:
        data = with_features(evaluator, features)
        assert data.eval_set
        rows = replace(Dataset.joined([data, data.eval_set]), eval_set=None)
        train, scored = np.arange(len(data)), np.arange(len(data), len(rows))
        start = np.zeros((len(rows), 1))
        if features and not data.classes:
            # Trees follow a smooth curve in steps, and any feature that resembles the true one gives them finer
            # steps. So an additive model of the features takes the smooth part first.
            places = np.arange(len(evaluator.data.columns), len(data.columns))
            added = rows.through(Picked(places), data.columns[places[0] :])
            curves = concrete(_CURVES, added.shape, self._context.rng)
            start = self._context.fit_child(curves, added.take(train)).predict(added.values)
            rows = replace(rows, target=rows.target - start[:, 0])
        predictions, _ = fit_proxy(rows, [(train, scored)], PROXY_ROUNDS, self._context)
        return _losses(data, (start + predictions)[scored])


def _correlation(values: np.ndarray, target: np.ndarray) -> float:
    """Return the strongest correlation with a column of the target, on the rows that have a value."""
    known = np.isfinite(values)
    if known.sum() < 2:
        return 0.0
    correlations = np.corrcoef(values[known], target[known], rowvar=False)[0, 1:]
    return float(np.nan_to_num(np.abs(correlations)).max())


def _losses(data: Dataset, predictions: np.ndarray) -> np.ndarray:
    """Return the losses on the eval set. A numeric target is scored by absolute error, so that a ratio's few
    extreme rows do not decide alone.
    """
    assert data.eval_set
    return held_out_losses(data.eval_set.with_loss(AbsoluteError()), predictions)
