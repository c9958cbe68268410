"""The mutation and crossover operators for templates."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from evolution import genetics
from evolution.credit import Credit
from evolution.features.downstream import downstream_of, without_features
from evolution.space import Space, drawn_places, pick, pick_node
from game.node import Node
from game.parameters import Real
from game.registry import node_named
from game.shape import Shape
from game.template import RESEED, Template
from game.templates.concrete import walk_shapes
from game.templates.wildcards import Filling, Hole

_PARAMETERS_AT_ONCE = (1, 1, 2, 2, 3)
_LEAF_ODDS = 4
"""How many times likelier a learner is than an inner node to be chosen for a mutation of its parameters."""
_EFFORT_STEPS = (0.2, 0.4)
Operator = tuple[float, Callable[[], Template]]


def _with_features_crossed(tree: Template, partner: Template, rng: np.random.Generator) -> Template:
    """Cross two parents' evolved features: return one parent's learner with the other's features, or with those
    of both.
    """
    if not (tree.features and partner.features):
        return downstream_of(tree.features, partner) if tree.features else downstream_of(partner.features, tree)
    keeps_own = rng.integers(2) == 1
    return downstream_of(partner.features + tree.features if keeps_own else partner.features, tree)


def reseeded(tree: Template, rng: np.random.Generator) -> Template:
    """Return the same template with a different random seed. This is the control that a useful operator has to
    beat.
    """
    inner = without_features(tree)
    inner = inner.children[0] if inner.name == RESEED else inner
    return downstream_of(tree.features, Template(RESEED, (("seed", int(rng.integers(1, 10_000))),), (inner,)))


def _numbers(part: Template) -> list[Real]:
    return [each for each in node_named(part.name).parameters if isinstance(each, Real) and each.searched]


def _with_more_effort(part: Template, rng: np.random.Generator) -> Template:
    """Return the template with one parameter moved towards more computation, which cheap starting templates
    often lack.
    """
    knobs = [each for each in _numbers(part) if each.effort]
    if not knobs:
        return replace(part, children=tuple(_with_more_effort(child, rng) for child in part.children))
    knob = pick(knobs, rng)
    step = knob.effort * rng.uniform(*_EFFORT_STEPS)
    return part.with_parameters(**{knob.name: knob.moved(part.get(knob.name, knob.default), step)})


@dataclass
class Variation:
    """Makes children of templates by mutation and crossover, and favours the operators that have paid off so
    far.
    """

    space: Space
    rng: np.random.Generator
    credit: Credit = field(default_factory=Credit)
    operator: str = ""
    """The name of the operator that made the most recent child."""

    def varied(self, hole: Hole, filling: Filling, mate: Filling, levels: int) -> Filling:
        """Return a mutated or crossed value for one wildcard. `filling` is the parent's value and `mate` the
        other parent's.
        """
        rng = self.rng
        if hole.kind == "subtree":
            assert isinstance(filling, Template) and isinstance(mate, Template)
            operators = self.operators(filling, mate, hole.shape, levels)
            self.operator = self.credit.drawn({name: chance for name, (chance, _) in operators.items()}, rng)
            return operators[self.operator][1]()
        if rng.random() < 0.2:
            return mate
        if hole.kind == "count":
            assert isinstance(filling, int)
            return self._other_count(filling)
        if hole.kind == "parameter" and hole.shape.task in hole.declared.tasks:
            assert not isinstance(filling, Template)
            return hole.declared.perturb(filling, rng, hole.shape)
        return self.space.random_filling(hole, levels, rng)

    def operators(self, tree: Template, partner: Template, shape: Shape, levels: int) -> dict[str, Operator]:
        """Return, by name, each operator's relative odds and a function that makes its child.

        Evolved features stay at the root of the template, since they read the table's original columns.
        """

        def keeping_features(change: Callable[[], Template]) -> Template:
            return downstream_of(tree.features, change())

        own = self._learner_operators(without_features(tree), without_features(partner), shape, levels)
        crossing = (
            0.3 if tree.features != partner.features else 0.0,
            partial(_with_features_crossed, tree, partner, self.rng),
        )
        kept = {name: (chance, partial(keeping_features, change)) for name, (chance, change) in own.items()}
        return {"features": crossing, **kept}

    def _learner_operators(
        self, tree: Template, partner: Template, shape: Shape, levels: int
    ) -> dict[str, Operator]:
        rng = self.rng
        nested = bool(tree.children)

        def grow(wanted: Shape) -> Template:
            return self.space.random_tree(wanted, levels - 1, rng)

        def somewhere(change: Callable[[Template, Shape], Template], leaf_odds: float = 1) -> Template:
            parts = list(walk_shapes(tree, shape))
            [position] = drawn_places([1 if part.children else leaf_odds for part, _ in parts], 1, rng)
            return tree.with_subtree(position, change(*parts[position]))

        steps = [node for node in self.space.inner_nodes(shape) if node.kind == "feature" and levels > 1]
        steps = [node for node in steps if all(part.name != node.name for part in tree.walk())]
        return {
            "parameters": (0.5, lambda: somewhere(self._with_other_parameters, _LEAF_ODDS)),
            "effort": (0.06, lambda: _with_more_effort(tree, rng)),
            "uniform": (0.08, lambda: somewhere(lambda part, given: self._with_parameters_of(part, partner))),
            "step": (0.08 if steps else 0.0, lambda: self._with_new_step(pick_node(steps, rng), tree, shape)),
            "wrap": (0.05, lambda: somewhere(lambda part, given: self._wrapped(part, given, partner, shape))),
            "cross": (0.04 if nested else 0.0, lambda: genetics.crossed(tree, partner, shape, rng)),
            "shrink": (0.03 if nested else 0.0, lambda: genetics.shrunk(tree, shape, rng)),
            "regrow": (0.15, lambda: genetics.regrown(tree, shape, grow, rng)),
        }

    def _with_new_step(self, node: Node, tree: Template, shape: Shape) -> Template:
        """Return the tree downstream of a new preprocessing node, whose parameters are drawn near their
        defaults.
        """
        return self._with_other_parameters(Template(node.name, children=(tree,)), shape)

    def _other_count(self, count: int) -> int:
        return max(2, count + int(self.rng.choice([-1, 1]) * self.rng.integers(1, 2 + count // 2)))

    def _with_other_parameters(self, part: Template, shape: Shape) -> Template:
        if isinstance(part.count, int) and self.rng.random() < 0.5:
            return replace(part, count=self._other_count(part.count))
        searched = [each for each in node_named(part.name).parameters_for(shape.task) if each.searched]
        places = drawn_places(
            [each.influence for each in searched], pick(_PARAMETERS_AT_ONCE, self.rng), self.rng
        )
        changed = {
            each.name: each.perturb(part.get(each.name, each.default), self.rng, shape)
            for each in map(searched.__getitem__, places)
        }
        return part.with_parameters(**changed)

    def _with_parameters_of(self, part: Template, partner: Template) -> Template:
        """Return `part` after a uniform crossover of its parameters with a node of the same name in `partner`,
        if any.
        """
        twins = [other for other in partner.walk() if other.name == part.name]
        offered = pick(twins, self.rng).parameters if twins else ()
        return part.with_parameters(**{name: value for name, value in offered if self.rng.random() < 0.5})

    def _wrapped(self, part: Template, shape: Shape, partner: Template, partner_shape: Shape) -> Template:
        """Return `part` as a child of a new inner node. Any other children are subtrees of the partner or
        random learners.
        """
        rng = self.rng
        inner = self.space.inner_nodes(shape)
        if not inner:
            return part
        node = pick_node(inner, rng)
        listed, count = self.space.random_size(node, rng)
        pieces = [piece for piece, given in walk_shapes(partner, partner_shape) if given.task == shape.task]
        members = [
            pick(pieces, rng) if pieces and rng.random() < 0.6 else self.space.random_tree(shape, 1, rng)
            for _ in range(listed - 1)
        ]
        members.insert(rng.integers(listed), part)
        return replace(self.space.random_head(node, shape, rng), children=tuple(members), count=count)
