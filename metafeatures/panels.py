"""What the knowledge base knows about forecasting, and the portfolio that it gives a new panel."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from game.dataset import Dataset
from game.fitted.series import SeriesIndex

_TREES = "rounds=150, rate=0.08, bins=63, columns=0.3"
_MANY_TREES = "rounds=250, rate=0.12, bins=63, columns=0.25"
"""Under absolute error a tree takes a small step, so regular series such as hourly ones need more of them."""
_NETWORK = "width=64, epochs=15, scaling=plain"
_STEADY_NETWORK = f"{_NETWORK}, dropout=0.3, noise=0.2, decay=0.5"
BASELINE = "Naive(level=mean)"
"""The forecast against which the others' errors are measured. It plays the part of a constant model."""
FORECAST_POOL = (
    "Theta",
    "Theta(season=second)",
    "Smoothing",
    "Smoothing(season=second)",
    "Seasons",
    "Intermittent",
    "Naive(level=last)",
    "Naive(level=seasonal)",
    "Naive(level=seasonal, drift=1)",
    "Relative(level=last, trend=true){Constant}",
    "Relative(level=seasonal, trend=true){GLM(alpha=30, scaling=robust)}",
    "Robust{Windows(examples=12000, emphasis=0){GLM(alpha=100)}}",
    "Robust{Windows(log=true, examples=12000, emphasis=0){GLM(alpha=30)}}",
    "Robust{Windows(scale=size, baseline=last, examples=12000, half_life=0.25, emphasis=0){GLM(alpha=1000)}}",
    "Windows(log=true, examples=12000, emphasis=0.2){GLM(alpha=200)}",
    "Ratios(examples=12000, emphasis=0.3){GLM(alpha=100, family=poisson)}",
    f"Robust{{Windows(stop_on=periods, emphasis=0){{NN({_STEADY_NETWORK})}}}}",
    f"Robust{{Windows(log=true, emphasis=0){{NN({_NETWORK}, noise=0.1)}}}}",
    f"Robust{{Windows(emphasis=0){{NN({_NETWORK}, rate=0.01, dropout=0)}}}}",
    f"Windows(scale=size, baseline=mean, half_life=1, emphasis=0.5){{NN({_STEADY_NETWORK})}}",
    f"Windows(log=true, emphasis=0.2){{GBM({_TREES})}}",
    f"Robust{{Windows(stop_on=periods, emphasis=0){{GBM({_TREES}, extra_trees=true)}}}}",
    f"Robust{{Windows(log=true, emphasis=0){{GBM({_MANY_TREES})}}}}",
    f"Robust{{Windows(scale=size, baseline=seasonal, emphasis=0){{GBM({_MANY_TREES})}}}}",
    f"Ratios(emphasis=0.5){{GBM({_TREES}, loss=poisson)}}",
)
"""The candidates for the portfolio of a table of series. Their order here means nothing.

The `Robust` ones learn from all series alike. The others predict means, which skewed demand needs under RMSE.
"""
_WIDTHS = np.array([4.0, 2.5, 1.0, 0.4])
"""The bandwidths of the kernel on a panel's `place`. They are wide, since few panels are known."""
_LEAST_WEIGHT = 0.1
_OTHER_LOSS = 0.3
"""The factor on the weight of what was measured under the kind of loss that the new table does not have."""
_SECONDS_AROUND_A_FIT = 0.15
"""What a fit costs in any case, for scoring, storing and selecting it. A trivial rule must still earn that."""
_THRIFT = 0.6
"""The exponent on a template's cost when its gain is divided by that cost."""
_MERIT_POWER = 4
"""A member's weight in a mean of forecasts is its squared error to the minus this power."""
_LEAST_ERROR = 1e-12
_MOST_ROWS_A_POINT = 1.5


