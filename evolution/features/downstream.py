"""The learners that are put behind confirmed features."""

from collections.abc import Mapping, Sequence

from evolution.portfolio import adapted_to
from evolution.space import Space
from evolution.standings import Standings
from evolution.trial import Trial
from game.evaluation.errors import leaves_for
from game.expressions.expression import Expression
from game.template import FEATURES, Template

_LEAST_WEIGHT = 0.15
_MOST_LOSS_RATIO = 1.15
"""A learner whose loss is over so many times the best plain one's is no learner."""


def without_features(template: Template) -> Template:
    return template.children[0] if template.name == FEATURES else template


def downstream_of(features: Sequence[Expression], template: Template) -> Template:
    """Return the template with these features in place of any that it had."""
    learner = without_features(template)
    return Template(FEATURES, children=(learner,), features=tuple(features)) if features else learner


def downstream_learners(
    trials: Sequence[Trial], weights: Mapping[Trial, float], features: Sequence[Expression], space: Space
) -> list[tuple[Template, Trial | None]]:
    """Return the best booster, since one has confirmed the features, and then the heavier members' learners."""
    standings, scored = Standings(), [each for each in trials if each.stages_done]
    for trial in scored:
        standings.add(trial)
    plain = min((standings.relative_loss(each) for each in scored if not each.template.features), default=1)
    booster = min(
        (each for each in scored if _leaves(each) == {"GBM"}), key=standings.relative_loss, default=None
    )
    usual = f"GBM(leaves={leaves_for(space.shape.rows)}, rate=0.08, columns=0.5)"
    learners: list[tuple[Template, Trial | None]] = [(each, None) for each in adapted_to([usual], space)]
    learners, kinds = [(booster.template, booster)] if booster else learners, [{"GBM"}]
    if any(_leaves(each) == {"GBM"} and {*each.template.features} == {*features} for each in trials):
        learners = []
    for trial in sorted(weights, key=lambda each: -weights[each]):
        is_near = standings.relative_loss(trial) < _MOST_LOSS_RATIO * plain
        if is_near and weights[trial] >= _LEAST_WEIGHT and _leaves(trial) not in kinds:
            learners.append((trial.template, trial))
            kinds.append(_leaves(trial))
    return learners


def _leaves(trial: Trial) -> set[str]:
    return {part.name for part in trial.template.walk() if not part.children}
