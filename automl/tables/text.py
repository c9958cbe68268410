"""Free text as features: its length, and which of the commonest words and pairs of words it has."""

import re
from collections import Counter
from itertools import pairwise

import numpy as np

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")
LENGTH = "(words)"
_LEAST_WORDS = 3
_LEAST_TEXTS = 20
_LEAST_DISTINCT_SHARE = 0.25
_SAMPLE_TEXTS = 20_000
_FEWEST_TERMS, _MOST_TERMS = 32, 300
_MOST_CELLS = 20_000_000


def _sample(keys: list[str], size: int) -> list[str]:
    """Return up to `size` keys, which do not depend on the order of the rows."""
    return sorted(keys)[:: len(keys) // size + 1]


def is_free_text(keys: list[str], rows: int) -> bool:
    """Return whether the keys have several words, and seldom repeat as a whole."""
    return len(keys) >= max(_LEAST_TEXTS, _LEAST_DISTINCT_SHARE * rows) and has_several_words(keys)


def has_several_words(keys: list[str]) -> bool:
    """Return whether the keys have several words on average. Numbers are none, so a code is no text."""
    sample = _sample(keys, 500)
    return sum(map(str.isalpha, _WORD.findall(" ".join(sample)))) >= _LEAST_WORDS * len(sample)


def _terms(words: list[str]) -> set[str]:
    return {*words, *map(" ".join, pairwise(words))}


def texts_for_terms(keys: list[str]) -> list[str]:
    """Return the texts that the terms are chosen from."""
    return _sample(keys, _SAMPLE_TEXTS)


def common_terms(keys: list[str], rows: int) -> tuple[str, ...]:
    """Return the commonest terms. A quarter at most are pairs, which would crowd out rarer words."""
    texts = texts_for_terms(keys)
    counts = Counter(term for key in texts for term in _terms(_WORD.findall(key.casefold())))
    ranked = [
        term for _, term in sorted((-count, term) for term, count in counts.items() if 1 < count < len(texts))
    ]
    most = int(np.clip(min(rows / 2, _MOST_CELLS / max(rows, 1)), _FEWEST_TERMS, _MOST_TERMS))
    pairs = set([term for term in ranked if " " in term][: most // 4])
    return (LENGTH, *[term for term in ranked if " " not in term or term in pairs][:most])


def features_of(keys: list[str], terms: tuple[str, ...]) -> np.ndarray:
    """Return a row per key, and a last one for an empty cell."""
    places = {term: place for place, term in enumerate(terms)}
    features = np.zeros((len(keys) + 1, len(terms)), dtype=np.float32)
    for row, key in zip(features, keys, strict=False):
        words = _WORD.findall(key.casefold())
        row[[places[term] for term in _terms(words) if term in places]] = 1
        if LENGTH in places:
            row[places[LENGTH]] = len(words)
    return features
