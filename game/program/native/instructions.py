"""The native back end's table: for each operation, the kernel that computes it and that kernel's arguments."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from game.program.native import kernels, tree_kernels
from game.program.native.language import Kernel
from game.program.trees import Trees

_SWEPT_SPLITS_A_LANE = 12
"""The limit on a tree's splits, per row of a block, up to which the `sweep` kernel beats `descend`.

`sweep` tests every split on all rows at once, while `descend` follows each row's path.
"""


class Call(NamedTuple):
    kernel: Kernel
    arguments: tuple[Any, ...]
    """The kernel's arguments: integers, and arrays of the types that its parameters are annotated with."""


class Slots(NamedTuple):
    """The working memory of an instruction: the slots for its result, and an allocator of temporary slots."""

    out: np.ndarray
    scratch: Callable[[int], np.ndarray]
    lanes: int


def _doubles(numbers: Any) -> np.ndarray:
    return np.ascontiguousarray(numbers, dtype=float)


def _ints(numbers: Any) -> np.ndarray:
    return np.ascontiguousarray(numbers, dtype=np.int32)


def _starts(lengths: list[int], columns: int) -> np.ndarray:
    _require(len(lengths) == columns and min(lengths) > 0)
    return _ints(np.cumsum([0, *lengths]))


def _require(is_sound: bool) -> None:
    """Raise an error unless a check on array sizes holds, since compiled kernels do not check their indices."""
    if not is_sound:
        raise ValueError("The sizes of the model's arrays do not fit each other; its file is damaged.")


def _cellwise(kernel: Kernel, slots: Slots, *operands: np.ndarray) -> Call:
    width = len(slots.out)
    a, b, c, *_ = [each if len(each) == width else each.repeat(width) for each in operands] * 3
    return Call(kernel, (slots.out, width, a, b, c))


def _constant(slots: Slots, row: np.ndarray) -> Call:
    return Call(kernels.constant, (slots.out, len(row), _doubles(row)))


def _matmul(slots: Slots, x: np.ndarray, matrix: np.ndarray) -> Call:
    width, at_once = matrix.shape[1], kernels.OUTPUTS_AT_ONCE
    padded = np.zeros((len(x), width + -width % at_once))
    padded[:, :width] = matrix
    strips = padded.reshape(len(x), -1, at_once).swapaxes(0, 1)
    return Call(kernels.matmul, (slots.out, width, x, len(x), _doubles(strips)))


def _find(slots: Slots, x: np.ndarray, keys: tuple[np.ndarray, ...]) -> Call:
    """Build a hash table for each column, with one or two buckets for each key."""
    _require(len(keys) == len(x))
    layout, starts, stored, places = [], [], [], []
    first_bucket = first_key = 0
    for own in keys:
        bits, numbers = max(1, len(own).bit_length()), _doubles(own) + 0.0
        buckets = kernels.bucket_of(numbers.view(np.uint64), 64 - bits).astype(np.min_scalar_type(2**bits))
        order, sizes = np.argsort(buckets, kind="stable"), np.bincount(buckets, minlength=2**bits)
        # NaN equals nothing. It keeps a comparison that begins at the last keys out of the next column's.
        padding = int(sizes.max()) + kernels.KEYS_AT_ONCE
        layout.append((first_bucket, 64 - bits, sizes.max(), first_key + len(own)))
        starts.append(first_key + np.cumsum(sizes) - sizes)
        stored += [numbers[order], np.full(padding, np.nan)]
        places += [order, np.full(padding, len(own))]
        first_bucket, first_key = first_bucket + len(sizes), first_key + len(own) + padding
    tables = _ints(np.concatenate(starts)), np.concatenate(stored), _ints(np.concatenate(places))
    return Call(kernels.find, (slots.out, len(x), x, np.array(layout, dtype=np.int64), *tables))


def _take(slots: Slots, x: np.ndarray, table: np.ndarray) -> Call:
    _require(table.ndim == 2 and len(table) > 0)
    return Call(kernels.take, (slots.out, x, len(x), _doubles(table), *table.shape))


