"""The templates that a search starts from, fitted to its space."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from evolution.space import Space
from game.errors import InputError
from game.node import Node
from game.registry import added_nodes
from game.shape import MANY_LEVELS, Shape
from game.template import Template
from game.templates.concrete import concrete, modelled_cost
from game.templates.notation import parse

_EFFECTS = "Effects"
"""This learner reads the levels themselves, and needs no target means."""
_RELATIVE = "Relative"
_LEADING = 16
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
_parsed = lru_cache(maxsize=512)(parse)


def suited(texts: Iterable[str], shape: Shape) -> list[Template]:
    """Return the concrete templates, less those that the table does not suit or this release does not know."""
    templates = []
    for text in texts:
        try:
            templates.append(concrete(_parsed(text), shape, np.random.default_rng(0)))
        except InputError:
            continue
    return templates


def within(texts: Iterable[str], space: Space) -> list[Template]:
    return [template for template in suited(texts, space.shape) if space.allows(template)]


def adapted_to(texts: Iterable[str], space: Space) -> list[Template]:
    """Return the templates within the space. A category too wide to one-hot encode gets its target means."""
    listed = within(texts, space)
    return listed if space.shape.most_levels <= MANY_LEVELS else [_with_means(each, space) for each in listed]


def _with_means(template: Template, space: Space) -> Template:
    if template.name == _RELATIVE:  # It needs the levels that name a series.
        return replace(template, children=(_with_means(template.children[0], space),))
    encoded = within([f"TargetEncode(above={MANY_LEVELS}){{{template}}}"] * (template.name != _EFFECTS), space)
    return next(iter(encoded), template)


def narrowed(space: Space, texts: list[str]) -> Space:
    """Return the space less the built-in leaves that the portfolio's leading entries do without.

    Those for series stay, since the knowledge base has not seen them.
    """
    used = {part.name for template in suited(texts[:_LEADING], space.shape) for part in template.walk()}
    timeless, added = replace(space.shape, has_time=False), added_nodes()

    def stays(node: Node) -> bool:
        return node.kind != "leaf" or node.name in used or node in added or not node.useful(timeless)

    return replace(space, nodes=tuple(filter(stays, space.nodes))) if used else space


def portfolio(texts: list[str], space: Space, searched: Space) -> list[Template]:
    """Return the templates within the space, and then the main leaves of the `searched` one that they lack."""
    used = {part.name for template in within(texts, space) for part in template.walk()}
    return adapted_to([*texts, *(each.name for each in searched.main_leaves() if each.name not in used)], space)


def core_cost(shape: Shape) -> float:
    """Return modelled seconds for one fold of a learner of each main kind: how costly a table is."""
    return sum(modelled_cost(template, shape) for template in suited(_YARDSTICK, shape))
