"""Tests whether values of parent rows, such as customers, were computed from those parents' whole histories."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from automl.related import naming
from game.related.joins import Joins
from game.related.schema import Schema
from game.related.tables import DAY, Categories, Column, Table

_MOST_EVENTS = 50_000
_FEWEST_OWNERS = 20
_MANY_OWNERS = 100
_MOST_OWNERS = 600
_LEAST_SHARE_GOING_ON = 0.05
_LEAST_SHARE_EQUAL = 0.9
_MOST_STATES = 12

_MOST_ERROR = 0.3
_NO_ERROR = 0.01
"""An error is one less a rank correlation. Values beyond the first are unrelated, and within this the same."""
_RATIO_OF_FEW = 0.05
_RATIO_OF_MANY = 0.25
_RATIO_OF_CHILDREN = 0.4
_RATIO_IF_NAMED = 0.8
"""The most that values' error against a whole history may be, as a share of that against half of it."""
_STRICTER_ON_A_SCHEDULE = 0.2
"""The factor on those ratios for events that come at fixed intervals, as invoices do.

Their number has no noise, but that of a random half has. So a mere cause is much nearer to the whole.
"""
_GAP_TOLERANCE = 0.15
_LEAST_SHARE_ON_SCHEDULE = 0.8


class _Summary(NamedTuple):
    """The ranks of the parents by a count, a sum or a mean of their events."""

    whole: np.ndarray
    halves: tuple[np.ndarray, np.ndarray]
    """The same for two random halves of the events."""
    earliest: np.ndarray
    """The same for the first event alone."""


