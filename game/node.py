"""The declaration of a node: all that the parser, the search and the docs know of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from game.dataset import Dataset
from game.fitted.base import Fitted
from game.parameters import Choice, Parameter
from game.shape import BOTH_TASKS, Shape, Task
from game.template import Template, Value

MAX_MEMBERS = 1000
RULE = Choice("rule", ("random", "predefined", "uniform", "uniform_random"), searched=False)


def plain_cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    return sum(member_costs) + 0.002 + 2e-8 * shape.rows * shape.width


def same_shape(shape: Shape, slot: int) -> Shape:
    return shape


@dataclass(frozen=True)
class Node:
    """A learner (`leaf`), a way to combine members (`ensemble`), or a step before one child (`feature`).

    `fit` gets a concrete template, in which every parameter has a value, the rows, and a `FitContext`.
    """

    name: str
    summary: str
    fit: Callable[[Template, Dataset, Any], Fitted]
    _: KW_ONLY
    kind: Literal["leaf", "ensemble", "feature", "adapter"] = "leaf"
    tasks: tuple[Task, ...] = BOTH_TASKS
    parameters: tuple[Parameter, ...] = ()
    aliases: tuple[str, ...] = ()
    presets: Mapping[str, Mapping[str, Value]] = field(default_factory=dict)
    """Further aliases, each with the parameters that it stands for."""
    members: tuple[int, int] = (1, MAX_MEMBERS)
    """The least and the most members of an ensemble."""
    alike_members: bool = False
    """Whether copies of one member make sense, so that a search should try a count."""
    cost: Callable[[Template, Shape, Sequence[float]], float] = plain_cost
    """Rough seconds for one fit on one core, given those of the members."""
    member_shape: Callable[[Shape, int], Shape] = same_shape
    """What the member in a slot is given to learn."""
    useful: Callable[[Shape], bool] = lambda shape: True
    """Whether a search should try the node on such a table."""
    chance: float = 1.0
    """How often a search draws it, beside the others."""
    simple: bool = False
    """Too simple to overfit, so that its in-sample outputs may be passed on."""
    flexible: bool = False
    """Of an inner node: able to overfit though all its leaves are simple."""
    takes_offset: bool = False
    """Whether it starts from `Dataset.offset`."""
    exportable: bool = True
    """Whether what it fits can be written as ONNX. A node from outside the package is not taken at its word."""

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name, *self.aliases, *self.presets)

    @property
    def arity(self) -> tuple[int, int]:
        return {"leaf": (0, 0), "feature": (1, 1)}.get(self.kind, self.members)

    @property
    def writable(self) -> dict[str, Parameter]:
        """The parameters that a template may set, by name."""
        extra = (RULE,) if self.kind in ("ensemble", "adapter") else ()
        return {parameter.name: parameter for parameter in (*self.parameters, *extra)}

    def parameters_for(self, task: Task) -> list[Parameter]:
        return [parameter for parameter in self.parameters if task in parameter.tasks]
