"""Mapping between templates and the points of a tuner's box, in which each wildcard of a pattern
has its axes."""

from dataclasses import dataclass

import numpy as np

from evolution.space import ANYTHING, Space
from evolution.tuning.axes import Axis, Box, Point
from game.node import Node
from game.parameters import Choice, Integer, Mask, Parameter, Real
from game.registry import node_named
from game.shape import Shape
from game.template import WILDCARD, Template, Value
from game.templates.wildcards import Filling, Hole, fillings_of, unwrapped

_Needs = tuple[int, int] | None
_COUNTS = (2, 20)
_MOST_MASK_AXES = 32


@dataclass(frozen=True)
class _Number:
    axis: int
    parameter: Real

    def read(self, point: Point) -> Value:
        return self.parameter.at(float(point[self.axis]))

    def write(self, value: Filling, point: Point) -> None:
        assert not isinstance(value, Template)
        point[self.axis] = self.parameter.position(value)


@dataclass(frozen=True)
class _Option:
    axis: int
    options: list[Value]

    def read(self, point: Point) -> Value:
        return self.options[int(point[self.axis])]

    def write(self, value: Filling, point: Point) -> None:
        point[self.axis] = self.options.index(value) if value in self.options else 0


@dataclass(frozen=True)
class _Bits:
    """Maps a column mask to binary axes: one for each column or, in a wide table, for each block of columns."""

    axis_of_column: np.ndarray

    def read(self, point: Point) -> Value:
        return "".join(str(int(bit)) for bit in point[self.axis_of_column])

    def write(self, value: Filling, point: Point) -> None:
        bits = [int(bit) for bit in str(value)]
        point[self.axis_of_column] = bits if len(bits) == len(self.axis_of_column) else 1


@dataclass(frozen=True)
class _Branch:
    """Maps a choice of node to one categorical axis, and each node's parameters to axes that depend on that
    choice.
    """

    axis: int
    nodes: dict[str, dict[str, _Number | _Option | _Bits]]

    def read(self, point: Point) -> Template:
        name, settings = list(self.nodes.items())[int(point[self.axis])]
        return Template(name, tuple((key, setting.read(point)) for key, setting in settings.items()))

    def write(self, tree: Filling, point: Point) -> None:
        assert isinstance(tree, Template)
        tree = unwrapped(tree)
        if tree.children:
            raise ValueError("not a leaf")
        point[self.axis] = list(self.nodes).index(tree.name)
        for key, setting in self.nodes[tree.name].items():
            setting.write(tree[key], point)


class Domain:
    """Converts between the templates of a search space and the points of the box that a tuner searches.

    A `?` in place of a subtree stands for any single learner, so the default space is the choice of a learner
    and of its parameters.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        self._axes: list[Axis] = []
        self._holes = [self._for_hole(hole) for hole in space.holes]
        self.box = Box(tuple(self._axes))

    def template_at(self, point: Point, rng: np.random.Generator) -> Template:
        """Return the template that a point stands for. Raise InputError if its values do not suit each other or
        the table.
        """
        return self.space.template_of(tuple(hole.read(point) for hole in self._holes), rng)

    def point_of(self, template: Template) -> Point | None:
        """Return the point of the box nearest to a template, or None if the template's structure is outside the
        domain.
        """
        point = np.full(len(self._axes), np.nan)
        try:
            for hole, filling in zip(self._holes, fillings_of(self.space.pattern, template), strict=True):
                hole.write(filling, point)
        except (KeyError, ValueError):
            return None
        return point

    def _axis(self, options: int, needs: _Needs = None) -> int:
        self._axes.append(Axis(options, needs))
        return len(self._axes) - 1

    def _for_hole(self, hole: Hole) -> _Number | _Option | _Bits | _Branch:
        space = self.space
        if hole.kind == "parameter":
            return self._for_parameter(hole.declared, hole.shape, None)
        if hole.kind == "count":
            arity = _COUNTS if hole.owner.name == WILDCARD else node_named(hole.owner.name).arity
            least, most = np.clip(_COUNTS, *arity).tolist()
            return _Number(self._axis(0), Integer("count", least, least, most, log=True))
        if hole.kind == "ensemble":
            return self._for_nodes(space.ensembles(hole.shape), hole.shape)
        whole = space.pattern == ANYTHING
        return self._for_nodes(space.main_leaves() if whole else space.leaves(hole.shape), hole.shape)

    def _for_nodes(self, nodes: list[Node], shape: Shape) -> _Branch:
        branch = _Branch(self._axis(len(nodes)), {})
        for option, node in enumerate(nodes):
            given = shape.as_given_to(node.tasks)
            branch.nodes[node.name] = {
                parameter.name: self._for_parameter(parameter, given, (branch.axis, option))
                for parameter in node.parameters_for(given.task)
                if parameter.searched
            }
        return branch

    def _for_parameter(self, parameter: Parameter, shape: Shape, needs: _Needs) -> _Number | _Option | _Bits:
        if shape.task not in parameter.tasks:
            return _Option(self._axis(1, needs), [parameter.default])
        if isinstance(parameter, Choice):
            return _Option(self._axis(len(parameter.offered(shape)), needs), parameter.offered(shape))
        if isinstance(parameter, Mask):
            axes = np.array(
                [self._axis(2, needs) for _ in range(int(np.clip(shape.columns, 1, _MOST_MASK_AXES)))]
            )
            return _Bits(axes[np.arange(shape.columns) * len(axes) // max(1, shape.columns)])
        return _Number(self._axis(0, needs), parameter)
