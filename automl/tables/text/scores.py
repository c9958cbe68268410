"""What a text says of the target, as a model stores it."""

import hashlib
from collections.abc import Sequence

import numpy as np

from automl.tables.text.tfidf import Projection
from game.fitted.base import form


def hashes_of(texts: Sequence[str]) -> np.ndarray:
    """Return a number for each text, whatever its letter case. Stored models depend on it."""
    digests = (
        hashlib.blake2s(each.casefold().encode(errors="replace"), digest_size=8).digest() for each in texts
    )
    return np.frombuffer(b"".join(digests), "<u8")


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
