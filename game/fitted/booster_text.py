"""Parses LightGBM's text format for models into arrays, and adjusts the splits in that text."""

import re
from itertools import islice
from typing import NamedTuple

import numpy as np

from game.program.trees import Trees
from game.thresholds import between_values

_IS_CATEGORICAL, _DEFAULTS_LEFT, _KNOWS_NAN = 1, 2, 8
"""Bit masks of LightGBM's `decision_type`: a categorical split, missing goes left, and NaN is missing."""


class BoostedTrees(NamedTuple):
    """A LightGBM model's trees as arrays, with the input columns that they read.

    Each split has its own direction for missing values. To express that with plain thresholds, a column may be
    read twice: with missing values filled by minus infinity, and by infinity. `fillings` has that value for
    each of `columns`.
    """

    trees: Trees
    columns: np.ndarray
    fillings: np.ndarray


def numbers_in(text: str, name: str, kind: type = int) -> np.ndarray:
    """Return the numbers on all lines of LightGBM's model text that begin with `name=`, as one array."""
    return np.fromstring(" ".join(re.findall(f"\n{name}=(.*)", text)).strip(), kind, sep=" ")


def read_trees(text: str) -> BoostedTrees:
    """Return the trees in LightGBM's text."""
    kinds, thresholds = numbers_in(text, "decision_type"), numbers_in(text, "threshold", float)
    sizes, on_set = numbers_in(text, "num_leaves"), kinds & _IS_CATEGORICAL > 0
    owners = np.repeat(np.arange(len(sizes)), sizes - 1)

    # A split on a set has the set's number within its tree in place of a threshold.
    set_counts, set_numbers = numbers_in(text, "num_cat"), np.full(len(kinds), -1)
    places = (np.cumsum(set_counts) - set_counts)[owners[on_set]] + thresholds[on_set].astype(int)
    all_sets, distinct_sets = _words(text), dict[bytes, int]()
    set_numbers[on_set] = [distinct_sets.setdefault(all_sets[at], len(distinct_sets)) for at in places.tolist()]

    # Where it has seen no NaN, LightGBM reads one as zero. NaN is in no set.
    nan_goes_left = np.where(kinds & _KNOWS_NAN, kinds & _DEFAULTS_LEFT > 0, thresholds >= 0) & ~on_set
    read, columns = np.unique(2 * numbers_in(text, "split_feature") + nan_goes_left, return_inverse=True)

    # The text counts splits and leaves anew in each tree.
    first_leaves = np.cumsum(sizes) - sizes
    first_splits = first_leaves - np.arange(len(sizes))
    links = np.column_stack([numbers_in(text, "left_child"), numbers_in(text, "right_child")])
    trees = Trees(
        roots=np.where(sizes > 1, first_splits, ~first_leaves),
        columns=columns,
        thresholds=np.where(on_set, np.inf, np.minimum(thresholds, np.finfo(float).max)),
        links=np.where(links < 0, links - first_leaves[owners, None], links + first_splits[owners, None]),
        leaves=numbers_in(text, "leaf_value", float)[:, None],
        outputs=int(numbers_in(text, "num_tree_per_iteration")[0]),
        set_numbers=set_numbers,
        sets=tuple(map(_members, distinct_sets)),
    )
    return BoostedTrees(trees, read // 2, np.where(read % 2, -np.inf, np.inf))


def _members(words: bytes) -> np.ndarray:
    """Decode the bitset of a categorical split into a boolean mask over the codes, up to its last member."""
    bits = np.unpackbits(np.frombuffer(words, np.uint8), bitorder="little").view(bool)
    return bits[: int.from_bytes(words, "little").bit_length()]


def with_safe_splits(text: str, values: np.ndarray, medians: np.ndarray) -> str:
    """Return LightGBM's model text with splits that are robust to rounding and to missing values.

    Each threshold is moved to lie strictly between two training `values`. In a column that had no missing value
    in training, LightGBM would read one as zero; it is sent the way of the median instead.
    """
    columns, kinds = numbers_in(text, "split_feature"), numbers_in(text, "decision_type")
    thresholds, on_number = numbers_in(text, "threshold", float), kinds & _IS_CATEGORICAL == 0
    thresholds[on_number] = between_values(thresholds[on_number], columns[on_number], values)
    as_median = _KNOWS_NAN | _DEFAULTS_LEFT * (medians[columns] <= thresholds)
    kinds = np.where(on_number & (kinds & _KNOWS_NAN == 0), as_median, kinds)
    return _with_numbers(_with_numbers(text, "threshold", thresholds), "decision_type", kinds)


def _with_numbers(text: str, name: str, numbers: np.ndarray) -> str:
    """Return LightGBM's model text with the numbers on its `name=` lines replaced by `numbers`."""
    distinct, places = np.unique(numbers, return_inverse=True)
    spelt = np.array([repr(number).removesuffix(".0") for number in distinct.tolist()], dtype=object)
    words = iter(spelt[places].tolist())
    return re.sub(
        f"\n{name}=(.*)", lambda line: f"\n{name}={' '.join(islice(words, len(line[1].split())))}", text
    )


def _words(text: str) -> list[bytes]:
    """Return the bitset of each categorical split in LightGBM's model text, as bytes.

    The `cat_boundaries` start again from zero in each tree, so only their positive differences are lengths.
    """
    lengths = np.diff(numbers_in(text, "cat_boundaries"))
    ends, words = 4 * np.cumsum(lengths[lengths > 0]), numbers_in(text, "cat_threshold").astype("<u4").tobytes()
    return [words[start:end] for start, end in zip([0, *ends.tolist()], ends.tolist(), strict=False)]
