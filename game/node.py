"""The declaration of a learner, ensemble or feature step, for the parser, the search and the docs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from game.dataset import Dataset
from game.fitted.base import Fitted
from game.parameters import Choice, Parameter
from game.shape import Shape
from game.tasks import BOTH_TASKS, Task
from game.template import Template, Value

MAX_MEMBERS = 1000
RULE = Choice("rule", ("random", "predefined", "uniform", "uniform_random"), searched=False)


def plain_cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    return sum(member_costs) + 0.002 + 2e-8 * shape.rows * shape.width


def same_shape(shape: Shape, slot: int) -> Shape:
    return shape


@dataclass(frozen=True)
class Node:
    """The declaration of a learner, an ensemble or a feature step, which `register` makes known.

    Parameters
    ----------
    name : str
        One word, by which templates call it.
    summary : str
        One sentence for the command `automl nodes`.
    fit : callable
        ``fit(template, data, context)`` gets a concrete `Template`, in which every parameter has a value, a
        `Dataset` and a `FitContext`. It returns a fitted model (see `form`).
    kind : {"leaf", "ensemble", "feature", "adapter"}, default="leaf"
        A learner, a way to combine members, a step before one child, or what makes a classifier of regressors.
    tasks : tuple of str, default=("classification", "regression")
        The tasks that it can learn.
    parameters : tuple of Real, Integer or Choice, default=()
        What templates may set, and a search may vary.
    aliases : tuple of str, default=()
        Other names for it.
    presets : dict, optional
        Further aliases, each with the dict of parameters that it stands for.
    members : (int, int), default=(1, 1000)
        The least and the most members of an ensemble.
    alike_members : bool, default=False
        Whether copies of one member make sense, so that a search should try a count.
    cost : callable, optional
        ``cost(template, shape, member_costs)`` gives rough seconds for one fit on one core. By default that is
        linear in the table's cells.
    member_shape : callable, optional
        ``member_shape(shape, slot)`` gives the shape of what that member learns. By default it is the node's
        own.
    useful : callable, optional
        ``useful(shape)`` says whether a search should try the node on such a table. By default it always does.
    chance : float, default=1.0
        The relative probability with which a search draws this node.
    simple : bool, default=False
        Whether it is too simple to overfit, so that its in-sample outputs may be passed on.
    flexible : bool, default=False
        Whether an inner node can overfit though all its leaves are simple.
    takes_offset : bool, default=False
        Whether it starts from `Dataset.offset`.
    exportable : bool, default=True
        Whether what it fits can be written as ONNX or SQL. Nodes that users register never count as exportable.
    finds_neighbours : bool, default=False
        Whether what it fits searches for a row's nearest points, which ONNX can do and SQL cannot.
    keeps_monotone : bool, default=False
        Whether its predictions never move against a column's `direction`, provided that its members' do not.
    fits_quantiles : bool, default=False
        Whether it predicts a column for each of `Dataset.quantiles`, if there are any.
    reads_time : bool, default=False
        Whether it needs the time column's own values. For other nodes, a misleading date is set to zero.
    changes_only_loss : bool, default=False
        Whether its fitted model is its child's own, trained on the same rows under another loss.
    needs_all_rows : bool, default=False
        Whether a subsample says too little of it. In the portfolio, it then goes on to a whole fold at once.

    Examples
    --------
    >>> import numpy as np
    >>> from automl import TemplateRegressor
    >>> from game import Node, form, register
    >>> @form("median")
    ... class Median:
    ...     value: float
    ...
    ...     def predict(self, values):
    ...         return np.full((len(values), 1), self.value)
    >>> def fit(template, data, context):
    ...     return Median(float(np.median(data.target)))
    >>> node = register(Node("Median", "The median target.", fit, tasks=("regression",)))
    >>> TemplateRegressor("Median").fit([[0.1], [0.2], [0.3]], [1.0, 2.0, 9.0]).predict([[0.2]])
    array([2.])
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
    members: tuple[int, int] = (1, MAX_MEMBERS)
    alike_members: bool = False
    cost: Callable[[Template, Shape, Sequence[float]], float] = plain_cost
    member_shape: Callable[[Shape, int], Shape] = same_shape
    useful: Callable[[Shape], bool] = lambda shape: True
    chance: float = 1.0
    simple: bool = False
    flexible: bool = False
    takes_offset: bool = False
    exportable: bool = True
    finds_neighbours: bool = False
    keeps_monotone: bool = False
    fits_quantiles: bool = False
    reads_time: bool = False
    changes_only_loss: bool = False
    needs_all_rows: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        """Every name that a template may use for this node: its own, then its aliases and presets."""
        return (self.name, *self.aliases, *self.presets)

    @property
    def arity(self) -> tuple[int, int]:
        """The least and the most children that this node may have."""
        return {"leaf": (0, 0), "feature": (1, 1)}.get(self.kind, self.members)

    @property
    def writable(self) -> dict[str, Parameter]:
        """The parameters that a template may set, by name."""
        extra = (RULE,) if self.kind in ("ensemble", "adapter") else ()
        return {parameter.name: parameter for parameter in (*self.parameters, *extra)}

    def parameters_for(self, task: Task) -> list[Parameter]:
        """Return the parameters that apply to a task.

        Parameters
        ----------
        task : {"classification", "regression"}
            The task.

        Returns
        -------
        list of Real, Integer or Choice
            The parameters whose `tasks` include the task.
        """
        return [parameter for parameter in self.parameters if task in parameter.tasks]
