"""Tables whose target follows a drawn formula, and tables of pure noise."""

from collections.abc import Callable

import numpy as np
import pandas as pd

_COLUMNS = 30
_NOISE = 0.1
_OPERATIONS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_CURVES: tuple[Callable[[np.ndarray], np.ndarray], ...] = (np.tanh, np.arctan, lambda z: np.arcsinh(2 * z))


def planted(seed: int, rows: int) -> tuple[pd.DataFrame, str, np.ndarray]:
    """Generate a table whose target `y` is a noisy, monotone function of a random formula.

    Return the table, the formula's text and the formula's values. The formula uses four or five of 30 skewed
    columns.
    """
    rng = np.random.default_rng(seed)
    values = np.exp(rng.normal(0, rng.uniform(0.4, 0.9, _COLUMNS), (rows, _COLUMNS)))
    values *= 10 ** rng.uniform(-0.5, 0.5, _COLUMNS)

    def drawn(columns: list[int]) -> tuple[str, np.ndarray]:
        if len(columns) == 1:
            return f"x{columns[0]}", values[:, columns[0]]
        cut = rng.integers(1, len(columns))
        (left, one), (right, other) = drawn(columns[:cut]), drawn(columns[cut:])
        symbol = str(rng.choice(list(_OPERATIONS)))
        symbol = "*" if symbol == "/" and other.min() <= 0 else symbol
        return f"({left} {symbol} {right})", _OPERATIONS[symbol](one, other)

    text, formula = drawn(rng.permutation(_COLUMNS)[: rng.integers(4, 6)].tolist())
    low, middle, high = np.quantile(formula, [0.25, 0.5, 0.75])
    clean = _CURVES[rng.integers(len(_CURVES))]((formula - middle) / (high - low))
    frame = pd.DataFrame(values).add_prefix("x").assign(y=clean + _NOISE * clean.std() * rng.normal(size=rows))
    return frame, text[1:-1], formula


def noise(seed: int, rows: int) -> pd.DataFrame:
    """Return a table of numbers and categories with an unrelated target `y`, which is binary for odd seeds."""
    rng = np.random.default_rng(seed)
    keys = {f"k{levels}": rng.integers(levels, size=rows) for levels in (3, 10, 40, 300)}
    frame = (
        pd.DataFrame(rng.lognormal(size=(rows, 10))).add_prefix("x").join(pd.DataFrame(keys).map("v{}".format))
    )
    return frame.assign(y=rng.integers(2, size=rows) if seed % 2 else rng.normal(size=rows))
