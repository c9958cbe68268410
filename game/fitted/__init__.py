"""Fitted models as plain data. A stored class's name and fields are part of the model file's format."""

from game.fitted import (
    bayes,
    booster,
    choosing,
    composite,
    computed,
    curve,
    encoder,
    forest,
    kernel,
    linear,
    local,
    network,
    pickled,
    series,
    steps,
    windowed,
)

__all__ = [
    "bayes",
    "booster",
    "choosing",
    "composite",
    "computed",
    "curve",
    "encoder",
    "forest",
    "kernel",
    "linear",
    "local",
    "network",
    "pickled",
    "series",
    "steps",
    "windowed",
]
