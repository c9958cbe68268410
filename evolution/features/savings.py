"""Measures the held-out loss that inputs save.

A booster learns without any of them, and an additive model of the inputs corrects it. An input's saving is the
loss that comes back when that model is fitted without it.

Shuffling an input would not do. A model relies on `price / pressure` as much as on `price`, though it may be
just as good without the ratio. Nor would a booster for each input: a short fit can afford those only on too few
rows to see a saving of 1%.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evolution.features.confirming import PROXY_ROUNDS, held_out_losses, proxy_folds
from evolution.features.curves import Curves
from game.context import FitContext
from game.dataset import Dataset
from game.evaluation.errors import MOST_OUTPUTS, fit_proxy
from game.evaluation.evaluator import Evaluator
from game.evaluation.program import widened
from game.expressions.expression import Expression
from game.losses import Loss, SquaredError


class Saving(NamedTuple):
    """The share of a model's held-out loss that an input removes. Squared error counts as its root."""

    share: float
    standard_error: float

    @staticmethod
    def of(with_it: np.ndarray, without_it: np.ndarray, loss: Loss) -> "Saving":
        """Return the saving from two losses for each held-out row. Its error is by the delta method."""
        total = without_it.sum()
        if not (total > 0 and with_it.sum() > 0):
            return Saving(float(total > 0), 0.0)
        left = with_it.sum() / total
        error = np.linalg.norm(with_it - left * without_it) / total
        if isinstance(loss, SquaredError):
            left, error = np.sqrt(left), error / (2 * np.sqrt(left))
        return Saving(float(1 - left), float(error))

    def exceeds(self, standard_errors: float) -> bool:
        return self.share > standard_errors * self.standard_error


class SavingsMeter:
    """Measures what any of some inputs saves beside the others, on the eval set of the evaluator's data.

    An input is a feature or a numeric column. `plain` holds the predictions of a booster without the features,
    as `plain_predictions` gives them.
    """

    def __init__(self, evaluator: Evaluator, inputs: Sequence[Expression], plain: np.ndarray) -> None:
        data = evaluator.data
        assert data.eval_set
        self._held_out = data.eval_set
        self._losses: dict[frozenset[Expression], np.ndarray] = {}

        step, wider = widened(evaluator, inputs)
        assert wider.eval_set
        values = np.vstack([each.values[:, len(data.columns) :] for each in (wider, wider.eval_set)])
        self._curves: list[tuple[int, list[str], Curves]] = []
        for output, loss, target in data.loss.single_outputs(data.target, data.row_weights, MOST_OUTPUTS):
            # With many classes, a target encoding has a column for each.
            places = np.flatnonzero(np.isin(step.classes, (-1, output)))
            curves = Curves(list(values.T[places]), plain[:, output], loss, target, data.row_weights)
            self._curves.append((output, [step.expressions[place] for place in places], curves))

    def saving(self, inputs: Collection[Expression], dropped: Iterable[Expression] = ()) -> Saving:
        """Return what some inputs save together, in a model of all the others that have not been dropped."""
        absent = frozenset(dropped)
        return Saving.of(
            self._losses_without(absent), self._losses_without(absent | {*inputs}), self._held_out.loss
        )

    def _losses_without(self, absent: frozenset[Expression]) -> np.ndarray:
        if absent not in self._losses:
            texts = {each.text for each in absent}
            predictions = np.full((len(self._held_out), self._held_out.loss.width), np.nan)
            for output, own, curves in self._curves:
                places = [place for place, text in enumerate(own) if text in texts]
                predictions[:, output] = curves.predictions_without(places)
            self._losses[absent] = held_out_losses(self._held_out, predictions)
        return self._losses[absent]


def plain_predictions(data: Dataset, context: FitContext, hidden: Sequence[int] = ()) -> np.ndarray:
    """Return a booster's predictions for the rows, out of fold, and then for those of the eval set.

    The booster does not see the columns at the `hidden` places.
    """
    assert data.eval_set
    joined = replace(Dataset.joined([data, data.eval_set]), eval_set=None)
    # A hidden column is made constant, since a booster needs at least one column.
    joined = replace(joined, values=np.where(np.isin(np.arange(len(data.columns)), hidden), 0.0, joined.values))
    learned, held_out = np.split(np.arange(len(joined)), [len(data)])
    return fit_proxy(joined, [*proxy_folds(data, context), (learned, held_out)], PROXY_ROUNDS, context)[0]
