"""Tests a set of aggregates with the proxy booster, on other entities and on later rows."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np

from evolution.aggregates.candidates import MOST_LEVELS, Binned, Candidates
from evolution.aggregates.rows import SearchRows
from evolution.features.confirming import PROXY_ROUNDS, Tested, held_out_losses
from game.context import FitContext
from game.dataset import Column
from game.evaluation.errors import fit_proxy
from game.expressions.expression import Expression


@dataclass(frozen=True, eq=False)
class Trial:
    """How the booster did with one set of aggregates."""

    features: tuple[Expression, ...]
    """The aggregates, the most used first."""
    uses: np.ndarray
    """Each one's share of the booster's split gain."""
    predictions: np.ndarray
    """The predictions for each row by a booster that saw nothing of its entity."""
    tests: tuple[Tested, ...]
    """The losses of those predictions and, where there are times, the losses on later rows."""

    def gain_over(self, other: "Trial") -> tuple[float, float]:
        """Return the mean relative drop in loss, and the worst of the drops in standard errors."""
        gains = [own.gain_over(theirs) for own, theirs in zip(self.tests, other.tests, strict=True)]
        return float(np.mean([gain for gain, _ in gains])), min(certainty for _, certainty in gains)


@dataclass(frozen=True)
class Judge:
    """Fits the booster on the examples' own columns and a set of aggregates."""

    rows: SearchRows
    own_columns: Sequence[Binned]
    candidates: Candidates
    threads: Executor
    context: FitContext

    def trial(self, features: Sequence[Expression]) -> Trial:
        rows = self.rows
        inputs = [*(self.candidates[each] for each in features), *self.own_columns]
        # With the period as an input, an aggregate is not used merely because it tells the time.
        values = np.column_stack([*(each.column for each in inputs), rows.periods])
        columns = [Column(str(place), MOST_LEVELS * each.is_category) for place, each in enumerate(inputs)]
        data = replace(rows.data, values=values, columns=(*columns, Column("period")), groups=rows.entities)
        splits = [*rows.folds, *([rows.forward] if rows.forward else [])]
        fits = list(
            self.threads.map(lambda split: fit_proxy(data, [split], PROXY_ROUNDS, self.context), splits)
        )

        predictions = np.full_like(fits[0][0], np.nan)
        for (_, scored), (own, _) in zip(rows.folds, fits, strict=False):
            predictions[scored] = own[scored]
        losses = [held_out_losses(data, predictions)]
        if rows.forward:
            later = rows.forward[1]
            losses.append(held_out_losses(data.take(later), fits[-1][0][later]))
        uses = np.sum([own for _, own in fits], axis=0)
        uses = uses[: len(features)] / (uses.sum() or 1)
        order = np.argsort(-uses, kind="stable")
        ranked = tuple(features[place] for place in order)
        return Trial(ranked, uses[order], predictions, tuple(Tested(ranked, each) for each in losses))
