"""The portfolio: the templates that a search tries first, adapted to the table and to the search space."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from evolution.space import Space
from evolution.wide import WIDE_YARDSTICK, screen_for
from game.errors import InputError
from game.node import Node
from game.registry import added_nodes
from game.shape import MANY_LEVELS, Shape
from game.template import Template
from game.templates.concrete import concrete, modelled_cost
from game.templates.notation import parse

_READ_LEVELS = ("Effects", "Factors")
"""The nodes that handle categories with many levels themselves, and so need no target encoding."""
_RELATIVE = "Relative"
_LEADING = 16
"""The number of leading portfolio entries whose learners stay in a narrowed search space."""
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
    """Parse the texts into concrete templates, skipping any that do not suit the table or that this release
    does not know.
    """
    templates = []
    for text in texts:
        try:
            templates.append(concrete(_parsed(text), shape, np.random.default_rng(0)))
        except InputError:
            continue
    return templates


def within(texts: Iterable[str], space: Space) -> list[Template]:
    """Parse the texts into concrete templates, and keep those that suit the table and use only the space's
    nodes.
    """
    return [template for template in suited(texts, space.shape) if space.allows(template)]


def adapted_to(texts: Iterable[str], space: Space) -> list[Template]:
    """Return the templates that the space allows, behind a screen if the table is very wide, and with target
    encoding added if a category has too many levels for one-hot.
    """
    listed = [_with_screen(each, space) for each in within(texts, space)]
    return (
        listed
        if space.shape.most_levels <= MANY_LEVELS
        else [_with_target_encoding(each, space) for each in listed]
    )


def _with_screen(template: Template, space: Space) -> Template:
    screened = screen_for(template, space.shape)
    return next(iter(within([screened], space)), template) if screened else template


def _with_target_encoding(template: Template, space: Space) -> Template:
    if template.name == _RELATIVE:  # It needs the levels that name a series.
        return replace(template, children=(_with_target_encoding(template.children[0], space),))
    if any(part.name in _READ_LEVELS for part in template.walk()):
        return template
    encoded = within([f"TargetEncode(above={MANY_LEVELS}){{{template}}}"], space)
    return next(iter(encoded), template)


def narrowed(space: Space, texts: list[str]) -> Space:
    """Return the space without the built-in learners that none of the portfolio's leading templates use.

    Learners for time series always stay, since the knowledge base has no results for them.
    """
    used = {part.name for template in suited(texts[:_LEADING], space.shape) for part in template.walk()}
    timeless = replace(space.shape, has_time=False)
    added = added_nodes()

    def stays(node: Node) -> bool:
        return node.kind != "leaf" or node.name in used or node in added or not node.useful(timeless)

    return replace(space, nodes=tuple(filter(stays, space.nodes))) if used else space


def portfolio(texts: list[str], space: Space, searched: Space) -> list[Template]:
    """Return the templates in `texts` that `space` allows, followed by each main learner of `searched` that
    they lack.
    """
    used = {part.name for template in within(texts, space) for part in template.walk()}
    return adapted_to([*texts, *(each.name for each in searched.main_leaves() if each.name not in used)], space)


def core_cost(shape: Shape) -> float:
    """Return the estimated seconds to fit one fold of a fixed set of typical learners, as a measure of a
    table's cost.
    """
    templates = suited(WIDE_YARDSTICK, shape) if shape.is_very_wide else []
    # None of the learners for wide tables predicts quantiles.
    return sum(modelled_cost(template, shape) for template in templates or suited(_YARDSTICK, shape))
