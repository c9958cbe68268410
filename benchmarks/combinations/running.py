"""Runs one case of the combination study, from generating its table to its last action, and collects faults."""

import tempfile
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from automl import AutoMLClassifier, AutoMLRegressor, AutoMLWarning, DriftWarning
from automl.cores import one_thread
from automl.progress import Progress
from benchmarks.combinations import actions, answers, estimates, promises
from benchmarks.combinations.design import Case
from benchmarks.combinations.estimates import Miss
from benchmarks.combinations.factors import ACTIONS, CLASSES, FACTORS, Action
from benchmarks.combinations.subject import BrokenInvariant, Subject
from benchmarks.combinations.tables import POSITIVE, Draft, drawn
from benchmarks.combinations.watching import watched
from game.errors import InputError

CHECKS: dict[str, Callable[[Subject], None]] = {
    "same answers": answers.check_single_rows,
    "privacy": actions.check_model_file,
    "arguments": promises.check_arguments_are_kept,
    "trials": promises.check_no_trial_failed,
}
"""The exact checks that every model of every case has to pass, by the name of the invariant."""
MEASUREMENTS: dict[str, Callable[[Subject], dict[str, Miss]]] = {
    "estimate": estimates.estimate_misses,
    "coverage": estimates.coverage_misses,
}
"""The statistical checks that every model of every case has to pass, by the name of the invariant."""
_FIT = Action(perform=actions.fit, stage=0, makes_model=True)
_ROWS = 480
_FRESH_ROWS = 4000
_TRIALS = 3
_SEEDS_APART = 1000
"""The step between the seeds on which a suspicious result is measured again, far from a study's own seeds."""
_HARMLESS_WARNINGS = (AutoMLWarning, DriftWarning, DeprecationWarning, ResourceWarning)
"""The warning classes that do not count as faults. Their subclasses, such as `SearchFaultWarning`, do count."""


@dataclass(frozen=True)
class Fault:
    after: str
    """The name of the action during or after which the fault appeared."""
    invariant: str
    message: str


@dataclass
class Outcome:
    faults: list[Fault] = field(default_factory=list)
    refusal: str = ""
    misses: dict[tuple[str, str, str], Miss] = field(default_factory=dict)
    """The results of the statistical checks, keyed by (action, invariant, measured quantity)."""
    cpu_seconds: float = 0.0


def run_case(case: Case, seed: int) -> Outcome:
    start = time.process_time()
    outcome = _run_once(case, seed, is_repeat=False)
    if case.refusals and not outcome.refusal:
        outcome.faults.append(Fault("fit", "refusal", f"it was not refused with: {case.refusals[0]}"))
    outcome.faults += _confirmed_misses(case, seed, outcome)
    outcome.cpu_seconds = time.process_time() - start
    return outcome


def subject_of(case: Case, seed: int, folder: Path) -> Subject:
    """Generate a case's training and test tables, and return them with its unfitted estimator."""
    factors = [FACTORS[name] for name in case.factors]
    steps = [factor.step for factor in factors if factor.step]
    rows = max((factor.rows for factor in factors if factor.rows), default=_ROWS)
    classes = 2 if case.task == CLASSES else 0
    training = drawn(steps, Draft(seed, rows, rows, is_fresh=False, classes=classes))
    fresh = drawn(steps, Draft(seed, _FRESH_ROWS, rows, is_fresh=True, classes=classes))
    arguments: dict[str, Any] = {}
    for factor in factors:
        if factor.arguments:
            arguments |= factor.arguments(training)
    estimator = AutoMLClassifier() if classes else AutoMLRegressor()
    estimator.set_params(max_trials=_TRIALS, cv=3, n_jobs=1, random_state=seed)
    estimator.set_params(**arguments)
    if len(set(training.target)) == 2:
        estimator.set_params(pos_label=POSITIVE)
    if "resume" in case.factors:
        estimator.set_params(run_dir=folder / "run")
    held_out_share = min((factor.held_out_share for factor in factors), default=1.0)
    return Subject(estimator, arguments, training, fresh, folder, held_out_share)


