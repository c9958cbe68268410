"""Runs the search for formulas on a fit's workers, one island on each."""

import math
from dataclasses import dataclass, field

from automl.cores import one_thread
from automl.execution.formula_task import FormulaTask, FormulaWorkspace
from automl.execution.loop import run_tasks
from automl.execution.tasks import Outcome
from automl.faults import report_fault
from automl.notes import warn
from automl.progress import Progress
from automl.search.run import Runtime
from evolution.formulas.front import Front
from evolution.formulas.island import IslandResult
from evolution.formulas.search import FormulaSearch, Limits, linear_front
from game.dataset import Dataset
from game.losses import Loss, SquaredError
from game.splitting import Split

_UNTIMED_ISLANDS = 2
"""Without a time limit the number of islands is fixed, so that the number of cores changes nothing."""
_MOST_RESERVE = 0.3
"""The most seconds that are kept for sending the islands' results back and merging them."""
_LEAST_SECONDS = 3.0
"""In less time than this, a worker process may not have started, and breeding may not get past a constant."""
_PART = "the search for formulas"


@dataclass
class _Wave:
    """The task source for one wave of islands."""

    waiting: list[FormulaTask]
    results: dict[FormulaTask, IslandResult] = field(default_factory=dict)

    def next_task(self, is_idle: bool) -> FormulaTask | None:
        return self.waiting.pop(0) if self.waiting else None

    def take(self, task: FormulaTask, outcome: Outcome) -> None:
        if outcome.status == "ok":
            self.results[task] = outcome.value
        elif outcome.fault:
            report_fault(_PART, outcome.fault)
        else:
            warn(f"A part of the search for formulas was lost ({outcome.cause}).")


def _progress(front: Front | None, loss: Loss, seconds_left: float, share_done: float) -> Progress:
    """Return the progress of a search. Until an island has reported, no loss is known."""
    losses = [each.loss for each in front.members] if front else [math.nan]
    name = loss.name
    if type(loss) is SquaredError:
        name, losses = "rmse", [math.sqrt(each) for each in losses]
    return Progress(
        len(losses) - 1, losses[-1], name, seconds_left, share_done, constant_loss=losses[0], unit="formula"
    )


def run_formula_search(
    data: Dataset,
    limits: Limits,
    seed: int,
    runtime: Runtime,
    deadline: float,
    attempt: int = 0,
    splits: list[Split] | None = None,
) -> Front:
    """Return the front of formulas by `deadline`, which is on the backend's clock and may be infinite.

    If time is short, or an island gives no result, plain weighted sums compete with whatever was bred.
    """
    backend, stop, clock = runtime.backend, runtime.stop, runtime.backend.clock
    start, is_timed = clock(), math.isfinite(deadline)
    islands = backend.cores if is_timed else _UNTIMED_ISLANDS
    linear = None
    if deadline - start < _LEAST_SECONDS:
        islands = 1
        with one_thread():
            linear = linear_front(data, limits, seed, splits)
    reserve = min(_MOST_RESERVE, 0.06 * (deadline - start))
    end = deadline - reserve
    search = FormulaSearch(data, limits, seed, attempt, splits)
    front: Front | None = None
    has_whole_wave = False

    def report() -> None:
        done = (clock() - start) / (deadline - start) if is_timed else search.share_done
        runtime.report(_progress(front or linear, data.loss, deadline - clock(), done))

    seconds = min(end - start, limits.seconds / islands)
    with one_thread(), backend.executor(FormulaWorkspace(data), end, seconds) as executor:
        while not stop.requested:
            jobs, allowance = search.next_wave(islands, end - clock())
            if not jobs:
                break
            tasks = [FormulaTask(job, allowance) for job in jobs]
            wave = _Wave(list(tasks))
            run_tasks(wave, executor, clock, deadline - reserve / 4, stop, not is_timed, report)
            search.take([wave.results[task] for task in tasks if task in wave.results])
            has_whole_wave |= len(wave.results) == len(tasks)
            front = search.front()
            stop.has_model = True
            report()
        front = front or search.front()
        if not (linear or has_whole_wave):
            linear = linear_front(data, limits, seed, splits)
    if linear is None:
        return front
    return Front.of([*front.members, *linear.members], front.held_out_rows, data, front.is_cross_validated)
