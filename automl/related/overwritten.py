"""Finds the columns that were overwritten as events came in, such as a customer's total, status or last order.

An export holds today's value of such a column, which tells a past example what came next. No rule on times can
hide it, but it can be recognised: it agrees with its row's events up to the end of the data, more closely than
anything could that was known at the start. The targets play no part in this.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd

from automl.related import naming
from game.related.cache import Cache
from game.related.joins import Joins
from game.related.reading import TableColumn
from game.related.schema import Schema
from game.related.tables import DAY, Categories, Column, Table
from game.related.timing import is_dated

_MOST_EVENTS = 100_000
_FEWEST_OWNERS = 20
_MANY_OWNERS = 100
_NEARLY_ALL = 0.9
_LEAST_SHARE = 0.05
_MOST_STATES = 12
_CACHE_BYTES = 200 << 20


def overwritten_columns(schema: Schema, tables: Mapping[str, Table], examples: Table) -> dict[TableColumn, str]:
    """Return the columns that depend on what happened after the examples' cut-offs, each with the evidence."""
    if not schema.examples.time:
        return {}
    cutoffs = np.unique(np.asarray(examples.columns[schema.examples.time]))
    joins = Joins(schema, tables, Cache(_CACHE_BYTES))
    found: dict[TableColumn, str] = {}
    for name, table in schema.tables.items():
        columns = {
            column: tables[name].columns[column]
            for column, kind in table.columns.items()
            if kind != "text" and not table.has_role(column) and column not in table.known_ahead
        }
        if not (columns and tables[name].size):
            continue
        since = joins.times(name) if is_dated(schema, name) else np.full(tables[name].size, -np.inf)
        for column, values in columns.items():
            is_rewritten = table.columns[column] == "date" and naming.is_rewritten(column)
            if is_rewritten and _pass_a_cutoff(since + DAY, np.asarray(values), cutoffs).any():
                found[name, column] = "is the date of its row's latest change"
        for child, link in schema.children(name):
            if not schema[child].time:
                continue
            histories = _Histories(schema, tables, joins, child, link)
            if not histories.go_on_after(since, cutoffs):
                continue
            for column, values in columns.items():
                if (name, column) not in found and (reason := histories.explain(column, values)):
                    found[name, column] = reason
    return found


