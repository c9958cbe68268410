"""The report's section on predictive quality: scores, ROC and calibration curves, and residual plots."""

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
    "mase": "Mean absolute scaled error",
    "r2": "R²",
    "poisson": "Poisson deviance",
    "gamma": "Gamma deviance",
    "tweedie": "Tweedie deviance",
    "average_precision": "Average precision",
    "cost": "Cost a row",
    "pinball": "Pinball loss of the quantiles",
}
_UNIT = np.array([0.0, 1.0])


class Quality:
    def __init__(self, model: Model, summary: Summary, is_new: bool) -> None:
        """`is_new` is true if `summary` describes rows given to the report, and not the fit's held-out rows."""
        self.model, self.summary, self.is_new = model, summary, is_new

    @property
    def scores(self) -> dict[str, tuple[str, float | None, float | None]]:
        """Return for each metric its title, the model's score, and the best constant prediction's score."""
        return {
            name: (_SCORES.get(name, name.replace("below_", "Share under the quantile ")), ours, constant)
            for name, ours, constant in self.summary.scores
        }

    @property
    def _positive_bins(self) -> ProbabilityBins | None:
        """The rows binned by the positive class's probability; None unless the task and the rows are binary."""
        return self.summary.classes[0] if self.model.target.classes == 2 and self.summary.classes else None

    @property
    def positive_share(self) -> float:
        return float(self._positive_bins.shares[:, 1].sum()) if self._positive_bins else 0.0

    @cached_property
    def cuts(self) -> list[Cut]:
        return cuts(self.model, self._positive_bins) if self._positive_bins else []

    @cached_property
    def top(self) -> Cut | None:
        """The threshold that flags about a tenth of the rows, or None unless the positive class is rare."""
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
            recalls = np.append(0, hits / hits[-1])
            precisions = hits / (hits + misses)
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
        """Return the confusion matrix of the commonest classes.

        Each true class has its label and, for each predicted class, a count of rows and their share of the true
        class's rows.
        """
        if self.summary.confused is None or self.summary.confusion is None:
            return []
        return [
            (self._label(code), [(int(count), count / (row.sum() or 1)) for count in row[:-1]])
            for code, row in zip(self.summary.confused, self.summary.confusion, strict=True)
        ]
