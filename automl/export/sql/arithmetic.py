"""The cell-by-cell operations of a program, as SQL that gives what NumPy gives.

NumPy answers with NaN or an infinity where an engine raises an error or gives NULL. So each operation works out
the range of its result, and is guarded where the ranges of its operands include such a case.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from automl.export.sql.terms import Range, Term, Writer
from game.program.numpy_backend import KERNELS

SAFELY_TINY = 1e-290
_SAFELY_HUGE = 1e300
_LEAST_LOG = -744
_MOST_LOG = 709.78
"""The exponential of a number outside `_LEAST_LOG` and this is zero or infinite."""
_ROUNDING = 1e-16
_SINGLE = np.finfo(np.float32)
_SINGLE_OVERFLOW = 2.0**128 - 2.0**103
"""The least magnitude that rounds to infinity in float32."""
_TO_SUBNORMAL_SINGLE = 1.5 * 2.0 ** (52 - 149)
"""Adding and subtracting this rounds a tiny double to a multiple of the smallest float32."""


def applied(writer: Writer, operation: str, *operands: Term) -> Term:
    """Return the term for one of the `OPERATIONS`, which is a constant if all of its operands are."""
    if all(operand.value is not None for operand in operands):
        with np.errstate(all="ignore"):
            result = KERNELS[operation](*(np.float64(operand.value) for operand in operands))
        return writer.number(float(result))
    return OPERATIONS[operation](writer, *operands)


def without_nan(writer: Writer, term: Term) -> Term:
    return writer.term(writer.dialect.without_nan, term, range=replace(term.range, may_be_null=True))


def _extremes(function: Callable[..., np.ndarray], *ranges: Range) -> tuple[float, float]:
    """Return the least and the greatest result of a function that is monotone in each of its operands."""
    corners = np.ix_(*([each.low, each.high] for each in ranges))
    with np.errstate(all="ignore"):
        results = function(*corners)
    if np.isnan(results).any():
        return -math.inf, math.inf
    return float(results.min()), float(results.max())


def _any_null(*operands: Term) -> bool:
    return any(operand.range.may_be_null for operand in operands)


def _sum(sign: str, writer: Writer, a: Term, b: Term) -> Term:
    if b.value == 0:
        return a
    if a is b and sign == "-":  # This is how a program makes zero of a finite number, and NaN of any other.
        if not (a.range.may_be_null or a.range.may_be_infinite):
            return writer.number(0)
        template = "CASE WHEN abs({0})<{1} THEN {2} END"
        return writer.term(
            template, a, writer.number(math.inf), writer.number(0), range=Range.of([0, math.nan])
        )
    low, high = _extremes(np.add if sign == "+" else np.subtract, a.range, b.range)
    constant = a.value or b.value
    tiniest = _ROUNDING * (abs(constant) if constant else min(a.range.tiniest, b.range.tiniest))
    # The space keeps two minus signs from starting a comment.
    template = "({0}+{1})" if sign == "+" else "({0} - {1})"
    term = writer.term(template, a, b, range=Range(low, high, _any_null(a, b), tiniest))
    return without_nan(writer, term) if a.range.may_be_infinite and b.range.may_be_infinite else term


def _within_doubles(writer: Writer, operator: str, a: Term, b: Term, result: Range) -> Term:
    """Return a product or a quotient that is zero where it underflows, and infinite where it overflows."""
    is_safe = result.tiniest > SAFELY_TINY and result.largest < _SAFELY_HUGE
    if is_safe or not writer.dialect.raises_on_overflow:
        return writer.term(f"({{0}}{operator}{{1}})", a, b, range=result)
    sign = "+" if operator == "*" else "-"
    logarithm = writer.term(f"(ln(NULLIF(abs({{0}}),0)){sign}ln(NULLIF(abs({{1}}),0)))", a, b)
    return writer.term(
        f"CASE WHEN {{2}}<{_LEAST_LOG} THEN 0 WHEN {{2}}>{_MOST_LOG} THEN sign({{0}})*sign({{1}})*{{3}}"
        f" ELSE {{0}}{operator}{{1}} END",
        a,
        b,
        without_nan(writer, logarithm),
        writer.number(math.inf),
        range=result,
    )


def _multiply(writer: Writer, a: Term, b: Term) -> Term:
    if 1 in (a.value, b.value):
        return b if a.value == 1 else a
    low, high = _extremes(np.multiply, a.range, b.range)
    tiniest = a.range.tiniest * b.range.tiniest
    result = Range(max(low, 0) if a is b else low, high, _any_null(a, b), tiniest)
    term = _within_doubles(writer, "*", a, b, result)
    may_be_nan = any(one.range.may_be_infinite and other.range.may_be_zero for one, other in ((a, b), (b, a)))
    return without_nan(writer, term) if may_be_nan else term


def _divide(writer: Writer, a: Term, b: Term) -> Term:
    if b.value == 1:
        return a
    if b.range.may_be_zero:
        divisor = writer.term("NULLIF({0},0)", b)
        quotient = _within_doubles(writer, "/", a, divisor, Range())
        template = "CASE WHEN {1}=0 THEN sign(NULLIF({0},0))*{2} ELSE {3} END"
        term = writer.term(template, a, b, writer.number(math.inf), quotient)
    else:
        low, high = _extremes(np.divide, a.range, b.range)
        result = Range(low, high, _any_null(a, b), a.range.tiniest / b.range.largest)
        term = _within_doubles(writer, "/", a, b, result)
    return without_nan(writer, term) if a.range.may_be_infinite and b.range.may_be_infinite else term


def _power(writer: Writer, base: Term, exponent: Term) -> Term:
    if exponent.value == 0:
        return writer.number(1)
    if exponent.value == 1:
        return base
    if base.range.low > 0:
        low, high = _extremes(np.power, base.range, exponent.range)
        if low > SAFELY_TINY and high < _SAFELY_HUGE:
            result = Range(low, high, _any_null(base, exponent), low)
            return writer.term("power({0},{1})", base, exponent, range=result)
    logarithm = applied(writer, "multiply", exponent, applied(writer, "log", applied(writer, "absolute", base)))
    return writer.term(
        "CASE WHEN {1}=0 THEN {4} WHEN {0}<0 AND {1}<>floor({1}) THEN NULL"
        f" WHEN {{2}}<{_LEAST_LOG} THEN {{5}} WHEN {{2}}>{_MOST_LOG} THEN"
        " CASE WHEN {0}<0 AND {1}<>2*floor({1}/2) THEN -{3} ELSE {3} END ELSE power({0},{1}) END",
        base,
        exponent,
        logarithm,
        *map(writer.number, (math.inf, 1, 0)),
    )


def _extreme(is_least: bool, writer: Writer, a: Term, b: Term) -> Term:
    """Return the minimum or the maximum. Unlike SQL's own functions, it is missing if either operand is."""
    for one, other in ((a, b), (b, a)):
        always_wins = one.range.high <= other.range.low if is_least else one.range.low >= other.range.high
        if always_wins and not other.range.may_be_null:
            return one
    low, high = _extremes(np.minimum if is_least else np.maximum, a.range, b.range)
    tiniest = max(min(a.range.tiniest, b.range.tiniest), low, -high)
    result = Range(low, high, _any_null(a, b), tiniest)
    if not result.may_be_null:
        return writer.term(writer.dialect.least if is_least else writer.dialect.greatest, a, b, range=result)
    if is_least:
        return writer.term("CASE WHEN {0}<={1} THEN {0} WHEN {0}>{1} THEN {1} END", a, b, range=result)
    return writer.term("CASE WHEN {0}>={1} THEN {0} WHEN {0}<{1} THEN {1} END", a, b, range=result)


