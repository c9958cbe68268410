"""Measures how busy the scheduler keeps 16 and 64 simulated workers, and what threads gain."""

import time
from dataclasses import dataclass
from functools import partial
from typing import Any

import joblib
import numpy as np
import pandas as pd

from automl.cores import cores_for, one_thread
from automl.execution.fit_task import FitTask, FitWorkspace, Folds
from automl.execution.tasks import Outcome
from automl.execution.threads import perform_on_threads
from automl.fitting.fit import fit
from automl.model.model import Model
from automl.notes import silently
from automl.saving import replacing
from automl.settings import Settings
from automl.tables.inputs import FitInputs
from automl.tables.target_inference import target_for
from benchmarks.markdown import markdown
from benchmarks.scaling import generated
from benchmarks.scaling.simulation import SimulatedBackend, Work, WorkerCosts
from benchmarks.scaling.task_model import TaskModel
from benchmarks.study import Study
from benchmarks.tables import Table
from evolution.portfolio import suited
from game.dataset import Column, Dataset
from game.templates.concrete import brief

TARGET = 0.85
_RUNS = ((16, 30.0), (64, 300.0))
"""The number of workers and the time limit of each simulated search."""
_QUICK_RUNS = ((3, 2.0),)
_TABLES = ("wine-quality-white", "bank-churn", "avila", "electricity")
"""Corpus tables of 5,000 to 45,000 rows: a regression, two classes, twelve classes, and two classes."""
_THREADED = ("GBM(rounds=300)", "NN(epochs=10)", "NN(width=320, epochs=10, optimiser=muon)", "SVM")
_ROWS_FOR_THREADS = 50_000
_KEY = """The scheduler, the proposers, the selection and the executor are real, and their CPU time passes on
the simulated clock. The fits are modelled from six learners that were cross-validated on each table.

Shares are of all workers' time over the whole time limit, with reading, start-up and the final selection.
"Occupied" is any task. "Busy" leaves out tasks that were cut short, trials that were dropped for lack of time,
and refits of trials that did not end up in the ensemble. "Main process" is the share of the time in which it
computed.
"""


def run(study: Study) -> str:
    return study.findings_of("Many workers", {"busy": _busy, "threads": _threads})


def _threads(study: Study) -> str:
    """Time each learner that can use threads, on one and on all cores. This needs a quiet machine."""
    frame = generated.wide(300 if study.quick else _ROWS_FOR_THREADS, 0)
    target = frame.pop("y").to_numpy()
    data = Dataset(frame.to_numpy(), tuple(map(Column, frame.columns)), target, 2)
    workspace = FitWorkspace(Folds(data, (data.folds(5, np.random.default_rng(0))[0],)), None, 0, False)
    cores = 1 if study.quick else cores_for(-1)

    def timed(task: FitTask, threads: int) -> dict[str, float]:
        with one_thread():
            outcome = perform_on_threads(workspace, task, time.monotonic() + task.allowance, threads, True)
        return {"seconds": outcome.seconds if outcome.status == "ok" else np.nan}

    rows = []
    for template in suited(_THREADED, data.shape):
        task = FitTask(0, 0, template, allowance=3600)
        one, many = (
            study.remembered({"template": str(template), "threads": threads}, partial(timed, task, threads))[
                "seconds"
            ]
            for threads in (1, cores)
        )
        rows.append(
            {
                "learner": str(brief(template)),
                "seconds on one thread": one,
                "threads": cores,
                "times as fast": one / many,
            }
        )
    return markdown(pd.DataFrame(rows), 3)


def _busy(study: Study) -> str:
    rows = []
    for workers, seconds in _QUICK_RUNS if study.quick else _RUNS:
        for table in study.tables("corpus", _TABLES):
            for seed in range(study.seeds):
                simulated = Simulation(study, table, workers, study.seconds or seconds, seed)
                key = {"table": table.name, "workers": workers, "seconds": simulated.seconds, "seed": seed}
                rows.append(study.remembered(key, simulated.figures))
    runs = pd.DataFrame(rows)
    summary = runs.groupby(["workers", "seconds"])["busy"].agg(["mean", "min"]).reset_index()
    summary = summary.rename(columns={"mean": "busy, in the mean", "min": "at least"}).assign(target=TARGET)
    return "\n".join([_KEY, markdown(summary, 3), markdown(runs.assign(target=TARGET), 3)])


@dataclass(frozen=True)
class Simulation:
    study: Study
    table: Table
    workers: int
    seconds: float
    seed: int

    def fitted(self) -> tuple[Model, SimulatedBackend]:
        train, _ = self.table.split()
        settings = Settings(time_budget=self.seconds, random_state=self.seed)
        task = "regression" if self.table.task == "regression" else "classification"
        given = FitInputs.of(settings, train, target=self.table.target, target_for=target_for(task))
        with silently():
            backend = SimulatedBackend(self.workers, self._measured)
            return fit(given, settings, start=0.0, backend=backend), backend

    def figures(self) -> dict[str, Any]:
        model, backend = self.fitted()
        ended, log = backend.clock(), backend.log
        share = partial(_share, worker_seconds=self.workers * self.seconds)
        return {
            "busy": share(useful_work(log, model)),
            "occupied": share(log),
            "main process": (ended - backend.clock.waited) / self.seconds,
            "trials": len(model.leaderboard) - 1,
            "tasks": len(log),
            "mean task seconds": float(np.mean([work.end - work.start for work in log])),
            "ended after": ended,
        }

    def _measured(self, data: Dataset) -> tuple[TaskModel, WorkerCosts]:
        """Return the table's model of tasks and costs of a worker, which are measured once and kept."""
        path = self.study.out / f"{self.table.name}.measured"
        if not path.exists():
            with one_thread():
                model = TaskModel.measured_on(data)
            [template] = suited(["GBM"], data.shape)
            outcome = Outcome("ok", 1.0, value=model.learners["GBM"].fit.predictions)
            with replacing(path) as temporary:
                joblib.dump((model, WorkerCosts.measured(FitTask(0, 0, template, 1.0), outcome)), temporary)
        return joblib.load(path)


def useful_work(log: list[Work], model: Model) -> list[Work]:
    """Return the tasks whose results the search made use of, to judge a trial or as a part of the model."""
    # A trial that finished, or that its pruner stopped, has no cause on the leaderboard.
    judged = {entry.template for entry in model.leaderboard if entry.status == "ok" and not entry.cause}

    def is_useful(work: Work) -> bool:
        if not isinstance(work.task, FitTask):
            return True
        template = str(work.task.template)
        return template in model.members or (template in judged and not work.is_refit)

    return [work for work in log if work.is_whole and is_useful(work)]


def _share(log: list[Work], worker_seconds: float) -> float:
    return sum(work.end - work.start for work in log) / worker_seconds
