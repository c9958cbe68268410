"""Which level a value is. An exact match wins, and a loose one counts if it is the only one."""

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


def unwrapped(key: str) -> str:
    """Return the key without the marks that Python prints around bytes, or between the items of a list."""
    if found := _BYTES.fullmatch(key):
        return found[2]
    found = _SEQUENCE.fullmatch(key)
    return f"[{' '.join((found[1] or found[2] or '').replace(',', ' ').split())}]" if found else key


def value_of(key: str) -> Decimal | None:
    """Return the exact number that a key spells. True is 1."""
    key = _TRUTHS.get(key, key)
    return Decimal(key) if _DECIMAL.fullmatch(key) else None


def twins_among(keys: Collection[str], most: int) -> list[str]:
    """Return two spellings of one number, such as 1.1 and 1.10, if there are at most `most` keys."""
    spellings: dict[Decimal, str] = {}
    for key in sorted(keys) if len(keys) <= most else ():
        if (value := value_of(key)) is not None and (first := spellings.setdefault(value, key)) != key:
            return [first, key]
    return []


def _unpunctuated(key: str) -> str | None:
    """Signs and leading points stay, since A+ is not A-, and .5 oz is not 5 oz."""
    if _DECIMAL.fullmatch(key):
        return None
    if key.isascii() and key.isalnum():
        return key.lower()
    text = _ACCENTS.sub("", unicodedata.normalize("NFKD", unwrapped(key).casefold()))
    return _JOINT.sub(" ", _MIDNIGHT.sub("", text)).rstrip(".,;:!'\" ").lstrip("'\"") or None


def _single(key: str) -> float | None:
    """Return a fraction in single precision."""
    if not _DECIMAL.fullmatch(key) or not abs(number := float(key)) < _SINGLE_RANGE or number.is_integer():
        return None
    return float(np.float32(number))


class Levels:
    def __init__(self, keys: Sequence[str]) -> None:
        self._keys = keys
        self._exact = {key: code for code, key in enumerate(keys)}
        self._tables: dict[Callable[[str], Hashable], dict[Hashable, int]] = {}
        self._rounded: dict[type, dict[float, list[int]]] = {}

    def code_of(self, key: str) -> int | None:
        if (code := self._exact.get(key)) is not None or not self._keys:
            return code
        is_number = key in _TRUTHS or _DECIMAL.fullmatch(key)
        for normalise in (str.casefold, value_of if is_number else _unpunctuated):
            if (code := self._table(normalise).get(normalise(key))) is not None:
                return None if code == _SEVERAL else code
        if not is_number:
            return None
        # One of the two must have been through float32; other numbers that are so near are different.
        code = self._table(_single).get(single := _single(key), _SEVERAL)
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
        """Return the codes of the levels that become this number in a type of float."""
        if dtype not in self._rounded:
            table = defaultdict(list)
            with np.errstate(over="ignore"):
                for code, key in enumerate(self._keys):
                    if _DECIMAL.fullmatch(key):
                        table[float(dtype(key))].append(code)
            self._rounded[dtype] = table
        return self._rounded[dtype].get(number, [])
