"""The whole of a fit, from the user's table and settings to a model."""

import math
import time
from collections.abc import Callable

from automl.combinations import Trait, refuse_conflicts, traits_of
from automl.execution.backend import Backend
from automl.fitting.balancing import balanced
from automl.fitting.building import build_model
from automl.fitting.checking import checked
from automl.fitting.finishing import finish
from automl.fitting.plan import plan_fit
from automl.fitting.quantiles import before_quantiles, with_quantiles
from automl.fitting.reading import TrainingTable, read_table
from automl.fitting.recipe import Recipe, holds_out
from automl.fitting.reference import reference_glm, with_amounts
from automl.fitting.run import opened_run
from automl.model.model import Model
from automl.progress import Report
from automl.search.run import search
from automl.settings import Settings
from automl.tables.inputs import FitInputs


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
    cells = given.cells if given else 0
    seconds = math.inf if recipe else settings.seconds

    settings = checked(settings)
    refuse_conflicts(_traits(given, settings, recipe))
    with opened_run(settings, cells, start, seconds, report, backend) as run:
        table = read_table(given, settings, recipe, run)
        announce(table)
        first = before_quantiles(run) if settings.quantiles else run
        plan = plan_fit(table, settings, recipe, first)
        reference = reference_glm(plan, first)
        found = search(plan.search, first) if plan.search else None
        result = balanced(finish(found, plan, first), plan)
        model = with_amounts(build_model(result, plan, run), result, reference)
        return with_quantiles(model, result, plan, run) if settings.quantiles else model


def _traits(given: FitInputs | None, settings: Settings, recipe: Recipe | None) -> set[Trait]:
    """Return the traits of a fit that can be checked for conflicts before its table is read."""
    traits = traits_of(settings)
    if given and given.validation is not None:
        traits.add(Trait.VALIDATION_DATA)
    if not holds_out(recipe):
        traits.add(Trait.ONE_TEMPLATE)
    return traits
