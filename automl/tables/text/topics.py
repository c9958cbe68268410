"""A few columns that say what texts are about: their truncated SVD, which knows nothing of the target."""

import numpy as np

from automl.cores import one_thread
from automl.tables.text.detection import sample_of
from automl.tables.text.tfidf import Counts, Projection, Vectoriser

MOST_TOPICS = 24
_FEWEST_TOPICS, _TEXTS_A_TOPIC = 4, 20
_MOST_TERMS, _MOST_CHARACTERS = 3000, 250_000


def topics_of(keys: list[str]) -> Projection:
    from sklearn.utils.extmath import randomized_svd

    texts = sample_of(keys)
    texts = texts[:: sum(map(len, texts)) // _MOST_CHARACTERS + 1]
    vectoriser = Vectoriser.of(counts := Counts.of(texts), _MOST_TERMS)
    matrix = vectoriser.matrix(counts).whole()
    count = min(int(np.clip(len(texts) // _TEXTS_A_TOPIC, _FEWEST_TOPICS, MOST_TOPICS)), *matrix.shape)
    axes = np.zeros((0, matrix.shape[1]), dtype=np.float32)
    if count:
        with one_thread():
            _, sizes, axes = randomized_svd(matrix, count, n_iter=2, random_state=0)
        axes = axes[sizes > 1e-3 * sizes[0]]  # The others are rounding errors.
    return Projection(vectoriser, np.ascontiguousarray(axes.T), np.zeros(len(axes), dtype=np.float32))
