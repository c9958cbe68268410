"""The templates that every search starts from, most useful per second first."""

import numpy as np

from evolution.space import Space
from game.shape import Shape
from game.templates.concrete import concrete, modelled_cost
from game.templates.notation import parse
from game.templates.tree import Template

_CORE = (
    "GLM",
    "SigmoidNorm",
    "GBM(rate=0.1, leaves=20)",
    "GAM",
    "NN(bins=12)",
    "Residual{GLM, GBM(extra_trees=true, rate=0.07)}",
    "NN",
    "ExtraTrees",
    "SVM(kernel=laplace, C=10, gamma=0.5)",
)
_FURTHER = (
    "GBM(leaves=6, columns=0.4)",
    "Residual{GLM, GBM(columns=0.5)}",
    "SVM",
    "KNN",
    "GBM(leaves=64, extra_trees=true, min_leaf=4)",
    "TargetEncode(keep=true, numbers=true){GBM(leaves=12, columns=0.4)}",
    "NN(width=192, layers=3, dropout=0.03)",
    "RandomForest",
)


def _concrete(texts: tuple[str, ...], shape: Shape) -> list[Template]:
    return [concrete(parse(text), shape, np.random.default_rng(0)) for text in texts]


def portfolio(space: Space) -> list[Template]:
    """Those within the space, and then its other main leaves with their defaults."""
    listed = [template for template in _concrete(_CORE + _FURTHER, space.shape) if space.allows(template)]
    used = {part.name for template in listed for part in template.walk()}
    others = tuple(node.name for node in space.main_leaves() if node.name not in used)
    return listed + _concrete(others, space.shape)


def core_cost(shape: Shape) -> float:
    """Modelled seconds for one fold of the portfolio's core: the yardstick of how costly a table is."""
    return sum(modelled_cost(template, shape) for template in _concrete(_CORE, shape))
