"""Choosing the downstream learners: the models that are trained on the features that the search has
confirmed."""

from collections.abc import Mapping, Sequence

from evolution.portfolio import adapted_to
from evolution.space import Space
from evolution.standings import Standings
from evolution.trial import Trial
from game.evaluation.errors import leaves_for
from game.expressions.expression import Expression
from game.template import FEATURES, Template

_LEAST_WEIGHT = 0.15
"""The least weight in the ensemble at which a member's learner is also tried with the new features."""
_MOST_LOSS_RATIO = 1.15
"""A learner is not tried with new features if its loss is this many times that of the best trial without
features, or more.
"""


def without_features(template: Template) -> Template:
    """Return the learner inside a `Features` node, or the template itself if it has no such node."""
    return template.children[0] if template.name == FEATURES else template


def downstream_of(features: Sequence[Expression], template: Template) -> Template:
    """Return the template's learner with `features` as its added inputs, in place of any features
    that it had."""
    learner = without_features(template)
    return Template(FEATURES, children=(learner,), features=tuple(features)) if features else learner


def downstream_learners(
    trials: Sequence[Trial], weights: Mapping[Trial, float], features: Sequence[Expression], space: Space
) -> list[tuple[Template, Trial | None]]:
    """Return the templates to try with `features`, in order, each with the trial that it comes from, if any.

    The best booster comes first, since a booster confirmed the features; it is left out if one has already been
    tried with them. Then comes one template for each other kind of learner that has much weight in the ensemble
    and a loss near the best.
    """
    standings = Standings()
    scored = [each for each in trials if each.stages_done]
    for trial in scored:
        standings.add(trial)
    plain = min((standings.relative_loss(each) for each in scored if not each.template.features), default=1)
    booster = min(
        (each for each in scored if _leaves(each) == {"GBM"}), key=standings.relative_loss, default=None
    )
    usual = f"GBM(leaves={leaves_for(space.shape.rows)}, rate=0.08, columns=0.5)"
    learners: list[tuple[Template, Trial | None]] = [(each, None) for each in adapted_to([usual], space)]
    if booster:
        learners = [(booster.template, booster)]
    kinds = [{"GBM"}, {"Factors"}]  # Latent factors only get worse from encodings of their own keys.
    if any(_leaves(each) == {"GBM"} and {*each.template.features} == {*features} for each in trials):
        learners = []
    for trial in sorted(weights, key=lambda each: -weights[each]):
        is_near = standings.relative_loss(trial) < _MOST_LOSS_RATIO * plain
        if is_near and weights[trial] >= _LEAST_WEIGHT and _leaves(trial) not in kinds:
            learners.append((trial.template, trial))
            kinds.append(_leaves(trial))
    return learners


def _leaves(trial: Trial) -> set[str]:
    """Return the names of the learners at the leaves of the trial's template."""
    return {part.name for part in trial.template.walk() if not part.children}
