"""Reading a template's text."""

import json
import re
from dataclasses import replace
from functools import cache
from typing import Any, NoReturn

from lark import Lark, Token, Tree, UnexpectedInput

from game.errors import InputError, advice
from game.expressions.notation import QUOTED, QUOTED_TEXT, parse_expressions
from game.expressions.verbatim import MOST_BRACKETS, parse_formulas
from game.node import MAX_MEMBERS, RULE, Node
from game.parameters import Mask
from game.registry import known_names
from game.template import FEATURES, FORMULA, PER_CLASS, WILDCARD, WORD, Template, Value
from game.templates.concrete import member_count

MAX_DEPTH = 16
MAX_CHARACTERS = 100_000

# An aggregate's square bracket follows its table's name, and one that opens a list of members never does.
_PIECE = rf"""{QUOTED}|{QUOTED_TEXT}|[^`"'{{}}\[\]]"""
_SELECTORS = rf"""(?<=[\w`"])\[(?:{_PIECE}|\[(?:{_PIECE})*\])*\]"""
FEATURES_HEAD = rf"{FEATURES}\s*\((?:{_PIECE}|{_SELECTORS})*\)"
"""The regular expression for `Features(...)` up to the last bracket before its members.

The expressions inside are parsed by a grammar of their own.
"""


def _bracketed(levels: int) -> str:
    """Return the regular expression for round brackets that are nested at most so many levels deep."""
    inner = f"|{_bracketed(levels - 1)}" if levels > 1 else ""
    return rf"""\((?:{QUOTED}|{QUOTED_TEXT}|[^`"'()]{inner})*\)"""


FORMULA_HEAD = rf"{FORMULA}\s*{_bracketed(MOST_BRACKETS + 1)}"
"""The regular expression for `Formula(...)`. No members follow that would show its end, so brackets must."""
_FIT = re.compile(r"(?:^|,)\s*fit\s*=\s*(true|false)\s*$", re.IGNORECASE)

_GRAMMAR = rf"""
node: (WORD | ANY) [parameters] [members] | WORD mask masked | FEATURES members -> featured | FORMULA -> formula
mask: "(" NUMBER ")"
masked: "|" node "|"
parameters: "(" (parameter ("," parameter)*)? ")"
parameter: WORD "=" (NUMBER | WORD | STRING | ANY)
members: "{{" [COUNT] node ("," node)* "}}" | "[" [COUNT] node ("," node)* "]"

COUNT.2: /(\d{{1,9}}|\?|<outputs>)\s*[x×]/
FEATURES.2: /{FEATURES_HEAD}/
FORMULA.2: /{FORMULA_HEAD}/
WORD: /{WORD}/
ANY: "?"
NUMBER: /[+-]?(\d+(\.\d*|,\d+)?|\.\d+)([eE][+-]?\d+)?/
STRING: /"([^"\\\x00-\x1f]|\\["\\\/bfnrt]|\\u[0-9a-fA-F]{{4}})*"/
%ignore /\s+/
"""
_SPOKEN = {"WORD": "a name", "NUMBER": "a number", "COUNT": "a count such as 5x", "$END": "the end"}


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="node", parser="lalr")


