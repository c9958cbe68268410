"""The older checks for identifiers and duplicate rows, kept so that runs of table version 2 can resume.

Such a run's fold models need the same columns, and its folds need the same groups. These checks depended on the
order of the rows. A change here, or in what `repeats` and `jitter` find for them, makes those runs refuse their
own table.
"""

import numpy as np

from automl.tables.fields import Field
from automl.tables.schema import Schema
from automl.tables.text.parts import SCORE
from automl.validation.identifiers import IDENTIFYING, MEASURED, NUMBERED, words_of
from automl.validation.jitter import jittered_rows
from automl.validation.repeats import repeated_rows
from game.dataset import Dataset
from game.ranks import mean_ranks

_LEAST_VALUES = 30
_LEAST_PRESENT = 0.5
_LEAST_DISTINCT = 0.99
_LEAST_ORDERED = 0.9
_LEAST_DISTINCT_IF_NAMED = 0.95
_LEAST_CORRELATION = 0.99
_LEAST_MISSED_REPEATS = 10
_SAMPLE_ROWS = 1000
_HEAD_ROWS = 100


def originals_in(data: Dataset, schema: Schema) -> np.ndarray | None:
    stamps = stamps_of(data, schema)
    first = repeated_rows(data, stamps, as_version_2=True)
    if first is None:
        return jittered_rows(data, stamps, as_version_2=True)
    rows, places = np.unique(first, return_inverse=True)
    jittered = jittered_rows(data.take(rows), stamps, as_version_2=True)
    return first if jittered is None else rows[jittered][places]


def stamps_of(data: Dataset, schema: Schema) -> np.ndarray:
    """Return a mask of the columns in which duplicates may differ: dates, rising numbers and text scores."""
    stamps = np.array([field.kind == "date" for field in schema.fields for _ in (field.parts or [field])])
    stamps |= np.array([each.part.startswith(SCORE) for each in schema.columns])
    head = data.values[:_HEAD_ROWS]
    stamps |= (head[1:] > head[:-1]).all(axis=0) & (len(head) >= _LEAST_VALUES)
    return stamps & ~stamps.all()


def suspects(data: Dataset) -> np.ndarray:
    """Return a mask of the possible identifiers: columns of whole or rising numbers that hardly repeat."""
    sample = np.sort(data.values[:: len(data) // _SAMPLE_ROWS + 1], axis=0)
    repeats = (sample[1:] == sample[:-1]) & (sample[1:] != data.levels - 1)  # That code is for rare values.
    is_whole = (sample[:20] == sample[:20].round()).all(axis=0)
    is_rising = (np.diff(data.values[:20], axis=0) > 0).all(axis=0)
    return (is_whole | is_rising) & (repeats.sum(axis=0) < len(sample) / 10)


def is_identifier(field: Field, place: int, data: Dataset, table_rows: int) -> bool:
    """Return whether a column is an identifier of the rows. `data` is the table or a sample, in file order."""
    values = data.values[:, place]
    target = data.target
    present = values[~np.isnan(values)]
    if len(present) < max(_LEAST_VALUES, _LEAST_PRESENT * len(values)):
        return False
    if field.kind == "category":
        known = present[present < len(field.levels)]  # The last code is for values that were seen once.
        return len(known) - len(np.unique(known)) <= (1 - _LEAST_DISTINCT) * len(present)
    distinct = np.unique(present)
    words = words_of(field.name)
    is_named = words[-1] in IDENTIFYING or words[0] == "id"
    if len(distinct) < (_LEAST_DISTINCT_IF_NAMED if is_named else _LEAST_DISTINCT) * len(present):
        return False
    if (distinct % 1).any():
        return words[-1] == "id" and _is_ordered(present)
    if is_named or MEASURED.intersection(words):
        return is_named
    gaps = np.diff(distinct)
    stride = gaps[0] if np.ptp(gaps) == 0 else np.float64(1)
    # A quantity with values so close together would have repeated this often.
    missed_repeats = np.sum(0.5 * stride / np.convolve(gaps, np.full(8, 1 / 8), "valid"))
    is_assigned = missed_repeats >= _LEAST_MISSED_REPEATS + 4 * (len(present) - len(distinct))
    if words[-1].removesuffix("id") in NUMBERED or (is_assigned and words[-1].endswith("id")):
        return bool(is_assigned or _is_ordered(present))
    # Out of order, such numbers may be the ranks of a quantity.
    is_dense = np.ptp(distinct) < 2 * table_rows * stride
    return bool(is_assigned and (_is_ordered(present) or (is_dense and not _tells_of(values, target))))


def _is_ordered(values: np.ndarray) -> bool:
    """Tell whether the values rise or fall with the rows, in long runs or but for small displacements."""
    rising = np.mean(np.diff(values) > 0)
    correlation = np.corrcoef(mean_ranks(values), np.arange(len(values)))[0, 1]
    return bool(max(rising, 1 - rising) >= _LEAST_ORDERED or abs(correlation) >= _LEAST_CORRELATION)


def _tells_of(values: np.ndarray, target: np.ndarray) -> bool:
    from scipy.stats import kruskal  # Slow to import.

    in_order = target[np.argsort(values)]
    return bool(np.ptp(target) and kruskal(*np.array_split(in_order, 5)).pvalue < 0.01)
