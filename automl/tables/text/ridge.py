"""Ridge regression of the target on a text's TF-IDF vector, beside the table's other columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from automl.tables.text.tfidf import TfIdf
from game.anonymity import LEAST_SEEN

_STEPS = 16
"""The number of conjugate gradient iterations in one ridge fit."""
_PLAIN_PENALTY = 1.5
"""The L2 penalty of the ridge regression on unscaled TF-IDF terms."""
_SCALED_PENALTY = 4.0
"""The L2 penalty of the ridge regressions whose terms are scaled by their association with the target."""
_SMOOTHING = 0.5


@dataclass(frozen=True, eq=False)
class RidgeProblem:
    """The data for ridge regressions of the target on one text column, which can be fitted on any rows."""

    texts: TfIdf
    """The TF-IDF matrix, with one row for each distinct text."""
    places: np.ndarray
    """For each row of the table, the row of its text in the TF-IDF matrix."""
    others: np.ndarray
    """The table's non-text columns, scaled. They are covariates beside the text's terms in the regression."""
    targets: np.ndarray
    row_weights: np.ndarray

    def solved(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fit the ridge regressions on the given rows, and return their term weights and their biases.

        Each target column gets a model in which a term is penalised less the more it predicts the target alone,
        as in Wang and Manning's NBSVM. If there is only one target column, it also gets a plain ridge
        regression, which adjusts for the table's other columns.
        """
        is_single = self.targets.shape[1] == 1
        weights = self.row_weights[rows, None]
        weights = (weights / (weights.mean() if weights.any() else 1)).astype(np.float32)
        design = self.texts.take(self.places[rows])

        def centred(values: np.ndarray) -> np.ndarray:
            return values - weights.T @ values / max(1, len(rows))

        # A term that only one text has is unknown to the final model, so it must be to a fold's.
        is_known = (self.texts.take(np.unique(self.places[rows])).occurrences() >= LEAST_SEEN)[:, None]
        targets = centred(self.targets[rows])
        mass = replace(design, terms=abs(design.terms)).transposed_times(weights)
        evidence = is_known * np.abs(design.transposed_times(weights * targets)) / (mass + _SMOOTHING)
        scales = np.sqrt(evidence / ((mass * evidence).sum(axis=0) / (mass.sum() or 1) + 1e-30))
        others = self.others[rows] if is_single else np.zeros((len(rows), 0), dtype=np.float32)
        scales = np.hstack([scales, is_known]) if is_single else scales
        beside = np.ones((others.shape[1], 1), dtype=np.float32) * (np.arange(scales.shape[1]) > 0)
        scales = np.vstack([scales, beside])
        penalties = np.full(scales.shape[1], _SCALED_PENALTY, dtype=np.float32)
        penalties[self.targets.shape[1] :] = _PLAIN_PENALTY
        width = len(mass)

        def back(residuals: np.ndarray) -> np.ndarray:
            """Return the transposed, scaled design matrix times the weighted residuals."""
            residuals = weights * residuals
            return scales * np.vstack([design.transposed_times(residuals), others.T @ residuals])

        def normal(position: np.ndarray) -> np.ndarray:
            """Return the matrix of the ridge normal equations times the coefficients in `position`."""
            scaled = scales * position
            return back(centred(design.times(scaled[:width]) + others @ scaled[width:])) + penalties * position

        found = (scales * _conjugate_gradients(normal, back(targets)))[:width]
        return found, -(design.transposed_times(weights) * found).sum(axis=0) / max(1, len(rows))


def score_count(targets: int) -> int:
    """Return the number of ridge predictions per text: one for each target column, or two for a single one."""
    return max(2, targets)


def _conjugate_gradients(product: Callable[[np.ndarray], np.ndarray], wanted: np.ndarray) -> np.ndarray:
    """Approximately solve `product(x) = wanted` for x, by a fixed number of conjugate gradient steps.

    All columns of `wanted` are solved together, which SciPy's solvers cannot do, so a step needs only one call
    of `product`.
    """
    position = np.zeros_like(wanted)
    residual = wanted.copy()
    direction = wanted.copy()
    size = np.einsum("ij,ij->j", residual, residual)
    for _ in range(_STEPS):
        image = product(direction)
        step = size / (np.einsum("ij,ij->j", direction, image) + 1e-30)
        position += step * direction
        residual -= step * image
        last = size
        size = np.einsum("ij,ij->j", residual, residual)
        direction = residual + size / (last + 1e-30) * direction
    return position
