"""Ridge regression of the target on a text's TF-IDF vector, beside the table's other columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from automl.tables.text.tfidf import TfIdf
from game.anonymity import LEAST_SEEN

_STEPS = 16
_PLAIN_PENALTY, _SCALED_PENALTY = 1.5, 4.0
_SMOOTHING = 0.5


@dataclass(frozen=True, eq=False)
class Problem:
    texts: TfIdf
    """It has a row for each different text, and `places` gives each row's."""
    places: np.ndarray
    others: np.ndarray
    targets: np.ndarray
    row_weights: np.ndarray

    def solved(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights and biases that these rows give, for as many scores as `score_count` says.

        Each target gets a model in which a term is penalised less the more it says alone, as in Wang and
        Manning's NBSVM. A single target gets a plain one too, which has the other columns beside it.
        """
        is_single, weights = self.targets.shape[1] == 1, self.row_weights[rows, None]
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
            residuals = weights * residuals
            return scales * np.vstack([design.transposed_times(residuals), others.T @ residuals])

        def normal(position: np.ndarray) -> np.ndarray:
            scaled = scales * position
            return back(centred(design.times(scaled[:width]) + others @ scaled[width:])) + penalties * position

        found = (scales * _conjugate_gradients(normal, back(targets)))[:width]
        return found, -(design.transposed_times(weights) * found).sum(axis=0) / max(1, len(rows))


def score_count(targets: int) -> int:
    return max(2, targets)


def _conjugate_gradients(product: Callable[[np.ndarray], np.ndarray], wanted: np.ndarray) -> np.ndarray:
    """Solve for every column at once, which SciPy's solvers cannot, with one pass over the texts a step."""
    position, residual, direction = np.zeros_like(wanted), wanted.copy(), wanted.copy()
    size = np.einsum("ij,ij->j", residual, residual)
    for _ in range(_STEPS):
        image = product(direction)
        step = size / (np.einsum("ij,ij->j", direction, image) + 1e-30)
        position += step * direction
        residual -= step * image
        size, last = np.einsum("ij,ij->j", residual, residual), size
        direction = residual + size / (last + 1e-30) * direction
    return position