def parse(text: str) -> Template:
    """Return the template that `text` spells, such as `Bagging{5x GBM(leaves=?)}`."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"The template is longer than {MAX_CHARACTERS:,} characters; shorten it.")
    try:
        return _template(_parser().parse(text), 1)
    except UnexpectedInput as error:
        if re.search(rf"\b{FORMULA}\s*\(", re.sub(FORMULA_HEAD, "", text)):
            raise InputError(
                f"A {FORMULA} has a bracket or a quote that is not closed, or brackets more than "
                f"{MOST_BRACKETS} deep; mend it."
            ) from None
        raise InputError(_syntax_message(error, text)) from None


def _syntax_message(error: UnexpectedInput, text: str) -> str:
    token = getattr(error, "token", None)
    if token is not None and token.type == "$END":
        lines = text.rstrip().split("\n")
        place, found = _place(len(lines), len(lines[-1]) + 1), "it ends too early"
    else:
        place, found = _place(error.line, error.column), f"{str(token or text[error.pos_in_stream or 0])!r}"
        found += " is unexpected"
    names = error.interactive_parser.accepts() - {"STRING", "FEATURES", "FORMULA"}
    spoken = sorted(_SPOKEN.get(name) or repr(_parser().get_terminal(name).pattern.value) for name in names)
    return f"Bad template at {place}: {found}; expected {' or '.join(spoken)}."


def _place(line: int | None, column: int | None) -> str:
    return f"column {column}" if line == 1 else f"line {line}, column {column}"


def _refuse(token: Token, problem: str) -> NoReturn:
    raise InputError(f"Bad template at {_place(token.line, token.column)}: {problem}")


def _template(tree: Any, depth: int) -> Template:
    if depth > MAX_DEPTH:
        raise InputError(f"The template is more than {MAX_DEPTH} levels deep; flatten it.")
    if tree.data == "featured":
        head, member_list = tree.children
        plain = _template(Tree("node", [head.update(value=FEATURES), None, member_list]), depth)
        return replace(plain, features=tuple(parse_expressions(head[head.index("(") + 1 : -1])))
    if tree.data == "formula":
        [head] = tree.children
        return _formula(head[head.index("(") + 1 : -1])
    word, parameter_list, member_list = tree.children
    assert isinstance(word, Token)
    node = None if word == WILDCARD else known_names().get(word)
    if node is None and word != WILDCARD:
        _refuse(word, f"there is no node {word.value!r}; {advice(word, known_names())}")
    parameters: dict[str, Value] = {}
    pairs: list[Any] = (
        [pair.children for pair in parameter_list.children if isinstance(pair, Tree)] if parameter_list else []
    )
    count, *members = member_list.children if member_list else [None]
    if parameter_list and parameter_list.data == "mask":  # FAKE GAME's ConnectableClassifier(0101)|A|.
        mask = parameter_list.children[0]
        pairs, count, members = [[mask.update(value="mask"), mask]], None, member_list.children
    for name, value in pairs:
        if name in parameters:
            _refuse(name, f"{name.value!r} is given twice; keep one.")
        parameters[name.value] = _value(node, name, value)
    parameters = dict(node.presets.get(word, {}) if node else {}) | parameters
    children = tuple(_template(member, depth + 1) for member in members)
    template = Template(node.name if node else WILDCARD, tuple(parameters.items()), children, _count(count))
    _check_members(template, node, word)
    return template


def _formula(inside: str) -> Template:
    """Return the `Formula` node that has this text between its brackets."""
    option = _FIT.search(inside)
    parameters = (("fit", option[1].lower() == "true"),) if option else ()
    return Template(FORMULA, parameters, formula=parse_formulas(inside[: option.start()] if option else inside))


def _count(token: Token | None) -> int | str | None:
    if token is None:
        return None
    text = token[:-1].strip()
    return int(text) if text.isdecimal() else text


def _value(node: Node | None, name: Token, token: Token) -> Value:
    owner, known = (node.name, node.writable) if node else (WILDCARD, {RULE.name: RULE})
    if name not in known:
        _refuse(name, f"{owner} has no parameter {name.value!r}; {advice(name, known)}")
    if token.type == "ANY":
        return WILDCARD
    value: Value = token.value
    if token.type == "NUMBER" and not isinstance(known[name], Mask):
        value = float(token.replace(",", "."))  # FAKE GAME writes decimal commas.
    elif token.type == "STRING":
        value = json.loads(token)
    elif token.lower() in ("true", "false"):
        value = token.lower() == "true"
    if not known[name].accepts(value):
        _refuse(token, f"{owner}'s {name.value} must be {known[name].allowed()}, not {token.value}.")
    return known[name].normal(value)


def _check_members(template: Template, node: Node | None, word: Token) -> None:
    name, count = template.name, template.count
    if count == PER_CLASS and not (node and node.kind == "adapter"):
        _refuse(word, f"only ClassifierModel takes {PER_CLASS}x; give {name} a number.")
    least, most = node.arity if node else (min(1, len(template.children)), MAX_MEMBERS)
    if most == 0 and template.children:
        _refuse(word, f"{name} is a leaf and takes no members; remove the braces.")
    if node and node.kind == "feature" and len(template.children) > 1:
        _refuse(word, f"{name} takes one member; put several in an ensemble.")
    size = member_count(template)
    if count == 0 or (count != WILDCARD and not least <= size <= most):
        wanted = str(least) if least == most else f"{least} to {most}"
        example = f"{name}{{{', '.join(['GLM', 'GBM'][: max(least, 1)])}}}"
        noun = "members" if most > 1 else "member"
        _refuse(word, f"{name} takes {wanted} {noun}, not {size}; write it like {example}.")
