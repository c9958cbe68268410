"""What the knowledge base stores about one known table: summary figures, and never its rows."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from game.losses import Loss, plain_loss


def loss_of(metafeatures: Mapping[str, float]) -> Loss:
    """Return the default loss, log loss or squared error, for the table that has these meta-features."""
    return plain_loss(round(metafeatures["classes"]))


@dataclass(frozen=True, eq=False)
class Experience:
    """The meta-features of one known table, and the results of the templates and tuners that were run on it."""

    name: str
    family: str
    metafeatures: dict[str, float]
    optima: dict[str, dict[str, float]]
    """The best hyperparameter values that TPE found, by learner and parameter name."""
    winners: tuple[str, ...]
    """The texts of the templates that hold most of the weight in the table's ensemble."""
    seconds: np.ndarray
    """The seconds that one fit of each template in the pool took; NaN if the template did not suit the table,
    or failed.
    """
    products: np.ndarray
    """Two matrices of mean residual products between the constant model and the pool's templates.

    The first is from the rows on which ensemble weights are fitted, and the second from the rows on which they
    are scored.
    """
    rows: int
    """The number of rows that the pool's templates were trained on. The meta-features and optima come from a
    smaller sample.
    """
    has_codes: bool
    payoffs: dict[str, float] | None
    """The relative drop in a booster's loss from evolved features, by kind of expression; None if none were
    tried.
    """

    @property
    def kind(self) -> str:
        return loss_of(self.metafeatures).kind
