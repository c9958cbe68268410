"""Standard test functions of global optimisation, on the unit cube."""

from collections.abc import Callable

import numpy as np

_HEIGHTS = np.array([1, 1.2, 3, 3.2])
_SHARPNESS = np.array(
    [[10, 3, 17, 3.5, 1.7, 8], [0.05, 10, 17, 0.1, 8, 14], [3, 3.5, 1.7, 10, 17, 8], [17, 8, 0.05, 10, 0.1, 14]]
)
_CENTRES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def branin(point: np.ndarray) -> float:
    x, y = 15 * point - [5, 0]
    valley = y - 5.1 * (x / (2 * np.pi)) ** 2 + 5 * x / np.pi - 6
    return float(valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x) + 10)


def hartmann(point: np.ndarray) -> float:
    return float(-_HEIGHTS @ np.exp(-(_SHARPNESS * (point - _CENTRES) ** 2).sum(axis=1)))


FUNCTIONS: dict[str, tuple[Callable[[np.ndarray], float], int, float]] = {
    "Branin": (branin, 2, 0.397887),
    "Hartmann-6": (hartmann, 6, -3.32237),
}
"""The test functions by name, each as (function, number of inputs, global minimum)."""
