"""How good the predictions are: scores, and the plots of errors."""

from functools import cached_property

import numpy as np
from sklearn import metrics

from automl.model.evaluation import Evaluation
from automl.report.charts import Chart, Series
from automl.report.thresholds import Cut, cut_at, cuts, threshold_for
from game.centres import clusters_of
from game.dataset import Dataset

_CURVES, _CONFUSED, _BINS, _ROWS_A_BIN = 5, 12, 10, 30
_RARE, _TOP = 0.15, 0.1
_SCORES = {
    "accuracy": "Accuracy",
    "roc_auc": "ROC AUC",
    "log_loss": "Log loss",
    "rmse": "Root mean squared error",
    "mae": "Mean absolute error",
    "r2": "R²",
    "average_precision": "Average precision",
    "cost": "Cost a row",
    "pinball": "Pinball loss of the quantiles",
}
_UNIT = np.array([0.0, 1.0])


def _bins(order: np.ndarray) -> list[np.ndarray]:
    """Return equal bins, with the last halved again and again, since the top scores are those acted on."""
    bins = np.array_split(order, int(np.clip(len(order) // _ROWS_A_BIN, 2, _BINS)))
    while len(bins[-1]) >= 2 * _ROWS_A_BIN:
        bins[-1:] = np.array_split(bins[-1], 2)
    return bins


class Quality:
    def __init__(self, evaluation: Evaluation, is_new: bool) -> None:
        """`is_new` says that these are the user's new rows, and not the held-out ones of the fit."""
        self.evaluation, self.model, self.is_new = evaluation, evaluation.model, is_new
        truth, weights = evaluation.truth, evaluation.weights
        known = truth < (self.model.target.classes or np.inf)  # An unknown class has no curve.
        self.truth, self.outputs = truth[known], evaluation.outputs[known]
        self.weights = np.ones(len(self.truth)) if weights is None else weights[known]

    @property
    def scores(self) -> dict[str, tuple[str, float | None, float | None]]:
        """Return each metric's title, with the model's figure and that of the best constant."""
        scores, baselines = self.evaluation.scores, self.evaluation.baselines
        titles = {
            name: _SCORES.get(name, name.replace("below_", "Share under the quantile ")) for name in scores
        }
        found = {name: (titles[name], score, baselines[name]) for name, score in scores.items()}
        if not self.top:
            return found
        hits, chances = self.truth == self.model.positive, self.outputs[:, self.model.positive]
        precision = float(metrics.average_precision_score(hits, chances, sample_weight=self.weights))
        return {"average_precision": (_SCORES["average_precision"], precision, self.positive_share)} | found

    @property
    def positive_share(self) -> float:
        return float(np.average(self.truth == self.model.positive, weights=self.weights))

    @cached_property
    def cuts(self) -> list[Cut]:
        has_both = self.model.target.classes == 2 and len(self.truth) and np.ptp(self.truth)
        return cuts(self.model, self.truth, self.outputs, self.weights) if has_both else []

    @cached_property
    def top(self) -> Cut | None:
        """If the positive class is rare, this is the cut that flags a tenth of the rows."""
        if not self.cuts or self.positive_share > _RARE:
            return None
        threshold = threshold_for(_TOP, self.outputs[:, self.model.positive], self.weights)
        return cut_at(threshold, self.model, self.truth, self.outputs, self.weights)

    @property
    def charts(self) -> list[Chart]:
        return self._of_classes() if self.model.target.classes else self._of_numbers()

    def _commonest(self, count: int) -> list[int]:
        counts = np.bincount(self.truth)
        return sorted(code for code in np.argsort(-counts, kind="stable")[:count].tolist() if counts[code])

    def _label(self, code: int) -> str:
        return str(np.asarray(self.model.target.labels)[code])

    def _of_classes(self) -> list[Chart]:
        target, roc, recall, calibration = self.model.target, [], [], []
        if not np.ptp(self.truth):
            return []
        positive = self.model.positive
        for code in [positive] if target.classes == 2 else self._commonest(_CURVES):
            hits, chances, label = self.truth == code, self.outputs[:, code], self._label(code)
            false_rates, true_rates, _ = metrics.roc_curve(hits, chances, sample_weight=self.weights)
            roc.append(Series(false_rates, true_rates, label))
            precisions, recalls, _ = metrics.precision_recall_curve(hits, chances, sample_weight=self.weights)
            recall.append(Series(recalls, precisions, label))
            bins = _bins(np.argsort(chances))
            said, seen = (
                np.array([np.average(of[each], weights=self.weights[each]) for each in bins])
                for of in (chances, hits)
            )
            calibration.append(Series(said, seen, label, "marked"))
        diagonal = Series(_UNIT, _UNIT, kind="reference")
        reach = _UNIT * max(max(each.x.max(), each.y.max()) for each in calibration)
        floor = Series(
            _UNIT, np.full(2, np.average(hits, weights=self.weights) * (target.classes == 2)), kind="reference"
        )
        return [
            Chart(
                "ROC", "False positive rate", "True positive rate", [*roc, diagonal], "Chance is the diagonal."
            ),
            Chart("Precision and recall", "Recall", "Precision", [*recall, floor], "Higher is better."),
            Chart(
                "Calibration",
                "Predicted probability",
                "Observed share",
                [*calibration, Series(reach, reach, kind="reference")],
                "On the diagonal, probabilities mean what they say. The highest scores have the smallest bins.",
            ),
        ]

    def _dots(self) -> np.ndarray:
        """Return the dots' predictions and answers. Held-out rows are training rows, so centres stand in."""
        points, rng = np.column_stack([self.outputs[:, 0], self.truth]), np.random.default_rng(0)
        if self.is_new:
            return points.T
        clusters = clusters_of(points, Dataset(points[:, :0], (), self.truth), rng)
        return (clusters.centres(points, rng) if clusters else points[:0]).T

    def _of_numbers(self) -> list[Chart]:
        guesses, errors = self.outputs[:, 0], self.truth - self.outputs[:, 0]
        predicted, actual = self._dots()
        remark = "" if self.is_new else " Each dot is the centre of five to nine alike rows."
        ends = np.array([guesses.min(), guesses.max()])
        counts, edges = np.histogram(errors, 30, weights=self.weights / self.weights.sum())
        outline = Series(edges.repeat(2), np.pad(counts.repeat(2), 1))
        return [
            Chart(
                "Actual against predicted",
                "Predicted",
                "Actual",
                [Series(predicted, actual, kind="dots"), Series(ends, ends, kind="reference")],
                "A perfect model lies on the line." + remark,
            ),
            Chart(
                "Residuals",
                "Predicted",
                "Actual less predicted",
                [Series(predicted, actual - predicted, kind="dots"), Series(ends, 0 * ends, kind="reference")],
                "A pattern here is something that the model has missed." + remark,
            ),
            Chart("Spread of the residuals", "Actual less predicted", "Share of rows", [outline]),
        ]

    @property
    def confusion(self) -> list[tuple[str, list[tuple[int, float]]]]:
        """Return for each of the commonest classes how many of its rows are given to each, and what share."""
        if not self.model.target.classes:
            return []
        codes = [0, 1] if self.model.target.classes == 2 else self._commonest(_CONFUSED)
        guesses = self.model.weighed(self.outputs).argmax(axis=1)
        counts = [
            np.bincount(guesses[self.truth == code], minlength=self.model.target.classes) for code in codes
        ]
        return [
            (self._label(code), [(int(row[other]), row[other] / (row.sum() or 1)) for other in codes])
            for code, row in zip(codes, counts, strict=True)
        ]
