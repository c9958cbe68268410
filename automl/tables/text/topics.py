"""A few columns that say what texts are about: their truncated SVD, which knows nothing of the target."""

import numpy as np
from scipy.sparse import csr_array

from automl.cores import one_thread
from automl.tables.text.detection import sample_of
from automl.tables.text.tfidf import Counts, Projection, Vectoriser

MOST_TOPICS, MOST_TOPICS_OF_KEYS = 24, 8
_FEWEST_TOPICS, _TEXTS_A_TOPIC = 4, 20
_MOST_TERMS, _MOST_CHARACTERS = 3000, 250_000


def topics_of(keys: list[str], most: int = MOST_TOPICS) -> Projection:
    texts = sample_of(keys)
    texts = texts[:: sum(map(len, texts)) // _MOST_CHARACTERS + 1]
    vectoriser = Vectoriser.of(counts := Counts.of(texts), _MOST_TERMS)
    count = int(np.clip(len(texts) // _TEXTS_A_TOPIC, _FEWEST_TOPICS, most))
    axes = main_axes(vectoriser.matrix(counts).whole(), count)
    return Projection(vectoriser, axes, np.zeros(axes.shape[1], dtype=np.float32))


def main_axes(matrix: csr_array, most: int) -> np.ndarray:
    """Return a column for each of the first right singular vectors."""
    from sklearn.utils.extmath import randomized_svd

    if not (count := min(most, *matrix.shape)):
        return np.zeros((matrix.shape[1], 0), dtype=np.float32)
    with one_thread():
        _, sizes, axes = randomized_svd(matrix, count, n_iter=2, random_state=0)
    return np.ascontiguousarray(axes[sizes > 1e-3 * sizes[0]].T)  # The others are rounding errors.
