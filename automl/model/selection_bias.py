"""The optimism that a search leaves in its templates, which a refit on the same rows inherits.

A refit cross-validates templates that were chosen, and features that were bred, for doing well on the search's
rows. A model does not record which rows those were. So a refit assumes that it has as many of them as it can,
and corrects its loss no further than to the search's own estimate. On new rows its loss is near that estimate
already, and hardly changes.
"""

import math

from game.fitted.base import form

_UNRECORDED_ERRORS = 4
"""Files before version 4 do not record the bias. It is taken to be at most so many standard errors."""


@form("selection_bias")
class SelectionBias:
    rows: int
    loss: float
    error: float
    """These are the search's rows, its corrected estimate, and that estimate's standard error."""
    bias: float
    """By this much the plain out-of-fold loss on all rows was lower."""

    @staticmethod
    def of(rows: int, loss: float, error: float, naive_loss: float) -> "SelectionBias | None":
        if not math.isfinite(loss - naive_loss):
            return None
        return SelectionBias(rows, loss, error if math.isfinite(error) else 0.0, max(0.0, loss - naive_loss))

    @staticmethod
    def unrecorded(rows: int, loss: float, error: float) -> "SelectionBias":
        error = error if math.isfinite(error) else 0.0
        return SelectionBias(rows, loss, error, _UNRECORDED_ERRORS * error)

    def correction(self, rows: int, loss: float) -> float:
        """Return what to add to the out-of-fold loss of a refit on so many rows."""
        return max(0.0, min(self._shared(rows) * self.bias, self.loss - loss))

    def error_of_refit(self, rows: int, error: float) -> float:
        """A corrected loss leans on the search's estimate, and is no surer than that."""
        return max(error, self._shared(rows) * self.error)

    def _shared(self, rows: int) -> float:
        """Return the largest share of a refit's rows that the search can have seen."""
        return min(1.0, self.rows / rows)