def _absolute(writer: Writer, x: Term) -> Term:
    least = max(0, x.range.low, -x.range.high)
    return writer.term("abs({0})", x, range=replace(x.range, low=least, high=x.range.largest))


def _floor(writer: Writer, x: Term) -> Term:
    return writer.term("floor({0})", x, range=Range(*_extremes(np.floor, x.range), x.range.may_be_null, 1))


def _sqrt(writer: Writer, x: Term) -> Term:
    low, high, tiniest = (math.sqrt(max(0, each)) for each in (x.range.low, x.range.high, x.range.tiniest))
    if x.range.low >= 0:
        return writer.term("sqrt({0})", x, range=Range(low, high, x.range.may_be_null, tiniest))
    return writer.term("CASE WHEN {0}>=0 THEN sqrt({0}) END", x, range=Range(low, high, True, tiniest))


def _exp(writer: Writer, x: Term) -> Term:
    low, high = _extremes(np.exp, x.range)
    result = Range(low, high, x.range.may_be_null, low)
    if x.range.low >= _LEAST_LOG and x.range.high <= _MOST_LOG:
        return writer.term("exp({0})", x, range=result)
    template = f"CASE WHEN {{0}}<{_LEAST_LOG} THEN {{1}} WHEN {{0}}>{_MOST_LOG} THEN {{2}} ELSE exp({{0}}) END"
    return writer.term(template, x, writer.number(0), writer.number(math.inf), range=result)


