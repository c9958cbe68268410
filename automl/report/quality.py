"""How good the predictions are: scores, and the plots of errors."""

from functools import cached_property

import numpy as np

from automl.model.model import Model
from automl.model.summarising import RARE_SHARE
from automl.model.summary import ProbabilityBins, ResidualBins, Summary
from automl.report.charts import Chart, Series
from automl.report.thresholds import Cut, cut_nearest, cuts

_TOP = 0.1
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


class Quality:
    def __init__(self, model: Model, summary: Summary, is_new: bool) -> None:
        """`is_new` says that these are the user's new rows, and not the held-out ones of the fit."""
        self.model, self.summary, self.is_new = model, summary, is_new

    @property
    def scores(self) -> dict[str, tuple[str, float | None, float | None]]:
        """Return each metric's title, with the model's figure and that of the best constant."""
        return {
            name: (_SCORES.get(name, name.replace("below_", "Share under the quantile ")), ours, constant)
            for name, ours, constant in self.summary.scores
        }

    @property
    def _positive_bins(self) -> ProbabilityBins | None:
        """There are none unless the model has two classes, and the rows have both."""
        return self.summary.classes[0] if self.model.target.classes == 2 and self.summary.classes else None

    @property
    def positive_share(self) -> float:
        return float(self._positive_bins.shares[:, 1].sum()) if self._positive_bins else 0.0

    @cached_property
    def cuts(self) -> list[Cut]:
        return cuts(self.model, self._positive_bins) if self._positive_bins else []

    @cached_property
    def top(self) -> Cut | None:
        """If the positive class is rare, this is the cut that flags a tenth of the rows."""
        is_rare = self.positive_share <= RARE_SHARE and "average_precision" in self.scores
        return cut_nearest(_TOP, self.model, self._positive_bins) if self._positive_bins and is_rare else None

    @property
    def charts(self) -> list[Chart]:
        if self.summary.residuals:
            return self._of_numbers(self.summary.residuals)
        return self._of_classes() if self.summary.classes else []

    def _label(self, code: int) -> str:
        return str(np.asarray(self.model.target.labels)[code])

    def _of_classes(self) -> list[Chart]:
        roc, recall, calibration = [], [], []
        for bins in self.summary.classes:
            label = self._label(bins.code)
            # The weight that is flagged as the threshold falls through the bins.
            misses, hits = bins.shares[bins.counts.any(axis=1)][::-1].cumsum(axis=0).T
            recalls, precisions = np.append(0, hits / hits[-1]), hits / (hits + misses)
            roc.append(Series(np.append(0, misses / misses[-1]), recalls, label))
            recall.append(Series(recalls, np.append(precisions[0], precisions), label))
            calibration.append(Series(bins.calibration[0], bins.calibration[1], label, "marked"))
        diagonal = Series(_UNIT, _UNIT, kind="reference")
        reach = _UNIT * max(max(each.x.max(), each.y.max()) for each in calibration)
        floor = Series(_UNIT, np.full(2, self.positive_share), kind="reference")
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

    def _of_numbers(self, bins: ResidualBins) -> list[Chart]:
        predicted, actual = bins.predicted, bins.actual
        outline = Series(bins.edges.repeat(2), np.pad(bins.shares.repeat(2), 1))
        spread = Chart("Spread of the residuals", "Actual less predicted", "Share of rows", [outline])
        if not len(predicted):
            return [spread]
        remark = "" if self.is_new else " Each dot is the centre of five to nine alike rows."
        ends = np.array([predicted.min(), predicted.max()])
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
            spread,
        ]

    @property
    def confusion(self) -> list[tuple[str, list[tuple[int, float]]]]:
        """Return for each of the commonest classes how many of its rows are given to each, and what share."""
        if self.summary.confused is None or self.summary.confusion is None:
            return []
        return [
            (self._label(code), [(int(count), count / (row.sum() or 1)) for count in row[:-1]])
            for code, row in zip(self.summary.confused, self.summary.confusion, strict=True)
        ]
