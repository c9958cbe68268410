"""Turns a question, such as who will buy nothing in the next 28 days, into labelled examples."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from automl.notes import warn
from automl.printing import counted
from automl.related.computing import Computation
from automl.related.declarations import table_named
from automl.related.existence import existing_since
from automl.related.formats import PLAIN_DAYS, clock_of, times_as_given, times_in
from automl.related.periods import Period, periods_of, spaced_cutoffs
from automl.related.store import Store
from automl.tables.durations import duration_in
from automl.tables.reading import Expected, Reading
from automl.tables.spelling.evidence import spelling_of
from game.errors import InputError
from game.expressions.notation import parse_related
from game.related.planning import plan_of
from game.related.plans import CONDITIONS, Aggregate, Operation, Plan, label_window
from game.related.reading import needed_columns
from game.related.schema import EXAMPLES, Schema, TableSchema
from game.related.tables import DAY, Categories, Column, Table
from game.related.timing import dated_links

CUTOFF, TARGET = "cutoff", "target"
MOST_EXAMPLES = 1_000_000
"""Unless the user chooses the cut-offs, entities are sampled to give about this many examples at most."""
_MOST_PAIRS = 200_000_000


class Entities:
    """The rows of one table, about which questions are asked at cut-offs."""

    def __init__(self, store: Store, table: str) -> None:
        self._store = store
        self._table = table = table_named(table, store.structure)
        key = store.structure[table].key
        if key is None:
            raise InputError(
                f"The table {table!r} has no key, so its rows cannot be examples; name one in keys, or ask "
                "about the values of a column, such as customer_id, in place of a table."
            )
        if key in (CUTOFF, TARGET):
            raise InputError(
                f"The key of {table!r} is called {key!r}, as a column of the examples is; rename it."
            )
        self._key = key
        self._clock = clock_of(store.structure)
        self._has_times = any(each.time for each in store.structure.values())
        own = TableSchema({key: "category"}, links={key: table})
        if self._has_times:
            own = TableSchema({key: "category", CUTOFF: "date"}, time=CUTOFF, links={key: table})
        self._schema = Schema(dict(store.structure), own)

    def examples(self, target: str, where: str | None, cutoffs: Any, threads: int) -> pd.DataFrame:
        """Return the labelled examples. `Database.examples` describes the arguments."""
        label = self._plan(target, "target", is_label=True)
        window = label_window(label)
        if self._has_times and not window:
            raise InputError(
                f"The target {target!r} does not look past the cut-off; write one like count(orders[next 28D]) "
                "== 0. To learn a column that you have, pass its table to fit as X."
            )
        plans = [label, *self._conditions(where)]
        self._store.load(self._needed(plans))
        if self._has_times:
            rows = self._existing(self._cutoffs(label, cutoffs), may_sample=cutoffs is None)
        else:
            rows = self._all_at(None)
        values, *conditions = Computation(self._store, self._schema, plans).values(rows, threads)
        has_target = values.codes >= 0 if isinstance(values, Categories) else ~np.isnan(values)
        kept = np.flatnonzero(np.all([has_target, *map(_holds, conditions)], axis=0))
        if not len(kept):
            cause = f"meets where={where!r}" if has_target.any() else "exists and has a target"
            raise InputError(f"There are no examples, since no row of {self._table!r} {cause} at any cut-off.")
        frame = self._frame(rows.take(kept))
        frame[TARGET] = _labels(values[kept], label)
        frame.attrs["question"] = {
            "table": self._table,
            "target": target,
            "where": where,
            "horizon": window / DAY,
        }
        return frame

    def current(self, where: str | None, cutoff: float | None, threads: int) -> pd.DataFrame:
        """Return the key and the cut-off of every entity that exists by then and meets the condition."""
        plans = self._conditions(where)
        self._store.load(self._needed(plans))
        rows = self._all_at(cutoff)
        kept = np.arange(rows.size)
        if plans:
            [condition] = Computation(self._store, self._schema, plans).values(rows, threads)
            kept = np.flatnonzero(_holds(condition))
        if cutoff is not None:
            since = existing_since(self._store, self._schema, self._table, self._keyed_rows[kept])
            if unseen := int(np.sum(since == np.inf)):
                warn(
                    f"Left out: {counted(unseen, 'row')} of {self._table!r} with no time and no related event, "
                    "since the model learns from no such row. To score them, predict a table of their keys."
                )
            # With no events to go by, a row whose time is empty is in the table today, and so is scored.
            kept = kept[~(since > cutoff)]
        return self._frame(rows.take(kept))

    def _plan(self, text: Any, argument: str, is_label: bool) -> Plan:
        expressions = parse_related(text) if isinstance(text, str) else []
        if len(expressions) != 1:
            raise InputError(
                f"{argument} cannot be {text!r}; give one expression, such as count(orders[90D]) > 0."
            )
        return plan_of(expressions[0], self._schema, is_label)

    def _conditions(self, where: str | None) -> list[Plan]:
        if where is None:
            return []
        plan = self._plan(where, "where", is_label=False)
        if plan.kind != "number":
            raise InputError(f"where={where!r} is no condition; write one like count(orders[90D]) > 0.")
        return [plan]

    def _needed(self, plans: Sequence[Plan]) -> dict[str, set[str]]:
        """Return all columns that will be needed, so that each table is read once."""
        needed = needed_columns(plans, self._schema)
        needed.pop(EXAMPLES, None)
        own = self._schema[self._table]
        needed.setdefault(self._table, set()).update(filter(None, [own.key, own.time]))
        if not own.time:  # Its rows count from their first events.
            for child, link in self._schema.children(self._table):
                time = self._schema[child].time
                if time and self._store.has(child, [link, time]):
                    needed.setdefault(child, set()).update([link, time])
        return needed

    @property
    def _keyed_rows(self) -> np.ndarray:
        return np.flatnonzero(self._store.array(self._table, self._key).view() >= 0)

    def _keys(self) -> Categories:
        keys = self._store.take(self._table, [self._key], self._keyed_rows).columns[self._key]
        assert isinstance(keys, Categories)
        return keys

    def _all_at(self, cutoff: float | None) -> Table:
        keys = self._keys()
        times = {} if cutoff is None else {CUTOFF: np.full(len(keys), cutoff)}
        return Table(len(keys), {self._key: keys, **times})

    def _existing(self, cutoffs: np.ndarray, may_sample: bool) -> Table:
        """Return each entity at each cut-off at which it exists, in the order of the cut-offs."""
        keys = self._keys()
        since = existing_since(self._store, self._schema, self._table, self._keyed_rows)
        pairs = sum(int((since <= cutoff).sum()) for cutoff in cutoffs)
        if may_sample and pairs > MOST_EXAMPLES:
            share = MOST_EXAMPLES / pairs
            since = np.where(np.random.default_rng(0).random(len(since)) < share, since, np.nan)
            warn(
                f"The examples are of a random {share:.0%} of {self._table!r}, which is enough to learn from; "
                f"cutoffs={len(cutoffs)} gives those of all."
            )
        elif pairs > _MOST_PAIRS:
            raise InputError(f"These cut-offs would make {pairs:,} examples; give fewer.")
        rows = [np.flatnonzero(since <= cutoff) for cutoff in cutoffs]
        times = np.repeat(cutoffs, list(map(len, rows)))
        return Table(len(times), {self._key: keys[np.concatenate(rows)], CUTOFF: times})

    def _cutoffs(self, label: Plan, given: Any) -> np.ndarray:
        """Return the cut-offs in seconds since 1970, all of which have a complete label window."""
        window = label_window(label)
        ahead = [part for part in label.walk() if isinstance(part, Aggregate) and part.ahead]
        tables = set().union(*(self._giving_times(part.route) for part in ahead))
        periods = periods_of(self._store, sorted(tables))
        if not periods:
            raise InputError(f"There are no examples, since {' and '.join(sorted(tables))} has no dated rows.")
        # A table that was exported earlier than the others would show no events where there were some.
        period = Period(min(each.start for each in periods), min(each.end for each in periods))
        entities = self._store.size(self._table)
        span = duration_in(given) if isinstance(given, str) and ":" not in given else None
        if (
            isinstance(given, bool)
            or (isinstance(given, Integral) and int(given) < 1)
            or (span and span.seconds <= 0)
        ):
            raise InputError(f"cutoffs cannot be {given!r}; give a count, a spacing such as '7D', or dates.")
        if given is None or isinstance(given, Integral):
            cutoffs = spaced_cutoffs(period, window, entities, count=None if given is None else int(given))
        elif span or isinstance(given, pd.Timedelta):
            cutoffs = spaced_cutoffs(
                period, window, entities, spacing=span.seconds if span else given.total_seconds()
            )
        else:
            listed = np.unique(seconds_of_cutoffs(given, self._store))
            cutoffs = listed[listed + window <= period.end]
            if 0 < len(cutoffs) < len(listed):
                warn(
                    f"The cut-offs from {self._shown(listed[len(cutoffs)])} on are left out, since their "
                    f"targets would reach past the end of the data, {self._shown(period.end)}."
                )
        if not len(cutoffs):
            raise InputError(
                f"The target looks {window / DAY:g} days ahead, and the data run from "
                f"{self._shown(period.start)} to {self._shown(period.end)}, so no cut-off has a complete "
                f"target; shorten its window{'' if given is None else ', or give earlier cut-offs'}."
            )
        return cutoffs

    def _giving_times(self, route: Sequence[tuple[str, str]]) -> set[str]:
        """Return the tables whose times say when the first table of a route has events."""
        table = route[0][0]
        if self._schema[table].time:
            return {table}
        # Of an undated table's parents, the events are those on the way to the entity, or else the longest.
        links = dated_links(self._schema, table)
        parents = self._schema[table].links
        if len(route) > 1 and (route[0][1] in links or not links):
            return self._giving_times(route[1:])
        longest = max(links, key=lambda link: self._store.size(parents[link]))
        return self._giving_times([(parents[longest], "")])

    def _shown(self, seconds: float) -> str:
        moment = times_as_given(np.array([seconds]), self._clock)[0]
        return (
            f"{moment:g}" if self._clock.numeric_time == PLAIN_DAYS else str(moment).removesuffix(" 00:00:00")
        )

    def _frame(self, rows: Table) -> pd.DataFrame:
        keys = rows.columns[self._key]
        assert isinstance(keys, Categories)
        frame = pd.DataFrame({self._key: keys.levels[keys.codes]})
        if CUTOFF in rows.columns:
            frame[CUTOFF] = times_as_given(np.asarray(rows.columns[CUTOFF]), self._clock)
        return frame


def _holds(condition: Column) -> np.ndarray:
    """Return a mask of the rows whose condition is neither false nor missing."""
    return np.abs(np.asarray(condition)) > 0


def _labels(values: Column, label: Plan) -> np.ndarray:
    if isinstance(values, Categories):
        return values.levels[values.codes]
    is_condition = isinstance(label, Operation) and label.name in CONDITIONS
    return values.astype(np.int64) if is_condition else values


def seconds_of_cutoffs(given: Any, store: Store) -> np.ndarray:
    """Return one or several cut-offs that the user gave, as dates or texts, in seconds since 1970."""
    column = pd.Series([given] if pd.api.types.is_scalar(given) else list(given), name="cutoffs")
    clock = clock_of(store.structure)
    if not clock.numeric_time:
        frame = column.to_frame()
        column = spelling_of([frame], Reading(known={"cutoffs": Expected("date")})).plain(frame)["cutoffs"]
    seconds = times_in(column, clock)
    if not len(seconds) or np.isnan(seconds).any():
        raise InputError("A cut-off is missing; give dates such as 2024-01-31.")
    return seconds