def _interpolate(slots: Slots, x: np.ndarray, knots: tuple[np.ndarray, ...]) -> Call:
    pieces = [
        np.column_stack([places, heights, np.append(np.diff(heights) / np.diff(places), 0)])
        for places, heights in map(_doubles, knots)
    ]
    starts = _starts([len(own) for own in pieces], len(x))
    return Call(kernels.interpolate, (slots.out, len(x), x, _doubles(np.vstack(pieces)), starts))


def _nearest_sums(
    slots: Slots, distances: np.ndarray, k: int, table: np.ndarray, by_distance: bool, slack: float
) -> Call:
    _require(0 < k <= len(distances) == len(table))
    sizes = slots.out, len(slots.out), distances, len(distances), slots.scratch(k + 1), k
    return Call(kernels.nearest_sums, (*sizes, _doubles(table), int(by_distance), _doubles([slack])))


def _tree_sums(slots: Slots, x: np.ndarray, trees: Trees) -> Call:
    count, leaves = len(trees.roots), trees.leaves
    common = slots.out, trees.outputs, _doubles(leaves), leaves.shape[1], _ints(trees.first_outputs), count
    thresholds = _doubles(trees.thresholds)
    starts = _sweep_starts(trees, slots.lanes)
    if starts is None:
        goes_right, *spans = trees.set_table() if trees.sets else (np.zeros(0),) * 3
        splits = _ints(np.column_stack([x[trees.columns], trees.links]))
        sets = int(bool(trees.sets)), _ints(np.column_stack(spans)), goes_right.astype(np.int8)
        return Call(tree_kernels.descend, (*common, _ints(trees.roots), splits, thresholds, *sets))
    children = _leftmost_leaves(trees, trees.links)
    splits = _ints(np.column_stack([x[trees.columns], children]))
    first_leaves = _ints(_leftmost_leaves(trees, trees.roots))
    return Call(tree_kernels.sweep, (*common, first_leaves, starts, splits, thresholds, _set_bits(trees)))


def _sweep_starts(trees: Trees, lanes: int) -> np.ndarray | None:
    """Return the index of each tree's first split for the `sweep` kernel, or None if `descend` should
    be used.
    """
    splits = len(trees.links)
    if lanes == 1 or splits > _SWEPT_SPLITS_A_LANE * lanes * len(trees.roots):
        return None
    if any(len(members) > tree_kernels.LARGEST_SWEPT_CODE for members in trees.sets):
        return None
    # A tree that is one leaf has no splits, and so begins where the next one does.
    firsts = np.append(np.where(trees.roots < 0, splits, trees.roots), splits)
    starts = np.minimum.accumulate(firsts[::-1])[::-1]
    ends = starts[np.minimum(starts.searchsorted(np.arange(splits), side="right"), len(trees.roots))]
    is_tree_by_tree = (np.diff(trees.roots[trees.roots >= 0]) > 0).all() and (ends > trees.links.T).all()
    return _ints(starts) if is_tree_by_tree else None


def _leftmost_leaves(trees: Trees, links: np.ndarray) -> np.ndarray:
    at = links.ravel().copy()
    moving = np.flatnonzero(at >= 0)
    while len(moving):
        at[moving] = trees.links[at[moving], 0]
        moving = moving[at[moving] >= 0]
    return ~at.reshape(links.shape)


def _set_bits(trees: Trees) -> np.ndarray:
    """Return for each split the codes that go right as the bits of an integer, or 0 if it has a threshold."""
    if trees.set_numbers is None:
        return np.zeros(len(trees.links), dtype=np.int64)
    goes_right = np.ones((len(trees.sets) + 1, 64), dtype=bool)
    goes_right[-1] = False
    for number, members in enumerate(trees.sets):
        goes_right[number, : len(members)] = ~members
    return np.packbits(goes_right, bitorder="little").view("<i8")[trees.set_numbers]


INSTRUCTIONS: dict[str, Callable[..., Call]] = {
    **{name: partial(_cellwise, kernel) for name, kernel in kernels.CELLWISE.items()},
    "constant": _constant,
    "matmul": _matmul,
    "find": _find,
    "take": _take,
    "interpolate": _interpolate,
    "tree_sums": _tree_sums,
    "nearest_sums": _nearest_sums,
}
"""The function that builds the kernel call for each graph operation.

It takes the `Slots`, the slots of the node's operands, and then the node's details.
"""
