"""The report's section on counts and amounts: deviance, the Lorenz curve, lift, and actual against expected."""

from dataclasses import dataclass

import numpy as np

from automl.model.amounts import (
    AmountScores,
    AmountSummary,
    Outcomes,
    lorenz_curve,
    main_factors,
    reported_deviance,
)
from automl.model.model import Model
from automl.model.rows import Rows
from automl.model.slices import readable_name
from automl.report.charts import Chart, Series
from game.losses import TweedieDeviance

_CLEAR_GAP = 3
"""A bin is marked if its actual total is this many standard errors from the expected one."""
_MOST_RATIO = 1000
"""Two deviances are compared up to this ratio. On rows with equal targets, a constant's is next to zero."""


@dataclass(frozen=True)
class Bin:
    """One line of a comparison. The lengths are percentages of the longest in their column."""

    label: str
    share: float
    actual: float
    expected: float
    is_off: bool
    share_length: float
    actual_length: float
    expected_length: float


@dataclass(frozen=True)
class Comparison:
    """Actual against expected rates, in bins with their shares of the exposure."""

    title: str
    bins: list[Bin]


@dataclass(frozen=True)
class Amounts:
    model: Model
    summary: AmountSummary
    is_new: bool
    """Whether the summary describes rows given to the report, and not the fit's held-out rows."""

    @property
    def deviance_name(self) -> str:
        name = TweedieDeviance(self.summary.power).name
        if name == "tweedie":
            return f"Tweedie deviance (power {self.summary.power:g})"
        return "Poisson deviance" if name == "poisson" else "gamma deviance"

    @property
    def predictors(self) -> dict[str, AmountScores]:
        summary = self.summary
        constant = "A constant rate" if self.model.schema.exposure else "A constant"
        named = {"This model": summary.ours, "A GLM": summary.glm, constant: summary.constant}
        return {name: scores for name, scores in named.items() if scores}

    def saving(self, ours: AmountScores, theirs: AmountScores) -> float | None:
        """Return the share of one predictor's deviance that another saves, if it has any to speak of."""
        if ours.deviance is None or not theirs.deviance or ours.deviance > _MOST_RATIO * theirs.deviance:
            return None
        return 1 - ours.deviance / theirs.deviance

    def balance(self, scores: AmountScores) -> float | None:
        return scores.total / self.summary.actual if self.summary.actual else None

    @property
    def total_error(self) -> float | None:
        """The standard error of the actual total, as a share of it."""
        summary = self.summary
        return (summary.dispersion * summary.ours.total) ** 0.5 / summary.actual if summary.actual else None

    @property
    def lorenz(self) -> Chart | None:
        summary = self.summary
        if summary.ours.gini is None or summary.ours.curve.shape[1] < 2:
            return None
        curves = []
        for name, scores in (("this model", summary.ours), ("a GLM", summary.glm)):
            if scores:
                exposure, actual = lorenz_curve(scores.curve)
                curves.append(Series(exposure, actual, f"{name}, Gini {scores.gini:.3f}"))
        diagonal = Series(np.arange(2.0), np.arange(2.0), kind="reference")
        return Chart(
            "Gini (Lorenz) curve",
            f"Share of the {'exposure' if self.model.schema.exposure else 'rows'}, lowest risk first",
            "Share of the actual total",
            [*curves, diagonal],
            "The further the curve sags below the diagonal, the better the model tells low risks from high.",
            legend="",
        )

    @property
    def lift(self) -> Comparison:
        deciles = self.summary.deciles
        # A bin spans several deciles where many rows share a rate, or where claims are few.
        ends = np.round(10 * deciles[0].cumsum() / deciles[0].sum()).astype(int).tolist()
        firsts = [min(end + 1, 10) for end in [0, *ends[:-1]]]
        spans = zip(firsts, ends, strict=True)
        labels = [f"{first} to {last}" if first < last else str(first) for first, last in spans]
        return self._comparison("Lift by decile", labels, deciles)

    @property
    def factors(self) -> list[Comparison]:
        return [
            self._comparison(
                readable_name(self.model.schema.columns[factor.place]), list(factor.labels), factor.sums
            )
            for factor in self.summary.factors
        ]

    def _comparison(self, title: str, labels: list[str], sums: np.ndarray) -> Comparison:
        exposure, actual, expected = sums
        is_off = np.square(actual - expected) > _CLEAR_GAP**2 * self.summary.dispersion * np.fmax(
            actual, expected
        )
        rates = sums[1:] / exposure
        rate_lengths = (100 * rates / (rates.max() or 1)).round(1)
        share_lengths = (100 * exposure / exposure.max()).round(1)
        columns = exposure / self.summary.exposure, *rates, is_off, share_lengths, *rate_lengths
        lines = zip(labels, *(column.tolist() for column in columns), strict=True)
        return Comparison(title, [Bin(*line) for line in lines])


class AmountCollector:
    """Keeps, of each batch of new rows, what their summary needs: the outcomes, and a few columns."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._places: list[int] | None = None
        self._parts: list[np.ndarray] = []

    def add(self, batch: Rows) -> None:
        model = self._model
        if batch.truth is None or not model.setup.deviance:
            return
        rows = batch.take(np.flatnonzero(~np.isnan(batch.truth) & (batch.row_weights > 0)))
        if rows.truth is None or not len(rows):
            return
        exposure = rows.values[:, model.schema.exposure_place] if model.schema.exposure else None
        outcomes = Outcomes.of(rows.truth, model.predicted(rows.values)[:, 0], exposure, rows.weights)
        if self._places is None:
            self._places = main_factors(model.schema, rows.values, outcomes)
        of_glm = outcomes.expected
        if model.glm:
            of_glm = model.glm.predict(model.bounds.inputs(rows.values) if model.bounds else rows.values)[:, 0]
        kept = outcomes.actual, outcomes.expected, outcomes.exposure, outcomes.weights, of_glm
        self._parts.append(np.vstack([*kept, rows.values[:, self._places].T]))

    def section(self) -> Amounts | None:
        """Return the section on the rows that were added, or else on the fit's held-out rows."""
        model = self._model
        if self._places is None:
            return Amounts(model, model.amounts, is_new=False) if model.amounts else None
        actual, expected, exposure, weights, of_glm, *values = np.hstack(self._parts)
        loss = reported_deviance(model.settings.get("metric"), model.setup.tweedie_power, actual)
        summary = AmountSummary.of(
            Outcomes(actual, expected, exposure, weights, shows_rows=True),
            loss,
            of_glm if model.glm else None,
            model.schema,
            dict(zip(self._places, values, strict=True)),
        )
        return Amounts(model, summary, is_new=True)
