"""A formula for a cell of Excel, LibreOffice or Google Sheets, which gives the prediction for one row."""

import re
from collections.abc import Sequence
from datetime import date

from automl.explaining.notations.infix import ARITHMETIC, ATOM, POWER, SUM, Form, Infix
from automl.model.printed import Line, PrintedFormula
from automl.tables.schema import Schema
from game.errors import InputError
from game.expressions.expression import COMPARISONS, CONSTANT, TEXT, Expression
from game.expressions.verbatim import DATE_PARTS

ROW = 2
"""The row that the formula reads, which is the first below a header."""
_RELATIONS = {"greater": ">", "less": "<", "at_least": ">=", "at_most": "<=", "equal": "=", "unequal": "<>"}
_FORMS = {
    **ARITHMETIC,
    **{name: Form(f"{name.upper()}({{}})") for name in ("sqrt", "abs", "exp", "sin", "cos", "tanh")},
    "log": Form("LN({})"),
    "min": Form("MIN({}, {})"),
    "max": Form("MAX({}, {})"),
    "power": Form("{} ^ {}", POWER, (ATOM, ATOM)),
    "square": Form("{} ^ 2", POWER, (ATOM,)),
    # Inside a formula, a missing value is the error #N/A.
    "fill": Form("IFERROR({}, {})"),
    "gaps": Form("IF(ISERROR({}), 1, 0)"),
}
_DATE_PARTS = {
    "month": "MONTH({0})",
    "day": "DAY({0})",
    "weekday": "WEEKDAY({0}, 3)",
    "hour": "HOUR({0}) + MINUTE({0}) / 60",
}
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


def spreadsheet_of(formula: PrintedFormula, schema: Schema, header: Sequence[str] | None = None) -> str:
    """Return the formula for row 2 of a sheet whose columns are `header`, or else those of the training table.

    For two classes it gives the positive class's probability, and for more there is a line for each class.
    """
    writer = _Writer(formula, schema, cells_of(formula, schema, header))
    results = [writer.result(line) for line in formula.lines]
    if not formula.labels:
        return f"={results[0]}"
    if len(formula.labels) == 2:
        sign = "-" if formula.lines[0].label == formula.labels[formula.positive] else ""
        return f"=1 / (1 + EXP(MIN(700, {sign}({results[0]}))))"
    scores = {line.label: result for line, result in zip(formula.lines, results, strict=True)}
    lines = []
    for label in formula.labels:
        own = scores.get(label, "0")
        odds = [
            f"EXP(MIN(700, {scores.get(other, '0')} - ({own})))" for other in formula.labels if other != label
        ]
        lines.append(f"=1 / (1 + {' + '.join(odds)})")
    return "\n".join(lines)


def cells_of(formula: PrintedFormula, schema: Schema, header: Sequence[str] | None = None) -> dict[str, str]:
    """Return the address of the cell of each column that the formula reads, by the column's name."""
    from openpyxl.utils import get_column_letter  # Slow to import.

    names = list(schema.names if header is None else map(str, header))
    cells = {}
    for name in formula.sources.values():
        if name not in names:
            raise InputError(
                f"The header lacks {name!r}, which the formula reads; list all of the sheet's columns."
            )
        cells[name] = f"${get_column_letter(names.index(name) + 1)}{ROW}"
    return cells


class _Writer:
    def __init__(self, formula: PrintedFormula, schema: Schema, cells: dict[str, str]) -> None:
        self._formula, self._schema, self._cells = formula, schema, cells
        self._inputs = formula.inputs
        self._infix = Infix(_FORMS, self._special)

    def result(self, line: Line) -> str:
        text = self._infix.text(line.expression)
        if line.fallback is not None:
            return f"IFERROR({text}, {self._infix.text(line.fallback)})"
        return text

    def _special(self, part: Expression) -> str | None:
        if part.text in self._inputs:
            return self._number(part)
        if part.name == CONSTANT:
            return part.text.upper()
        if part.name not in (*COMPARISONS, "gaps"):
            return None
        first = part.operands[0]
        if first.text in self._inputs and self._inputs[first.text].kind == "category":
            return self._of_category(part)
        return None if part.name == "gaps" else self._comparison(part)

    def _number(self, part: Expression) -> str:
        read, name = self._inputs[part.text], self._formula.sources[part.text]
        cell = self._cells[name]
        if part.name in DATE_PARTS and name != part.text:
            value = _DATE_PARTS[part.name].format(cell)
        elif read.kind == "date":
            value = f"{cell} - DATE(1970, 1, 1)"
        elif part.text in self._formula.durations:
            value = f"{cell} * 86400"  # A sheet counts a duration in days.
        else:  # To Excel, TRUE is no number.
            return f"IF(ISNUMBER({cell}) + ISLOGICAL({cell}), N({cell}), NA())"
        return f"IF(ISNUMBER({cell}), {value}, NA())"

    def _comparison(self, test: Expression) -> str:
        left, right = test.operands
        if right.name == TEXT:
            day = date.fromisoformat(str(right.value))
            bound = f"DATE({day.year}, {day.month}, {day.day}) - DATE(1970, 1, 1)"
        else:
            bound = self._infix.text(right, SUM)
        holds = f"IF({self._infix.text(left, SUM)} {_RELATIONS[test.name]} {bound}, 1, 0)"
        return f"IFERROR({holds}, {int(test.name == 'unequal')})"

    def _of_category(self, test: Expression) -> str:
        name = self._formula.sources[test.operands[0].text]
        cell = f'{self._cells[name]} & ""'  # A label may look like a number, and be stored as one.
        if test.name == "gaps":
            return f'IF({cell} = "", 1, 0)'
        label = str(test.operands[1].value)
        [levels] = [each.levels for each in self._schema.fields if each.name == name]
        # The model ignores case, as `=` does, unless two levels differ in nothing else.
        has_twin = sum(each.casefold() == label.casefold() for each in levels) > 1
        holds = f"EXACT({cell}, {_quoted(label)})" if has_twin else f"{cell} = {_quoted(label)}"
        return f"IF({holds}, 1, 0)" if test.name == "equal" else f"IF({holds}, 0, 1)"


def _quoted(text: str) -> str:
    escaped = _CONTROL.sub(lambda found: f'" & CHAR({ord(found[0])}) & "', text.replace('"', '""'))
    return f'"{escaped}"'
