"""Spending a long time limit on more thorough versions of the ensemble's members.

The portfolio's templates are cheap, so that many can be tried. Once a search knows which of them suit the
table, lower learning rates and more networks, trees or landmarks lower the loss fairly surely. They also add
little selection bias, unlike yet more variants that are picked for their luck on the held-out rows.
"""

from collections.abc import Callable
from dataclasses import replace

from evolution.pruners import PortfolioPruner
from evolution.trial import RunState, Trial
from game.shape import Shape
from game.template import Template, Value
from game.templates.concrete import modelled_cost

_START = 0.3
"""The share of the time after which members are scaled up. Until then, cheap trials find what is worth it."""
_LEAST_WEIGHT = 0.08
_MOST_SHARE = 0.25
"""The largest share of the run that one larger trial is expected to take."""
_FACTORS = (4, 2)
"""About how many times its parent's time a larger trial takes. The first that the run can afford is used."""
_LEAST_GROWTH = 1.5
"""If a trial would cost less than this multiple of its parent, its learners are at their limits."""
_MOST_NETWORKS = 8
_LEAST_RATE = 0.015
_MOST_ROUNDS = 12_000
_MOST_LANDMARKS = 3000
_MOST_TREES = 200

Parameters = dict[str, Value]


def _network(template: Template, factor: int) -> Parameters:
    if template["networks"] * factor > _MOST_NETWORKS:
        return {}
    # A network's loss often stalls and then falls again, which a short patience misses.
    return {"networks": template["networks"] * factor, "patience": 2.0, "epochs": max(template["epochs"], 300)}


def _booster(template: Template, factor: int) -> Parameters:
    rate = max(_LEAST_RATE, float(f"{template['rate'] / factor:.2g}"))
    if rate >= template["rate"]:
        return {}
    return {"rate": rate, "rounds": min(_MOST_ROUNDS, template["rounds"] * factor)}


def _kernel_machine(template: Template, factor: int) -> Parameters:
    landmarks = min(_MOST_LANDMARKS, round(template["landmarks"] * factor**0.5, -1))
    return {"landmarks": int(landmarks)} if landmarks > template["landmarks"] else {}


def _forest(template: Template, factor: int) -> Parameters:
    return {"trees": template["trees"] * factor} if template["trees"] * factor <= _MOST_TREES else {}


_LARGER: dict[str, Callable[[Template, int], Parameters]] = {
    "NN": _network,
    "GBM": _booster,
    "SVM": _kernel_machine,
    "ExtraTrees": _forest,
    "RandomForest": _forest,
}
"""For each learner, the parameters that make it work so many times as hard, or none if it is at its limit."""


def scaled_up(template: Template, factor: int) -> Template:
    """Return the concrete template with each of its learners set to work about `factor` times as hard."""
    if template.name in _LARGER:
        return template.with_parameters(**_LARGER[template.name](template, factor))
    return replace(template, children=tuple(scaled_up(child, factor) for child in template.children))


class ScalingUp:
    """Proposes a larger version of each heavy member of the ensemble, the heaviest first.

    A larger version that becomes a member is scaled up in its turn, until its learners are at their limits.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self._considered: set[Trial] = set()
        self._pruner = PortfolioPruner()

    def ask(self, run: RunState) -> Trial | None:
        if run.time_spent < _START:
            return None
        for member in sorted(run.weights, key=lambda each: -run.weights[each]):
            if member in self._considered or run.weights[member] < _LEAST_WEIGHT:
                continue
            # Time only gets shorter, so a member that is refused now would be refused again.
            self._considered.add(member)
            if larger := self._affordable(member, run):
                # It keeps the origin, since a larger portfolio template owes no more to luck than its parent.
                trial = Trial(larger, member.origin, self._pruner, member)
                trial.start_where_the_parent_ended()
                return trial
        return None

    def _affordable(self, member: Trial, run: RunState) -> Template | None:
        for factor in _FACTORS:
            larger = scaled_up(member.template, factor)
            growth = modelled_cost(larger, self._shape) / modelled_cost(member.template, self._shape)
            is_in_range = growth >= _LEAST_GROWTH and growth * run.share_of(member) <= _MOST_SHARE
            if is_in_range and run.admits(larger, self._pruner, member):
                return larger
        return None

    def tell(self, trial: Trial) -> None:
        pass
