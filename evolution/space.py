"""The templates that a search may try, and how to draw one at random."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from game.errors import InputError
from game.node import Node
from game.registry import all_nodes, node_named
from game.shape import Shape
from game.template import WILDCARD, Template
from game.templates.concrete import adapted, can_learn, concrete, member_count
from game.templates.wildcards import Filling, Hole, filled, fillings_of, holes

T = TypeVar("T")
Genome = tuple[Filling, ...]
"""One value for each wildcard of a search space's pattern, in order. Together they specify a template."""
ANYTHING = Template(WILDCARD)
MAX_DEPTH = 4
_LEAF_PROBABILITY = 0.6
"""The probability that a random subtree is a single learner, where a deeper tree is allowed."""
_COUNTS = (2, 3, 4, 5, 7, 10, 15, 20)


def pick(options: Sequence[T], rng: np.random.Generator) -> T:
    return options[int(rng.integers(len(options)))]


def drawn_places(odds: Sequence[float], count: int, rng: np.random.Generator) -> list[int]:
    """Draw up to `count` indices without replacement, with probabilities proportional to `odds`."""
    return np.argsort(-np.array(odds) / rng.exponential(size=len(odds)))[:count].tolist()


def pick_node(nodes: Sequence[Node], rng: np.random.Generator) -> Node:
    chances = np.array([node.chance for node in nodes])
    return nodes[rng.choice(len(nodes), p=chances / chances.sum())]


def chosen_nodes(names: Sequence[str] | None, shape: Shape) -> tuple[Node, ...]:
    """Return the nodes that a search may use: those in `names` or, if it lists none, all that are useful for
    the table.

    A name written as `-Name` excludes that node. Raise InputError if no learner for the task remains.
    """
    wanted = {node_named(name).name for name in names or () if not name.startswith("-")}
    unwanted = {node_named(name[1:]).name for name in names or () if name.startswith("-")}
    nodes = tuple(
        node
        for node in all_nodes()
        if node.name not in unwanted and (node.name in wanted if wanted else node.useful(shape))
        if node.keeps_monotone or not shape.is_monotone
    )
    if not any(node.kind == "leaf" and can_learn(node, shape) for node in nodes):
        wanted_of_it = f"{shape.task} that keeps a monotone effect" if shape.is_monotone else shape.task
        raise InputError(f"The chosen nodes hold no learner for {wanted_of_it}; add one, such as GBM.")
    return nodes


def depth(template: Template) -> int:
    """Return the depth of the template's tree, not counting adapter nodes or the node that adds evolved
    features.
    """
    below = max(map(depth, template.children), default=0)
    return below + (node_named(template.name).kind != "adapter" and not template.features)


