"""Scores two models on the same rows, and says whether the new one is clearly worse."""

import math
from typing import Any

import numpy as np
import pandas as pd

from automl.comparing.jackknife import FEWEST_CLUSTERS, periods_of, standard_error
from automl.comparing.paired_rows import PairedRows, Predicted, SharedClasses, scored_rows
from automl.comparing.slices import differing_slices
from automl.model.model import Model
from automl.model.rows import source_name
from automl.notes import warn
from automl.tables.cells import Cells, moments_of
from automl.tables.frames import as_series
from automl.tables.reading import Reading
from automl.tables.target import Target
from automl.validation.metrics import metric_for
from game.dataset import Dataset
from game.errors import InputError
from game.metrics import all_metrics

CLEAR_ERRORS = 2
"""The number of standard errors by which one model must differ from the other to be better or worse."""


def comparison(
    old: Model,
    new: Model,
    table: Any,
    answers: Any,
    readings: tuple[Reading, Reading],
    metric: Any = None,
    groups: Any = None,
) -> dict[str, Any]:
    """Return both models' losses on the table, their paired difference, and the slices where they differ.

    The metric and the weights are the new model's. `readings` says how each model reads the table.
    `groups` is a column's name or a value for each row, and replaces the models' own groups.
    """
    _require_same_target(old, new, by_name=answers is None)
    group_columns = (groups,) if isinstance(groups, str) else _group_columns(new) or _group_columns(old)
    time_column = _time_column(new) or _time_column(old)
    by_old = Predicted.of(old, table, answers, readings[0], (*group_columns, time_column))
    by_new = Predicted.of(new, table, answers, readings[1], (*group_columns, time_column))
    kept = scored_rows(by_old, by_new, new.target.name, table)
    rows = _paired(old, new, by_old, by_new, kept, metric or new.settings.get("metric"))
    if metric is None and new.validated and new.loss_name != rows.metric.loss_name:
        warn(
            f"The scorer of the new model's own loss, {new.loss_name}, is not saved with it, so the models are "
            f"compared by {rows.metric.loss_name}; give metric (--metric) for another."
        )

    clusterings = {}
    if groups is not None and not isinstance(groups, str):
        clusterings["group"] = _codes([as_series(groups, len(by_new.truth), "groups")])[kept]
    elif group_columns and set(group_columns) <= set(by_new.carried):
        clusterings["group"] = _codes([by_new.carried[name] for name in group_columns])[kept]
    elif groups is not None:
        raise InputError(f"{source_name(table)} has no column {groups!r} to take groups from; name another.")
    elif group_columns or new.roles.group:
        warn(
            "The models were fitted with groups that these rows do not name, so the standard error may be too "
            "small; give groups (--group)."
        )
    # Only a model that knows the time column has parsed it.
    timed = by_new.carried if _time_column(new) else by_old.carried
    if time_column in timed:
        clusterings["period"] = periods_of(np.nan_to_num(moments_of(timed[time_column]))[kept])
    if "group" in clusterings and 1 < len(np.unique(clusterings["group"])) < FEWEST_CLUSTERS:
        warn("The rows have very few groups, so the result holds for these groups and may not for others.")

    old_loss, new_loss = rows.losses()
    error, clustered_by = standard_error(rows, clusterings)
    difference = new_loss - old_loss
    if not math.isfinite(difference + error):
        raise InputError(f"{rows.metric.name} is not defined on these rows; give more rows, or another metric.")
    columns = {}
    for model, predicted in ((old, by_old), (new, by_new)):
        for place, values in predicted.values.items():
            column = model.schema.columns[place]
            columns[column.name] = (column, values[kept])
    return {
        "loss_name": rows.metric.loss_name,
        "rows": len(rows),
        "old_loss": old_loss,
        "new_loss": new_loss,
        "difference": difference,
        "standard_error": error,
        "clustered_by": clustered_by,
        "verdict": _verdict(difference, error, old_loss),
        "slices": differing_slices(rows, list(columns.values()), clusterings),
    }


