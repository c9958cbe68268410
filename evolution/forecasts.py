"""The templates that are added to the portfolio for a table with a time column."""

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
"""Templates for time-ordered tables, each with the position at which it is inserted into the portfolio."""
SIMPLE_RULES = ("Naive(level=last)", "Naive(level=seasonal)", "Naive(level=mean)")
FORECASTS = (
    "Theta",
    "Smoothing",
    "Windows(by_step=true){GLM(alpha=30)}",
    *SIMPLE_RULES,
    "Windows{GBM(rounds=150, rate=0.08, bins=63, columns=0.4)}",
    "Windows(log=true, by_step=true, emphasis=0.5){GLM(alpha=30)}",
    "Windows(scale=size, baseline=mean, emphasis=0.5){GBM(rounds=150, rate=0.08, bins=63, columns=0.4)}",
    "Smoothing(season=second)",
)
"""Cheap forecasting templates for time series. They are never pruned, since they cost almost nothing and a
subsample would deprive them of the latest rows.
"""


def is_simple_rule(template: Template) -> bool:
    return template.name == "Naive" and not template["drift"]


def in_time(listed: list[Template], space: Space) -> list[Template]:
    """Return the portfolio with templates for time-ordered data added. Other tables' portfolios gain nothing.

    For a panel of series, the learners after the first are also made to predict relative to each series' mean.
    """
    if space.shape.has_series and space.shape.is_panel:
        # By themselves, learners spend their time on each series' baseline, and lag when it moves.
        learners = [without_defaults(each, space.shape) for each in listed[1:]]
        relative = within([f"Relative(level=mean){{{each}}}" for each in learners], space)
        listed = listed[:1] + (relative or listed[1:])
    for place, text in _IN_TIME:
        listed = [*listed[:place], *adapted_to([text], space), *listed[place:]]
    return list(dict.fromkeys(listed))
