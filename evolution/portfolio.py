"""The templates that a search starts from, fitted to its space."""

from collections.abc import Iterable

import numpy as np

from evolution.space import Space
from game.errors import InputError
from game.shape import Shape
from game.templates.concrete import concrete, modelled_cost
from game.templates.notation import parse
from game.templates.tree import Template

_MANY_LEVELS = 150
_SCOUT = "SigmoidNorm"
"""It seldom adds anything, but it costs little, and nothing else finds a sharp linear rule as fast."""
_BOOSTER, _NETWORK = "GBM(leaves=16, rate=0.08, columns=0.5)", "NN(width=64, bins=8, rate=0.007)"
_MUON_NETWORK = "NN(width=64, bins=8, rate=0.007, decay=0.2, optimiser=muon)"
_DEEP_MUON_NETWORK = "NN(width=64, layers=3, rate=0.01, decay=0.2, dropout=0.05, optimiser=muon)"
_PROBES = (
    (6, "Arithmetic", _BOOSTER),
    (10, "LogTarget", _NETWORK),
    (11, "Arithmetic", _NETWORK),
    (15, "Crosses", _BOOSTER),
)
"""Feature steps, with a place and a learner for each, for a portfolio that was learned without them."""
_MUON_PLACES = ((5, _MUON_NETWORK), (10, _DEEP_MUON_NETWORK))
_YARDSTICK = (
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


def suited(texts: Iterable[str], shape: Shape) -> list[Template]:
    """The concrete templates, less those that the table does not suit or this release does not know."""
    templates = []
    for text in texts:
        try:
            templates.append(concrete(parse(text), shape, np.random.default_rng(0)))
        except InputError:
            continue
    return templates


def within(texts: Iterable[str], space: Space) -> list[Template]:
    return [template for template in suited(texts, space.shape) if space.allows(template)]


def _suits_muon(listed: list[Template], shape: Shape) -> bool:
    """For a portfolio that was learned without it. It beats AdamW on classes, but not on numbers."""
    parts = (part for template in listed for part in template.walk())
    return bool(shape.classes) and all(part.get("optimiser", "") != "muon" for part in parts)


def portfolio(texts: Iterable[str], space: Space) -> list[Template]:
    """Those within the space, and the feature steps and main leaves that they lack.

    A category with many levels is too wide to one-hot encode, so they get its target means instead.
    """
    first, *rest = [*texts] or [_SCOUT]
    listed = within([first, _SCOUT, *rest], space)
    used = {part.name for template in listed for part in template.walk()}
    muon = _suits_muon(listed, space.shape)
    for place, step, learner in _PROBES:
        learner = _MUON_NETWORK if muon and learner == _NETWORK else learner
        listed[place:place] = within([f"{step}{{{learner}}}"] * (step not in used), space)
    for place, network in _MUON_PLACES if muon else ():
        listed[place:place] = within([network], space)
    listed += suited((node.name for node in space.main_leaves() if node.name not in used), space.shape)
    if space.shape.most_levels <= _MANY_LEVELS:
        return listed
    return [
        next(iter(within([f"TargetEncode(above={_MANY_LEVELS}){{{each}}}"], space)), each) for each in listed
    ]


def core_cost(shape: Shape) -> float:
    """Modelled seconds for one fold of a learner of each main kind: how costly a table is."""
    return sum(modelled_cost(template, shape) for template in suited(_YARDSTICK, shape))
