"""A formula as text that `sympy.sympify` reads. SymPy itself is not needed to write it.

SymPy has no categories and no missing values. So a test of a category is a symbol that is 1 or 0, named like
`city == 'Paris'`, and so is `gaps(a)`, which says whether `a` is missing.
"""

from automl.explaining.notations.infix import ARITHMETIC, ATOM, POWER, SUM, Form, Infix
from automl.model.printed import PrintedFormula
from game.expressions.expression import COLUMN, COMPARISONS, CONSTANT, TEXT, Expression, constant

_RELATIONS = {"greater": "Gt", "less": "Lt", "at_least": "Ge", "at_most": "Le", "equal": "Eq", "unequal": "Ne"}
_FORMS = {
    **ARITHMETIC,
    **{name: Form(f"{name}({{}})") for name in ("sqrt", "log", "exp", "sin", "cos", "tanh")},
    "abs": Form("Abs({})"),
    "min": Form("Min({}, {})"),
    "max": Form("Max({}, {})"),
    "power": Form("{} ** {}", POWER, (ATOM, ATOM)),
    "square": Form("{} ** 2", POWER, (ATOM,)),
}


def sympy_of(formula: PrintedFormula) -> str:
    """Return the right-hand side, or for three or more classes a list of every class's score."""
    writer = _Writer(formula)
    if len(formula.labels) > 2:
        return f"[{', '.join(map(writer.infix.text, formula.equation.expressions))}]"
    return writer.infix.text(formula.lines[0].expression)


class _Writer:
    def __init__(self, formula: PrintedFormula) -> None:
        self._inputs = formula.inputs
        self.infix = Infix(_FORMS, self._special)

    def _special(self, part: Expression) -> str | None:
        if part.text in self._inputs:
            return _symbol(str(part.value) if part.name == COLUMN else part.text)
        if part.name == CONSTANT:
            return part.text
        if part.name == "gaps":
            return _symbol(part.text)
        if part.name == "fill":
            filled, filling = part.operands
            if filled.text not in self._inputs:
                return self.infix.text(filled, ATOM)
            is_missing = _symbol(f"gaps({filled})")
            return f"Piecewise(({filling}, Eq({is_missing}, 1)), ({self.infix.text(filled)}, True))"
        return self._comparison(part) if part.name in COMPARISONS else None

    def _comparison(self, test: Expression) -> str:
        left, right = test.operands
        if right.name == TEXT:
            tested = self._inputs[left.text]
            if tested.kind == "category":
                holds = _symbol(Expression("equal", left, right).text)
                return holds if test.name == "equal" else f"(1 - {holds})"
            right = constant(tested.number_of(str(right.value)))
        relation = f"{_RELATIONS[test.name]}({self.infix.text(left, SUM)}, {self.infix.text(right, SUM)})"
        return f"Piecewise((1, {relation}), (0, True))"


def _symbol(name: str) -> str:
    """Return a symbol by its quoted name, so that SymPy takes no name for code, or for a constant such as E."""
    return f"Symbol({name!r})"