def pass_a_cutoff(starts: np.ndarray, ends: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
    """Return a mask of the stretches of time that have one of the sorted cut-offs in them."""
    has_cutoff = cutoffs.searchsorted(starts) < cutoffs.searchsorted(ends, side="right")
    return has_cutoff & ~np.isnan(ends)


class WholeHistories:
    """The events of one table in time order, for a sample of the parents that own them."""

    def __init__(
        self, schema: Schema, tables: Mapping[str, Table], joins: Joins, child: str, link: str
    ) -> None:
        parent = schema[child].links[link]
        self._child = child
        self._kinds = {
            name: kind for name, kind in schema[child].columns.items() if name not in schema[child].links
        }
        self._parent_kinds = schema[parent].columns
        self._recorded = [child, *self._kinds, *(name for name, _ in schema.children(child))]
        owners, times = joins.rows_with(joins.categories(child, link), parent), joins.times(child)
        rows = np.flatnonzero((owners >= 0) & ~np.isnan(times))
        rng = np.random.default_rng(0)
        present = rng.permutation(np.flatnonzero(np.bincount(owners[rows])))
        count = np.clip(len(present) * _MOST_EVENTS // max(1, len(rows)), _MANY_OWNERS, _MOST_OWNERS)
        rows = rows[np.isin(owners[rows], present[:count])]
        rows = rows[np.lexsort((times[rows], owners[rows]))]
        self._events = tables[child].take(rows)
        self._times = times[rows]
        self._owners, self._firsts, self._places, counts = np.unique(
            owners[rows], return_index=True, return_inverse=True, return_counts=True
        )
        self._ends = self._times[self._firsts + counts - 1]
        self._is_in_first_half = rng.random(len(rows)) < 0.5

    def go_on_after(self, since: np.ndarray, cutoffs: np.ndarray) -> bool:
        """Return whether parents, which are known from `since`, often get further events after a cut-off."""
        has_several = self._times[self._firsts] < self._ends
        goes_on = has_several & pass_a_cutoff(since[self._owners], self._ends, cutoffs)
        return len(goes_on) >= _FEWEST_OWNERS and goes_on.mean() >= _LEAST_SHARE_GOING_ON

    def explain(self, column: str, of_parents: Column) -> str | None:
        """Return how a column of the parents follows from their whole histories, or None if it does not."""
        values, kind = of_parents[self._owners], self._parent_kinds[column]
        numbers = _as_numbers(values)
        if len(np.unique(numbers)) < 2:
            return None
        for other in self._latest:
            if self._kinds[other] == kind and self._is_latest(other, values):
                return f"is the latest {self._child}.{other}"
        if kind == "number":
            # A total by name may add up what these events do not show, such as their lines.
            ratio = _RATIO_IF_NAMED if naming.is_running_total(column, self._recorded) else None
            ranks = _ranks(numbers)
            for text, summary in self._summaries.items():
                if _was_computed_from(summary, ranks, ratio, self._is_scheduled):
                    return f"follows {text} up to the end of the data"
        if kind != "date" and self._tells_who_stays(column, numbers, kind == "number"):
            return f"tells who still has {self._child} at the end of the data"
        return None

    def explain_count(self, of_parents: np.ndarray) -> bool:
        """Return whether the parents' numbers of some other rows follow their numbers of events."""
        ratio = _RATIO_OF_CHILDREN if len(self._owners) >= _MANY_OWNERS / 2 else None
        return _was_computed_from(self._count, _ranks(of_parents[self._owners]), ratio, self._is_scheduled)

    def _is_latest(self, other: str, values: Column) -> bool:
        """Return whether the parents' values are their latest events', where the earliest had others."""
        last, has_changed = self._latest[other]
        numbers, kind = _as_numbers(values), self._kinds[other]
        is_telling = has_changed & ~np.isnan(numbers)
        if is_telling.sum() < _FEWEST_OWNERS:
            return False
        is_equal = _are_equal(values, last, kind)
        # Two columns that are nearly always zero agree by chance, so the other values have to agree too.
        distinct, counts = np.unique(numbers[is_telling], return_counts=True)
        is_unusual = is_telling & (numbers != distinct[counts.argmax()])
        if not (_holds_for_most(is_equal[is_telling]) and _holds_for_most(is_equal[is_unusual], 0.5)):
            return False
        return not (kind == "number" and self._is_fixed_price(other, numbers, is_telling))

    def _is_fixed_price(self, other: str, numbers: np.ndarray, is_telling: np.ndarray) -> bool:
        """Return whether only the first event has another number, as a prorated first invoice has.

        A parent with a single event shows whether its number was there before the second.
        """
        events, counts = np.asarray(self._events.columns[other]), np.bincount(self._places)
        is_long, is_single = is_telling & (counts > 2), counts == 1
        as_second = _are_equal(numbers[is_long], events[self._firsts[is_long] + 1], "number")
        as_only = _are_equal(numbers[is_single], events[self._firsts[is_single]], "number")
        return _holds_for_most(as_second) and not _holds_for_most(as_only)

    @cached_property
    def _is_scheduled(self) -> bool:
        """Whether each parent's events come at fixed intervals."""
        gaps = np.where(np.diff(self._places) == 0, np.diff(self._times), np.nan)
        ratios = gaps[1:] / np.where(gaps[:-1] > 0, gaps[:-1], np.nan)
        is_even = np.abs(ratios[~np.isnan(ratios)] - 1) <= _GAP_TOLERANCE
        return _holds_for_most(is_even, _LEAST_SHARE_ON_SCHEDULE)

    def _outermost(self, events: Column) -> tuple[Column, Column]:
        """Return each parent's earliest and latest value that is not missing."""
        rows = np.flatnonzero(~np.isnan(_as_numbers(events)))
        firsts, lasts = self._firsts.copy(), self._firsts.copy()
        owners, starts, counts = np.unique(self._places[rows], return_index=True, return_counts=True)
        firsts[owners], lasts[owners] = rows[starts], rows[starts + counts - 1]
        return events[firsts], events[lasts]

    @cached_property
    def _latest(self) -> dict[str, tuple[Column, np.ndarray]]:
        """For each column of the events, the parents' latest values, and where the earliest were others."""
        latest = {}
        for name, kind in self._kinds.items():
            if kind != "text" and kind in self._parent_kinds.values():
                first, last = self._outermost(self._events.columns[name])
                latest[name] = last, ~_are_equal(first, last, kind)
        return latest

    def _totals(self, numbers: np.ndarray) -> np.ndarray:
        """Return a row of each parent's sum over all its events, and a row for each half of them."""
        halves = np.bincount(2 * self._places + self._is_in_first_half, numbers, 2 * len(self._owners))
        return np.array([halves[::2] + halves[1::2], halves[::2], halves[1::2]])

    @cached_property
    def _count(self) -> _Summary:
        return _summary_of(self._totals(np.ones(len(self._times))), np.ones(len(self._owners)))

    @cached_property
    def _summaries(self) -> dict[str, _Summary]:
        summaries = {f"the number of {self._child}": self._count}
        for name, kind in self._kinds.items():
            if kind == "number":
                numbers = np.asarray(self._events.columns[name])
                earliest = np.asarray(self._outermost(numbers)[0])
                sums, counts = self._totals(np.nan_to_num(numbers)), self._totals(~np.isnan(numbers))
                means = sums / np.where(counts > 0, counts, np.nan)
                summaries[f"the sum of {self._child}.{name}"] = _summary_of(sums, earliest)
                summaries[f"the mean of {self._child}.{name}"] = _summary_of(means, earliest)
        return summaries

    @cached_property
    def _active_half_way(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The parents that were active half-way through, ranked by their events until then and their last."""
        before = np.bincount(self._places, self._times <= np.median(self._times)).astype(int)
        latest = np.where(before > 0, self._times[self._firsts + before - 1], np.nan)
        is_active = latest >= np.nanmedian(latest)
        return is_active, _ranks(before[is_active]), _ranks(self._ends[is_active])

    def _tells_who_stays(self, column: str, numbers: np.ndarray, is_number: bool) -> bool:
        """Return whether the values sort the parents by their last events, and not by how busy they were.

        Only parents that were active half-way through are compared, so that a cohort tells nothing.
        """
        is_active, before, ends = self._active_half_way
        numbers = numbers[is_active]
        if len(np.unique(numbers)) > _MOST_STATES:
            return is_number and _error(_ranks(numbers), ends, ~np.isnan(numbers)) < _NO_ERROR
        least, margin = (0.6, 0.35) if naming.is_state(column) else (0.98, 0.5)
        for has_state in _common_states(numbers):
            at_end = _separation(has_state, ends)
            if at_end >= least and at_end - _separation(has_state, before) >= margin:
                return True
        return False


def _holds_for_most(mask: np.ndarray, share: float = _LEAST_SHARE_EQUAL) -> bool:
    return bool(len(mask) and mask.mean() >= share)


def _summary_of(totals: np.ndarray, earliest: np.ndarray) -> _Summary:
    whole, one, other = map(_ranks, totals)
    return _Summary(whole, (one, other), _ranks(earliest))


def _was_computed_from(
    summary: _Summary, ranks: np.ndarray, most_ratio: float | None, is_scheduled: bool
) -> bool:
    """Return whether values with these ranks know the noise in a summary of the events.

    A cause of the events, such as a shop's size, may agree well with their count too. But it knows nothing of
    their noise, so its error against all of them is at least half of that against a random half.
    """
    is_known = ~np.isnan(ranks + summary.halves[0] + summary.halves[1])
    error = _error(ranks, summary.whole, is_known)
    if error > _MOST_ERROR:
        return False
    # Events may repeat what their parent said from the start, as a fine's reminders do its amount.
    if _error(ranks, summary.earliest, is_known) <= max(2 * error, _NO_ERROR):
        return False
    if most_ratio is None:
        most_ratio = _RATIO_OF_MANY if is_known.sum() >= _MANY_OWNERS else _RATIO_OF_FEW
    if is_scheduled:
        most_ratio *= _STRICTER_ON_A_SCHEDULE
    error_of_half = float(np.mean([_error(ranks, half, is_known) for half in summary.halves]))
    return error_of_half > _NO_ERROR / 10 and error < most_ratio * error_of_half


def _are_equal(ours: Column, theirs: Column, kind: str) -> np.ndarray:
    """Return where two columns of one kind are equal. Dates may be a day apart, as one may lack its time."""
    if isinstance(ours, Categories):
        theirs = cast(Categories, theirs)
        is_known = (ours.codes >= 0) & (theirs.codes >= 0)
        is_equal = (ours.codes < 0) & (theirs.codes < 0)
        is_equal[is_known] = ours.levels[ours.codes[is_known]] == theirs.levels[theirs.codes[is_known]]
        return is_equal
    theirs = np.asarray(theirs)
    return (np.abs(ours - theirs) <= (DAY if kind == "date" else 1e-6)) | (np.isnan(ours) & np.isnan(theirs))


def _as_numbers(values: Column) -> np.ndarray:
    return np.where(values.codes < 0, np.nan, values.codes) if isinstance(values, Categories) else values


def _ranks(values: np.ndarray) -> np.ndarray:
    """Return ranks from 1, with the middle one for ties, and NaN for a missing value."""
    ordered = np.sort(values)
    ranks = (ordered.searchsorted(values) + ordered.searchsorted(values, side="right") + 1) / 2
    return np.where(np.isnan(values), np.nan, ranks)


def _error(ours: np.ndarray, theirs: np.ndarray, rows: np.ndarray) -> float:
    """Return one less the size of the correlation of two sets of ranks, or 1 if these rows cannot show it."""
    ours, theirs = ours[rows], theirs[rows]
    if len(ours) < _FEWEST_OWNERS:
        return 1.0
    ours, theirs = ours - ours.mean(), theirs - theirs.mean()
    scale = np.sqrt((ours @ ours) * (theirs @ theirs))
    return float(1 - abs(ours @ theirs) / scale) if scale > 0 else 1.0


def _common_states(numbers: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a mask for each value, a missing one included, that enough rows have and enough lack."""
    codes, distinct = pd.factorize(numbers, use_na_sentinel=False)
    for code in range(len(distinct)):
        has_state = codes == code
        if min(has_state.sum(), (~has_state).sum()) >= _FEWEST_OWNERS / 2:
            yield has_state


def _separation(is_member: np.ndarray, ranks: np.ndarray) -> float:
    """Return the size of Somers' D, which is 1 if the members' ranks all lie on one side of the others'."""
    members, others = is_member.sum(), (~is_member).sum()
    auc = (ranks[is_member].sum() - members * (members + 1) / 2) / (members * others)
    return float(abs(2 * auc - 1))
