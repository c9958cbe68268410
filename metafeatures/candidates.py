"""Turning predicted hyperparameters into templates that are spread across their prediction intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from game.template import Template
from metafeatures.predictors import Prediction, declared

ADS_LIBRARY = {"SVM": 7, "NN": 5, "KNN": 3, "DecisionTree": 3}
"""The number of templates of each learner that are trained when the search is ADS alone."""
BESIDE_A_SEARCH = {"GBM": 3, "SVM": 3, "NN": 3, "KNN": 1, "DecisionTree": 1}
"""The number of templates of each learner that meta-learning suggests beside another search."""
_STEPS = ((0, 0), (-0.6, 0.6), (0.6, -0.6), (0.6, 0.6), (-0.6, -0.6), (0.3, 1), (1, 0.1))
"""Offsets from the predicted values, as signed shares of the distance to an end of the prediction interval.

Each pair makes one template. A learner's parameters use the pair's two offsets alternately.
"""


def across_intervals(predictions: Sequence[Prediction], counts: Mapping[str, int]) -> list[str]:
    """Return `counts[node]` templates of each learner, with hyperparameters at and around the predicted values.

    The templates with exactly the predicted values come first.
    """
    return [
        str(_stepped(node, [each for each in predictions if each.node == node], _STEPS[step]))
        for step in range(max(counts.values()))
        for node, count in counts.items()
        if step < count
    ]


def _stepped(node: str, predictions: list[Prediction], directions: tuple[float, float]) -> Template:
    """Return the learner's template with each predicted value moved towards an end of its interval, as
    `directions` says.
    """
    values = {}
    for position, each in enumerate(predictions):
        direction = directions[position % 2]
        way = replace(declared(node, each.parameter), low=each.low, high=each.high)
        start = way.position(each.value)
        end = 1 if direction > 0 else 0
        values[each.parameter] = way.at(start + abs(direction) * (end - start)) if direction else each.value
    return Template(node).with_parameters(**values)
