"""The optimism that a search leaves in its templates, which a refit on the same rows inherits.

A refit cross-validates templates that were chosen, and features that were bred, for doing well on the search's
rows. A model does not record which rows those were. So a refit assumes that it has as many of them as it can,
and corrects its loss no further than to the search's own estimate. On new rows its loss is near that estimate
already, and hardly changes.
"""

import math

from game.fitted.base import form

_UNRECORDED_ERRORS = 4
"""The selection bias assumed for files before version 4, which record none, in standard errors."""


@form("selection_bias")
class SelectionBias:
    """A search's estimate of its loss, and how optimistic its plain cross-validation loss was."""

    rows: int
    """The number of rows that the search had."""
    loss: float
    """The search's estimate of the loss on new rows, corrected for selection bias."""
    error: float
    """The standard error of the search's corrected estimate of the loss."""
    bias: float
    """How much lower the plain out-of-fold loss on all rows was than the corrected estimate."""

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
        """Return the selection bias to add to `loss`, the out-of-fold loss of a refit on `rows` rows."""
        return max(0.0, min(self._shared(rows) * self.bias, self.loss - loss))

    def error_of_refit(self, rows: int, error: float) -> float:
        """Return the standard error of a refit's corrected loss.

        The correction relies on the search's estimate, so the result is at least that estimate's standard
        error, times the share of the rows that the search can have seen.
        """
        return max(error, self._shared(rows) * self.error)

    def _shared(self, rows: int) -> float:
        """Return the largest share of a refit's rows that the search can have seen."""
        return min(1.0, self.rows / rows)
