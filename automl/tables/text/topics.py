"""Topic columns for free text: a truncated SVD of the TF-IDF matrix, which does not use the target."""

import numpy as np
from scipy.sparse import csr_array

from automl.cores import one_thread
from automl.tables.text.detection import sample_of
from automl.tables.text.tfidf import Counts, TextProjection, Vectoriser

MOST_TOPICS = 24
MOST_TOPICS_OF_KEYS = 8
"""The most SVD components for a text column whose values mostly repeat, and so also form a category."""
_FEWEST_TOPICS = 4
_TEXTS_A_TOPIC = 20
"""A text column gets one SVD component for every 20 distinct texts, within the limits on topics."""
_MOST_TERMS = 3000
_MOST_CHARACTERS = 250_000
"""About the most characters of text that the SVD is fitted on."""


def topics_of(keys: list[str], most: int = MOST_TOPICS) -> TextProjection:
    """Fit a truncated SVD of up to `most` components to a sample of the distinct texts in `keys`."""
    texts = sample_of(keys)
    texts = texts[:: sum(map(len, texts)) // _MOST_CHARACTERS + 1]
    counts = Counts.of(texts)
    vectoriser = Vectoriser.of(counts, _MOST_TERMS)
    count = int(np.clip(len(texts) // _TEXTS_A_TOPIC, _FEWEST_TOPICS, most))
    axes = main_axes(vectoriser.matrix(counts).whole(), count)
    return TextProjection(vectoriser, axes, np.zeros(axes.shape[1], dtype=np.float32))


def main_axes(matrix: csr_array, most: int) -> np.ndarray:
    """Return up to `most` of the matrix's leading right singular vectors, as columns, by randomised SVD."""
    from sklearn.utils.extmath import randomized_svd

    count = min(most, *matrix.shape)
    if not count:
        return np.zeros((matrix.shape[1], 0), dtype=np.float32)
    with one_thread():
        _, sizes, axes = randomized_svd(matrix, count, n_iter=2, random_state=0)
    return np.ascontiguousarray(axes[sizes > 1e-3 * sizes[0]].T)  # The others are rounding errors.
