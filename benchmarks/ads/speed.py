"""Compares the loss and CPU time of `search="ads"` with TPE tuning, under the same ensemble selection."""

import time
import warnings
from dataclasses import replace
from typing import Any

import joblib
import numpy as np
import pandas as pd

from automl.execution.backend import LocalBackend
from automl.fitting.checking import checked
from automl.fitting.plan import plan_fit
from automl.fitting.reading import read_table
from automl.fitting.run import opened_run
from automl.search.run import search
from automl.settings import Settings
from automl.tables.inputs import FitInputs
from automl.tables.later import later_frame
from automl.tables.reading import Reading
from automl.tables.target_inference import target_for
from benchmarks.left_out import fold_of, knowledge_without
from benchmarks.markdown import markdown
from benchmarks.peers.measure import loss_of
from benchmarks.study import Study, compared
from benchmarks.tables import Table
from evolution.pruners import NoPruning
from evolution.sources import Source
from evolution.space import Space
from evolution.trial import RunState, Trial
from evolution.tuning.domain import Domain
from evolution.tuning.parzen import Parzen
from evolution.tuning.tuner import Tuner
from game.shape import Shape
from game.template import WILDCARD, Template
from metafeatures.candidates import ADS_LIBRARY
from metafeatures.knowledge import Knowledge
from metafeatures.predictors import TUNED

_MOST_ROWS = 1500
_FOLDS = 3


class _TunedLearner:
    """Proposes a fixed number of TPE trials for one learner, one at a time and without pruning."""

    def __init__(self, node: str, shape: Shape, trials: int) -> None:
        domain = Domain(Space(shape, (), Template(node, tuple((name, WILDCARD) for name in TUNED[node]))))
        rng = np.random.default_rng(0)
        self._tuner = Tuner(domain, Parzen(domain.box, rng), rng)
        self._left = trials
        self._running: Trial | None = None

    def ask(self, run: RunState) -> Trial | None:
        if self._running or not self._left:
            return None
        trial = self._tuner.ask(run)
        if not trial:
            return None
        self._running = trial
        self._left -= 1
        trial.pruner = NoPruning()
        return trial

    def tell(self, trial: Trial) -> None:
        if trial is self._running:
            self._running = None
        self._tuner.tell(trial)


def _measured(table: Table, method: str, knowledge: Knowledge, trials: int) -> dict[str, Any]:
    """Return the test loss and CPU seconds of one method ("ads" or "tpe") on a table.

    Both methods get the same rows, folds and ensemble selection, on one core.
    """
    train, test = table.split()
    # Every class keeps a row, so that the test rows can be scored.
    firsts = train.drop_duplicates(table.target).index if table.task != "regression" else []
    train = train[train.index.isin(firsts) | (train.index < _MOST_ROWS)]
    settings = replace(
        checked(Settings(max_trials=10**6, search="ads", cv=_FOLDS, random_state=0)), knowledge=knowledge
    )
    given = FitInputs(train, target=table.target, target_for=target_for(table.task))
    with (
        warnings.catch_warnings(action="ignore"),
        opened_run(settings, 0, 0, np.inf, lambda progress: None, LocalBackend(1)) as run,
    ):
        read = read_table(given, settings, None, run)
        start = time.process_time()
        schema = read.schema
        plan = plan_fit(read, settings, None, run).search
        assert plan
        if method == "tpe":
            plan = replace(
                plan, sources=[Source([_TunedLearner(node, read.shape, trials) for node in ADS_LIBRARY])]
            )
        fitted = search(plan, run).fitted
        seconds = round(time.process_time() - start, 2)
        outputs = fitted.predict(schema.encode(later_frame(test, schema, Reading(), "the study"))).astype(float)
    return {
        "table": table.name,
        "method": method,
        "seconds": seconds,
        "loss": loss_of(table.task, test[table.target], outputs),
    }


def speed(study: Study) -> str:
    trials = 3 if study.quick else 50
    by_role = study.bench_and_corpus()
    roles = {table.name: role for role, tables in by_role.items() for table in tables}
    jobs = (
        joblib.delayed(_measured)(table, method, knowledge_without(fold_of(table.family)), trials)
        for method in ("tpe", "ads")
        for tables in by_role.values()
        for table in tables
        if not study.journal.find({"table": table.name, "method": method})
    )
    for row in study.in_parallel(jobs):
        study.journal.add(row)
    found = pd.DataFrame(row for row in study.journal.rows if row.get("table") in roles)
    rows = found.pivot(index="table", columns="method", values=["loss", "seconds"]).loc[list(roles)]
    rows = rows.set_axis([f"{method} {figure}" for figure, method in rows], axis=1).reset_index()
    verdicts = [
        {
            "tables": role,
            **compared(own["ads loss"], own["tpe loss"]),
            "share of the time": own["ads seconds"].sum() / own["tpe seconds"].sum(),
        }
        for role, own in rows.groupby(rows["table"].map(roles))
    ]
    text = f"Test loss and CPU seconds, on {_MOST_ROWS:,} rows at most and {_FOLDS} folds. "
    text += f"TPE has {trials} trials a learner."
    return "\n".join([f"{text}\n", markdown(rows), markdown(pd.DataFrame(verdicts))])
