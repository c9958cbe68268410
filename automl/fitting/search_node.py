"""The `TreeEvolution` node, which runs a whole search when it is fitted.

It is defined here and not in `game`, because it depends on the search loop.
"""

from game.context import FitContext
from game.dataset import Dataset
from game.fitted.base import Fitted
from game.node import Node
from game.parameters import Integer, Real
from game.registry import provide
from game.shape import Shape
from game.template import Template


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    from automl.fitting.nested import nested_search  # Every worker is told of this node, and few run it.

    return nested_search(template, data, context)


def _cost(template: Template, shape: Shape, member_costs: object) -> float:
    if template["trials"]:
        return template["trials"] * (0.1 + 1e-5 * shape.rows)
    return template["seconds"]


_SEARCH = Node(
    "TreeEvolution",
    "A whole AutoML search as one node. It runs for `seconds`, or reproducibly for a given number of `trials`.",
    _fit,
    parameters=(
        Real("seconds", 10, 1, 60, limits=(0.1, 1e7), searched=False),
        Integer("trials", 0, 0, 100, limits=(0, 1e9), searched=False),
    ),
    aliases=("TreeEvolutionModel",),
    cost=_cost,
    useful=lambda shape: False,
)


def provide_search_node() -> None:
    provide(_SEARCH)
