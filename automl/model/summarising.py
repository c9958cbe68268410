"""Summarises held-out predictions for the report, so that a saved model need not hold any single row."""

from dataclasses import replace

import numpy as np

from automl.model.evaluation import Evaluation
from automl.model.model import Model
from automl.model.summary import ProbabilityBins, ResidualBins, Summary
from game.anonymity import LEAST_ROWS
from game.dataset import Dataset
from game.metrics import all_metrics

_MOST_CURVES = 5
_MOST_CONFUSED = 12
RARE_SHARE = 0.15
"""A positive class under this share of the rows is also scored by average precision."""


def summarised(evaluation: Evaluation, shows_rows: bool) -> Summary:
    """Return the scores of an evaluation, with binned data for the report's charts.

    `shows_rows` allows points and bins of single rows. It is for rows that the user has given to a report.
    """
    model = evaluation.model
    scores = tuple((name, ours, evaluation.baselines[name]) for name, ours in evaluation.scores.items())
    summary = Summary(len(evaluation.truth), evaluation.weights is not None, scores, model.threshold)
    is_known = evaluation.truth < (model.target.classes or np.inf)  # An unknown class has no curve.
    truth, outputs = evaluation.truth[is_known], evaluation.outputs[is_known]
    weights = None if evaluation.weights is None else evaluation.weights[is_known]
    data = Dataset(np.empty((len(truth), 0)), (), truth, model.target.classes, weights)
    if not data.classes:
        return replace(summary, residuals=ResidualBins.of(data, outputs[:, 0], shows_rows))

    is_binary = data.classes == 2
    confused = np.arange(2) if is_binary else _commonest(truth, _MOST_CONFUSED)
    decided = model.weighed(outputs).argmax(axis=1)
    summary = replace(summary, confused=confused, confusion=_confusion(confused, truth, decided))
    if not np.ptp(truth):
        return summary
    codes = [model.positive] if is_binary else _commonest(truth, _MOST_CURVES).tolist()
    least_rows = 1 if shows_rows else LEAST_ROWS
    bins = [ProbabilityBins.of(code, data, outputs[:, code], model.threshold, least_rows) for code in codes]
    share = float(np.average(truth == model.positive, weights=weights))
    if is_binary and share <= RARE_SHARE:
        precision = 1 - all_metrics(model.positive)["average_precision"].loss(truth, outputs, data.row_weights)
        others = (each for each in scores if each[0] != "average_precision")
        scores = (("average_precision", precision, share), *others)
    return replace(summary, scores=scores, classes=tuple(bins))


def held_out_summary(model: Model) -> Summary | None:
    """Return the summary of the fit's held-out predictions, under the model's present threshold."""
    if held := model.held_out:
        weights = held.weights if np.ptp(held.weights) else None
        evaluation = Evaluation(model, held.target, held.outputs, weights, exposure=held.exposure)
        return summarised(evaluation, shows_rows=False)
    if model.summary and model.summary.classes and model.summary.threshold != model.threshold:
        return _at_another_threshold(model.summary, model)
    return model.summary


def target_spread(model: Model) -> float | None:
    """Return the standard deviation of a numeric target on the held-out rows, if there were any."""
    if model.held_out:
        return float(model.held_out.target.std())
    return model.summary.score("rmse")[1] if model.summary else None


def without_rows(model: Model) -> Model:
    """Return the model without its held-out targets, weights and predictions, and with their summary."""
    return replace(model, summary=held_out_summary(model), held_out=None, out_of_fold=None, training_rows=None)


def _commonest(codes: np.ndarray, most: int) -> np.ndarray:
    counts = np.bincount(codes)
    commonest = np.argsort(-counts, kind="stable")[:most]
    return np.sort(commonest[counts[commonest] > 0])


def _confusion(codes: np.ndarray, truth: np.ndarray, decided: np.ndarray) -> np.ndarray:
    counts = (truth == codes[:, None]).astype(int) @ (decided == codes[:, None]).T
    return np.column_stack([counts, (truth == codes[:, None]).sum(axis=1) - counts.sum(axis=1)])


def _at_another_threshold(summary: Summary, model: Model) -> Summary:
    """Return a binary summary with its decision scores and confusion matrix at the model's new threshold.

    They are recomputed from the probability bins, which is exact except in the bin that the threshold cuts.
    """
    [bins] = summary.classes
    positive = model.positive
    assert model.threshold is not None
    codes = np.array([1 - positive, positive])
    decided = codes[bins.above(model.threshold).astype(int)].repeat(2)
    truth = np.tile(codes, len(bins.counts))
    shares = bins.shares.ravel()
    probabilities = np.column_stack([1 - bins.middles, bins.middles])[:, codes].repeat(2, axis=0)
    evaluation = Evaluation(model, truth, probabilities, shares)
    scores = tuple(
        (name, evaluation.scores[name] if name in evaluation.decision_scores else ours, constant)
        for name, ours, constant in summary.scores
    )
    confusion = np.zeros((2, 3), dtype=int)
    np.add.at(confusion, (truth, decided), bins.counts.ravel())
    return replace(summary, scores=scores, threshold=model.threshold, confusion=confusion)
