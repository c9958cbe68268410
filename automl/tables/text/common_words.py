"""Text as models of versions 1 and 2 and runs of version 1 have it: a column for each common term."""

from collections import Counter
from itertools import pairwise

import numpy as np

from automl.tables.text.detection import WORD, sample_of
from automl.tables.text.parts import LENGTH

_FEWEST_TERMS, MOST_TERMS = 32, 300
_MOST_CELLS = 20_000_000


def _terms(words: list[str]) -> set[str]:
    return {*words, *map(" ".join, pairwise(words))}


def common_terms(keys: list[str], rows: int) -> tuple[str, ...]:
    """Return the commonest terms. A quarter at most are pairs, which would crowd out rarer words."""
    texts = sample_of(keys)
    counts = Counter(term for key in texts for term in _terms(WORD.findall(key.casefold())))
    ranked = [
        term for _, term in sorted((-count, term) for term, count in counts.items() if 1 < count < len(texts))
    ]
    most = int(np.clip(min(rows / 2, _MOST_CELLS / max(rows, 1)), _FEWEST_TERMS, MOST_TERMS))
    pairs = set([term for term in ranked if " " in term][: most // 4])
    return (LENGTH, *[term for term in ranked if " " not in term or term in pairs][:most])


def features_of(keys: list[str], terms: tuple[str, ...]) -> np.ndarray:
    """Return a row per key."""
    places = {term: place for place, term in enumerate(terms)}
    features = np.zeros((len(keys), len(terms)), dtype=np.float32)
    for row, key in zip(features, keys, strict=True):
        words = WORD.findall(key.casefold())
        row[[places[term] for term in _terms(words) if term in places]] = 1
        if LENGTH in places:
            row[places[LENGTH]] = len(words)
    return features
