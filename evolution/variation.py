"""How a child differs from its parent."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from evolution import genetics
from evolution.credit import Credit
from evolution.space import Space, pick, pick_node
from game.node import Node
from game.registry import node_named
from game.shape import Shape
from game.templates.concrete import walk_shapes
from game.templates.tree import Template
from game.templates.wildcards import Filling, Hole

_PARAMETER_CHANCE = 0.3


def _steps_of(tree: Template) -> tuple[list[Template], Template]:
    """The feature steps at its root, outermost first, and the learner behind them."""
    steps = []
    while node_named(tree.name).kind == "feature":
        steps.append(tree)
        [tree] = tree.children
    return steps, tree


def _grafted(tree: Template, partner: Template) -> Template:
    """Features that helped one learner tend to help another: one parent's learner behind the steps of both."""
    (own, learner), (others, other_learner) = _steps_of(tree), _steps_of(partner)
    new = [step for step in others if all(step.name != each.name for each in own)]
    child = learner if new else other_learner
    for step in reversed(new + own):
        child = replace(step, children=(child,))
    return child


@dataclass
class Variation:
    space: Space
    rng: np.random.Generator
    credit: Credit = field(default_factory=Credit)
    operator: str = ""
    """The one that made the latest tree."""

    def varied(self, hole: Hole, filling: Filling, mate: Filling, levels: int) -> Filling:
        """`mate` is another parent's filling of the same hole."""
        rng = self.rng
        if hole.kind == "subtree":
            assert isinstance(filling, Template) and isinstance(mate, Template)
            return self._varied_tree(filling, mate, hole.shape, levels)
        if rng.random() < 0.2:
            return mate
        if hole.kind == "count":
            assert isinstance(filling, int)
            return self._other_count(filling)
        if hole.kind == "parameter" and hole.shape.task in hole.declared.tasks:
            assert not isinstance(filling, Template)
            return hole.declared.perturb(filling, rng, hole.shape)
        return self.space.random_filling(hole, levels, rng)

    def _varied_tree(self, tree: Template, partner: Template, shape: Shape, levels: int) -> Template:
        rng, nested = self.rng, bool(tree.children)

        def grow(wanted: Shape) -> Template:
            return self.space.random_tree(wanted, levels - 1, rng)

        def somewhere(change: Callable[[Template, Shape], Template]) -> Template:
            position, (part, given) = pick(list(enumerate(walk_shapes(tree, shape))), rng)
            return tree.with_subtree(position, change(part, given))

        steps = [node for node in self.space.inner_nodes(shape) if node.kind == "feature" and levels > 1]
        steps = [node for node in steps if all(part.name != node.name for part in tree.walk())]
        grafts = bool(_steps_of(partner)[0] or _steps_of(tree)[0])
        operators: dict[str, tuple[float, Callable[[], Template]]] = {
            "parameters": (0.4, lambda: somewhere(self._with_other_parameters)),
            "uniform": (0.03, lambda: somewhere(lambda part, given: self._with_parameters_of(part, partner))),
            "node": (0.04, lambda: somewhere(self._as_other_node)),
            "wrap": (0.08, lambda: somewhere(lambda part, given: self._wrapped(part, given, partner, shape))),
            "graft": (0.2 * grafts, lambda: _grafted(tree, partner)),
            "cross": (0.06 * nested, lambda: genetics.crossed(tree, partner, shape, rng)),
            "shrink": (0.03 * nested, lambda: genetics.shrunk(tree, shape, rng)),
            "regrow": (0.03, lambda: genetics.regrown(tree, shape, grow, rng)),
        }
        for node in steps:
            operators[node.name] = 0.06 * node.chance, partial(self._behind_step, node, tree, shape)
        self.operator = self.credit.drawn({name: chance for name, (chance, _) in operators.items()}, rng)
        return operators[self.operator][1]()

    def _behind_step(self, node: Node, tree: Template, shape: Shape) -> Template:
        """A step's defaults are its likeliest values, so it starts near them."""
        return self._with_other_parameters(Template(node.name, children=(tree,)), shape)

    def _other_count(self, count: int) -> int:
        return max(2, count + int(self.rng.choice([-1, 1]) * self.rng.integers(1, 2 + count // 2)))

    def _with_other_parameters(self, part: Template, shape: Shape) -> Template:
        if isinstance(part.count, int) and self.rng.random() < 0.5:
            return replace(part, count=self._other_count(part.count))
        searched = [each for each in node_named(part.name).parameters_for(shape.task) if each.searched]
        draws, given = self.rng.random(len(searched)), dict(part.parameters)
        changed = {
            each.name: each.perturb(given.get(each.name, each.default), self.rng, shape)
            for each, draw in zip(searched, draws, strict=True)
            if draw <= max(_PARAMETER_CHANCE, draws.min())
        }
        return part.with_parameters(**changed)

    def _with_parameters_of(self, part: Template, partner: Template) -> Template:
        """Uniform crossover with a node of the same kind."""
        twins = [other for other in partner.walk() if other.name == part.name]
        offered = pick(twins, self.rng).parameters if twins else ()
        return part.with_parameters(**{name: value for name, value in offered if self.rng.random() < 0.5})

    def _as_other_node(self, part: Template, shape: Shape) -> Template:
        kind = node_named(part.name).kind
        if kind in ("leaf", "adapter"):
            return self.space.random_tree(shape, 1, self.rng)
        peers = [node for node in self.space.inner_nodes(shape) if node.kind == kind]
        head = self.space.random_head(pick_node(peers, self.rng), shape, self.rng) if peers else part
        return replace(head, children=part.children, count=part.count)

    def _wrapped(self, part: Template, shape: Shape, partner: Template, partner_shape: Shape) -> Template:
        """Under a new inner node, beside pieces of the partner or new leaves."""
        rng, inner = self.rng, self.space.inner_nodes(shape)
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
