"""A node that learns the logarithm of a target with multiplicative effects, such as a price."""

import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.fitted.base import Fitted
from game.fitted.composite import Exponentiated
from game.losses import SquaredLogError
from game.node import Node
from game.parameters import Real
from game.tasks import REGRESSION
from game.template import Template

_ROWS_FOR_SCALE = 3000


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    origin = min(0.0, float(data.target.min()))
    mean = float(np.average(data.target, weights=data.row_weights))
    unit = template["shift"] * (mean - origin) + 1e-6 * data.target_spread
    shift = unit - origin

    def logarithms(rows: Dataset) -> dict[str, np.ndarray]:
        """Return the log-transformed target. It is never negative, as a Poisson or gamma loss requires."""
        return {"target": np.log1p(np.maximum(rows.target - origin, 0) / unit)}

    logged = data.changed(logarithms)
    model = context.fit_child(template.children[0], logged)
    low, high = float(logged.target.min()), float(logged.target.max())
    high += 0.1 * (high - low)
    # The mean of logarithms lies under the logarithm of the mean, which one factor makes up for.
    sample = data.take(context.rng.permutation(np.flatnonzero(data.row_weights))[:_ROWS_FOR_SCALE])
    plain = Exponentiated(model, low, high, 1.0, 0.0).predict(sample.values)[:, 0]
    factor = (sample.target + shift) @ sample.row_weights / (plain @ sample.row_weights)
    return Exponentiated(model, low, high, float(factor), shift)


LOG_TARGET = Node(
    "LogTarget",
    "Its child learns the logarithm of the target plus `shift` times its mean.",
    _fit,
    kind="feature",
    tasks=(REGRESSION,),
    parameters=(Real("shift", 0.1, 0.01, 1, log=True, limits=(0, 1e6)),),
    member_shape=lambda shape, slot: shape.of_derived_target(shape.lowest_target),
    useful=lambda shape: SquaredLogError().is_defined_for(shape.classes, shape.lowest_target),
    keeps_monotone=True,
)
