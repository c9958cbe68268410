"""How a child differs from its parent."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from evolution import genetics
from evolution.space import Space, pick, pick_node
from game.registry import node_named
from game.shape import Shape
from game.templates.concrete import walk_shapes
from game.templates.tree import Template
from game.templates.wildcards import Filling, Hole

_PARAMETER_CHANCE = 0.3


@dataclass
class Variation:
    space: Space
    rng: np.random.Generator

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

        operators: list[tuple[float, Callable[[], Template]]] = [
            (0.50, lambda: somewhere(self._with_other_parameters)),
            (0.06, lambda: somewhere(lambda part, given: self._with_parameters_of(part, partner))),
            (0.06, lambda: somewhere(self._as_other_node)),
            (0.18, lambda: somewhere(lambda part, given: self._wrapped(part, given, partner, shape))),
            (0.15 * nested, lambda: genetics.crossed(tree, partner, shape, rng)),
            (0.06 * nested, lambda: genetics.shrunk(tree, shape, rng)),
            (0.05, lambda: genetics.regrown(tree, shape, grow, rng)),
        ]
        chances = np.array([chance for chance, _ in operators])
        return operators[rng.choice(len(operators), p=chances / chances.sum())][1]()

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
