"""LightGBM's text, read into arrays and amended."""

import re
from dataclasses import dataclass
from itertools import islice

import numpy as np

from game.thresholds import between_values

_IS_CATEGORICAL, _DEFAULTS_LEFT, _KNOWS_NAN = 1, 2, 8
"""These are the bits of LightGBM's decision_type."""


@dataclass(frozen=True)
class BoostedTrees:
    """This holds the splits and leaves of one tree after another. Trees take turns at the outputs."""

    outputs: int
    sizes: np.ndarray
    """This is each tree's number of leaves."""
    columns: np.ndarray
    thresholds: np.ndarray
    """A number goes left if it is at most this."""
    nan_goes_left: np.ndarray
    links: np.ndarray
    """A split's left and right links are each a later split of the same tree, or ~leaf."""
    leaf_values: np.ndarray
    set_numbers: np.ndarray
    """This is each split's place in `sets`, or -1 for a split on a number."""
    sets: list[tuple[int, np.ndarray]]
    """A set has a column, and for its first codes whether they go left. Other codes and NaN go right."""


def numbers_in(text: str, name: str, kind: type = int) -> np.ndarray:
    return np.fromstring(" ".join(re.findall(f"\n{name}=(.*)", text)).strip(), kind, sep=" ")


def read_trees(text: str, shifts: np.ndarray | int = 0) -> BoostedTrees:
    """Return the trees in LightGBM's text, with `shifts` added to the columns of each tree."""
    columns, kinds = numbers_in(text, "split_feature"), numbers_in(text, "decision_type")
    thresholds = numbers_in(text, "threshold", float)
    set_numbers, on_sets = np.full(len(columns), -1), np.flatnonzero(kinds & _IS_CATEGORICAL)
    sizes, set_counts = numbers_in(text, "num_leaves"), numbers_in(text, "num_cat")
    columns += np.repeat(np.broadcast_to(shifts, len(sizes)), sizes - 1)
    places = np.repeat(np.cumsum(set_counts) - set_counts, sizes - 1)[on_sets] + thresholds[on_sets].astype(int)
    all_words, known = _words(text), dict[tuple[int, bytes], int]()
    set_numbers[on_sets] = [
        known.setdefault((column, all_words[place]), len(known))
        for column, place in zip(columns[on_sets].tolist(), places.tolist(), strict=True)
    ]
    return BoostedTrees(
        outputs=int(numbers_in(text, "num_tree_per_iteration")[0]),
        sizes=sizes,
        columns=columns,
        thresholds=thresholds,
        # Where it has seen no NaN, LightGBM reads one as zero.
        nan_goes_left=np.where(kinds & _KNOWS_NAN, kinds & _DEFAULTS_LEFT > 0, thresholds >= 0),
        links=np.column_stack([numbers_in(text, "left_child"), numbers_in(text, "right_child")]),
        leaf_values=numbers_in(text, "leaf_value", float),
        set_numbers=set_numbers,
        sets=[
            (column, np.unpackbits(np.frombuffer(words, np.uint8), bitorder="little").view(bool))
            for column, words in known
        ],
    )


def with_safe_splits(text: str, values: np.ndarray, medians: np.ndarray) -> str:
    """Return the text with each threshold between two of the training `values`, and on none.

    In a column that had no gap, LightGBM would read one as zero; here it goes where the median does.
    """
    columns, kinds = numbers_in(text, "split_feature"), numbers_in(text, "decision_type")
    thresholds, on_number = numbers_in(text, "threshold", float), kinds & _IS_CATEGORICAL == 0
    thresholds[on_number] = between_values(thresholds[on_number], columns[on_number], values)
    as_median = _KNOWS_NAN | _DEFAULTS_LEFT * (medians[columns] <= thresholds)
    kinds = np.where(on_number & (kinds & _KNOWS_NAN == 0), as_median, kinds)
    return _with_numbers(_with_numbers(text, "threshold", thresholds), "decision_type", kinds)


def _with_numbers(text: str, name: str, numbers: np.ndarray) -> str:
    """Return the text with other numbers in the lines that `numbers_in` reads."""
    distinct, places = np.unique(numbers, return_inverse=True)
    spelt = np.array([repr(number).removesuffix(".0") for number in distinct.tolist()], dtype=object)
    words = iter(spelt[places].tolist())
    return re.sub(
        f"\n{name}=(.*)", lambda line: f"\n{name}={' '.join(islice(words, len(line[1].split())))}", text
    )


def _words(text: str) -> list[bytes]:
    """Return the bits of each set of codes.

    A tree's boundaries count from zero, where the one before it ended.
    """
    lengths = np.diff(numbers_in(text, "cat_boundaries"))
    ends, words = 4 * np.cumsum(lengths[lengths > 0]), numbers_in(text, "cat_threshold").astype("<u4").tobytes()
    return [words[start:end] for start, end in zip([0, *ends.tolist()], ends.tolist(), strict=False)]
