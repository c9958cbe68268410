"""Scores a whole library of candidate terms at once, with two matrix products.

A candidate `h` would change the formula's working values by `multiplier * h`. Its gain is that of a least
squares fit to the residuals, after the directions in which the present weights can move are projected out of
both. That is Rao's score test, and for a sum of terms under squared error it is exact.
"""

from typing import NamedTuple

import numpy as np

from evolution.formulas.library import Library

_ROUNDING = 3e-6
"""Single precision leaves about this share of a candidate's squared length after all of it is projected out."""


class Option(NamedTuple):
    """One way to use each candidate `h`: as `scale * h + shift`, which leaves this sum of squared residuals."""

    left: np.ndarray
    scales: np.ndarray
    shifts: np.ndarray


class Screened(NamedTuple):
    bare: Option
    """The candidate as it is, or negated."""
    weighted: Option
    shifted: Option
    """The candidate with a weight and an intercept."""
    has_intercept: bool
    """Whether the present weights can already do what the intercept does."""


def screened(
    library: Library, count: int, multiplier: np.ndarray, basis: np.ndarray, residuals: np.ndarray
) -> Screened:
    """Score the first `count` candidates. The rows of `basis` are orthonormal, and are projected out."""
    length = np.sqrt(multiplier @ multiplier)
    unit = multiplier / length
    left_over = residuals - (basis @ residuals) @ basis
    own_part = unit - (basis @ unit) @ basis
    total = float(left_over @ left_over)
    norm = np.sqrt(total) + 1e-150

    probes = np.empty((len(basis) + 3, len(unit)), np.float32)
    np.multiply(basis, unit, out=probes[3:], casting="same_kind")
    probes[0], probes[1], probes[2] = unit * left_over / norm, unit * own_part, unit * unit
    products = (library.standardised[:count] @ probes.T).astype(float)
    squares = library.squares[:count] @ probes[2]

    # These are the inner products of the projected multiplier, its product with each standardised candidate,
    # and the residuals.
    pull, overlap, means = products[:, 0] * norm, products[:, 1], products[:, 2]
    energy = (
        np.maximum(squares - np.einsum("ij,ij->i", products[:, 3:], products[:, 3:]), 0)
        + _ROUNDING * squares
        + 1e-12
    )
    own_pull, own_energy = float(own_part @ left_over), float(own_part @ own_part)

    offsets, units = library.offsets[:count], library.spreads[:count] * length
    whole_pull = pull + offsets * own_pull
    whole_energy = np.maximum(energy + offsets * (2 * overlap + offsets * own_energy), _ROUNDING * energy)
    slopes, zeros = whole_pull / whole_energy, np.zeros(count)
    weighted = Option(total - slopes * whole_pull, slopes / units, zeros)
    bare = Option(
        total - units * (2 * np.abs(whole_pull) - units * whole_energy), np.copysign(1, slopes), zeros
    )

    has_intercept = own_energy < 1e-7
    if has_intercept:
        slopes = pull / energy
        left, levels = total - slopes * pull, unit @ residuals - slopes * means
    else:
        pull = pull - overlap * (own_pull / own_energy)
        slopes = pull / np.maximum(energy - overlap * overlap / own_energy, _ROUNDING * energy)
        left = total - own_pull**2 / own_energy - slopes * pull
        levels = (own_pull - slopes * overlap) / own_energy
    return Screened(
        bare, weighted, Option(left, slopes / units, (levels - slopes * offsets) / length), has_intercept
    )
