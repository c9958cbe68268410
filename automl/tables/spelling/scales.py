"""Parses amounts with a multiplier, such as 3.4k and $2 million.

A multiplier is called a scale here. A word, or a letter next to a currency, is always a scale. A letter alone
may also be a unit (5m, 300K), a file size (512B) or part of a code (221B), so the values of the whole column
decide.
"""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from automl.tables.spelling.numbers import CURRENCY, Amount, amount_in, is_symbol, measure_in

ALL_LETTERS = "kKmMbBtT"
USUAL_LETTERS = "kKM"
"""The letters that a model reads as multipliers, as in 3.4k, if its training column gave no evidence."""
KELVIN = "k"
"""The unit kelvin, in lower case like all parsed units. It can be confused with k for a thousand."""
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
_NEAR_AS_SCALE = 100
"""A letter after numbers is a multiplier if applying it brings them within this factor of the plain numbers."""
_NEAR_AS_UNIT = 10
"""A letter after numbers is no multiplier if they already lie within this factor of the plain numbers."""
_LEAST_SIZES = 5
"""The fewest distinct values that end in B, such as 512B, for a column to be read as sizes in bytes."""


class Scaled(NamedTuple):
    """A parsed amount with a multiplier, such as 3.4k: the written number and the power of ten to apply."""

    amount: Amount
    """The number as it is written, before it is multiplied."""
    power: int
    letter: str
    """The multiplier's letter if it could also be a unit or a code, as in 5m; empty if it surely multiplies."""


def scaled_in(key: str) -> Scaled | None:
    """Parse an amount with a multiplier, such as `3.4k`, `($1.2M)` or `2 million`; or return None."""
    found = _SCALED.fullmatch(key) if len(key) <= _LONGEST else None
    if not found:
        return None
    scale = found["scale"]
    unscaled = found["number"] + (found["rest"] or "")
    amount = amount_in(unscaled) or measure_in(unscaled)
    if not amount or amount.unit == "%":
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
    """The range of the absolute values of some numbers, ignoring zeros, and whether any has a fraction."""

    least: float = math.inf
    greatest: float = 0.0
    has_fractions: bool = False

    def add(self, number: float) -> None:
        if size := abs(number):
            self.least = min(self.least, size)
            self.greatest = max(self.greatest, size)
            self.has_fractions |= bool(size % 1)

    @staticmethod
    def merged(parts: Collection["Sizes"]) -> "Sizes":
        return Sizes(
            min((each.least for each in parts), default=math.inf),
            max((each.greatest for each in parts), default=0.0),
            any(each.has_fractions for each in parts),
        )

    def gap_to(self, other: "Sizes", power: int) -> float:
        """Return the ratio that separates this range from the range `other` times 10**power.

        It is 1 if the two ranges overlap, and infinite if either is empty.
        """
        if not (self.greatest and other.greatest):
            return math.inf
        return max(1, other.least * 10**power / self.greatest, self.least / (other.greatest * 10**power))


class Lettered(NamedTuple):
    """The cells of a column that have the same letter after their number, and the range of those numbers."""

    sizes: Sizes
    keys: Collection[str]


@dataclass(frozen=True)
class LetterEvidence:
    """The evidence on whether the letters after a column's numbers are multipliers, as in 3.4k, or not."""

    name: str
    lettered: Mapping[str, Lettered]
    plain: Sizes
    """The range of the column's numbers that have no letter after them."""
    others: Collection[str]
    """The column's cells that are neither plain numbers nor numbers with a possible multiplier."""
    has_sure_scales: bool
    """Whether some cell has an unambiguous multiplier, as in `2 million` or `$3k`."""

    @property
    def has_several_scales(self) -> bool:
        return self.has_sure_scales or len({letter.lower() for letter in self.lettered}) > 1

    def are_scales(self, must_be_numbers: bool) -> bool:
        """Return whether the letters after the column's numbers are multipliers, and not units or codes.

        `must_be_numbers` says that the column is known to be numeric, so that codes such as 12B are ruled out.
        """
        if self.has_sure_scales:
            return True
        if any(map(_WITH_LETTERS.fullmatch, self.others)):  # Such as 2G, 30s or 12A.
            return False
        if self.has_several_scales:
            has_usual = any(letter in USUAL_LETTERS + "B" for letter in self.lettered)
            return has_usual and (must_be_numbers or not self._are_bytes())
        return self._is_one_scale(must_be_numbers)

    def _are_bytes(self) -> bool:
        """Return whether the column holds file sizes, such as 512B and 4.1K, where B is bytes and not billions.

        The sign is that the values in B are all whole, while those with other letters have fractions.
        """
        own = self.lettered.get("B")
        if own is None or own.sizes.has_fractions or len(own.keys) < _LEAST_SIZES:
            return False
        return any(each.sizes.has_fractions for each in self.lettered.values())

    def _is_one_scale(self, must_be_numbers: bool) -> bool:
        """Return whether the only letter that follows the column's numbers, in either case, is a multiplier."""
        letters = "".join(sorted(self.lettered))
        power = _POWERS[letters[0].lower()]
        sizes = Sizes.merged([each.sizes for each in self.lettered.values()])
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