def _log(writer: Writer, x: Term) -> Term:
    if x.range.low > 0:
        return writer.term("ln({0})", x, range=Range(*_extremes(np.log, x.range), _any_null(x), _ROUNDING))
    result = Range(may_be_null=x.range.may_be_null or x.range.low < 0, tiniest=_ROUNDING)
    template = "CASE WHEN {0}>0 THEN ln({0}) WHEN {0}=0 THEN {1} END"
    return writer.term(template, x, writer.number(-math.inf), range=result)


def _sin(writer: Writer, x: Term) -> Term:
    result = Range(-1, 1, x.range.may_be_null or x.range.may_be_infinite, min(x.range.tiniest, _ROUNDING))
    if x.range.may_be_infinite:
        return writer.term("CASE WHEN abs({0})<{1} THEN sin({0}) END", x, writer.number(math.inf), range=result)
    return writer.term("sin({0})", x, range=result)


def _tanh(writer: Writer, x: Term) -> Term:
    return writer.term("tanh({0})", x, range=Range(-1, 1, x.range.may_be_null, min(x.range.tiniest, 1) / 2))


def _single(writer: Writer, x: Term) -> Term:
    """Round to float32. The engines' own casts raise an error on a number beyond its range."""
    if x.condition:
        return x
    low, high = _extremes(KERNELS["single"], x.range)
    result = Range(low, high, x.range.may_be_null, max(x.range.tiniest / 2, float(_SINGLE.smallest_subnormal)))
    guards = ""
    if x.range.tiniest < float(_SINGLE.tiny):
        guards += " WHEN abs({0})<{1} THEN {0}+{2}-{2}"
    if result.may_be_infinite:
        guards += " WHEN abs({0})>={3} THEN {0}*{4}"
    template = f"CASE{guards} ELSE {writer.dialect.single} END" if guards else writer.dialect.single
    limits = (float(_SINGLE.tiny), _TO_SUBNORMAL_SINGLE, _SINGLE_OVERFLOW, math.inf)
    return writer.term(template, x, *map(writer.number, limits), range=result)


def _comparison(operator: str, writer: Writer, a: Term, b: Term) -> Term:
    if operator == ">" and a.range.high <= b.range.low:
        return writer.number(0)
    return writer.flag(writer.term(f"({{0}}{operator}{{1}})", a, b))


def _isnan(writer: Writer, x: Term) -> Term:
    return writer.flag(writer.term("({0} IS NULL)", x)) if x.range.may_be_null else writer.number(0)


def _where(writer: Writer, test: Term, a: Term, b: Term) -> Term:
    if test.value is not None:
        return a if test.value else b
    condition = test.condition or writer.term("(COALESCE({0},1)<>0)", test)
    return writer.term("CASE WHEN {0} THEN {1} ELSE {2} END", condition, a, b, range=a.range.union(b.range))


def _fill(writer: Writer, x: Term, filling: Term) -> Term:
    if not x.range.may_be_null:
        return x
    result = replace(x.range, may_be_null=False).union(filling.range)
    return writer.term("COALESCE({0},{1})", x, filling, range=result)


OPERATIONS: dict[str, Callable[..., Term]] = {
    "add": partial(_sum, "+"),
    "subtract": partial(_sum, "-"),
    "multiply": _multiply,
    "divide": _divide,
    "power": _power,
    "minimum": partial(_extreme, True),
    "maximum": partial(_extreme, False),
    "absolute": _absolute,
    "floor": _floor,
    "sqrt": _sqrt,
    "exp": _exp,
    "log": _log,
    "sin": _sin,
    "tanh": _tanh,
    "greater": partial(_comparison, ">"),
    "less_equal": partial(_comparison, "<="),
    "equal": partial(_comparison, "="),
    "isnan": _isnan,
    "where": _where,
    "single": _single,
    "fill": _fill,
}
"""The function that writes each cell-by-cell operation, given the writer and a term for each operand."""
