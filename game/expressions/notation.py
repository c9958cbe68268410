"""Parses the text of features, such as `debt / income`, into expressions. The text is never executed."""

import re
from functools import cache
from typing import Any, NoReturn

from lark import Lark, Token, UnexpectedInput

from game.errors import InputError, advice
from game.expressions import paths
from game.expressions.algebra import applied, product_of, rewritten, sum_of
from game.expressions.expression import (
    AGE,
    CONSTANT,
    CROSS,
    GROUPED,
    PATH,
    RELATED,
    SYMBOLS,
    TEXT,
    Expression,
    column,
    constant,
)
from game.expressions.primitives import MOST_BINS, PRIMITIVES, types_of

MAX_DEPTH = 16
"""The deepest nesting of brackets and operators that a feature expression may have."""
MAX_SIZE = 200
"""The most columns, constants and operations that a feature expression may have in all."""
MAX_EXPRESSIONS = 500
QUOTED = r"""`(?:[^`\\]|\\.)*`|"(?:[^"\\]|\\.)*\""""
QUOTED_TEXT = r"'(?:[^'\\]|\\.)*'"

# The parser tries only the tokens that can come next, so a column may still be named `and` or `last`.
_GRAMMAR = rf"""
listed: (test ("," test)*)?
?test: all | all (_OR all)+ -> or
?all: negation | negation (_AND negation)+ -> and
?negation: compared | _NOT negation -> not
?compared: sum | sum COMPARED sum -> comparison | sum IS_NULL -> is_null | sum IN "(" listed ")" -> among
?sum: term | term (SIGN term)+ -> total
?term: factor | factor (TIMES factor)+ -> product
?factor: atom | SIGN factor -> signed | atom _POWER factor -> power
?atom: NUMBER -> number | TEXT -> text | step | step ("." step)+ -> path
?step: (NAME | QUOTED) -> column
    | (NAME | QUOTED) "[" (selector ("," selector)*)? "]" -> rows
    | NAME "(" listed ["|" listed] ")" -> call
    | "(" test ")"
?selector: test | DURATION -> window | NAME (DURATION | NUMBER | NAME | QUOTED) -> option

_OR.2: /or\b/i
_AND.2: /and\b/i
_NOT.2: /not(?=\s*\(|\s+(?!(and|or|in|is|not\s+in)\b)[\w`"'])/i
IS_NULL.2: /is\s+(not\s+)?null\b/i
IN.3: /(not\s+)?in(?=\s*\()/i
DURATION.2: /[0-9]+(\.[0-9]+)?(?![eE][+-]?[0-9])[A-Za-z]+/
TEXT: /{QUOTED_TEXT}/
COMPARED: "==" | "!=" | ">=" | "<=" | ">" | "<"
SIGN: "+" | "-"
TIMES: "*" | "/"
_POWER.2: "**" | "^"
NAME: /[^\W\d]\w*/
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?/
QUOTED: /{QUOTED}/
%ignore /\s+/
"""
_FUNCTIONS = [name for name, each in PRIMITIVES.items() if each.usage.startswith(f"{name}(")]
_COMPARISONS = {symbol: name for name, symbol in SYMBOLS.items()}
_ESCAPE = re.compile(r"\\(?:u\{([0-9a-f]{1,5}|10[0-9a-f]{4})\}|(.))")


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="listed", parser="lalr")


def parse_expressions(text: str) -> list[Expression]:
    """Return the canonical expressions that `text` lists, such as `debt / income, count(city)`.

    An aggregate of related tables is computed before the table is learned from, so here it is a column whose
    name is the aggregate's canonical text.
    """
    return [rewritten(each, _as_column) for each in parse_related(text)]


def _as_column(part: Expression) -> Expression | None:
    if part.name == TEXT:
        raise InputError(
            f"A feature can use the text {part} only inside an aggregate; put a column's name in backticks."
        )
    return column(part.text) if part.name in RELATED else None


def is_aggregate(name: str) -> bool:
    """Return whether a column's name is the canonical text of an expression that reads related tables."""
    try:
        parsed = parse_related(name)
    except InputError:
        return False
    return [each.text for each in parsed] == [name] and parsed[0].reads_related_tables


