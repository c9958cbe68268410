"""Counts the rows for which a formula has no value, so that the user is told that they got its fallback."""

import numpy as np

from automl.model.model import Model
from automl.model.printed import PrintedFormula
from game.expressions.verbatim import uses_in
from game.fitted.equation import TESTS


class FallbackCounter:
    """Adds up such rows over all batches. It counts nothing if the model is not one formula."""

    def __init__(self, model: Model) -> None:
        self._schema = model.schema
        self._formula = PrintedFormula.of(model)
        self._rows = self._count = 0
        self._missing: set[str] = set()
        """The inputs that are missing in any of the counted rows."""

    def add(self, values: np.ndarray) -> None:
        if self._formula is None:
            return
        if self._schema.exposure_place is not None:
            values = np.delete(values, self._schema.exposure_place, axis=1)
        equation = self._formula.equation
        counted = values[np.isnan(equation.results(values)).any(axis=1)]
        self._rows += len(values)
        self._count += len(counted)
        self._missing |= {each.text for each in equation.inputs if np.isnan(counted[:, each.place]).any()}

    def message(self) -> str:
        """Return a warning that says how many rows got the fallback and why, or "" if none did."""
        if self._formula is None or not self._count:
            return ""
        equation = self._formula.equation
        needed = {
            self._formula.sources[text]
            for expression in equation.expressions
            for text, reader in uses_in(expression, equation.inputs_by_text)
            if text in self._missing and reader.name not in ("fill", *TESTS)
        }
        opening = f"The formula has no value for {self._count:,} of {self._rows:,} rows, which get its fallback"
        if not needed:
            return f"{opening}; check them for a division by zero, or a root or logarithm of a negative number."
        names = ", ".join(map(repr, sorted(needed)))
        return f"{opening}; fill in {names}, or refit on rows that have such missing values too."