def _pass_a_cutoff(starts: np.ndarray, ends: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
    """Return a mask of the stretches of time that have a cut-off in them."""
    has_cutoff = cutoffs.searchsorted(starts) < cutoffs.searchsorted(ends, side="right")
    return has_cutoff & ~np.isnan(ends)


class _Histories:
    """The events of one table in time order, for a sample of the parents that own them."""

    def __init__(
        self, schema: Schema, tables: Mapping[str, Table], joins: Joins, child: str, link: str
    ) -> None:
        parent = schema[child].links[link]
        self._child = child
        self._schema = schema[child]
        self._parent_kinds = schema[parent].columns
        owners, times = joins.rows_with(joins.categories(child, link), parent), joins.times(child)
        rng = np.random.default_rng(0)
        share = max(_MOST_EVENTS / max(1, len(owners)), _MANY_OWNERS / tables[parent].size)
        is_drawn = np.append(rng.random(tables[parent].size) < share, False)
        rows = np.flatnonzero(is_drawn[owners] & ~np.isnan(times))
        rows = rows[np.lexsort((times[rows], owners[rows]))]
        self._events = tables[child].take(rows)
        self._times = times[rows]
        self._owners, self._firsts, self._places, self._counts = np.unique(
            owners[rows], return_index=True, return_inverse=True, return_counts=True
        )
        self._lasts = self._firsts + self._counts - 1
        self._is_in_first_half = rng.random(len(rows)) < 0.5

    def go_on_after(self, since: np.ndarray, cutoffs: np.ndarray) -> bool:
        """Return whether parents, which are known from `since`, often get further events after a cut-off."""
        first, last = self._times[self._firsts], self._times[self._lasts]
        goes_on = (first < last) & _pass_a_cutoff(since[self._owners], last, cutoffs)
        return len(goes_on) >= _FEWEST_OWNERS and goes_on.mean() >= _LEAST_SHARE

    def explain(self, column: str, of_parents: Column) -> str | None:
        """Return how a column of the parents follows from their whole histories, or None if it does not."""
        values, kind = of_parents[self._owners], self._parent_kinds[column]
        for other, own in self._events.columns.items():
            is_alike = self._schema.columns[other] == kind and other not in self._schema.links
            if is_alike and self._is_latest(values, own, DAY if kind == "date" else 0.0):
                return f"is the latest {self._child}.{other}"
        if kind == "number" and (summary := self._summary_in(column, np.asarray(values))):
            return f"follows {summary} up to the end of the data"
        if kind != "date" and self._tells_who_stays(column, values):
            return f"tells who still has {self._child} at the end of the data"
        return None

    def _is_latest(self, values: Column, events: Column, tolerance: float) -> bool:
        """Return whether the values are those of the latest events, where the earliest had others."""

        def agree(ours: Column, theirs: Column) -> np.ndarray:
            if isinstance(ours, Categories):
                return ours.decoded() == cast(Categories, theirs).decoded()
            return np.isclose(ours, np.asarray(theirs), rtol=0, atol=tolerance + 1e-6, equal_nan=True)

        first, last = self._outermost(events)
        is_telling = ~agree(first, last) & ~np.isnan(_as_numbers(values))
        if is_telling.sum() < _FEWEST_OWNERS or pd.Series(_as_numbers(values)[is_telling]).nunique() < 2:
            return False
        return bool(agree(values, last)[is_telling].mean() >= _NEARLY_ALL)

    def _outermost(self, events: Column) -> tuple[Column, Column]:
        """Return each parent's earliest and latest value that is not missing."""
        rows = np.flatnonzero(~np.isnan(_as_numbers(events)))
        firsts, lasts = self._firsts.copy(), self._firsts.copy()
        owners, starts, counts = np.unique(self._places[rows], return_index=True, return_counts=True)
        firsts[owners], lasts[owners] = rows[starts], rows[starts + counts - 1]
        return events[firsts], events[lasts]

    def _summary_in(self, column: str, values: np.ndarray) -> str | None:
        """Return the count, sum or mean of the events that the values were computed from, if there is one.

        A cause of the events, such as a shop's size, may agree well with their count too. But it knows nothing
        of their noise, so its error against a random half of them is at most twice that against all.
        """
        if pd.Series(values).nunique() < 3:
            return None
        own = _ranks(values)
        for text, (whole, *halves, earliest) in self._summaries.items():
            is_known = ~np.isnan(values + halves[0] + halves[1])
            error = _rank_error(own, whole, is_known)
            # Events may repeat what their parent said from the start, as a fine's reminders do its amount.
            if error > 0.3 or _rank_error(own, earliest, is_known) <= max(2 * error, 0.01):
                continue
            error_of_half = np.mean([_rank_error(own, half, is_known) for half in halves])
            most_ratio = 0.25 if is_known.sum() >= _MANY_OWNERS else 0.05
            if naming.is_running_total(column):  # It may add up something else, such as the orders' lines.
                most_ratio = 0.8
            if error_of_half > 1e-3 and error < most_ratio * error_of_half:
                return text
        return None

    @cached_property
    def _summaries(self) -> dict[str, list[np.ndarray]]:
        """For each summary, the parents' ranks by all their events, by two random halves, and by the first."""
        parts = [np.ones(len(self._times), bool), self._is_in_first_half, ~self._is_in_first_half]

        def totals(numbers: np.ndarray) -> list[np.ndarray]:
            return [np.bincount(self._places, np.where(part, numbers, 0), len(self._owners)) for part in parts]

        summaries = {
            f"the number of {self._child}": [*totals(np.ones(len(self._times))), np.ones(len(self._owners))]
        }
        for name, kind in self._schema.columns.items():
            if kind == "number":
                numbers = np.asarray(self._events.columns[name])
                earliest = np.asarray(self._outermost(numbers)[0])
                sums, counts = totals(np.nan_to_num(numbers)), totals(~np.isnan(numbers))
                summaries[f"the sum of {self._child}.{name}"] = [*sums, earliest]
                means = np.array(sums) / np.where(np.array(counts) > 0, counts, np.nan)
                summaries[f"the mean of {self._child}.{name}"] = [*means, earliest]
        return {text: list(map(_ranks, parts)) for text, parts in summaries.items()}

    def _tells_who_stays(self, column: str, values: Column) -> bool:
        """Return whether the values sort the parents by their last events, and not by how busy they were.

        Only parents that were active half-way through are compared, so that a cohort tells nothing.
        """
        is_before = self._times < np.median(self._times)
        before = np.bincount(self._places, is_before).astype(int)
        latest = np.where(before > 0, self._times[self._firsts + before - 1], np.nan)
        is_active = latest >= np.nanmedian(latest)
        if is_active.sum() < _FEWEST_OWNERS:
            return False
        ends = self._times[self._lasts][is_active]
        numbers = _as_numbers(values)[is_active]
        if not isinstance(values, Categories) and pd.Series(numbers).nunique() > _MOST_STATES:
            return _rank_error(_ranks(numbers), _ranks(ends), ~np.isnan(numbers)) < 0.01
        least, margin = (0.6, 0.35) if naming.is_state(column) else (0.98, 0.5)
        for has_state in _states(numbers):
            at_end = _separation(has_state, ends)
            if at_end >= least and at_end - _separation(has_state, before[is_active]) >= margin:
                return True
        return False


def _as_numbers(values: Column) -> np.ndarray:
    return np.where(values.codes < 0, np.nan, values.codes) if isinstance(values, Categories) else values


def _ranks(values: np.ndarray) -> np.ndarray:
    return pd.Series(values).rank().to_numpy()


def _rank_error(ours: np.ndarray, theirs: np.ndarray, rows: np.ndarray) -> float:
    """Return one less the size of the correlation of two sets of ranks, or 1 if these rows cannot show it."""
    if rows.sum() < _FEWEST_OWNERS:
        return 1.0
    ours, theirs = ours[rows] - ours[rows].mean(), theirs[rows] - theirs[rows].mean()
    scale = np.sqrt((ours @ ours) * (theirs @ theirs))
    return float(1 - abs(ours @ theirs) / scale) if scale else 1.0


def _states(numbers: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a mask for each common value, a missing one included, unless there are too many values."""
    codes, distinct = pd.factorize(numbers, use_na_sentinel=False)
    for code in range(len(distinct)) if len(distinct) <= _MOST_STATES else ():
        has_state = codes == code
        if min(has_state.sum(), (~has_state).sum()) >= _FEWEST_OWNERS / 2:
            yield has_state


def _separation(is_member: np.ndarray, values: np.ndarray) -> float:
    """Return the size of Somers' D, which is 1 if the members' values all lie on one side of the others'."""
    members, others = is_member.sum(), (~is_member).sum()
    auc = (_ranks(values)[is_member].sum() - members * (members + 1) / 2) / (members * others)
    return float(abs(2 * auc - 1))
