"""A formula as LaTeX, for math mode with the package amsmath."""

from automl.explaining.notations.infix import ANY, ARITHMETIC, ATOM, POWER, PRODUCT, Form, Infix
from automl.model.printed import FALLBACK_NOTE, Line, PrintedFormula
from automl.printing import printable
from game.expressions.expression import COLUMN, CONSTANT, RELATED, TEXT, Expression
from game.expressions.verbatim import FUNCTIONS

_ESCAPES = str.maketrans(
    {each: f"\\{each}" for each in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)
_RELATIONS = {
    "greater": ">",
    "less": "<",
    "at_least": r"\geq",
    "at_most": r"\leq",
    "equal": "=",
    "unequal": r"\neq",
}
_FORMS = {
    **ARITHMETIC,
    **{
        name: Form(rf"\operatorname{{{{{name}}}}}\left({', '.join(['{}'] * count)}\right)")
        for name, count in FUNCTIONS.items()
    },
    **{name: Form(rf"\left[{{}} {relation} {{}}\right]") for name, relation in _RELATIONS.items()},
    "multiply": Form(r"{} \cdot {}", PRODUCT, (PRODUCT, POWER)),
    "divide": Form(r"\frac{{{}}}{{{}}}", POWER),
    "negative": Form("-{}", PRODUCT, (PRODUCT,)),
    "power": Form("{}^{{{}}}", POWER, (ATOM, ANY)),
    "square": Form("{}^{{2}}", POWER, (ATOM,)),
    "sqrt": Form(r"\sqrt{{{}}}"),
    "abs": Form(r"\left|{}\right|"),
    "log": Form(r"\ln\left({}\right)"),
}


def latex_of(formula: PrintedFormula) -> str:
    """Return the equations. A test is in square brackets, and is 1 if it holds and 0 if not."""
    infix = Infix(_FORMS, _leaf, r"\left({}\right)")
    sides = [(_left_side(formula, line), infix.text(line.expression)) for line in formula.lines]
    sides += [
        (_left_side(formula, line), rf"{infix.text(line.fallback)} \quad {_words(FALLBACK_NOTE.lower())}")
        for line in formula.lines
        if line.fallback is not None
    ]
    if len(sides) == 1:
        return " = ".join(sides[0])
    rows = " \\\\\n".join(f"{left} &= {right}" for left, right in sides)
    return f"\\begin{{aligned}}\n{rows}\n\\end{{aligned}}"


def _left_side(formula: PrintedFormula, line: Line) -> str:
    if line.label is None:
        return _words(formula.target)
    return _words(f"{'log odds' if len(formula.labels) == 2 else 'score'} of {line.label}")


def _leaf(part: Expression) -> str | None:
    if part.name == CONSTANT:
        digits, _, exponent = part.text.partition("e")
        return rf"\left({digits} \times 10^{{{int(exponent)}}}\right)" if exponent else digits
    if part.name in (COLUMN, TEXT):
        return _words(str(part.value))
    return _words(part.text) if part.name in RELATED else None


def _words(text: str) -> str:
    return rf"\text{{{printable(text).translate(_ESCAPES)}}}"
