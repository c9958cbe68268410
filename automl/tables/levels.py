"""Matches a value to one of a category's levels: exactly, or else loosely if only one level is alike."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from decimal import Decimal

import numpy as np

_DECIMAL = re.compile(r"[+-]?(\d{1,60}\.?\d{0,60}|\.\d{1,60})(e[+-]?\d{1,3})?", re.ASCII | re.IGNORECASE)
_TRUTHS = {"true": "1", "false": "0"}
_ACCENTS = re.compile("[\u0300-\u036f]")
_JOINT = re.compile(r"(?<=\w)([\s_]+|-| - )(?=\w)")
_MIDNIGHT = re.compile(r"(?<=\d{4}-\d\d-\d\d)[t ]00:00(:00)?$")
_BYTES = re.compile(r"(?:bytearray\()?b(['\"])(.*)\1\)?")
_SEQUENCE = re.compile(r"\[(.*)\]|\((.*)\)")
_SINGLE_RANGE = 3e38
_SEVERAL = -1
"""The code that stands for a normalised spelling which several levels share, and which so matches none."""


def unwrapped(key: str) -> str:
    """Return the text without Python's `b'...'` around bytes, or with a printed list or tuple in one form."""
    if found := _BYTES.fullmatch(key):
        return found[2]
    found = _SEQUENCE.fullmatch(key)
    return f"[{' '.join((found[1] or found[2] or '').replace(',', ' ').split())}]" if found else key


def value_of(key: str) -> Decimal | None:
    """Return the exact number that the text spells, or None if it spells none.

    `true` is 1, and `false` is 0.
    """
    key = _TRUTHS.get(key, key)
    return Decimal(key) if _DECIMAL.fullmatch(key) else None


def twins_among(keys: Collection[str], most: int) -> list[str]:
    """Return two of the values that spell the same number, such as 1.1 and 1.10.

    The list is empty if there is no such pair, or if there are more than `most` values.
    """
    if len(keys) > most:
        return []
    spellings: dict[Decimal, str] = {}
    for key in sorted(keys):
        value = value_of(key)
        if value is None:
            continue
        first = spellings.setdefault(value, key)
        if first != key:
            return [first, key]
    return []


def _unpunctuated(key: str) -> str | None:
    """Return a label without letter case, accents, final punctuation and differences of spacing.

    It is None for a number. Signs and leading points are kept, since A+ is not A-, and .5 oz is not 5 oz.
    """
    if _DECIMAL.fullmatch(key):
        return None
    if key.isascii() and key.isalnum():
        return key.lower()
    text = _ACCENTS.sub("", unicodedata.normalize("NFKD", unwrapped(key).casefold()))
    return _JOINT.sub(" ", _MIDNIGHT.sub("", text)).rstrip(".,;:!'\" ").lstrip("'\"") or None


def _single(key: str) -> float | None:
    """Return the number that the text spells, rounded to float32; None for an integer or for other text."""
    if not _DECIMAL.fullmatch(key):
        return None
    number = float(key)
    if abs(number) >= _SINGLE_RANGE or number.is_integer():
        return None
    return float(np.float32(number))


class Levels:
    """Looks up the code of a value among a category's levels, allowing for differences in spelling."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._keys = keys
        self._exact = {key: code for code, key in enumerate(keys)}
        self._tables: dict[Callable[[str], Hashable], dict[Hashable, int]] = {}
        self._rounded: dict[type, dict[float, list[int]]] = {}

    def code_of(self, key: str) -> int | None:
        """Return the code of the level equal to `key`, or None if there is none.

        Failing an exact match, a level counts if it is the only one that differs from `key` just in letter
        case, accents, punctuation or the spelling of a number.
        """
        code = self._exact.get(key)
        if code is not None or not self._keys:
            return code
        is_number = key in _TRUTHS or _DECIMAL.fullmatch(key)
        for normalise in (str.casefold, value_of if is_number else _unpunctuated):
            code = self._table(normalise).get(normalise(key))
            if code is not None:
                return None if code == _SEVERAL else code
        if not is_number:
            return None
        # Two close numbers match only if one of them is the other rounded to float32.
        single = _single(key)
        code = self._table(_single).get(single, _SEVERAL)
        return code if code != _SEVERAL and single in (float(key), float(self._keys[code])) else None

    def _table(self, normalise: Callable[[str], Hashable]) -> dict[Hashable, int]:
        if normalise not in self._tables:
            table: dict[Hashable, int] = {}
            for code, spelt in enumerate(map(normalise, self._keys)):
                if spelt is not None:
                    table[spelt] = _SEVERAL if spelt in table else code
            self._tables[normalise] = table
        return self._tables[normalise]

    def rounded_to(self, number: float, dtype: type[np.floating]) -> list[int]:
        """Return the codes of the numeric levels that equal `number` when rounded to the float type `dtype`."""
        if dtype not in self._rounded:
            table = defaultdict(list)
            with np.errstate(over="ignore"):
                for code, key in enumerate(self._keys):
                    if _DECIMAL.fullmatch(key):
                        table[float(dtype(key))].append(code)
            self._rounded[dtype] = table
        return self._rounded[dtype].get(number, [])
