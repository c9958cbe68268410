"""Amounts with a scale, such as 3.4k and $2 million, and whether a column's letters are scales at all.

A word, or a letter beside a currency, is always a scale. A letter alone may as well be a unit (5m, 300K), a
size (512B) or part of a code (221B), so the whole column decides.
"""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from automl.tables.spelling.numbers import CURRENCY, Amount, amount_in, is_symbol, measure_in

ALL_LETTERS = "kKmMbBtT"
USUAL_LETTERS = "kKM"
"""In a later table, these are scales if the training column had no letters that could tell."""
KELVIN = "k"
"""The unit of temperatures, in lower case as all units are."""
_SPELLINGS = {
    3: "k thousand thousands tsd",
    5: "lakh lakhs",
    6: "m mm mn mln mio million millions",
    7: "crore crores",
    9: "b bn bln mrd billion billions",
    12: "t tn trn trillion trillions",
}
_POWERS = {spelling: power for power, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_SCALED = re.compile(
    rf"(?P<number>.*[0-9]) ?(?P<scale>{'|'.join(_POWERS)})\.?(?P<rest>\)| ?(?:{CURRENCY})\)?| [^0-9]+)?",
    re.IGNORECASE,
)
_WITH_LETTERS = re.compile(r"[0-9.,]+ ?[^\W\d_]{1,3}")
_TEMPERATURE = re.compile(r"temp(?![lo])|kelvin|(?<![a-z])cct(?![a-z])", re.IGNORECASE)
_LONGEST = 60
_NEAR_AS_SCALE, _NEAR_AS_UNIT = 100, 10
"""By up to these factors, the lettered numbers may lie apart from the plain ones and be of one quantity."""
_LEAST_SIZES = 5


class Scaled(NamedTuple):
    amount: Amount
    """The number as it is written, before it is multiplied."""
    power: int
    letter: str
    """The scale if it is a letter that may mean something else, and otherwise empty."""


def scaled_in(key: str) -> Scaled | None:
    """Read 3.4k, ($1.2M), 1,5 Mio. €, 2 million or 12k miles."""
    if len(key) > _LONGEST or not (found := _SCALED.fullmatch(key)):
        return None
    scale, unscaled = found["scale"], found["number"] + (found["rest"] or "")
    if not (amount := amount_in(unscaled) or measure_in(unscaled)) or amount.unit == "%":
        return None
    if is_symbol(amount.unit):
        return Scaled(amount, _POWERS[scale.lower()], "")
    if scale.lower() == "mm" or (amount.unit and scale in ("m", "t")):  # As in 5 mm and 5 m tall.
        return None
    return Scaled(amount, _POWERS[scale.lower()], scale if len(scale) == 1 else "")


def names_temperature(name: str) -> bool:
    return bool(_TEMPERATURE.search(name))


@dataclass
class Sizes:
    """How large some numbers are, as they are written. Zero has no size."""

    least: float = math.inf
    greatest: float = 0.0
    has_fractions: bool = False

    def add(self, number: float) -> None:
        if size := abs(number):
            self.least, self.greatest = min(self.least, size), max(self.greatest, size)
            self.has_fractions |= bool(size % 1)

    @staticmethod
    def merged(parts: Collection["Sizes"]) -> "Sizes":
        return Sizes(
            min((each.least for each in parts), default=math.inf),
            max((each.greatest for each in parts), default=0.0),
            any(each.has_fractions for each in parts),
        )

    def gap_to(self, other: "Sizes", power: int) -> float:
        """Return the factor between these numbers and the others times 10**power: 1 if their ranges overlap."""
        if not (self.greatest and other.greatest):
            return math.inf
        return max(1, other.least * 10**power / self.greatest, self.least / (other.greatest * 10**power))


class Lettered(NamedTuple):
    """The cells of a column that end in one letter."""

    sizes: Sizes
    keys: Collection[str]


@dataclass(frozen=True)
class LetterEvidence:
    """What a column shows about the letters after its numbers."""

    name: str
    lettered: Mapping[str, Lettered]
    plain: Sizes
    """The numbers that have no letter."""
    others: Collection[str]
    """Cells that are neither plain nor scaled."""
    has_sure_scales: bool
    """Whether some cell has a scale that can be nothing else."""

    @property
    def has_several_scales(self) -> bool:
        return self.has_sure_scales or len({letter.lower() for letter in self.lettered}) > 1

    def are_scales(self, must_be_numbers: bool) -> bool:
        """Return whether the letters multiply. With `must_be_numbers`, they do unless they are a unit."""
        if self.has_sure_scales:
            return True
        if any(map(_WITH_LETTERS.fullmatch, self.others)):  # Such as 2G, 30s or 12A.
            return False
        if self.has_several_scales:
            has_usual = any(letter in USUAL_LETTERS + "B" for letter in self.lettered)
            return has_usual and (must_be_numbers or not self._are_bytes())
        return self._is_one_scale(must_be_numbers)

    def _are_bytes(self) -> bool:
        """Sizes of files, such as 512B and 4.1K, have fractions of everything but a byte."""
        if (own := self.lettered.get("B")) is None or own.sizes.has_fractions or len(own.keys) < _LEAST_SIZES:
            return False
        return any(each.sizes.has_fractions for each in self.lettered.values())

    def _is_one_scale(self, must_be_numbers: bool) -> bool:
        letters = "".join(sorted(self.lettered))
        power, sizes = (
            _POWERS[letters[0].lower()],
            Sizes.merged([each.sizes for each in self.lettered.values()]),
        )
        if letters[0].lower() == KELVIN and names_temperature(self.name):
            return False
        if "k" in letters or self.plain.gap_to(sizes, power) <= _NEAR_AS_SCALE:
            return True
        if self.plain.gap_to(sizes, 0) <= _NEAR_AS_UNIT:  # Such as 295 beside 301K, or 12 beside 14B.
            return False
        if letters == "K":  # Scientists write a space before a unit.
            return not all(key.endswith(" K") for key in self.lettered["K"].keys)
        if letters[0].lower() == "b":
            return must_be_numbers or (letters == "B" and sizes.has_fractions)
        return letters == "M"
