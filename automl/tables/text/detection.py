"""Decides whether a column of strings is free text or a category."""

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
    """Return up to `size` of the strings, evenly spaced in sorted order, so row order does not matter."""
    return sorted(keys)[:: len(keys) // size + 1]


def has_several_words(keys: list[str]) -> bool:
    """Return whether the strings average three alphabetic words or more. Numbers do not count as words."""
    sample = sample_of(keys, 500)
    return sum(map(str.isalpha, WORD.findall(" ".join(sample)))) >= _LEAST_WORDS * len(sample)


def seldom_repeat(keys: list[str], rows: int) -> bool:
    return len(keys) >= max(LEAST_TEXTS, _LEAST_DISTINCT_SHARE * rows)


def is_free_text(keys: list[str], counts: Mapping[str, int]) -> bool:
    """Return whether a column is free text: its values have several words, and are too varied for a category.

    `keys` are its distinct values, and `counts` their numbers of rows. The share of rows whose value occurs
    once estimates how often a new row will have an unseen value (the Good-Turing estimate).
    """
    rows = sum(counts.values())
    once = sum(counts[key] == 1 for key in keys)
    is_varied = seldom_repeat(keys, rows) or once >= max(LEAST_TEXTS, _LEAST_NEW_SHARE * rows)
    return is_varied and has_several_words(keys)
