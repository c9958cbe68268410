"""What a table with a time column is tried with, beside its portfolio."""

from evolution.portfolio import adapted_to, within
from evolution.space import Space
from game.template import Template
from game.templates.concrete import without_defaults

_BOOSTER = "GBM(leaves=16, rate=0.08, columns=0.5)"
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


def is_simple_rule(template: Template) -> bool:
    return template.name == "Naive" and not template["drift"]


def in_time(listed: list[Template], space: Space) -> list[Template]:
    """Return the portfolio as it suits time order; for another table, that is as it stands."""
    if space.shape.has_series and space.shape.is_panel:
        # By themselves, learners spend their time on the series' levels, and lag behind them.
        learners = [without_defaults(each, space.shape) for each in listed[1:]]
        relative = within([f"Relative(level=mean){{{each}}}" for each in learners], space)
        listed = listed[:1] + (relative or listed[1:])
    for place, text in _IN_TIME:
        listed = [*listed[:place], *adapted_to([text], space), *listed[place:]]
    return list(dict.fromkeys(listed))
