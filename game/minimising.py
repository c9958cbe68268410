"""SciPy's L-BFGS-B for arrays of any shape, with a way to stop it."""

from collections.abc import Callable

import numpy as np


def quasi_newton(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    steps: int,
    should_stop: Callable[[np.ndarray], bool] = lambda position: False,
    least: float | None = None,
) -> np.ndarray:
    """Minimise `objective` by L-BFGS-B from `start` in at most `steps` steps, and return the position reached.

    `objective` returns a value and its gradient. `should_stop` is called after each step, and `least` is a
    lower bound on every coordinate.
    """
    from scipy.optimize import Bounds, minimize  # Slow to import.

    def flat(position: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(position.reshape(start.shape))
        return value, gradient.ravel()

    def after_step(position: np.ndarray) -> None:
        if should_stop(position.reshape(start.shape)):
            raise StopIteration

    found = minimize(
        flat,
        start.ravel(),
        jac=True,
        method="L-BFGS-B",
        bounds=None if least is None else Bounds(least),
        callback=after_step,
        options={"maxiter": steps, "ftol": 1e-7},
    )
    return found.x.reshape(start.shape)
