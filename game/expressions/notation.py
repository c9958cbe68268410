"""Parses the text of features, such as `debt / income`, into expressions. The text is never executed."""

import re
from functools import cache
from typing import Any, NoReturn

from lark import Lark, UnexpectedInput

from game.errors import InputError, advice
from game.expressions.algebra import applied, product_of, sum_of
from game.expressions.expression import CONSTANT, CROSS, GROUPED, SYMBOLS, Expression, column, constant
from game.expressions.primitives import MOST_BINS, PRIMITIVES, types_of

MAX_DEPTH = 16
"""The deepest nesting of brackets and operators that a feature expression may have."""
MAX_SIZE = 200
"""The most columns, constants and operations that a feature expression may have in all."""
MAX_EXPRESSIONS = 500
QUOTED = r"""`(?:[^`\\]|\\.)*`|"(?:[^"\\]|\\.)*\""""

_GRAMMAR = rf"""
listed: (test ("," test)*)?
?test: sum | sum COMPARED sum -> comparison
?sum: term | term (SIGN term)+ -> total
?term: factor | factor (TIMES factor)+ -> product
?factor: atom | SIGN factor -> signed
?atom: NUMBER -> number | (NAME | QUOTED) -> column | NAME "(" listed ["|" listed] ")" -> call | "(" test ")"

COMPARED: "==" | ">" | "<"
SIGN: "+" | "-"
TIMES: "*" | "/"
NAME: /[^\W\d]\w*/
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?/
QUOTED: /{QUOTED}/
%ignore /\s+/
"""
_FUNCTIONS = [name for name, each in PRIMITIVES.items() if each.usage.startswith(f"{name}(")]
_ESCAPE = re.compile(r"\\(?:u\{([0-9a-f]{1,5}|10[0-9a-f]{4})\}|(.))")


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="listed", parser="lalr")


def parse_expressions(text: str) -> list[Expression]:
    """Return the canonical expressions that `text` lists, such as `debt / income, count(city)`."""
    try:
        listed = _parser().parse(text).children
    except UnexpectedInput as error:
        place = error.pos_in_stream or 0
        is_cut = getattr(getattr(error, "token", None), "type", "") == "$END"
        found = "ends too early" if is_cut else f"has an unexpected {text[place]!r}"
        shown = text[max(0, place - 40) : None if is_cut else place + 20].strip()
        raise InputError(f"The feature {shown!r} {found}; put an odd column name in backticks.") from None
    if len(listed) > MAX_EXPRESSIONS:
        raise InputError(f"There are more than {MAX_EXPRESSIONS} features; keep fewer.")
    return [_expression(each, 1) for each in listed]


def _too_large() -> NoReturn:
    raise InputError(f"A feature has more than {MAX_SIZE} parts or {MAX_DEPTH} levels; split it.")


def _expression(tree: Any, depth: int) -> Expression:
    if depth > MAX_DEPTH or len(tree.children) > 2 * MAX_SIZE:
        _too_large()
    made = _made(tree.data, tree.children, depth + 1)
    if made.size > MAX_SIZE:
        _too_large()
    return made


def _made(rule: str, parts: list[Any], depth: int) -> Expression:
    """Return the expression for one node of the parse tree, given its grammar rule and its children."""
    if rule == "number":
        return constant(float(parts[0]))
    if rule == "column":
        name = parts[0].value
        return column(name if parts[0].type == "NAME" else _ESCAPE.sub(_unescaped, name[1:-1]))
    if rule == "call":
        function, arguments, after_bar = parts
        operands = [_expression(each, depth) for each in arguments.children]
        keys = None if after_bar is None else [_expression(each, depth) for each in after_bar.children]
        return _called(function.value, operands, keys)
    if rule == "signed":
        return sum_of([(-1 if parts[0] == "-" else 1, _expression(parts[1], depth))])
    if rule == "product":
        return product_of(_factors(parts, depth))
    operands = [_expression(each, depth) for each in parts[::2]]
    symbols = ["+", *parts[1::2]]
    if rule == "total":
        return sum_of((-1 if sign == "-" else 1, term) for sign, term in zip(symbols, operands, strict=True))
    name = "equal" if symbols[1] == SYMBOLS["equal"] else "greater"
    if symbols[1] == "<":
        operands.reverse()
    return applied(name, *operands)


def _factors(parts: list[Any], depth: int) -> list[tuple[Expression, int]]:
    """Return the factors of a parsed product, each with the exponent 1 or -1.

    A minus sign becomes a factor of the whole product. Otherwise `-(a + b) * c` would not read back as written.
    """
    factors = []
    for symbol, part in zip(["*", *parts[1::2]], parts[::2], strict=True):
        while part.data == "signed":
            sign, part = part.children
            factors.append((constant(-1 if sign == "-" else 1), 1))
        factors.append((_expression(part, depth), 1 if symbol == "*" else -1))
    return factors


def _unescaped(match: re.Match[str]) -> str:
    return chr(int(match[1], 16)) if match[1] else match[2]


def _called(name: str, operands: list[Expression], keys: list[Expression] | None) -> Expression:
    """Check a function call and return its expression. `keys` are the arguments after a bar, if any."""
    if name not in _FUNCTIONS:
        raise InputError(f"Features have no function {name!r}; {advice(name, _FUNCTIONS)}")
    primitive = PRIMITIVES[name]
    misuse = InputError(f"A feature misuses {name}; write it like {primitive.usage.split(';')[0]}.")
    if bool(keys) != (name in GROUPED) or keys == []:
        raise misuse
    if operands and primitive.takes == ("key",) and not primitive.is_set:
        operands, keys = [], operands
    operands = [*operands, applied(CROSS, *keys)] if keys else operands
    if primitive.is_set:
        has_right_count = len(operands) >= primitive.least
    else:
        has_right_count = len(operands) == len(primitive.takes)
    if not has_right_count:
        raise misuse
    typed = zip(types_of(Expression(name, *operands)), operands, strict=True)
    if any(
        wanted == "constant" and (each.name != CONSTANT or each.value != each.value) for wanted, each in typed
    ):
        raise misuse
    if name == "bins" and operands[1].value not in range(2, MOST_BINS + 1):
        raise InputError(
            f"A feature cannot have {operands[1]} bins; give a whole number from 2 to {MOST_BINS}."
        )
    if primitive.needs_time:
        count = float(operands[0].value)
        if not (1 <= count <= 1e9 and count.is_integer()):
            raise InputError(
                f"A feature cannot look {operands[0]} points back; give a whole number of 1 or more."
            )
    return applied(name, *operands)
