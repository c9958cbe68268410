"""The node that runs a search inside itself. It needs the search loop, so it is handed down from here."""

import math
import time
from dataclasses import replace

from automl.ensemble.choice import Chooser
from automl.ensemble.selection import Selection
from automl.execution.backend import LocalBackend
from automl.interrupts import Stop
from automl.knowledge.file import shipped_knowledge
from automl.search.budget import fold_count
from automl.search.plan import SearchPlan
from automl.search.run import Runtime, search
from evolution.evolve import Evolution
from evolution.portfolio import portfolio
from evolution.proposers import Listed
from evolution.pruners import Screening
from evolution.schedule import Ladder, Schedule
from evolution.sources import Source
from evolution.space import Space, chosen_nodes
from game.context import FitContext
from game.dataset import Dataset
from game.fitted.base import Fitted
from game.fitted.linear import Constant
from game.metrics import metric_named
from game.node import Node
from game.parameters import Integer, Real
from game.registry import provide
from game.shape import Shape
from game.template import Template

_LEAST_SECONDS = 0.3


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    data, now = replace(data, eval_set=None), time.monotonic()
    seconds = min(
        math.inf if template["trials"] else template["seconds"], max(_LEAST_SECONDS, context.deadline - now)
    )
    count = min(3, fold_count(data.shape, seconds, 1))
    if not (folds := data.folds(count if count > 1 else 5, context.rng)[:count]):
        return Constant(data.prior)
    space = Space(data.shape, chosen_nodes(None, data.shape))
    listed = portfolio(shipped_knowledge().portfolio(data.shape), space)
    plan = SearchPlan(
        data,
        Schedule.over(folds, data, context.seed, Ladder()),
        metric_named(None, data.shape.task),
        [
            Source([Listed(listed, "portfolio", Screening()), Evolution(space, context.rng, survey=False)]),
        ],
        Chooser(Selection(), context.seed),
        context.seed,
        now + seconds,
        template["trials"] or None,
    )
    return search(plan, Runtime(LocalBackend(1), Stop())).fitted


def _cost(template: Template, shape: Shape, member_costs: object) -> float:
    return template["trials"] * (0.1 + 1e-5 * shape.rows) or template["seconds"]


_SEARCH = Node(
    "TreeEvolution",
    "A whole search, for `seconds`; or, if `trials` is given, for that many, which repeats exactly.",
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
