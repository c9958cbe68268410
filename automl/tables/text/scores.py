"""The stored ridge models that predict the target from a text column. Their outputs are called scores."""

from collections.abc import Sequence

import numpy as np

from automl.tables.text.tfidf import TextProjection, hashes_of
from game.fitted.base import form


@form("text_scores")
class Scores:
    """A text column's fitted ridge models, and the out-of-fold predictions of its repeated training texts."""

    projection: TextProjection
    repeated: np.ndarray
    """The sorted hashes of the repeated training texts, which keep their out-of-fold scores when predicting.

    The final ridge model was fitted on those texts' own rows, so it would give them more confident scores than
    the downstream learners saw in training.
    """
    kept: np.ndarray
    """The out-of-fold scores of the repeated training texts, with one row for each hash in `repeated`."""

    def settled(self, texts: Sequence[str], projected: np.ndarray) -> np.ndarray:
        """Return each text's scores: the stored ones if it repeated in training, or else `projected`.

        `projected` holds the final ridge model's predictions for the texts.
        """
        if not len(self.repeated):
            return projected
        hashes = hashes_of(texts)
        places = self.repeated.searchsorted(hashes) % len(self.repeated)
        return np.where((self.repeated[places] == hashes)[:, None], self.kept[places], projected)