def _verdict(difference: float, error: float, loss: float) -> str:
    # Two copies of one model may differ by rounding, which has almost no spread either.
    if abs(difference) <= max(CLEAR_ERRORS * error, 1e-9 * abs(loss)):
        return "unclear"
    return "worse" if difference > 0 else "better"


def _require_same_target(old: Model, new: Model, by_name: bool) -> None:
    if old.target.task != new.target.task:
        raise InputError(
            f"The old model does {old.target.task}, and the new one {new.target.task}; "
            "compare models of the same task."
        )
    if by_name and old.target.name != new.target.name:
        raise InputError(
            f"The old model predicts {old.target.name!r}, and the new one {new.target.name!r}; "
            "compare models of the same target."
        )


def _group_columns(model: Model) -> tuple[str, ...]:
    """Return the columns whose rows err together: the model's group, or else its series or its entity."""
    schema = model.schema
    if isinstance(model.roles.group, str):
        return (model.roles.group,)
    if schema.timeline and schema.timeline.series:
        return schema.timeline.series
    return tuple(schema.related.keys)[:1] if schema.related else ()


def _time_column(model: Model) -> str:
    schema = model.schema
    if schema.timeline:
        return schema.timeline.column
    if schema.related:
        return schema.related.cutoff or ""
    name = model.settings.get("time_column")
    return name if name in schema.places else ""


def _codes(columns: list[pd.Series]) -> np.ndarray:
    """Return one code for each combination of the columns' values. A row without a value gets its own."""
    places = np.column_stack([Cells.of(column).places for column in columns])
    codes = np.unique(places, axis=0, return_inverse=True)[1].ravel()
    return np.where((places < 0).all(axis=1), -1 - np.arange(len(codes)), codes)


def _paired(
    old: Model, new: Model, by_old: Predicted, by_new: Predicted, kept: np.ndarray, asked: Any
) -> PairedRows:
    """Return the `kept` rows with both models' predictions, for the metric that is `asked` for."""
    truth = by_new.truth[kept]
    weights = by_new.weights[kept]
    classes = SharedClasses.of(old, new) if new.target.classes else None
    if classes:
        truth = classes.truth(by_old.truth[kept], truth)
        _check_classes(truth, classes, new)
    target = _scored_target(new.target, classes, truth, asked) if classes else new.target
    data = Dataset(np.empty((len(kept), 0)), (), truth, target.classes, weights if np.ptp(weights) else None)
    metric = metric_for(asked, new.positive, target, data, new.setup.tweedie_power)
    if metric.name in ("roc_auc", "average_precision") and not np.ptp(truth):
        raise InputError(f"{metric.name} needs rows of two classes, but these have one; give more rows.")

    of_old, of_new = ((each.decisions if metric.of_labels else each.outputs)[kept] for each in (by_old, by_new))
    if classes:
        of_old, of_new = classes.outputs(of_old, of_new, truth)
    if metric.is_scaled and not new.series_scales:
        raise InputError(f"{metric.name} needs a new model that was fitted for it; choose another metric.")
    scales = new.scales_of(by_new.series_names[kept], truth, weights) if metric.is_scaled else None
    return PairedRows(metric, truth, weights, of_old, of_new, scales)


def _scored_target(own: Target, classes: SharedClasses, truth: np.ndarray, asked: Any) -> Target:
    """Return the target for which the metric is made. scikit-learn's scorers have to know every class."""
    width = classes.width(truth)
    if width == own.classes or asked is None or (isinstance(asked, str) and asked in all_metrics()):
        return own
    if callable(asked):
        raise InputError(
            "The old model or the rows have a class that the new model lacks, which your own scorer cannot "
            "be given; name a metric."
        )
    return Target.of(own.name, np.arange(width))


def _check_classes(truth: np.ndarray, classes: SharedClasses, new: Model) -> None:
    unknown = int((truth == classes.count).sum())
    if unknown == len(truth):
        raise InputError(
            f"The rows have none of the models' classes in {new.target.name!r}; "
            f"spell them like {new.target.label_list[0]!r}."
        )
    if unknown:
        warn(f"Rows of a class that neither model has seen count as wrong for both: {unknown:,}.")
