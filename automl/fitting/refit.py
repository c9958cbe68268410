"""Refitting: training an existing model's templates on new rows, with the same settings and no search."""

from dataclasses import replace
from typing import Any

from automl.fitting.fit import fit
from automl.fitting.recipe import Recipe
from automl.model.model import Model
from automl.progress import Report
from automl.search.sizing import DEFAULT_FOLDS
from automl.settings import Settings
from automl.tables.inputs import FitInputs
from automl.tables.target_inference import infer_target
from game.errors import InputError


def refit(model: Model, given: FitInputs, settings: Settings, report: Report) -> Model:
    """Return a model with the same templates and ensemble weights, trained on new rows with no time limit."""
    condenser = model.schema.condenser
    if model.schema.related and settings.time_column is None:  # The first fit may have inferred it.
        settings = replace(settings, time_column=model.settings.get("time_column"))
        given = replace(given, time_column=settings.time_column)
    given = replace(
        given,
        like=None if condenser else model.schema,
        condenser=condenser.unscored if condenser else None,
        target_for=lambda answers: infer_target(answers.rename(model.target.name), model.target.task),
        exposure=model.schema.exposure or None,
        numeric_target=not model.target.classes,
        weights=_carried(given.weights, model.roles.weight, "sample_weight (--weight)"),
        groups=_carried(given.groups, model.roles.group, "groups (--group)"),
    )
    demands: dict[str, Any] = {name: model.settings.get(name) for name in ("monotone", "costs", "quantiles")}
    if model.schema.exposure:
        demands |= {
            "exposure": model.schema.exposure,
            "metric": settings.metric or model.settings.get("metric"),
        }
    settings = replace(settings, **demands, run_dir=None, knowledge=None, cv=_splitter(model, settings))
    return fit(given, settings, Recipe(model), report=report)


def _carried(given: Any, role: str | bool, argument: str) -> Any:
    """Return the weights or groups for a refit: those given, or else the column that the first fit used.

    `role` is that column's name, False if the first fit had none, or True if it was given an array of values.
    """
    if given is not None or role is False:
        return given
    if role is True:
        raise InputError(f"The model was fitted with {argument}; give it for these rows too.")
    return role


def _splitter(model: Model, settings: Settings) -> Any:
    if hasattr(settings.cv, "split"):
        return settings.cv
    count = model.folds if model.folds > 1 else DEFAULT_FOLDS
    from sklearn.model_selection import TimeSeriesSplit  # Slow to import.

    return TimeSeriesSplit(count) if model.roles.time_order and settings.time_column is None else count
