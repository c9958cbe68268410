"""The learners that are put behind confirmed features."""

from collections.abc import Mapping, Sequence

from evolution.portfolio import BOOSTER, adapted_to
from evolution.space import Space
from evolution.standings import Standings
from evolution.trial import Trial
from game.expressions.expression import Expression
from game.template import FEATURES, Template

_LEAST_WEIGHT = 0.15


def unfeatured(template: Template) -> Template:
    return template.children[0] if template.name == FEATURES else template


def behind(features: Sequence[Expression], template: Template) -> Template:
    """Return the template with these features in place of any that it had."""
    learner = unfeatured(template)
    return Template(FEATURES, children=(learner,), features=tuple(features)) if features else learner


def hosts_among(
    trials: Sequence[Trial], weights: Mapping[Trial, float], space: Space
) -> list[tuple[Template, Trial | None]]:
    """Return the best booster, since one has confirmed the features, and then the heavier members' learners."""
    standings = Standings()
    for trial in (boosters := [each for each in trials if each.stages_done and _leaves(each) == {"GBM"}]):
        standings.add(trial)
    booster = min(boosters, key=standings.relative_loss, default=None)
    hosts: list[tuple[Template, Trial | None]] = [(each, None) for each in adapted_to([BOOSTER], space)]
    hosts, kinds = [(booster.template, booster)] if booster else hosts, [{"GBM"}]
    for trial in sorted(weights, key=lambda each: -weights[each]):
        if weights[trial] >= _LEAST_WEIGHT and _leaves(trial) not in kinds:
            hosts.append((trial.template, trial))
            kinds.append(_leaves(trial))
    return hosts


def _leaves(trial: Trial) -> set[str]:
    return {part.name for part in trial.template.walk() if not part.children}
