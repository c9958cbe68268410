"""Numbers with separators, decimal commas, currency and per cent signs, and units."""

import re
from decimal import Decimal
from typing import NamedTuple

from automl.tables.spelling.limits import just_beyond

CURRENCY = r"[a-z]{0,2}\$|[€£¥₹₩₽₺₪฿]|usd|eur|gbp|chf|jpy|cad|aud|inr|cny|sek|nok|dkk|pln|czk|kč|zł|kr\.?"
_SIGNED = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])? ?(?P<before>{CURRENCY})? ?(?P<inner>[-+(])? ?"
    rf"(?P<digits>[0-9.,](?:[0-9.,'\u2019 ]*[0-9.])?)(?P<power>e[-+]?[0-9]{{1,3}})?"
    rf"(?P<close>\))? ?(?P<after>{CURRENCY}|%)?(?P<last>[-)])?"
)
_CURRENCY_CODES = {"$": "usd", "us$": "usd", "€": "eur", "£": "gbp", "₹": "inr", "kč": "czk", "zł": "pln"}
_UNIT = r"(?:°|sq |cu |fl )? ?[^\W\d_]{1,12}[23]?(?:/(?:100)?[^\W\d_]{1,6}[23]?)?|[°\"]"
_MEASURE = re.compile(rf"([-+]?[0-9.,'\u2019 ]*[0-9])( ?)({_UNIT})\.?")
_NO_UNITS = {"st", "nd", "rd", "th", "am", "pm", "k", "mn", "bn", "thousand", "million", "billion"}
"""Suffixes of a number that are not units, since they make an ordinal or a time, or are multipliers."""
_DASH = r"[-\u2013\u2014](?:[.,]--?|\?\?)?"
_DASH_FOR_ZERO = re.compile(rf"(?P<before>{CURRENCY}) *{_DASH}|{_DASH} *(?P<after>{CURRENCY}|%)")
_PADDED_DASH = re.compile(r"\s+[-\u2013\u2014]\s+")
_DASH_BEFORE_CENTS = re.compile(r"\s*[-\u2013\u2014]\s{3}")
_AS_MONEY = re.compile(r"\d[.,'\u2019 ]\d{3}[.,]|\d,\d{3}$|^\(")
_LONGEST = 60


def _digits_with(mark: str, other: str) -> re.Pattern[str]:
    """Return the pattern of a number with the decimal mark `mark`, and `other` as its thousands separator.

    Digits may be grouped in threes, or in the Indian way, with groups of two before the last three.
    """
    grouped = rf"[1-9]\d{{0,2}}(?P<by>[{other}'\u2019 ])(?:\d{{3}}(?P=by))*\d{{3}}"
    grouped += rf"|[1-9]\d?(?:[{other}]\d\d)+[{other}]\d{{3}}"
    return re.compile(rf"(?=.*\d)(?P<whole>0?|[1-9]\d*|{grouped})(?:[{mark}](?P<part>\d*))?")


_DIGITS = {".": _digits_with(".", ","), ",": _digits_with(",", ".")}


class Amount(NamedTuple):
    """A parsed number with its unit or currency, whose decimal mark may still be ambiguous."""

    readings: dict[str, str]
    """The number in standard notation under each decimal mark that is possible: `1,234` has two readings."""
    unit: str

    def plain(self, mark: str, as_fraction: bool, power: int = 0, side: int = 0) -> str:
        """Return the number times 10**power as text in standard notation, given the decimal mark `mark`.

        With `as_fraction`, a percentage is divided by 100. A `side` of -1 or 1 marks a censored value, which is
        moved just below or above its limit.
        """
        is_fraction = self.unit == "%" and as_fraction
        if not (power or side or is_fraction):
            return self.readings[mark]
        number = Decimal(self.readings[mark])
        if power:
            number = number.scaleb(power)
        if side:
            number = just_beyond(number, side)
        return f"{number.scaleb(-2) if is_fraction else number:f}"


def amount_in(key: str) -> Amount | None:
    """Parse a number with any separators, currency or per cent sign, such as `($1,200)`; or return None."""
    found = _SIGNED.fullmatch(key.lower()) if len(key) <= _LONGEST else None
    if not found:
        return None
    signs = "".join(found[part] or "" for part in ("open", "sign", "inner", "close", "last"))
    if signs not in ("", "+", "-", "()"):
        return None
    minus = "-" if signs in ("-", "()") else ""
    readings = {}
    for mark, pattern in _DIGITS.items():
        if digits := pattern.fullmatch(found["digits"]):
            whole = "".join(filter(str.isdigit, digits["whole"])) or "0"
            fraction = f".{digits['part']}" if digits["part"] else ""
            readings[mark] = f"{minus}{whole}{fraction}{found['power'] or ''}"
    unit = found["after"] or found["before"] or ""
    return Amount(readings, _CURRENCY_CODES.get(unit, unit)) if readings else None


def measure_in(key: str) -> Amount | None:
    """Parse a number followed by a unit, such as `5 kg`, or return None.

    The unit is returned in lower case and in the singular.
    """
    found = _MEASURE.fullmatch(key) if len(key) <= _LONGEST else None
    if not found:
        return None
    number, space, unit = found.groups()
    is_code = not space and len(unit) == 1 and unit not in 'gml°"' and "." not in number
    if is_code or unit.lower() in _NO_UNITS:
        return None
    amount = amount_in(number)
    if not amount:
        return None
    unit = unit.lower()
    return Amount(amount.readings, unit.removesuffix("s") if len(unit) > 2 and unit.isalpha() else unit)


def zero_in(key: str) -> Amount | None:
    """Parse the dash that accounting formats write for zero, as in `$-` or `- €`; or return None."""
    found = _DASH_FOR_ZERO.fullmatch(key.lower()) if len(key) <= _LONGEST else None
    if not found:
        return None
    unit = found["before"] or found["after"]
    return Amount(dict.fromkeys(_DIGITS, "0"), _CURRENCY_CODES.get(unit, unit))


def is_padded_dash(cell: str) -> bool:
    """Return whether the cell is a dash padded with spaces, which accounting formats write for zero."""
    return bool(_PADDED_DASH.fullmatch(cell) or _DASH_BEFORE_CENTS.fullmatch(cell))


def shows_accounting(cell: str) -> bool:
    """Return whether the cell has the padding of Excel's accounting format, and not just that of alignment."""
    if not cell.endswith((" ", ")")):
        return False
    return bool(_DASH_BEFORE_CENTS.fullmatch(cell) or _AS_MONEY.search(cell.strip()))


def is_symbol(unit: str) -> bool:
    """Return whether the unit is a currency or the per cent sign."""
    return unit == "%" or bool(re.fullmatch(CURRENCY, unit))
