"""Generated tables with far more columns than rows, one for each kind of signal that such tables have."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

Rows = tuple[np.ndarray, np.ndarray]
"""The inputs and the target."""


@dataclass(frozen=True)
class Design:
    task: str
    draw: Callable[[int, int, np.random.Generator], Rows]
    """A function of the numbers of rows and of columns, and of a random generator."""


def _neighbours_alike(rows: int, columns: int, correlation: float, rng: np.random.Generator) -> np.ndarray:
    """Return standard normal columns, each of which has this correlation with the one before it."""
    noise = rng.standard_normal((rows, columns), dtype=np.float32)
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise, axis=1).astype(np.float32)


def _with_noise(signal: np.ndarray, explained: float, rng: np.random.Generator) -> np.ndarray:
    return signal + rng.normal(0, signal.std() * np.sqrt(1 / explained - 1), len(signal))


def _sparse_signal(inputs: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return a weighted sum of `count` columns, with a standard deviation of 1."""
    effects = rng.choice([-1, 1], count) * np.geomspace(1, 0.3, count)
    signal = inputs[:, rng.choice(inputs.shape[1], count, replace=False)] @ effects
    return signal / signal.std()


def _sparse_numbers(rows: int, columns: int, rng: np.random.Generator) -> Rows:
    inputs = _neighbours_alike(rows, columns, 0.5, rng)
    return inputs, _with_noise(_sparse_signal(inputs, 12, rng), 0.75, rng)


def _sparse_classes(rows: int, columns: int, rng: np.random.Generator) -> Rows:
    inputs = _neighbours_alike(rows, columns, 0.3, rng)
    return inputs, (rng.random(rows) < expit(3.5 * _sparse_signal(inputs, 6, rng) - 1)).astype(int)


def _expression(rows: int, columns: int, rng: np.random.Generator) -> Rows:
    """Return skewed levels of genes that move in modules and by batch. Four subtypes differ in six modules."""
    modules = max(6, columns // 80)
    subtypes = rng.choice(4, rows, p=[0.4, 0.25, 0.2, 0.15])
    activity = rng.normal(size=(rows, modules))
    activity[:, :6] += rng.normal(0, 1.1, (4, 6))[subtypes]
    logs = activity[:, rng.integers(modules, size=columns)] * rng.uniform(-0.9, 0.9, columns)
    logs += rng.normal(0, 0.3, (5, columns))[rng.integers(5, size=rows)]
    logs += rng.standard_normal((rows, columns), dtype=np.float32)
    return np.exp(rng.normal(3, 1, columns) + 0.4 * logs).astype(np.float32), subtypes


def _spectra(rows: int, columns: int, rng: np.random.Generator) -> Rows:
    """Return the spectra of mixtures of 25 substances on a sloping baseline, and the amount of one of them."""
    wavelengths = np.linspace(0, 1, columns)
    centres, widths = rng.random((25, 4, 1)), rng.uniform(0.005, 0.06, (25, 4, 1))
    pure = np.exp(-np.square((wavelengths - centres) / widths)).sum(axis=1)
    amounts = rng.gamma(4, 0.25, (rows, 25))
    spectra = rng.normal(1, 0.05, (rows, 1)) * (amounts @ pure) + rng.normal(size=(rows, 1)) * wavelengths
    return (spectra + 0.3 * _neighbours_alike(rows, columns, 0.8, rng)).astype(np.float32), amounts[:, 0]


def _dense(rows: int, columns: int, rng: np.random.Generator) -> Rows:
    """Return markers of 0, 1 or 2 from 60 hidden factors, and a trait on which every marker has some effect."""
    liability = rng.normal(size=(rows, 60)) @ rng.normal(0, 0.08, (60, columns))
    liability += rng.standard_normal((rows, columns), dtype=np.float32)
    markers = np.digitize(liability, [0, 1.2]).astype(np.float32)
    return markers, _with_noise(markers @ rng.normal(size=columns), 0.8, rng)


def _curved(rows: int, columns: int, rng: np.random.Generator) -> Rows:
    inputs = rng.random((rows, columns), dtype=np.float32)
    a, b, c, d, e = inputs[:, rng.choice(columns, 5, replace=False)].T
    signal = 5 * a * b + 1.5 * (c > 0.6) + np.cos(6 * d) + 0.5 * np.exp(2 * e)
    return inputs, _with_noise(signal, 0.85, rng)


def _noise(rows: int, columns: int, rng: np.random.Generator) -> Rows:
    return rng.standard_normal((rows, columns), dtype=np.float32), rng.normal(size=rows)


DESIGNS = {
    "sparse-numbers": Design("regression", _sparse_numbers),
    "sparse-classes": Design("binary", _sparse_classes),
    "expression": Design("multiclass", _expression),
    "spectra": Design("regression", _spectra),
    "dense": Design("regression", _dense),
    "curved": Design("regression", _curved),
    "noise": Design("regression", _noise),
}