def parse_related(text: str) -> list[Expression]:
    """Return the canonical expressions that `text` lists, which may read related tables.

    >>> parse_related("sum(orders[channel=='web', 2W].amount) >= 100")
    [sum(orders[14D, channel == 'web'].amount) >= 100]
    """
    listed = parse_trees(text)
    if len(listed) > MAX_EXPRESSIONS:
        raise InputError(f"There are more than {MAX_EXPRESSIONS} features; keep fewer.")
    return [canonical(each) for each in listed]


def parse_trees(text: str, noun: str = "feature") -> list[Any]:
    """Return the parse tree of each expression that `text` lists. An error calls the expression by `noun`."""
    try:
        return _parser().parse(text).children
    except UnexpectedInput as error:
        place = error.pos_in_stream or 0
        is_cut = getattr(getattr(error, "token", None), "type", "") == "$END"
        found = "ends too early" if is_cut else f"has an unexpected {text[place]!r}"
        shown = text[max(0, place - 40) : None if is_cut else place + 20].strip()
        cure = "put an odd column name in backticks"
        if not is_cut and text[place] == "=":
            cure = "compare with =="
        raise InputError(f"The {noun} {shown!r} {found}; {cure}.") from None


def canonical(tree: Any) -> Expression:
    """Return the canonical expression of a parse tree."""
    return _expression(tree, 1)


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
        return column(_unquoted(parts[0]))
    if rule == "text":
        return paths.text(_unquoted(parts[0]))
    if rule == "path":
        return paths.path(*(_expression(each, depth) for each in parts))
    if rule == "rows":
        selectors = [_expression(each, depth) for each in parts[1:] if each.children != ["all"]]
        return paths.rows(_unquoted(parts[0]), *selectors)
    if rule == "window":
        return paths.parsed_selector("window", parts[0].value)
    if rule == "option":
        return paths.parsed_selector(parts[0].value, _unquoted(parts[1]))
    if rule in ("and", "or", "not", "power"):
        return applied(str(rule), *(_expression(each, depth) for each in parts))
    if rule in ("is_null", "among"):
        return _membership(parts, depth)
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
    if symbols[1].startswith("<"):
        operands.reverse()
    return applied(_COMPARISONS[symbols[1].replace("<", ">")], *operands)


def _membership(parts: list[Any], depth: int) -> Expression:
    """Return the condition for `a is null` or `a in (1, 2)`, either of which may have a `not`."""
    tested = _expression(parts[0], depth)
    is_negated = "not" in parts[1].lower()
    if parts[1].type == "IS_NULL":
        return applied("not", applied("gaps", tested)) if is_negated else applied("gaps", tested)
    values = [_expression(each, depth) for each in parts[2].children]
    if not values:
        raise InputError(f"Nothing is listed after `{tested} {parts[1]}`; list at least one value.")
    comparisons = [applied("unequal" if is_negated else "equal", tested, each) for each in values]
    return applied("and" if is_negated else "or", *comparisons) if values[1:] else comparisons[0]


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


def _unquoted(token: Token) -> str:
    return _ESCAPE.sub(_unescaped, token.value[1:-1]) if token.type in ("QUOTED", "TEXT") else token.value


def _unescaped(match: re.Match[str]) -> str:
    return chr(int(match[1], 16)) if match[1] else match[2]


def _called(name: str, operands: list[Expression], keys: list[Expression] | None) -> Expression:
    """Check a function call and return its expression. `keys` are the arguments after a bar, if any."""
    if keys is None and len(operands) == 1:
        if paths.leads_to_rows(operands[0]):
            return paths.aggregate(name, operands[0])
        if name == AGE:
            return Expression(AGE, *operands)
        is_also_a_statistic = name == "count" or (name in _FUNCTIONS and operands[0].name != PATH)
        if name in paths.FUNCTIONS and not is_also_a_statistic:
            raise InputError(f"In {name}({operands[0]}), a table needs brackets; {paths.HOW_TO_AGGREGATE}")
    if any(paths.leads_to_rows(part) for each in operands for part in _terms(each)):
        raise InputError(
            f"{name}(...) takes one path to rows; compute within it, as in sum(lines[90D].(quantity * price))."
        )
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


def _terms(expression: Expression) -> list[Expression]:
    """Return the columns, constants, paths and aggregates that an expression's operators combine."""
    if expression.name not in PRIMITIVES:
        return [expression]
    return [term for each in expression.operands for term in _terms(each)]
