"""The whole of a fit, from the user's table and settings to a model."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from automl.combinations import Trait, refuse_conflicts, traits_of
from automl.execution.backend import Backend
from automl.fitting.balancing import balanced
from automl.fitting.building import build_model
from automl.fitting.checking import checked
from automl.fitting.discoveries import with_close_formula, with_savings
from automl.fitting.finishing import finish
from automl.fitting.formulas import formula_model
from automl.fitting.histories import before_histories, with_all_series
from automl.fitting.joining import has_related, joined
from automl.fitting.large_panels import MOST_SAMPLE_CELLS
from automl.fitting.plan import Plan, plan_fit
from automl.fitting.quantiles import before_quantiles, with_quantiles
from automl.fitting.reading import TrainingTable, read_table
from automl.fitting.recipe import Recipe, holds_out, is_formula, splits_rows
from automl.fitting.reference import Reference, reference_glm, reference_seconds, with_amounts
from automl.fitting.run import Run, opened_run
from automl.fitting.used_aggregates import as_given, untouched_rows, with_importances, without_unused_aggregates
from automl.model.model import Model
from automl.notes import warn
from automl.progress import Report
from automl.search.result import Result
from automl.search.run import search
from automl.settings import Settings
from automl.tables.inputs import FitInputs

_SECONDS_AFTER_A_STOP = 3.0
"""The time in which learners are still fitted if the search for aggregates is interrupted."""
_CLOSING_SECONDS = 0.5
_MOST_CLOSING_SHARE = 0.05
"""A fit on related tables keeps `_CLOSING_SECONDS`, or this share of its time, to weigh its aggregates."""


def fit(
    given: FitInputs | None,
    settings: Settings,
    recipe: Recipe | None = None,
    start: float | None = None,
    report: Report = lambda progress: None,
    announce: Callable[[TrainingTable], None] = lambda table: None,
    backend: Backend | None = None,
) -> Model:
    """Fit a model to a table, and return it.

    Without a `recipe`, this searches for an ensemble within the settings' time limit, counted from `start`.
    With one, it fits the recipe's fixed templates, with no time limit.

    If `given` is None, the table is the copy in the run folder. If `backend` is given, it runs the tasks in
    place of the cores or the cluster that the settings name.
    """
    start = (backend.clock if backend else time.monotonic)() if start is None else start
    seconds = math.inf if recipe else settings.seconds

    settings = checked(settings, infers_time=has_related(given))
    refuse_conflicts(_traits(given, settings, recipe))
    if given and is_formula(settings, recipe):
        given = replace(given, is_for_formula=True, may_condense=False)
    if given and not splits_rows(settings, recipe):
        given = replace(given, will_be_split=False)
    cells = given.cells if given else 0
    if settings.series or settings.horizon:  # Workers get only a sample of a large panel.
        cells = min(cells, MOST_SAMPLE_CELLS)
    with opened_run(settings, cells, start, seconds, report, backend) as run:
        if given and has_related(given):
            return _fit_joined(given, settings, recipe, run, announce)
        return _fit_table(given, settings, recipe, run, announce)


def _fit_table(
    given: FitInputs | None,
    settings: Settings,
    recipe: Recipe | None,
    run: Run,
    announce: Callable[[TrainingTable], None],
) -> Model:
    table = read_table(given, settings, recipe, run)
    announce(table)
    searching = before_histories(run, table.panel)
    first = before_quantiles(searching) if settings.quantiles else searching
    if table.is_long:
        first = first.counting_to_its_deadline()
    plan = plan_fit(table, settings, recipe, first)
    untouched = untouched_rows(table, given.joined if given else None, run)
    if plan.is_formula:
        return formula_model(plan, untouched, run)
    if untouched is None:  # Aggregates that the user has named, or that a refit inherits, all stay.
        reference = None
        if reference_seconds(plan, first) is not None:
            reference = reference_glm(plan, first.seed, (first.deadline - first.backend.clock()) / 3)
        result = finish(search(plan.search, first) if plan.search else None, plan, first)
    else:
        result, plan, reference = _search_and_prune(plan, untouched, first)
    result = balanced(result, plan)
    model = with_amounts(build_model(result, plan, run), result, reference)
    model = with_importances(model, plan.table.data.values)
    model = with_close_formula(with_savings(model, plan), result.validation, plan, run)
    if settings.quantiles:
        model = with_quantiles(model, result, plan, searching)
    return with_all_series(model, table.panel, run)


def _search_and_prune(plan: Plan, untouched: np.ndarray, run: Run) -> tuple[Result, Plan, Reference | None]:
    """Search for the ensemble, and drop the aggregates that it does not read.

    The GLM to compare it with can read only those that stay, so it is fitted last, in time that is kept for it.
    """
    glm_seconds = reference_seconds(plan, run)
    found = None
    if plan.search:
        deadline = plan.search.deadline - (glm_seconds or 0.0)
        found = search(replace(plan.search, untouched=untouched, deadline=deadline), run)
    result, plan = without_unused_aggregates(finish(found, plan, run), plan, run)
    if glm_seconds is None or run.stop.requested or not plan.table.data.columns:
        return result, plan, None
    return result, plan, reference_glm(plan, run.seed, max(run.deadline - run.backend.clock(), 2 * glm_seconds))


def _fit_joined(
    given: FitInputs,
    settings: Settings,
    recipe: Recipe | None,
    run: Run,
    announce: Callable[[TrainingTable], None],
) -> Model:
    """Give the table its aggregates of related tables, and then fit it like any other."""
    given, own_settings = joined(given, settings, run)
    assert given.joined
    deadline = run.deadline - min(_CLOSING_SECONDS, _MOST_CLOSING_SHARE * (run.deadline - run.start))
    was_interrupted = run.stop.requested
    if was_interrupted:
        # No learner has been fitted yet, so a few get a moment. Another Ctrl-C ends that too.
        warn("The search for aggregates was interrupted; this is a quick model of those found so far.")
        deadline = min(deadline, run.backend.clock() + _SECONDS_AFTER_A_STOP)
    run.stop.requested = run.stop.has_model = False
    model = _fit_table(given, own_settings, recipe, replace(run, deadline=deadline), announce)
    if was_interrupted and run.journal:
        run.journal.note(finished=False)
    return as_given(model, given.joined, settings)


def _traits(given: FitInputs | None, settings: Settings, recipe: Recipe | None) -> set[Trait]:
    """Return the traits of a fit that can be checked for conflicts before its table is read."""
    traits = traits_of(settings)
    if given and given.validation is not None:
        traits.add(Trait.VALIDATION_DATA)
    if has_related(given):
        traits.add(Trait.RELATED)
        if settings.chunks not in (None, 1):
            traits.add(Trait.CHUNKS)
    if is_formula(settings, recipe):
        traits.add(Trait.FORMULA)
        if settings.chunks not in (None, 1) and settings.vote == "hard":
            traits.add(Trait.HARD_VOTE)
    if settings.series or (settings.horizon and not has_related(given)):
        traits.add(Trait.ASKS_FOR_FORECAST)
    if not holds_out(recipe):
        traits.add(Trait.ONE_TEMPLATE)
    return traits