class PanelTraits(NamedTuple):
    series: int
    periods: float
    """The median length of a series."""
    has_inputs: bool
    """Whether there are columns beside the time and those that name the series."""
    share_of_zeros: float
    rows_a_point: float

    @staticmethod
    def of(data: Dataset) -> "PanelTraits":
        assert data.calendar and data.time_place is not None
        _, panel = SeriesIndex(data.calendar, data.time_place, tuple(data.series_places)).over(data)
        time = data.columns[data.time_place]
        return PanelTraits(
            len(panel.last_periods) - 1,
            float(np.median(panel.ages(panel.latest())[:-1])),
            any(
                not (each is time or each.names_series or (each.source and each.source == time.source))
                for each in data.columns
            ),
            float(np.mean(data.target == 0)),
            len(data) / max(1, int(panel.targets.is_known[:-1].sum())),
        )

    @property
    def has_events(self) -> bool:
        """Whether the rows are single events, several to a period, which differ by more than their series."""
        return self.rows_a_point > _MOST_ROWS_A_POINT

    @property
    def place(self) -> list[float]:
        """The coordinates in which panels are compared."""
        return [np.log(self.series), np.log(self.periods), self.has_inputs, self.share_of_zeros]


@dataclass(frozen=True, eq=False)
class PanelExperience:
    """How the pool's templates forecast the last horizon of one known panel. It holds none of its rows."""

    name: str
    family: str
    traits: PanelTraits
    seconds: np.ndarray
    """The seconds of each template's fit, or NaN if it did not suit the panel."""
    products: np.ndarray
    """The mean products of the errors of the `BASELINE` and the templates.

    The first axis is the loss, absolute and then squared, and the second is one half of the rows or the other.
    """


def forecast_portfolio(
    panels: Sequence[PanelExperience],
    pool: Sequence[str],
    traits: PanelTraits,
    is_absolute: bool,
    allows: Callable[[str], bool],
) -> list[str]:
    """Return the forecasting templates to try, best first, among those that `allows` accepts.

    Each is the one that adds most, for its cost, to the ensembles of the panels that are like this one.
    """
    families = Counter(each.family for each in panels)
    products, seconds, weights = [], [], []
    for panel in panels:
        distance = np.square((np.array(panel.traits.place) - traits.place) / _WIDTHS).sum()
        weight = (_LEAST_WEIGHT + np.exp(-distance / 2)) / families[panel.family] ** 0.5
        for halves, suits in zip(panel.products, (is_absolute, not is_absolute), strict=True):
            products.append(halves.mean(axis=0)[1:, 1:])  # Both halves count, and the baseline is no member.
            seconds.append(panel.seconds + _SECONDS_AROUND_A_FIT)
            weights.append(weight if suits else _OTHER_LOSS * weight)
    allowed = [place for place, text in enumerate(pool) if allows(text)]
    similarity = np.array(weights) / sum(weights)
    return [pool[place] for place in _greedy_order(np.array(products), np.array(seconds), similarity, allowed)]


def _greedy_order(
    products: np.ndarray, seconds: np.ndarray, similarity: np.ndarray, allowed: list[int]
) -> list[int]:
    """Return the `allowed` templates in the order in which they most improve a mean for their cost.

    The arrays have an entry for each known panel and loss. A member's weight in the mean depends only on its
    own error. That is close to how a search combines forecasts, and weights that were fitted to one horizon
    would order all but the first few templates by noise.
    """
    is_measured = ~np.isnan(seconds)
    errors = np.maximum(np.diagonal(products, axis1=1, axis2=2), _LEAST_ERROR)
    merits = (errors.min(axis=1, keepdims=True) / errors) ** _MERIT_POWER
    merits = np.maximum(merits * is_measured, _LEAST_ERROR)
    costs = np.nansum(seconds, axis=0) / np.maximum(is_measured.sum(axis=0), 1)
    prices = np.maximum(costs, _SECONDS_AROUND_A_FIT) ** _THRIFT

    order: list[int] = []
    left = list(allowed)
    members = np.zeros_like(merits)
    log_errors = np.zeros(len(products))  # Errors are relative to the baseline's.
    while left:
        # The axes are the panel, the template that joins, and the members of that mean.
        shares = members[:, None] + np.eye(len(prices))[left] * merits[:, None]
        shares /= shares.sum(axis=2, keepdims=True)
        with_each = np.log(np.maximum(((shares @ products) * shares).sum(axis=2), _LEAST_ERROR))
        gains = similarity @ (log_errors[:, None] - with_each)
        best = int(np.where(gains > 0, gains / prices[left], gains * prices[left]).argmax())
        order.append(left.pop(best))
        members[:, order[-1]] = merits[:, order[-1]]
        log_errors = with_each[:, best]
    return order
