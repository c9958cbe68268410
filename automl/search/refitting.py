"""In time order, no fold has learned the latest rows, which matter most, so members are fitted on all."""

import time
from collections import deque

from automl.search.executor import Executor
from automl.search.finish import Ensemble
from automl.search.work import Outcome, Unit
from evolution.trial import Trial

REFITTING_SHARE = 0.18
"""Of the run's time."""
_TICK = 0.1
_CUT_SHORT = 0.85
"""A learner that took this share of its allowance was probably stopped by it."""


def ran_its_course(unit: Unit, outcome: Outcome) -> bool:
    return outcome.status == "ok" and outcome.seconds < _CUT_SHORT * unit.allowance


def refitted_parts(ensemble: Ensemble, executor: Executor, all_rows: int, until: float) -> dict[Trial, range]:
    """For each member, the split `all_rows`; or its latest fold, if that is not fitted by `until`."""
    parts = {trial: ensemble.parts[trial][:1] for trial in ensemble.members}
    waiting = deque(sorted(parts, key=lambda trial: -ensemble.members[trial]))
    out: dict[Unit, Trial] = {}
    while (waiting or out) and (left := until - time.monotonic()) > 0:
        while waiting and executor.has_room:
            if (trial := waiting.popleft()).cost < left:
                out[unit := Unit(trial.number, all_rows, trial.template, left)] = trial
                executor.submit(unit)
        for unit, outcome in executor.collect(min(_TICK * bool(waiting or out), left)):
            if (done := out.pop(unit, None)) and ran_its_course(unit, outcome):
                parts[done] = range(all_rows, all_rows + 1)
    return parts
