"""Temperature scaling: one number that makes class probabilities more or less sure."""

import numpy as np

_PRIOR_STRENGTH = 10.0
"""The weight of the penalty on the squared log temperature.

It pulls the temperature towards one, so that a few rows with no mistake cannot make a model certain.
"""


def temper(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    if temperature == 1:
        return probabilities
    powered = np.maximum(probabilities, 1e-15) ** (1 / temperature)
    return powered / powered.sum(axis=1, keepdims=True)


def fit_temperature(probabilities: np.ndarray, target: np.ndarray, weights: np.ndarray) -> float:
    """Return the temperature with the least log loss. The probabilities must be held-out predictions."""
    from scipy.optimize import minimize_scalar  # Slow to import, and prediction does not need it.

    logs = np.log(np.maximum(probabilities, 1e-15))
    true_logs = logs[np.arange(len(target)), target]

    def loss(log_temperature: float) -> float:
        power = np.exp(-log_temperature)
        losses = np.log(np.exp(power * logs).sum(axis=1)) - power * true_logs
        return float(losses @ weights / weights.mean() + _PRIOR_STRENGTH * log_temperature**2)

    return float(np.exp(minimize_scalar(loss, bounds=(-4, 1), method="bounded", options={"xatol": 0.005}).x))
