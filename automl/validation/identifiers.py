"""Detects identifier columns, such as row numbers and customer IDs, which say nothing about new rows.

Each decision depends on the set of rows alone, so sorting or shuffling a table changes none.
"""

import re

import numpy as np

from automl.tables.fields import Field
from automl.tables.text.parts import VALUE
from automl.validation import sorting
from game.dataset import Dataset

_LEAST_VALUES = 30
_LEAST_PRESENT = 0.5
_LEAST_DISTINCT = 0.99
_LEAST_DISTINCT_IF_NAMED = 0.95
_LEAST_MISSED_REPEATS = 10
_LEAST_EXPLAINED = 0.01
"""A column of consecutive numbers is kept only if it explains at least this share of the target's variance."""
_MOST_CONFLICTS = 0.1
"""At most this share of the rows that repeat an identifier have another target than its first row."""
_SAMPLE_ROWS = 1000
_MOST_ROWS = 20_000
_MOST_COLUMNS = 400
_MOST_CELLS = 400_000
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|#")
IDENTIFYING = {"id", "uid", "uuid", "guid", "pk", "key", "no", "nr", "#", "serial", "rowid", "rownames"}
NUMBERED = {
    *("account", "application", "booking", "case", "claim", "client", "code", "contract", "customer"),
    *("employee", "idx", "index", "invoice", "item", "member", "num", "number", "order", "patient"),
    *("policy", "record", "ref", "reference", "row", "sample", "student", "subject", "ticket"),
    *("transaction", "unnamed", "user"),
}
MEASURED = {
    *("age", "amount", "area", "balance", "cost", "count", "date", "day", "days", "depth", "distance", "dose"),
    *("duration", "epoch", "height", "hour", "hours", "income", "length", "mileage", "minute", "minutes"),
    *("month", "months", "period", "population", "price", "quantity", "quarter", "rank", "revenue", "salary"),
    *("sales", "score", "second", "seconds", "size", "step", "t", "temperature", "time", "timestamp", "total"),
    *("value", "volume", "week", "weeks", "weight", "width", "x", "year", "years"),
    *("altitude", "angle", "frequency", "place", "position", "ranking", "speed", "voltage", "wavelength"),
}


def words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORDS.findall(name)] or [""]


def suspects(data: Dataset) -> np.ndarray:
    """Return a mask of the columns whose values hardly repeat in a random sample, and so may be identifiers."""
    rows = np.random.default_rng(0).choice(len(data), min(len(data), _SAMPLE_ROWS), replace=False)
    sample = np.sort(data.values[rows], axis=0)
    is_rare_level = (data.levels > 0) & (sample[1:] == data.levels - 1)
    repeats = (sample[1:] == sample[:-1]) & ~is_rare_level
    # An identifier repeats in 5% of its rows at most, so no draw of the sample could rule one out.
    return repeats.sum(axis=0) < len(sample) / 4


def may_be_copied(data: Dataset) -> bool:
    """Return whether some column of whole numbers may be an identifier that only duplicate rows repeat.

    That is ruled out for a column in which rows with the same value often differ in their target.
    """
    rows = np.random.default_rng(0).choice(len(data), min(len(data), _SAMPLE_ROWS), replace=False)
    sample = data.values[rows]
    sample = sample[:, ~(sample % 1 > 0).any(axis=0)]
    order = np.argsort(sample, axis=0)
    repeats = np.diff(np.take_along_axis(sample, order, axis=0), axis=0) == 0
    conflicts = repeats & (np.diff(data.target[rows][order], axis=0) != 0)
    return bool((conflicts.sum(axis=0) <= _MOST_CONFLICTS * repeats.sum(axis=0)).any())


def is_identifier(field: Field, place: int, data: Dataset, table_rows: int) -> bool:
    """Return whether the column at `place` is an identifier, judging by its name, its values and the target.

    `data` may be a sample of a table that has `table_rows` rows.
    """
    values = data.values[:, place]
    words = words_of(field.name)
    if field.kind == "number" and words[-1] != "id" and (values[:_SAMPLE_ROWS] % 1 > 0).any():
        return False
    present = values[~np.isnan(values)]
    if len(present) < max(_LEAST_VALUES, _LEAST_PRESENT * len(values)):
        return False
    if field.kind == "category":
        known = present[present < len(field.levels)]  # The last code is for values that were seen once.
        return len(known) - len(np.unique(known)) <= (1 - _LEAST_DISTINCT) * len(present)
    distinct = np.unique(present)
    is_named = words[-1] in IDENTIFYING or words[0] == "id"
    if len(distinct) < (_LEAST_DISTINCT_IF_NAMED if is_named else _LEAST_DISTINCT) * len(present):
        return False
    if (distinct % 1).any():
        return words[-1] == "id" and (_are_evenly_spaced(distinct) or _Numbering(data, place).sorts_target())
    if is_named:
        return True

    is_assigned = _are_assigned(distinct, len(present))
    is_running = _are_running(distinct, is_assigned, len(data), table_rows)
    if MEASURED.intersection(words) or "per" in words:
        # The name is believed, unless these are the row numbers of a file that was sorted by its target.
        counts_rows = (
            is_running and distinct[0] <= 10 * np.diff(distinct).mean() and distinct[-1] <= 2 * table_rows
        )
        return bool(counts_rows and _Numbering(data, place).sorts_target())
    names_a_thing = words[-1].removesuffix("id") in NUMBERED
    if (is_assigned or is_running) and (names_a_thing or words[-1].endswith("id")):
        return True
    if is_running:
        return _Numbering(data, place).only_tracks_sorting()
    return (is_assigned or names_a_thing) and not _Numbering(data, place).is_quantity()


