"""The nested AutoML search that a `TreeEvolution` node runs on the rows that it is fitted on."""

import math
import time
from dataclasses import replace

from automl.ensemble.choice import Chooser
from automl.ensemble.selection import Selection
from automl.execution.backend import LocalBackend
from automl.interrupts import Stop
from automl.knowledge.file import shipped_knowledge
from automl.knowledge.starting import start_of
from automl.search.plan import SearchPlan
from automl.search.run import Runtime, search
from automl.search.sizing import fold_count
from evolution.evolve import Evolution
from evolution.proposers import Listed
from evolution.pruners import PortfolioPruner
from evolution.schedule import Ladder, Schedule
from evolution.sources import Source
from evolution.space import Space, chosen_nodes
from game.context import FitContext
from game.dataset import Dataset
from game.fitted.base import Fitted
from game.fitted.linear import Constant
from game.metrics import metric_named
from game.template import Template
from metafeatures.extraction import metafeatures

_LEAST_SECONDS = 0.3


def nested_search(template: Template, data: Dataset, context: FitContext) -> Fitted:
    data = replace(data, eval_set=None)
    now = time.monotonic()
    seconds = min(
        math.inf if template["trials"] else template["seconds"], max(_LEAST_SECONDS, context.deadline - now)
    )
    count = min(3, fold_count(data, seconds, 1))
    folds = data.folds(count if count > 1 else 5, context.rng)[:count]
    if not folds:
        return Constant(data.prior)
    start = start_of(shipped_knowledge(), metafeatures(data), Space(data.shape, chosen_nodes(None, data.shape)))
    listed = start.portfolio
    space = start.space
    plan = SearchPlan(
        data,
        Schedule.over(folds, data, context.seed, Ladder()),
        metric_named(None, data.shape.task),
        [
            Source(
                [Listed(listed, "portfolio", PortfolioPruner()), Evolution(space, context.rng, survey=False)]
            ),
        ],
        Chooser(Selection(), context.seed),
        context.seed,
        now + seconds,
        template["trials"] or None,
    )
    return search(plan, Runtime(LocalBackend(1), Stop())).fitted
