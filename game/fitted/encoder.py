"""Encodes raw columns as a float32 matrix with no missing values, without using the target.

Numbers are encoded in one of these styles, each with a flag where values were missing:

- `plain`: standardised, so that a rule which is linear in the raw columns stays linear.
- `robust`: scaled without regard to the tails, which are then squashed.
- `quantile`: mapped through their ranks to a normal distribution.

With `bins`, each number also gets a ramp per quantile bin: a piecewise-linear encoding.
A sentinel value, such as 999999999, gets a flag of its own, and is replaced by the nearest real value.
"""

from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np

from game.anonymity import LEAST_SEEN
from game.extremes import column_extremes, reduced_columns
from game.fitted.base import form
from game.fitted.sentinels import Sentinel, find_sentinels, measured_range
from game.program.operations import constant, fill, guarded, in_blocks, interpolate, joined

_SAMPLE_ROWS = 20_000
_MOST_RAMPS = 512
_MOST_ONE_HOT = 1024
_WIDEST_SCALE = 1000
"""The cap on a column's scale, as a multiple of the range of the densest quarter of its values.

Without it, a distant cluster of values would squeeze all the others together.
"""
_KNOT_SCORES = np.linspace(-2.5, 2.5, 21)
_KNOT_QUANTILES = np.array([NormalDist().cdf(score) for score in _KNOT_SCORES])


