"""The `Reseed` node, which fits its child with another random seed."""

from game.node import Node
from game.parameters import Integer
from game.template import RESEED

RESEED_NODE = Node(
    RESEED,
    "Gives its member another seed, and changes nothing else.",
    lambda template, data, context: context.fit_child(template.children[0], data, template["seed"]),
    kind="feature",
    parameters=(Integer("seed", 1, 1, 10_000, limits=(0, 1e9), searched=False),),
    cost=lambda template, shape, costs: costs[0],
    chance=0,
    keeps_monotone=True,
    fits_quantiles=True,
)