def _run_once(case: Case, seed: int, is_repeat: bool) -> Outcome:
    """Perform a case's actions under one seed, and return the faults and measurements.

    With `is_repeat`, only the actions that make models and the statistical checks are run.
    """
    outcome = Outcome()
    steps = {name: ACTIONS[name] for name in case.actions}
    if all(action.stage > 0 for action in steps.values()):
        steps = {"fit": _FIT} | steps
    with tempfile.TemporaryDirectory() as folder, one_thread():
        subject = subject_of(case, seed, Path(folder))
        for name, action in steps.items():
            if is_repeat and not action.makes_model:
                continue
            result = _performed(case, name, action, subject, outcome)
            if action.makes_model:
                if result is None:
                    break
                subject = result
                _measure(case, subject, name, outcome)
                if not is_repeat:
                    _check(case, subject, name, action, outcome)
    return outcome


def _performed(case: Case, name: str, action: Action, subject: Subject, outcome: Outcome) -> Subject | None:
    """Perform one action and return the resulting subject, or None if the action failed or was refused."""
    progress: list[Progress] = []
    with recorded(outcome, name, name), watched(progress.append):
        try:
            return action.perform(subject)
        except InputError as error:
            if str(error) not in case.refusals:
                outcome.faults.append(Fault(name, "refusal", f"this refusal is not declared: {error}"))
            elif progress:
                outcome.faults.append(Fault(name, "refusal", f"it was refused after the search began: {error}"))
            outcome.refusal = str(error)
    return None


def _check(case: Case, subject: Subject, after: str, action: Action, outcome: Outcome) -> None:
    checks = dict(CHECKS)
    for name in case.factors:
        if promise := FACTORS[name].promise:
            checks[name] = promise
    if action.stage == 0:
        checks["row order"] = promises.check_row_order
    for invariant, check in checks.items():
        with recorded(outcome, after, invariant):
            check(subject)


def _measure(case: Case, subject: Subject, after: str, outcome: Outcome) -> None:
    measurements = dict(MEASUREMENTS)
    for name in case.factors:
        if measurement := FACTORS[name].measurement:
            measurements[name] = measurement
    for invariant, measure in measurements.items():
        with recorded(outcome, after, invariant):
            outcome.misses |= {(after, invariant, name): miss for name, miss in measure(subject).items()}


def _confirmed_misses(case: Case, seed: int, outcome: Outcome) -> list[Fault]:
    """Return a fault for each statistical check that fails, measuring doubtful results on further seeds."""
    faults: list[Fault] = []

    @cache
    def repeated(count: int) -> Outcome:
        return _run_once(case, seed + count * _SEEDS_APART, is_repeat=True)

    for key, miss in outcome.misses.items():
        after, invariant, name = key
        errors = [miss.errors]
        for count in range(1, estimates.REPEATS + 1):
            if errors[0] > estimates.GROSS or not estimates.is_suspicious(errors):
                break
            if key in repeated(count).misses:
                errors.append(repeated(count).misses[key].errors)
        if estimates.is_confirmed(errors):
            listed = ", ".join(f"{each:.1f}" for each in errors)
            message = f"{name}: {miss.message}; by seed, it misses by {listed} standard errors"
            faults.append(Fault(after, invariant, message))
    return faults


@contextmanager
def recorded(outcome: Outcome, after: str, invariant: str) -> Iterator[None]:
    """Record a broken invariant, any other exception or an unusual warning in `outcome`, instead of raising."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            yield
        except BrokenInvariant as error:
            outcome.faults.append(Fault(after, invariant, str(error)))
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            message = f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})"
            outcome.faults.append(Fault(after, "no traceback", message))
    for warning in caught:
        if warning.category not in _HARMLESS_WARNINGS:
            place = f"{Path(warning.filename).name}, line {warning.lineno}"
            fault = Fault(
                after, "no stray warning", f"{warning.category.__name__}: {warning.message} ({place})"
            )
            if fault not in outcome.faults:
                outcome.faults.append(fault)
