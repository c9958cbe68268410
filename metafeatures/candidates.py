"""From predicted hyperparameters to templates across their intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from game.template import Template
from metafeatures.predictors import Prediction, declared

ADS_LIBRARY = {"SVM": 7, "NN": 5, "KNN": 3, "DecisionTree": 3}
BESIDE_A_SEARCH = {"GBM": 3, "SVM": 3, "NN": 3, "KNN": 1, "DecisionTree": 1}
_STEPS = ((0, 0), (-0.6, 0.6), (0.6, -0.6), (0.6, 0.6), (-0.6, -0.6), (0.3, 1), (1, 0.1))
"""A step is two shares of the way to the interval's ends, which a node's parameters take in turn."""


def across_intervals(predictions: Sequence[Prediction], counts: Mapping[str, int]) -> list[str]:
    """Return `counts` templates of each node. Every node's own prediction comes before any step from one."""
    return [
        str(_stepped(node, [each for each in predictions if each.node == node], _STEPS[step]))
        for step in range(max(counts.values()))
        for node, count in counts.items()
        if step < count
    ]


def _stepped(node: str, predictions: list[Prediction], directions: tuple[float, float]) -> Template:
    values = {}
    for position, each in enumerate(predictions):
        direction = directions[position % 2]
        way = replace(declared(node, each.parameter), low=each.low, high=each.high)
        start = way.position(each.value)
        values[each.parameter] = (
            way.at(start + abs(direction) * ((direction > 0) - start)) if direction else each.value
        )
    return Template(node).with_parameters(**values)
