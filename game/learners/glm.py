"""Generalised linear models, on the columns as they are (GLM) or on piecewise-linear features (GAM)."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from game.amounts import balancing_factor
from game.context import FitContext
from game.dataset import Dataset, directions_of
from game.fitted.base import Fitted
from game.fitted.composite import Piped
from game.fitted.encoder import Encoder
from game.fitted.linear import Linear
from game.learners.elastic_net import fit_elastic_net
from game.losses import BinaryLogLoss, Loss, SquaredError, TweedieDeviance
from game.node import Node
from game.parameters import Choice, Integer, Real
from game.shape import Shape
from game.tasks import REGRESSION
from game.template import Template

_LOSSES: dict[str, Loss] = {
    "gaussian": SquaredError(),
    "binomial": BinaryLogLoss(),
    "poisson": TweedieDeviance(1),
    "gamma": TweedieDeviance(2),
}
_MOST_ADDITIVE_CELLS = 30_000_000
"""The most cells of a GAM's encoded table.

Piecewise-linear features make a table many times wider, so a GAM learns from a sample of the rows of a long
one.
"""


def suits(loss: Loss) -> Callable[[Shape], bool]:
    return lambda shape: loss.is_defined_for(shape.classes, shape.lowest_target)


FAMILY = Choice(
    "family",
    ("auto", "gaussian", "binomial", "multinomial", "poisson", "gamma", "tweedie"),
    needs={
        **{family: suits(loss) for family, loss in _LOSSES.items()},
        "tweedie": suits(TweedieDeviance(1.5)),
        "multinomial": lambda shape: shape.classes >= 2,
    },
    synonyms=("gaussian", "binomial", "multinomial"),
)
POWER = Real("power", 1.5, 1.1, 1.9, limits=(1, 2), searched=False, tasks=(REGRESSION,))
_L1 = Real("l1", 0, 0, 1, limits=(0, 1))


def loss_of_family(template: Template, wanted: Loss) -> Loss:
    """Return the loss of the template's family. The families `auto` and `multinomial` have the table's."""
    if template["family"] == "tweedie":
        return TweedieDeviance(template["power"])
    return _LOSSES.get(template["family"], wanted)


def encoded_sample(
    template: Template, data: Dataset, context: FitContext
) -> tuple[Dataset, Encoder, np.ndarray]:
    """Return the rows that a linear model learns from, with their encoder and their encoded matrix."""
    bins = template.get("bins", 0)
    encoding = template["scaling"], bins, 200
    if bins:
        most_rows = _MOST_ADDITIVE_CELLS // data.encoder(*encoding).width
        if len(data) > most_rows:
            data = data.take(data.subsample(most_rows, context.rng))
    return data, *data.encoded(*encoding)


def linear_model(
    data: Dataset, encoder: Encoder, matrix: np.ndarray, loss: Loss, coefficients: np.ndarray, bias: np.ndarray
) -> Fitted:
    """Return the fitted model for coefficients that were learned on the standardised target of `data`."""
    scaling = loss.scaling(data.target, data.row_weights, data.offset)
    linear = Linear(coefficients * scaling.spread, scaling.centre + bias * scaling.spread, loss.link)
    if loss.link == data.loss.link == "log":
        linear = replace(linear, bias=linear.bias + np.log(balancing_factor(data, linear.predict(matrix))))
    return loss.finished(Piped(encoder, linear))


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    data, encoder, matrix = encoded_sample(template, data, context)
    loss = loss_of_family(template, data.loss).smoothed
    scaling = loss.scaling(data.target, data.row_weights, data.offset)
    target = loss.standardised(data.target, scaling)
    ridge, lasso = template["alpha"] * (1 - template["l1"]), template["alpha"] * template["l1"]
    signs = encoder.directions(directions_of(data)) if data.shape.is_monotone else None
    coefficients, bias = fit_elastic_net(
        matrix, target, data.row_weights, scaling.start, loss, ridge, lasso, context, signs
    )
    return linear_model(data, encoder, matrix, loss, coefficients, bias)


def _cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    width = shape.width + min(512, shape.numbers * template.get("bins", 0))
    if template["l1"] or shape.is_monotone:
        steps = 100
    elif loss_of_family(template, shape.loss).is_quadratic:
        steps = 2
    else:
        steps = 20 * min(shape.scores, 2)
    step = 1e-4 + shape.rows * (width * 4e-10 + shape.scores * 3e-8) + width * shape.scores * 2e-7
    return 0.002 + shape.rows * width * (8e-9 + min(width, 1500) * 1.5e-11) + steps * step


GLM = Node(
    "GLM",
    "A linear model with an elastic-net penalty; alpha weighs it against the summed loss. "
    "The family `auto` minimises the loss of the metric.",
    _fit,
    parameters=(
        Real("alpha", 1, 0.01, 100, log=True),
        _L1,
        FAMILY,
        POWER,
        Choice("scaling", ("plain", "robust", "quantile")),
    ),
    cost=_cost,
    simple=True,
    takes_offset=True,
    keeps_monotone=True,
)

GAM = Node(
    "GAM",
    "An additive model: a GLM on piecewise-linear features.",
    _fit,
    parameters=(
        Real("alpha", 5, 0.1, 200, log=True),
        Integer("bins", 8, 3, 32, log=True, limits=(2, 256)),
        _L1,
        FAMILY,
        POWER,
        Choice("scaling", ("robust", "plain", "quantile")),
    ),
    cost=_cost,
    simple=True,
    takes_offset=True,
    keeps_monotone=True,
)
