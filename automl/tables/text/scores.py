"""What a text says of the target, as a model stores it."""

from collections.abc import Sequence

import numpy as np

from automl.tables.text.tfidf import Projection, hashes_of
from game.fitted.base import form


@form("text_scores")
class Scores:
    projection: Projection
    repeated: np.ndarray
    """These are the hashes, in order, of texts that keep the scores that they had in training.

    Those came from other texts. The final model has learned from their own rows, and would give them scores
    unlike any that the learners have seen.
    """
    kept: np.ndarray

    def settled(self, texts: Sequence[str], projected: np.ndarray) -> np.ndarray:
        """Return the scores of texts, given their projections."""
        if not len(self.repeated):
            return projected
        places = self.repeated.searchsorted(hashes := hashes_of(texts)) % len(self.repeated)
        return np.where((self.repeated[places] == hashes)[:, None], self.kept[places], projected)
