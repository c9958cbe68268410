"""The earlier encoding of free text: one indicator column for each common word or pair of words.

It is kept for model files of versions 1 and 2, and for run folders of version 1.
"""

from collections import Counter
from itertools import pairwise

import numpy as np

from automl.tables.text.detection import WORD, sample_of
from automl.tables.text.parts import LENGTH

_FEWEST_TERMS = 32
MOST_TERMS = 300
_MOST_CELLS = 20_000_000


def _terms(words: list[str]) -> set[str]:
    return {*words, *map(" ".join, pairwise(words))}


def common_terms(keys: list[str], rows: int) -> tuple[str, ...]:
    """Return the names of a text's columns: the word count, and then the commonest words and word pairs.

    At most a quarter of the terms are pairs, which would otherwise crowd out rarer words.
    """
    texts = sample_of(keys)
    counts = Counter(term for key in texts for term in _terms(WORD.findall(key.casefold())))
    ranked = [
        term for _, term in sorted((-count, term) for term, count in counts.items() if 1 < count < len(texts))
    ]
    most = int(np.clip(min(rows / 2, _MOST_CELLS / max(rows, 1)), _FEWEST_TERMS, MOST_TERMS))
    pairs = set([term for term in ranked if " " in term][: most // 4])
    return (LENGTH, *[term for term in ranked if " " not in term or term in pairs][:most])


def features_of(keys: list[str], terms: tuple[str, ...]) -> np.ndarray:
    """Return a matrix with a row for each text in `keys`, and a 0/1 column for whether it has each term.

    The column of the special term `LENGTH` holds the number of words.
    """
    places = {term: place for place, term in enumerate(terms)}
    features = np.zeros((len(keys), len(terms)), dtype=np.float32)
    for row, key in zip(features, keys, strict=True):
        words = WORD.findall(key.casefold())
        row[[places[term] for term in _terms(words) if term in places]] = 1
        if LENGTH in places:
            row[places[LENGTH]] = len(words)
    return features
