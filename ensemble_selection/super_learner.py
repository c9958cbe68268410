"""The Super Learner's weights (van der Laan, Polley and Hubbard, 2007)."""

import numpy as np


def super_learner_weights(predictions: np.ndarray, target: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """Return the non-negative weights, summing to one, whose blend has the least squared error.

    `predictions` is models by rows by outputs, and `target` is rows by outputs.
    """
    from scipy.optimize import nnls  # Slow to import, and prediction does not need it.

    errors = ((predictions - target) * np.sqrt(row_weights)[:, None]).reshape(len(predictions), -1).T
    errors /= np.linalg.norm(errors) or 1
    # The errors' blend is homogeneous in the weights, so a soft row for their sum gives the exact direction.
    weights = nnls(np.vstack([errors, np.ones(len(predictions))]), np.append(np.zeros(len(errors)), 1))[0]
    return weights / weights.sum()
