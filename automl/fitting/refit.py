"""A model's templates fitted on new rows, in the way that the model was made."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import TimeSeriesSplit

from automl.fitting.fit import fit_model
from automl.fitting.settings import Settings
from automl.model.model import Model
from automl.search.budget import DEFAULT_FOLDS
from automl.search.run import Report
from automl.tables.given import Given
from automl.tables.target import Target, infer_target
from game.errors import InputError


def refit_model(model: Model, given: Given, settings: Settings, report: Report) -> Model:
    """The same templates and weights on new rows, however long that takes."""
    labels, roles = model.target.labels, model.roles
    positive = labels.tolist()[model.positive] if labels is not None and len(labels) == 2 else None

    def target_for(answers: pd.Series) -> Target:
        return infer_target(answers.rename(model.target.name), model.target.task)

    refitted = fit_model(
        replace(
            given,
            like=model.schema,
            numeric_target=labels is None,
            weights=_carried(given.weights, roles.weight, "sample_weight (--weight)"),
            groups=_carried(given.groups, roles.group, "groups (--group)"),
        ),
        target_for,
        replace(settings, run_dir=None, cv=_splitter(model, settings)),
        time.monotonic(),
        report,
        validates=model.validated,
        members=model.members,
        positive=positive,
    )
    setup = replace(refitted.setup, settings=model.settings, roles=replace(refitted.roles, ignore=roles.ignore))
    # No file holds a scorer, so after loading nothing could tune the decision again.
    if model.setup.decision_is_given or refitted.loss_name != model.loss_name:
        decision = _decision(model, refitted.target)
        setup = replace(setup, decision=decision, decision_is_given=decision is not None)
    return replace(refitted, setup=setup)


def _carried(given: Any, role: str | bool, argument: str) -> Any:
    if given is not None or role is False:
        return given
    if role is True:
        raise InputError(f"The model was fitted with {argument}; give it for these rows too.")
    return role


def _splitter(model: Model, settings: Settings) -> Any:
    if hasattr(settings.cv, "split"):
        return settings.cv
    count = model.folds if model.folds > 1 else DEFAULT_FOLDS
    return TimeSeriesSplit(count) if model.roles.time_order and settings.time_column is None else count


def _decision(model: Model, target: Target) -> np.ndarray | None:
    """The model's factors in the order of the new classes. A class that it did not know gets their mean."""
    if model.decision is None or model.target.labels is None or target.labels is None:
        return None
    codes = model.target.encode(pd.Series(target.labels)).astype(int)
    return np.append(model.decision, model.decision.mean())[codes]
