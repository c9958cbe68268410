"""A model's scores on rows whose answers are known."""

import warnings
from pathlib import Path

import numpy as np

from automl.model.model import Model
from automl.model.rows import answers_in, expecting, plain_frames
from automl.tables.files.reader import source_of
from automl.tables.names import named_column
from automl.tables.reading import Reading
from game.errors import InputError
from game.metrics import all_metrics

_REPORTED = {"classification": ("accuracy", "roc_auc", "log_loss"), "regression": ("rmse", "mae", "r2")}


def evaluate(model: Model, path: Path, reading: Reading) -> dict[str, float | None]:
    """The task's usual metrics, and the one that the model was fitted for. None stands for undefined."""
    truth, outputs = _answered(model, path, reading)
    weighed, own = outputs.copy(), slice(model.target.classes or 1)
    weighed[:, own] = model.weighed(outputs[:, own])
    metrics = all_metrics(model.positive)
    names = [*_REPORTED[model.target.task], model.settings.get("metric")]
    scores: dict[str, float | None] = {}
    for metric in (metrics[name] for name in names if name in metrics):
        ranks_one_class = metric.name in ("roc_auc", "average_precision") and not np.ptp(truth)
        if ranks_one_class or truth.min() < metric.least_target:
            scores[metric.name] = None
        else:
            loss = metric.loss(truth, weighed if metric.of_labels else outputs, np.ones(len(truth)))
            scores[metric.name] = 1 - loss if metric.is_score else loss
    return scores


def _answered(model: Model, file: Path, reading: Reading) -> tuple[np.ndarray, np.ndarray]:
    target, path, truths, parts = model.target, source_of(file), [], []
    for batch in plain_frames(model, file, expecting(target, reading)):
        answers = named_column(batch, target.name, path)
        truths.append(answers_in(answers, target))
        parts.append(model.predicted(model.encoded(batch.drop(columns=answers.name), path)))
    truth, outputs = np.concatenate(truths), np.concatenate(parts)
    known = ~np.isnan(truth)
    if not known.any():
        raise InputError(f"{path} has no row with a value for {target.name!r}; give rows with known answers.")
    if not known.all():
        warnings.warn(f"Rows with no value for {target.name!r} are left out: {(~known).sum():,}.", stacklevel=2)
    truth, outputs = truth[known], outputs[known]
    if target.labels is None:
        return truth, outputs
    if (truth < 0).all():
        example = target.labels.tolist()[0]
        raise InputError(
            f"{path} has none of the model's classes in {target.name!r}; spell them like {example!r}."
        )
    if strangers := int((truth < 0).sum()):
        warnings.warn(
            f"Rows of a class that the model has never seen count as wrong: {strangers:,}.", stacklevel=2
        )
        outputs = np.column_stack([outputs, np.zeros(len(outputs))])
    return np.where(truth < 0, target.classes, truth).astype(int), outputs