@dataclass(frozen=True)
class Space:
    """A search space: all templates that result from filling the wildcards of `pattern`, using only `nodes`."""

    shape: Shape
    nodes: tuple[Node, ...]
    pattern: Template = ANYTHING

    @cached_property
    def holes(self) -> list[Hole]:
        return holes(self.pattern, self.shape)

    def allows(self, template: Template) -> bool:
        used = (node_named(part.name) for part in template.walk())
        return all(node in self.nodes or node.kind == "adapter" for node in used)

    def template_of(self, genome: Genome, rng: np.random.Generator) -> Template:
        """Return the template that results from filling the pattern's wildcards with the genome's values.

        Raise InputError if the values do not suit each other or the table.
        """
        template = filled(self.pattern, self.shape, genome)
        for part in template.walk():
            least, most = node_named(part.name).arity
            size = member_count(part)
            if not least <= size <= most:
                raise InputError(f"{part.name} cannot take {size} members; choose another node.")
        return concrete(template, self.shape, rng)

    def genome_of(self, template: Template) -> Genome | None:
        """Return the value that the template has for each wildcard of the pattern, or None if it does not match
        the pattern.
        """
        try:
            return tuple(fillings_of(self.pattern, template))
        except (KeyError, ValueError):
            return None

    def leaves(self, shape: Shape) -> list[Node]:
        return [node for node in self.nodes if node.kind == "leaf" and can_learn(node, shape)]

    def main_leaves(self) -> list[Node]:
        """Return the learners that are drawn often enough that a search should try each at least once."""
        leaves = self.leaves(self.shape)
        return [node for node in leaves if node.chance >= min(0.5, max(each.chance for each in leaves))]

    def inner_nodes(self, shape: Shape) -> list[Node]:
        drawn = (node for node in self.nodes if node.kind in ("ensemble", "feature") and node.chance)
        return [node for node in drawn if shape.task in node.tasks]

    def ensembles(self, shape: Shape) -> list[Node]:
        if nodes := [node for node in self.inner_nodes(shape) if node.kind == "ensemble"]:
            return nodes
        raise InputError("The chosen nodes hold no ensemble to put in place of '?'; add one, such as Bagging.")

    def random_head(self, node: Node, shape: Shape, rng: np.random.Generator) -> Template:
        """Return a template of the node alone, with random values for its searched parameters and
        no children."""
        drawn = [
            (each.name, each.draw(rng, shape)) for each in node.parameters_for(shape.task) if each.searched
        ]
        return Template(node.name, tuple(drawn))

    def random_leaf(self, node: Node, shape: Shape, rng: np.random.Generator) -> Template:
        tree = adapted(Template(node.name), shape)
        if not tree.children:
            return self.random_head(node, shape, rng)
        return tree.with_subtree(1, self.random_head(node, node_named(tree.name).member_shape(shape, 0), rng))

    def random_tree(self, shape: Shape, levels: int, rng: np.random.Generator) -> Template:
        inner = list(
            {
                node.name: node for each in (shape, shape.as_regression) for node in self.inner_nodes(each)
            }.values()
        )
        if levels <= 1 or not inner or rng.random() < _LEAF_PROBABILITY:
            return self.random_leaf(pick_node(self.leaves(shape) or self.leaves(self.shape), rng), shape, rng)
        node = pick_node(inner, rng)
        return adapted(self._random_inner(node, shape.as_given_to(node.tasks), levels, rng), shape)

    def _random_inner(self, node: Node, shape: Shape, levels: int, rng: np.random.Generator) -> Template:
        listed, count = self.random_size(node, rng)
        members = [self.random_tree(node.member_shape(shape, slot), levels - 1, rng) for slot in range(listed)]
        return Template(node.name, self.random_head(node, shape, rng).parameters, tuple(members), count)

    def random_size(self, node: Node, rng: np.random.Generator) -> tuple[int, int | None]:
        """Draw the size of an inner node: the number of children that it lists, and how often a single child is
        repeated.

        The second value is None if the children are not repeated.
        """
        least, most = node.arity
        if node.alike_members and rng.random() < 0.6:
            return 1, int(np.clip(pick(_COUNTS, rng), least, most))
        return int(np.clip(rng.integers(2, 4), least, most)), None

    def random_filling(self, hole: Hole, levels: int, rng: np.random.Generator) -> Filling:
        if hole.kind == "subtree":
            return self.random_tree(hole.shape, levels, rng)
        if hole.kind == "count":
            least, most = (2, 1000) if hole.owner.name == WILDCARD else node_named(hole.owner.name).arity
            return int(np.clip(pick(_COUNTS, rng), least, most))
        if hole.kind == "parameter":
            parameter = hole.declared
            return parameter.draw(rng, hole.shape) if hole.shape.task in parameter.tasks else parameter.default
        return self.random_head(pick_node(self.ensembles(hole.shape), rng), hole.shape, rng)

    def random_genome(self, levels: int, rng: np.random.Generator) -> Genome:
        return tuple(self.random_filling(hole, levels, rng) for hole in self.holes)

    def any_template(self, rng: np.random.Generator) -> Template:
        """Draw a random template that suits the table. Raise InputError if about fifty draws in a
        row do not."""
        for _ in range(50 if self.holes else 0):
            try:
                return self.template_of(self.random_genome(2, rng), rng)
            except InputError:
                continue
        return self.template_of(self.random_genome(2, rng), rng)
