"""The interface of a loss.

A *prediction* is what a fitted model returns: a probability for each class, one number, or several quantiles.
A *raw score* is a prediction on the scale of the link, where a learner adds up its trees or its terms.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from game.fitted.base import Fitted
from game.tasks import Task

TINY = 1e-15


@dataclass(frozen=True, eq=False)
class Scaling:
    """How a learner's output, which starts at zero and is of order one, relates to raw scores.

    The raw score is `centre + spread * output`. In training, `start + output` is compared with the
    standardised target.
    """

    centre: np.ndarray
    spread: float
    start: np.ndarray


class Loss(ABC):
    """What a model should minimise, with all that follows from it for learning and for scoring.

    Examples
    --------
    >>> import numpy as np
    >>> from game.losses import AbsoluteError
    >>> target = np.array([1.0, 2.0, 9.0])
    >>> AbsoluteError().best_constant(target, np.ones(3))
    array([2.])
    >>> AbsoluteError().per_row(target, np.full((3, 1), 2.0))
    array([1., 0., 7.])
    """

    task: ClassVar[Task]
    kind: ClassVar[str]
    """The kind of target: `binary`, `multiclass` or `regression`."""
    link: ClassVar[str]
    """The link that a learner's fitted model stores: `identity`, `logit` or `log`."""
    target_dtype: ClassVar[type]
    prediction_dtype: ClassVar[type]
    """The precision in which a search keeps its held-out predictions."""
    miss: ClassVar[float] = 0.0
    """The rough loss of one misclassified row, which scales tolerances. It is zero for a numeric target."""
    is_quadratic: ClassVar[bool] = False
    """Whether the hessian is one everywhere, so that least squares finds the minimum in one step."""
    allows_second_layer: ClassVar[bool] = False
    """Whether `ensemble_selection.second_layer` can take a Newton step on this loss."""
    least_gain: ClassVar[float] = 1e-4
    """The share of the loss that a learner has to gain for early stopping to count it as progress."""
    degree: ClassVar[int] = 2
    """For a loss of residuals: scaling them by a factor scales the loss by this power of the factor."""

    classes: int
    """The number of classes, or 0 for a numeric target."""
    quantiles: tuple[float, ...]
    """The quantile levels that the columns of a prediction stand for. Most losses have none."""

    @property
    @abstractmethod
    def name(self) -> str:
        """A short name. For a numeric target, it is the value of GBM's `loss` that minimises this loss."""

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of columns of a prediction."""

    @property
    def score_width(self) -> int:
        """The number of raw scores for a row. They stand for the last columns of a prediction."""
        return self.width

    # The target.

    @property
    def lowest_target(self) -> float:
        """The smallest target value for which the loss is defined."""
        return -np.inf

    def is_defined_for(self, classes: int, lowest_target: float) -> bool:
        """Return whether this loss can score a target with this number of classes and this minimum."""
        return classes == self.classes and not lowest_target < self.lowest_target

    @abstractmethod
    def is_known(self, codes: np.ndarray) -> np.ndarray:
        """Return a mask of the encoded targets that are neither missing (NaN) nor an unknown class (-1)."""

    @abstractmethod
    def target_matrix(self, target: np.ndarray) -> np.ndarray:
        """Return the predictions that would be exactly right: one-hot classes, or one column of numbers."""

    @abstractmethod
    def strata(self, target: np.ndarray) -> np.ndarray:
        """Return a code for each row. A stratified sample keeps the share of each code."""

    def rows_per_event(self, target: np.ndarray, weights: np.ndarray) -> float:
        """Return by what factor penalties and sample sizes should grow, because most rows say little."""
        return 1.0

    @abstractmethod
    def best_constant(self, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the one prediction that has the least loss on these rows."""

    # Scoring predictions.

    @abstractmethod
    def scored_values(self, target: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Return the part of the predictions that the loss depends on, such as the true class's probability.

        It is linear in the predictions, so ensemble selection can average these in place of whole predictions.
        """

    @abstractmethod
    def __call__(self, target: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return each row's loss from its `scored_values`. These may have a leading axis of several models."""

    def per_row(self, target: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Return each row's loss."""
        return self(target, self.scored_values(target, predictions))

    def mean(self, target: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> float:
        """Return the weighted mean of the rows' losses."""
        return float(np.average(self.per_row(target, predictions), weights=weights))

    @abstractmethod
    def nonconformity(self, target: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Return each row's score for conformal prediction, which is larger for a worse prediction."""

    def temperature(self, target: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> float:
        """Return the temperature that calibrates these held-out predictions. One leaves them as they are."""
        return 1.0

    # The link.

    @abstractmethod
    def to_scores(self, predictions: np.ndarray) -> np.ndarray:
        """Return the raw scores of these predictions."""

    @abstractmethod
    def to_predictions(self, scores: np.ndarray) -> np.ndarray:
        """Return the predictions of these raw scores."""

    def finished(self, model: Fitted) -> Fitted:
        """Wrap a learner's fitted model in any last transformation that its `link` does not cover.

        Most losses need none. Squared log error undoes its logarithm here.
        """
        return model

    # Training.

    @abstractmethod
    def scaling(self, target: np.ndarray, weights: np.ndarray, offset: np.ndarray | None = None) -> Scaling:
        """Return the scaling under which an output of zero predicts the best constant, or the `offset`."""

    @abstractmethod
    def standardised(self, target: np.ndarray, scaling: Scaling) -> np.ndarray:
        """Return the target that a learner trains on, with a column for each raw score."""

    @abstractmethod
    def unstandardised(self, estimates: np.ndarray, scaling: Scaling) -> np.ndarray:
        """Return predictions from estimates of the standardised target, such as LightGBM gives."""

    @abstractmethod
    def loss_and_gradient(self, scores: np.ndarray, standardised: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's training loss, and its derivative by each score.

        The training loss is `per_row` up to a positive factor and a term that the scores do not change.
        """

    def gradient(self, scores: np.ndarray, standardised: np.ndarray) -> np.ndarray:
        """Return the gradient alone. A loss overrides this if that saves work."""
        return self.loss_and_gradient(scores, standardised)[1]

    @abstractmethod
    def hessian(self, scores: np.ndarray, standardised: np.ndarray) -> np.ndarray:
        """Return the second derivative by each score. A piecewise linear loss gives a positive constant."""

    def dispersion(self, scores: np.ndarray, standardised: np.ndarray, weights: np.ndarray) -> float:
        """Return what the training loss has to be divided by to be a negative log likelihood."""
        return 1.0

    def variance(self, means: np.ndarray) -> np.ndarray:
        """Return the variance of a numeric target at these means, up to a factor, that the loss assumes."""
        return np.ones_like(means)

    @abstractmethod
    def lightgbm_settings(self) -> dict[str, Any]:
        """Return the LightGBM parameters that minimise this loss on the standardised target."""

    def labels(self, target: np.ndarray, scaling: Scaling) -> np.ndarray:
        """Return the standardised target as the one column that LightGBM and scikit-learn take."""
        return self.standardised(target, scaling)[:, 0]

    @property
    def smoothed(self) -> "Loss":
        """This loss with a continuous gradient, which gradient descent needs."""
        return self

    @property
    @abstractmethod
    def for_least_squares(self) -> "Loss":
        """The nearest loss for a learner that can only estimate means, such as a random forest."""

    @property
    def for_derived_target(self) -> "Loss":
        """The loss for a member that learns residuals or logarithms in place of the target."""
        return self

    # Feature screening.

    @abstractmethod
    def residuals_and_hessians(
        self, target: np.ndarray, predictions: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the negative gradients and the hessians at these predictions, a column for each raw score.

        They are not weighted, and both are zero where a prediction is NaN.
        """

    @abstractmethod
    def single_outputs(
        self, target: np.ndarray, weights: np.ndarray, most: int
    ) -> list[tuple[int, "Loss", np.ndarray]]:
        """Split the task into at most `most` tasks with one raw score each, such as a class against the rest.

        Each is given as the column of the prediction that it fills, its loss, and its target.
        """

    def per_row_of_single_outputs(self, target: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Return each row's loss under the `single_outputs`. A prediction that is NaN costs nothing."""
        return np.nan_to_num(self.per_row(target, predictions))