@form("encoder")
class Encoder:
    """A fitted step that scales numbers, flags missing and sentinel values, and one-hot encodes categories."""

    numbers: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    squashes: bool
    knots: tuple[np.ndarray, ...]
    """The interpolation points of each number column in the `quantile` style; empty in other styles.

    The first row of each array has scaled values, and the second has the normal scores to which they map.
    """
    flagged: np.ndarray
    ramp_numbers: np.ndarray
    ramp_middles: np.ndarray
    ramp_widths: np.ndarray
    categories: np.ndarray
    slots: tuple[np.ndarray, ...]
    """For each categorical column, the index of the one-hot column of each value, or -1 if it has none.

    The first entry is for a missing value, and the category codes follow.
    """
    one_hot_width: int
    sentinels: tuple[Sentinel, ...]
    keeps_order: bool = False
    """Whether no rounding may put two values in the wrong order, as a monotone model needs."""

    @cached_property
    def _ends(self) -> list[int]:
        """Return where the numbers, flags, ramps, one-hot columns and sentinels' flags end."""
        sizes = [len(self.numbers), len(self.flagged), len(self.ramp_numbers), self.one_hot_width]
        return np.cumsum([*sizes, len(self.sentinel_tests)]).tolist()

    @property
    def width(self) -> int:
        return max(1, self._ends[-1])

    @cached_property
    def sentinel_tests(self) -> list[tuple[int, int, float]]:
        """The test behind each sentinel flag, as (raw column, side, limit).

        The flag is set for values above the limit if the side is 1, and below it if the side is -1.
        """
        return [
            (int(self.numbers[at]), side, limit) for at, side, limit, _ in self.sentinels if limit is not None
        ]

    @cached_property
    def reach(self) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper limits to which each scaled number column is clipped, to remove
        sentinel values.
        """
        low, high = measured_range(self.sentinels, len(self.numbers))
        return _scaled(low, self.centre, self.scale), _scaled(high, self.centre, self.scale)

    @cached_property
    def one_hot_codes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return for each one-hot column the raw column and the code that it tests for; -1 is missing."""
        pairs = sorted(
            (slots[place], column, place - 1)
            for column, slots in zip(self.categories, self.slots, strict=True)
            for place in np.flatnonzero(slots >= 0)
        )
        _, columns, codes = np.array(pairs, dtype=int).reshape(-1, 3).T
        return columns, codes

    @cached_property
    def sources(self) -> np.ndarray:
        """The raw column from which each encoded column is computed."""
        of_sentinels = [column for column, _, _ in self.sentinel_tests]
        parts = self.numbers, self.flagged, self.numbers[self.ramp_numbers], self.one_hot_codes[0], of_sentinels
        return np.concatenate(parts).astype(int)

    def directions(self, of_columns: np.ndarray) -> np.ndarray:
        """Return the monotone constraint (1, -1 or 0) of each encoded column, given those of the raw columns.

        Missing-value flags and one-hot columns are unconstrained.
        """
        own, flags = of_columns[self.numbers], [of_columns[at] * side for at, side, _ in self.sentinel_tests]
        parts = own, np.zeros(len(self.flagged)), own[self.ramp_numbers], np.zeros(self.one_hot_width), flags
        return np.pad(np.concatenate(parts).astype(int), (0, self.width - self._ends[-1]))

    def transform(self, values: np.ndarray) -> np.ndarray:
        return in_blocks(self._encoded, values, self.width // 2)

    def squashed(self, scaled: Any) -> Any:
        """Return scaled numbers with their tails drawn in towards ±3, if this encoder does that."""
        if not self.squashes:
            return scaled
        if self.keeps_order:  # In float32, the curve's flat tails go up and down in the last bit.
            scaled = scaled.astype(float)
        return scaled / np.sqrt(1 + np.square(scaled / 3))

    def _encoded(self, values: np.ndarray) -> np.ndarray:
        scaled = _scaled(values[:, self.numbers], self.centre, self.scale)
        if self.sentinels:
            scaled = np.clip(scaled, *self.reach)
        parts = [interpolate(scaled, self.knots) if self.knots else self.squashed(scaled)]
        parts.append(np.isnan(values[:, self.flagged]))
        if len(self.ramp_numbers):
            heights = scaled[:, self.ramp_numbers] - self.ramp_middles
            heights /= self.ramp_widths
            parts.append(np.clip(heights, -0.5, 0.5))
        if self.one_hot_width:
            columns, codes = self.one_hot_codes
            # Codes are exact in float32, which halves the work on a wide encoding.
            categories = fill(values[:, self.categories], -1).astype(np.float32)
            parts.append(categories[:, self.categories.searchsorted(columns)] == codes.astype(np.float32))
        for column, side, limit in self.sentinel_tests:
            parts.append(values[:, [column]] > limit if side > 0 else values[:, [column]] < limit)
        if not self._ends[-1]:  # Learners need a column.
            parts.append(constant(values, np.zeros(1)))
        return joined(parts, np.float32)


def _scaled(numbers: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        scaled = numbers - centre
        scaled /= scale
    return fill(guarded(scaled, -1e6, 1e6).astype(np.float32), 0)


def fit_encoder(
    values: np.ndarray,
    levels: np.ndarray,
    style: str,
    bins: int,
    most_levels: int,
    counted: np.ndarray | None = None,
    keeps_order: bool = False,
) -> Encoder:
    """Fit an `Encoder` to raw columns.

    `levels` is each column's number of category codes, or 0 for a number. Only the `most_levels` most frequent
    levels of a category get a one-hot column.

    `counted` is a mask of the distinct rows. If it is given, statistics are rounded and very rare levels are
    dropped, so that the encoder reveals no single training row.
    """
    lowest, highest = column_extremes(values)
    has_missing = reduced_columns(np.logical_or, np.isnan(values))
    flagged = np.flatnonzero((levels == 0) & has_missing & ~np.isnan(lowest))
    numbers = np.flatnonzero((levels == 0) & (lowest < highest))
    sample = values
    if len(values) > _SAMPLE_ROWS:
        # Sample at random, since taking every n-th row could coincide with a period in the data.
        drawn = np.random.default_rng(0).choice(len(values), _SAMPLE_ROWS, replace=False)
        sample = values.take(np.sort(drawn), axis=0)
    ordered = np.asfortranarray(sample[:, numbers])
    ordered.sort(axis=0)
    lowest, highest = lowest[numbers], highest[numbers]
    if sentinels := find_sentinels(ordered, lowest, highest):
        low, high = measured_range(sentinels, len(numbers))
        ordered = np.sort(np.where((ordered < low) | (ordered > high), np.nan, ordered), axis=0)
        lowest, highest = np.maximum(lowest, low), np.minimum(highest, high)
    present = np.maximum((~np.isnan(ordered)).sum(axis=0), 1)
    ordered[0] = np.where(np.isnan(ordered[0]), lowest, ordered[0])

    def quantiles(shares: np.ndarray) -> np.ndarray:
        return np.take_along_axis(ordered, np.rint(shares[:, None] * (present - 1)).astype(int), axis=0)

    centre, scale = _mean_and_deviation(ordered)
    span = highest - lowest
    scale = np.where(scale > 1e-6 * span, scale, span)
    if style != "plain":
        low, middle, high = quantiles(np.array([0.02, 0.5, 0.98]))
        _, trimmed = _mean_and_deviation(np.clip(ordered, low, high))
        centre, scale = middle, np.where(low < high, np.maximum(trimmed, 1e-6 * scale), scale)
        scale = np.minimum(scale, _WIDEST_SCALE * _bulk_ranges(ordered))
    if counted is not None:
        # Round the statistics coarsely, or the difference between two folds' means would reveal a row.
        step = 4 / max(8, len(sample))
        scale = np.exp(np.round(np.log(scale) / step) * step)
        if style == "plain":
            centre = np.round(centre / scale / step) * step * scale

    def scaled_quantiles(shares: np.ndarray) -> np.ndarray:
        return _scaled(quantiles(shares), centre, scale).T

    knots = tuple(map(_knots, scaled_quantiles(_KNOT_QUANTILES))) if style == "quantile" else ()
    bins = min(bins, _MOST_RAMPS // max(1, len(numbers)))
    edges = [np.unique(row) for row in scaled_quantiles(np.linspace(0, 1, bins + 1))] if bins > 1 else []
    ramps = np.array(
        [
            (position, (row[step] + row[step + 1]) / 2, row[step + 1] - row[step])
            for position, row in enumerate(edges)
            for step in range(len(row) - 1 if len(row) > 2 else 0)
        ]
    ).reshape(-1, 3)
    categories = np.flatnonzero(levels)
    codes = values[:, categories]
    least = 1
    if counted is not None:
        codes = codes[counted]
        least = LEAST_SEEN
    slots, one_hot_width = _one_hot_slots(codes, levels[categories], least, most_levels)
    return Encoder(
        numbers=numbers,
        centre=centre,
        scale=scale,
        squashes=style == "robust",
        knots=knots,
        flagged=flagged,
        ramp_numbers=ramps[:, 0].astype(int),
        ramp_middles=ramps[:, 1].astype(np.float32),
        ramp_widths=ramps[:, 2].astype(np.float32),
        categories=categories,
        slots=slots,
        one_hot_width=one_hot_width,
        sentinels=sentinels,
        keeps_order=keeps_order,
    )


def _mean_and_deviation(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return what `np.nanmean` and `np.nanstd` give for each column, with fewer copies of the table."""
    is_missing = np.isnan(columns)
    counts = len(columns) - np.count_nonzero(is_missing, axis=0)
    filled = np.where(is_missing, 0, columns)
    mean = filled.sum(axis=0) / counts
    filled -= mean
    filled[is_missing] = 0
    return mean, np.sqrt(np.square(filled, out=filled).sum(axis=0) / counts)


def _bulk_ranges(ordered: np.ndarray) -> np.ndarray:
    """Return the range of the densest quarter of each sorted column's distinct values; infinity if few."""
    ranks = np.cumsum(np.diff(ordered, axis=0, prepend=ordered[:1]) > 0, axis=0)
    places = np.array([(ranks >= share * ranks[-1]).argmax(axis=0) for share in np.linspace(0, 1, 5)])
    quarters = np.diff(np.take_along_axis(ordered, places, axis=0), axis=0)
    return np.where(ranks[-1] >= 16, quarters.min(axis=0), np.inf)


def _knots(quantiles: np.ndarray) -> np.ndarray:
    """Return points that map a column's quantiles to normal scores. Tied quantiles share their mean score."""
    knots, tie = np.unique(quantiles, return_inverse=True)
    if len(knots) == 1:
        return np.array([[knots[0] - 3, knots[0] + 3], [-3.0, 3.0]])
    return np.array([knots, np.bincount(tie, _KNOT_SCORES) / np.bincount(tie)])


def _one_hot_slots(
    codes: np.ndarray, levels: np.ndarray, least: int, most: int
) -> tuple[tuple[np.ndarray, ...], int]:
    """Assign one-hot columns to levels, and return `Encoder.slots` and the number of those columns.

    A category keeps up to `most` of its most frequent levels, among those that occur at least `least` times.
    """
    most = min(most, max(4, _MOST_ONE_HOT // max(1, len(levels))))
    all_slots, width = [], 0
    for column, count in zip(codes.T, levels, strict=True):
        counts = np.bincount(np.nan_to_num(column + 1).astype(int), minlength=count + 1)
        seen = np.count_nonzero(counts)
        # With two levels, one column is enough.
        kept = np.argsort(-counts, kind="stable")[: seen - 1 if seen <= 2 else min(seen, most)]
        kept = kept[counts[kept] >= least]
        slots = np.full(count + 1, -1, dtype=np.int32)
        slots[kept] = width + np.arange(len(kept))
        all_slots.append(slots)
        width += len(kept)
    return tuple(all_slots), width