def _are_assigned(distinct: np.ndarray, count: int) -> bool:
    """Return whether integers look assigned one by one: so densely packed that random ones would repeat more.

    `distinct` holds the sorted distinct values among `count` values.
    """
    gaps = np.diff(distinct)
    missed_repeats = np.sum(0.5 * _stride(distinct) / np.convolve(gaps, np.full(8, 1 / 8), "valid"))
    return bool(missed_repeats >= _LEAST_MISSED_REPEATS + 4 * (count - len(distinct)))


def _are_evenly_spaced(distinct: np.ndarray) -> bool:
    gaps = np.diff(distinct)
    return bool(np.isclose(gaps, np.median(gaps)).mean() > 0.5)


def _stride(distinct: np.ndarray) -> float:
    gaps = np.diff(distinct)
    return float(gaps[0]) if np.ptp(gaps) == 0 else 1.0


def _are_running(distinct: np.ndarray, is_assigned: bool, rows: int, table_rows: int) -> bool:
    """Return whether the values look like row numbers, allowing for up to half of the rows being removed."""
    span = np.ptp(distinct) / _stride(distinct)
    if is_assigned:
        return bool(span < 2 * table_rows)
    # A sample of a long table is too sparse to miss any repeats, but its row numbers span the table.
    return bool(rows < table_rows and abs(span - table_rows) <= 0.01 * table_rows)


class _Numbering:
    """The table sorted by one numeric column, for testing whether that column is only a row number.

    Rows in which the number is missing or repeated are left out.
    """

    def __init__(self, data: Dataset, place: int) -> None:
        numbers, rows, counts = np.unique(data.values[:, place], return_index=True, return_counts=True)
        is_single = (counts == 1) & ~np.isnan(numbers)
        most = int(np.clip(_MOST_CELLS // len(data.columns), _SAMPLE_ROWS, _MOST_ROWS))
        step = int(is_single.sum()) // most + 1
        rows = rows[is_single][::step]
        self.numbers = numbers[is_single][::step]
        # A file is not sorted by a text's topics or by a date's month.
        others = [
            other
            for other, column in enumerate(data.columns)
            if other != place and column.part in ("", "time", VALUE)
        ][:_MOST_COLUMNS]
        self.values = data.values[np.ix_(rows, others)]
        self.is_number = data.levels[others] == 0
        self.is_time = np.array([data.columns[other].part == "time" for other in others], dtype=bool)
        self.target = data.target[rows].astype(float)
        self.classes = data.classes
        self.step = step

    def sorts_target(self) -> bool:
        """Return whether the target is sorted or grouped along the number, but is no smooth function of it."""
        return sorting.is_in_blocks(self.target) or (not self.classes and self._is_sorted(self.target))

    def only_tracks_sorting(self) -> bool:
        """Return whether a row number's relation to the target is explained by how its file was sorted."""
        if self.sorts_target():
            return True
        for column in np.flatnonzero(self.is_number):
            values = self.values[:, column]
            if sorting.is_sorted(values) if self.is_time[column] else self._is_sorted(values):
                return True
        in_blocks = [sorting.is_in_blocks(values) for values in self.values.T]
        blocks = sorting.blocks_of(self.values[:, in_blocks])
        return self._sorts_target_within(blocks) or not self._tells_of_target(blocks, _LEAST_EXPLAINED)

    def is_quantity(self) -> bool:
        """Return whether non-consecutive numbers predict the target in a way that no sorting explains."""
        if not self.sorts_target():
            return self._tells_of_target(np.zeros(len(self.target), dtype=int), 0)
        blocks = sorting.blocks_of(self.target[:, None])
        if not sorting.is_in_blocks(self.target) or np.ptp(self.numbers) < self.numbers[0]:
            return False
        # Either the classes are ranges of a quantity, or the file was sorted by class. Only then can another
        # input differ between the classes without following the number.
        numbers = self.values[:, self.is_number].T
        return not any(sorting.jumps_between_blocks(values, blocks) for values in numbers)

    def _is_sorted(self, values: np.ndarray) -> bool:
        return sorting.is_sorted(values) and not sorting.is_smooth_function(values, self.numbers, self.step)

    def _sorts_target_within(self, blocks: np.ndarray) -> bool:
        """Return whether the target is sorted within each block, as when it was a file's second sort key."""
        steps = np.diff(self.target)[np.diff(blocks) == 0]
        rising, falling = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
        if not blocks.max() or min(rising, falling) > 0 or rising + falling == 0:
            return False
        return not sorting.is_smooth_function(self.target, self.numbers, self.step)

    def _tells_of_target(self, blocks: np.ndarray, least_share: float) -> bool:
        """Return whether the target varies significantly with the number, within the given blocks of rows."""
        if self.classes > 2:
            commonest = np.argsort(-np.bincount(self.target.astype(int)), kind="stable")[:3]
            targets = [(self.target == code).astype(float) for code in commonest]
        else:
            targets = [self.target]
        controls = self.values[:, self.is_number]
        return any(sorting.varies_along(target, controls, blocks, least_share) for target in targets)


def hardly_repeats(field: Field, values: np.ndarray) -> bool:
    """Return whether a column has enough distinct values (over 5% of its rows) to be an identifier."""
    present = values[~np.isnan(values)]
    singles = np.count_nonzero(present == len(field.levels)) if field.kind == "category" else 0
    return bool(len(np.unique(present)) + singles > len(present) / 20)
