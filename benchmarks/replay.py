"""Replays a search from cached predictions, so that a portfolio or an ensemble selection needs no new fits."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from automl.ensemble.selection import Selection, blend, surrogate_weights, trimmed
from automl.knowledge.trials import TrialPredictions, Trials
from automl.validation.scorer import Scorer
from benchmarks.peers.measure import loss_of
from game.losses import plain_loss
from game.metrics import metric_named

_FITS = ((1500, 8), (3500, 4), (np.inf, 2))
"""Pairs of (row limit, fits): about how often a search fits each template on a table under that limit.

The count covers the folds and the final fit on all rows.
"""


@dataclass(frozen=True)
class Replay:
    trials: Trials
    _kept: dict[str, TrialPredictions | None] = field(default_factory=dict)

    def kept(self, text: str) -> TrialPredictions | None:
        if text not in self._kept:
            self._kept[text] = self.trials.of(text)
        return self._kept[text]

    def afforded(self, texts: Sequence[str], core_seconds: float) -> list[TrialPredictions]:
        """Return the templates' cached trials that fit into `core_seconds`, in order.

        The first is always taken.
        """
        fits = next(count for most, count in _FITS if self.trials.answers.rows < most)
        taken = list[TrialPredictions]()
        for own in filter(None, map(self.kept, texts)):
            if not taken or fits * own.seconds <= core_seconds:
                taken.append(own)
                core_seconds -= fits * own.seconds
        return taken

    def loss(self, trials: Sequence[TrialPredictions], how: Selection) -> float:
        """Return the held-out loss of an ensemble that is selected out of fold."""
        answers = self.trials.answers
        metric = metric_named(None, "classification" if answers.classes else "regression")
        scorer = Scorer(metric, answers.out_of_fold, np.ones(len(answers.out_of_fold)))
        weights = surrogate_weights(scorer, [each.out_of_fold for each in trials], how, 0, bool)
        blended = blend([each.held_out for each in trials], trimmed(weights, np.zeros(1))).astype(float)
        return loss_of(plain_loss(answers.classes).kind, pd.Series(answers.held_out), blended)
