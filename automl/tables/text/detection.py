"""Whether a column of strings is free text."""

import re
from collections.abc import Mapping

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")
LEAST_TEXTS = 20
_LEAST_WORDS = 3
_LEAST_DISTINCT_SHARE = 0.25
_LEAST_NEW_SHARE = 0.01
_SAMPLE_TEXTS = 20_000


def sample_of(keys: list[str], size: int = _SAMPLE_TEXTS) -> list[str]:
    """Return up to `size` keys, which do not depend on the order of the rows."""
    return sorted(keys)[:: len(keys) // size + 1]


def has_several_words(keys: list[str]) -> bool:
    """Return whether the keys have several words on average. Numbers are none, so a code is no text."""
    sample = sample_of(keys, 500)
    return sum(map(str.isalpha, WORD.findall(" ".join(sample)))) >= _LEAST_WORDS * len(sample)


def seldom_repeat(keys: list[str], rows: int) -> bool:
    return len(keys) >= max(LEAST_TEXTS, _LEAST_DISTINCT_SHARE * rows)


def is_free_text(keys: list[str], counts: Mapping[str, int]) -> bool:
    """Return whether the keys have several words, and are too varied for a category to know a new row's.

    The share of rows whose value occurs once is that of new rows with an unknown one (Good and Turing).
    """
    rows, once = sum(counts.values()), sum(counts[key] == 1 for key in keys)
    is_varied = seldom_repeat(keys, rows) or once >= max(LEAST_TEXTS, _LEAST_NEW_SHARE * rows)
    return is_varied and has_several_words(keys)
