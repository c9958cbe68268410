"""How the portfolio of ordinary learners is adapted to a table with a time column."""

from evolution.portfolio import within
from evolution.space import Space
from game.template import Template
from game.templates.concrete import without_defaults

_BEFORE_RECENT = 4
"""So many of the portfolio's templates come before the booster that weighs recent rows more."""


def is_simple_rule(template: Template) -> bool:
    return template.name == "Naive" and not template["drift"]


def in_time(listed: list[Template], space: Space) -> list[Template]:
    """Return the portfolio for rows in time order. Any other table's portfolio is returned as it is.

    Its first booster is also tried on recent rows. For a panel of series, the learners after the first predict
    relative to each series' mean.
    """
    if not space.shape.has_time:
        return listed
    learners = [without_defaults(each, space.shape) for each in listed]
    boosters = [each for each in learners if any(part.name == "GBM" for part in each.walk())]
    recent = within([f"Recent{{{each}}}" for each in boosters[:1]], space)
    if space.shape.has_series and space.shape.is_panel:
        # By themselves, learners spend their time on each series' baseline, and lag when it moves.
        relative = within([f"Relative(level=mean){{{each}}}" for each in learners[1:]], space)
        listed = listed[:1] + (relative or listed[1:])
    return list(dict.fromkeys([*listed[:_BEFORE_RECENT], *recent, *listed[_BEFORE_RECENT:]]))
