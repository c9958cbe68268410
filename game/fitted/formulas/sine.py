"""Sine curves. Their loss has many local minima, so initial coefficients come from a scan of frequencies."""

import numpy as np

from game.fitted.formulas.formula import Formula
from game.fitted.formulas.projected import chained, line_through, weighted_sum

_FREQUENCIES = np.arange(0.4, 8.1, 0.4)
_DIRECTIONS = 150


def _best_waves(angles: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """Fit a sine to `y` for each column of `angles`, and return the explained variances, amplitudes
    and phases.
    """
    waves = np.stack([np.sin(angles.T, dtype=np.float32), np.cos(angles.T, dtype=np.float32)], axis=1)
    waves = waves - (waves @ weights)[..., None]
    pulls = waves @ (weights * y)
    mix = np.linalg.solve((waves * weights) @ waves.mT + 1e-3 * np.eye(2), pulls[..., None])[..., 0]
    return (mix * pulls).sum(axis=1), np.hypot(*mix.T), np.arctan2(mix[:, 1], mix[:, 0])


def _value(x: np.ndarray, a: np.ndarray) -> np.ndarray:
    frequencies, phases, amplitudes = np.split(a[:-1], 3)
    return np.sin(x * frequencies + phases) @ amplitudes + a[-1]


def _jacobian(x: np.ndarray, a: np.ndarray) -> np.ndarray:
    frequencies, phases, amplitudes = np.split(a[:-1], 3)
    angles = x * frequencies + phases
    slopes = np.cos(angles) * amplitudes
    return np.column_stack([slopes * x, slopes, np.sin(angles), np.ones(len(x))])


def _starts(x: np.ndarray, y: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return initial coefficients by backfitting: each input in turn gets the sine that best fits the
    residuals.
    """
    found, parts = np.zeros((3, x.shape[1])), np.zeros(x.shape)
    left = y.copy()
    passes = 2 if x.shape[1] < 10 else 1
    for column in list(range(x.shape[1])) * passes:
        left += parts[:, column]
        explained, amplitudes, phases = _best_waves(np.outer(x[:, column], _FREQUENCIES), left, weights)
        best = np.argmax(explained / (1 + 0.01 * _FREQUENCIES))  # Among equals, the slowest.
        found[:, column] = _FREQUENCIES[best], phases[best], amplitudes[best]
        parts[:, column] = amplitudes[best] * np.sin(_FREQUENCIES[best] * x[:, column] + phases[best])
        left -= parts[:, column]
    return [np.append(found, weights @ left)]


def _norm_value(x: np.ndarray, a: np.ndarray) -> np.ndarray:
    return np.sin(weighted_sum(x, a))


def _norm_jacobian(x: np.ndarray, a: np.ndarray) -> np.ndarray:
    return chained(x, np.cos(weighted_sum(x, a)))


def _norm_starts(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """Return initial coefficients: one set for a low frequency, and the best three of many random
    higher ones.
    """
    slopes = rng.normal(size=(_DIRECTIONS, x.shape[1])) * rng.uniform(0.5, 3, (_DIRECTIONS, 1))
    slopes /= x.shape[1] ** 0.5
    explained, _, phases = _best_waves(x @ slopes.T, y, weights)
    fast = [np.append(slopes[best], phases[best]) for best in np.argsort(-explained)[:3]]
    return [line_through(x, np.arcsin(np.clip(y, -1, 1)), weights), *fast]


SIN = Formula("Sin", _value, _jacobian, _starts)
SIN_NORM = Formula("SinNorm", _norm_value, _norm_jacobian, _norm_starts, reach=(-1, 1))
