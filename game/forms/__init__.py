"""Fitted models as plain data. A form's name and fields are part of the model file's format."""

from game.forms import (
    bayes,
    booster,
    composite,
    curve,
    encoder,
    forest,
    kernel,
    linear,
    network,
    pickled,
    steps,
)

__all__ = [
    "bayes",
    "booster",
    "composite",
    "curve",
    "encoder",
    "forest",
    "kernel",
    "linear",
    "network",
    "pickled",
    "steps",
]
