"""Cross-validates a usual model, which a fit's own model is compared with on the same held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from automl.cores import one_thread
from automl.validation.folds import at_most
from evolution.portfolio import suited
from game.context import FitContext
from game.dataset import Dataset
from game.fitted.base import Fitted
from game.splitting import Split
from game.template import Template
from game.templates.concrete import modelled_cost


@dataclass(frozen=True, eq=False)
class Comparison:
    text: str
    """The model's template."""
    learned: Dataset
    scored: Dataset
    folds: Sequence[Split]
    """Pairs of positions: of training rows in `learned`, and of held-out rows in `scored`."""
    most_rows: int | None = None
    """If given, each fold's model learns from a sample of about so many rows."""
    stops_early: bool = False
    """Whether the model may stop its training on the held-out rows, as a booster does."""

    @cached_property
    def _template(self) -> Template:
        [template] = suited([self.text], self.learned.per_exposure.shape)
        return template

    @property
    def seconds(self) -> float:
        """The modelled cost. Decisions rest on this, so that a fit without a time limit repeats anywhere."""
        shape = self.learned.per_exposure.shape
        counts = [min(len(train), self.most_rows or len(train)) for train, _ in self.folds]
        return sum(modelled_cost(self._template, replace(shape, rows=count)) for count in counts)

    def cross_validated(self, context: FitContext) -> tuple[list[Fitted], np.ndarray]:
        """Return each fold's model, and `mean_by_row` of their held-out predictions."""
        models, predictions = [], []
        with one_thread():
            for train, held_out in self.folds:
                rows = at_most(self.most_rows or len(train), train, self.learned, context.run_seed)
                data = self.learned.take(rows)
                if self.stops_early:
                    data = replace(data, eval_set=self.scored.take(held_out))
                models.append(context.fit_child(self._template, data))
                predictions.append(models[-1].predict(self.scored.values[held_out]))
        held_out_rows = np.concatenate([held_out for _, held_out in self.folds])
        return models, mean_by_row(len(self.scored), held_out_rows, np.vstack(predictions))


def mean_by_row(count: int, rows: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Return a prediction for each of `count` rows, from predictions for some of them.

    A row that is listed several times gets their mean, and one that is not listed gets NaN.
    """
    times = np.bincount(rows, minlength=count)[:, None]
    sums = np.column_stack([np.bincount(rows, column, count) for column in predictions.T])
    return np.where(times > 0, sums / np.maximum(times, 1), np.nan)
