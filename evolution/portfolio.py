"""The templates that a search starts from, fitted to its space."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from evolution.space import Space
from game.errors import InputError
from game.shape import BOTH_TASKS, CLASSIFICATION, MANY_LEVELS, REGRESSION, Shape
from game.template import Template
from game.templates.concrete import concrete, modelled_cost
from game.templates.notation import parse

_SEARCHING_STEPS = ("Arithmetic", "Crosses")
_ALWAYS_SECOND = "SigmoidNorm"
"""This template seldom adds anything, but it costs little, and nothing else finds a sharp linear rule as
fast."""
_BOOSTER = "GBM(leaves=16, rate=0.08, columns=0.5)"
_NETWORK = "NN(width=64, bins=8, rate=0.012, decay=0.2, gain_rate=10)"
_MUON_NETWORK = "NN(width=64, bins=8, rate=0.007, decay=0.2, optimiser=muon)"
_DEEP_MUON_NETWORK = "NN(width=64, layers=3, rate=0.02, decay=0.5, dropout=0, gain_rate=15, optimiser=muon)"
_EFFECTS = "Effects"
"""This learner reads the levels themselves, and is in the space only of a table that has many."""
_RELATIVE = "Relative"
_FIXED_PLACES = (
    (1, _EFFECTS, BOTH_TASKS),
    (5, _MUON_NETWORK, (CLASSIFICATION,)),
    (7, _BOOSTER, BOTH_TASKS),
    (9, "GBM(leaves=80, rate=0.1, min_leaf=8, columns=0.9, rows=1, one_hot=50)", BOTH_TASKS),
    (11, f"LogTarget{{{_NETWORK}}}", (REGRESSION,)),
    (12, _NETWORK, (REGRESSION,)),
    (12, _DEEP_MUON_NETWORK, (CLASSIFICATION,)),
)
"""These templates need more rows to pay than most known tables' samples have, so each has a fixed place."""
_IN_TIME = (
    (2, f"Relative(level=seasonal, trend=true){{{_BOOSTER}}}"),
    (3, f"Relative(level=mean){{{_BOOSTER}}}"),
    (4, f"Recent{{{_BOOSTER}}}"),
)
"""These places are for a table with a time column, whose space alone has such nodes."""
SIMPLE_RULES = ("Naive(level=last)", "Naive(level=seasonal)", "Naive(level=mean)")
FORECASTS = (
    "Relative(level=seasonal, trend=true){GLM(alpha=30, scaling=robust)}",
    *SIMPLE_RULES,
    "Relative(level=mean){GLM(alpha=10, scaling=robust)}",
    "Naive(level=seasonal, drift=1)",
    "Naive(level=mean, window=0.03, drift=1)",
    "Relative(level=last, trend=true){Constant}",
    "Relative(level=mean, trend=true){GLM(alpha=30, scaling=robust)}",
    "Recent(half_life=0.1){Relative(level=mean, window=0.03, trend=true){GLM(alpha=10, scaling=robust)}}",
    "Recent(half_life=0.1){Relative(level=seasonal, trend=true){GLM(alpha=30, scaling=robust)}}",
)
"""These cost next to nothing, and a subsample would take the latest rows from them, so none is pruned."""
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


def is_simple_rule(template: Template) -> bool:
    return template.name == "Naive" and not template["drift"]


def suited(texts: Iterable[str], shape: Shape) -> list[Template]:
    """Return the concrete templates, less those that the table does not suit or this release does not know."""
    templates = []
    for text in texts:
        try:
            templates.append(concrete(parse(text), shape, np.random.default_rng(0)))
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


def portfolio(texts: Iterable[str], space: Space) -> list[Template]:
    """Return the templates within the space, with those of fixed places and the main leaves that they lack."""
    first, *rest = [*texts] or [_ALWAYS_SECOND]
    listed = [_less_searching_step(each, space) for each in suited([first, _ALWAYS_SECOND, *rest], space.shape)]
    listed = list(filter(space.allows, listed))
    for place, text, tasks in _FIXED_PLACES:
        listed[place:place] = within([text] * (space.shape.task in tasks), space)
    if space.shape.has_series and space.shape.is_panel:
        # By themselves, learners spend their time on the series' levels, and lag behind them.
        listed[1:] = within([f"Relative(level=mean){{{each}}}" for each in listed[1:]], space) or listed[1:]
    for place, text in _IN_TIME:
        listed[place:place] = within([text], space)
    listed = list(dict.fromkeys(listed))
    used = {part.name for template in listed for part in template.walk()}
    return adapted_to(
        [*map(str, listed), *(each.name for each in space.main_leaves() if each.name not in used)], space
    )


def _less_searching_step(template: Template, space: Space) -> Template:
    """Return the learner behind a step that looks for features by itself, unless the space has that step."""
    return (
        template.children[0] if template.name in _SEARCHING_STEPS and not space.allows(template) else template
    )


def core_cost(shape: Shape) -> float:
    """Return modelled seconds for one fold of a learner of each main kind: how costly a table is."""
    return sum(modelled_cost(template, shape) for template in suited(_YARDSTICK, shape))
