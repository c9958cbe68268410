"""Gaussian (bell-shaped) curves. Their first coefficients are the coordinates of the centre."""

import numpy as np

from game.anonymity import LEAST_ROWS
from game.fitted.formulas.formula import Formula
from game.fitted.formulas.projected import line_through

_WIDTHS = (0.5, 1, 2)
"""The initial widths to try for a Gaussian, as multiples of the square root of the number of inputs."""


def _round_bell(x: np.ndarray, a: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return an isotropic Gaussian's value at each row, each row's offset from its centre in widths, and its
    width.
    """
    width = (1 + a[-1]) or 1e-9
    way = (x - a[: x.shape[1]]) / width
    return _height(way), way, width


def _height(way: np.ndarray) -> np.ndarray:
    return np.exp(-np.minimum(np.einsum("ij,ij->i", way, way), 60))


def _norm_value(x: np.ndarray, a: np.ndarray) -> np.ndarray:
    return _round_bell(x, a)[0]


def _norm_jacobian(x: np.ndarray, a: np.ndarray) -> np.ndarray:
    bell, way, width = _round_bell(x, a)
    return np.column_stack([way, np.einsum("ij,ij->i", way, way)]) * (2 * bell / width)[:, None]


def _value(x: np.ndarray, a: np.ndarray) -> np.ndarray:
    return a[-3] + (1 + a[-2]) * _norm_value(x, a)


def _jacobian(x: np.ndarray, a: np.ndarray) -> np.ndarray:
    inner = (1 + a[-2]) * _norm_jacobian(x, a)
    return np.column_stack([inner[:, :-1], np.ones(len(x)), _norm_value(x, a), inner[:, -1]])


def _multi_way(x: np.ndarray, a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centre, widths = np.split(a, 2)
    widths = np.where(widths == 0, 1e-9, widths)
    return (x - centre) / (2**0.5 * widths), widths


def _multi_value(x: np.ndarray, a: np.ndarray) -> np.ndarray:
    return _height(_multi_way(x, a)[0])


def _multi_jacobian(x: np.ndarray, a: np.ndarray) -> np.ndarray:
    way, widths = _multi_way(x, a)
    return np.hstack([2**0.5 * way / widths, 2 * way**2 / widths]) * _height(way)[:, None]


def _norm_starts(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """Return initial coefficients for Gaussians centred near the rows with high targets.

    One centre is near the weighted mean of those rows, and three are near randomly drawn ones.
    """
    mass = weights * (y**2 + 1e-9)
    mass /= mass.sum()
    distinct = np.unique(x, axis=0)
    # A centre is never a single training row, which a fit that has no time to move would then reveal.
    nearest = [
        np.square(distinct - row).sum(axis=1).argsort() for row in [mass @ x, *x[rng.choice(len(x), 3, p=mass)]]
    ]
    centres = [distinct[order[:LEAST_ROWS]].mean(axis=0) for order in nearest]
    return [np.append(centre, width * x.shape[1] ** 0.5 - 1) for centre in centres for width in _WIDTHS]


def _starts(x: np.ndarray, y: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return initial coefficients for upright and inverted Gaussians, with height and floor fitted by least
    squares.
    """

    def scaled(bell: np.ndarray) -> np.ndarray:
        height, floor = line_through(_norm_value(x, bell)[:, None], y, weights)
        return np.array([*bell[:-1], floor, height - 1, bell[-1]])

    return [scaled(bell) for heights in (y, 1 - y) for bell in _norm_starts(x, heights, weights, rng)]


def _multi_starts(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    bells = _norm_starts(x, y, weights, rng)
    return [np.append(bell[:-1], np.full(x.shape[1], (1 + bell[-1]) / 2**0.5)) for bell in bells]


GAUSS = Formula("Gauss", _value, _jacobian, _starts, has_centre=True)
GAUSS_NORM = Formula("GaussNorm", _norm_value, _norm_jacobian, _norm_starts, (0, 1), has_centre=True)
GAUSS_MULTI = Formula("GaussMulti", _multi_value, _multi_jacobian, _multi_starts, (0, 1), has_centre=True)
