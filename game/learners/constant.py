"""The baseline."""

from game.fitted.linear import Constant
from game.node import Node

CONSTANT = Node(
    "Constant",
    "The class shares, or the mean: the baseline.",
    lambda template, data, context: Constant(data.prior),
    useful=lambda shape: shape.has_series,  # Downstream of `Relative`, it is a common trend.
    chance=0.1,
    simple=True,
    keeps_monotone=True,
    fits_quantiles=True,
)
