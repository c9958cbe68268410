"""Two ways to find the leaves that a block of rows reaches. Both add them up in the trees' order."""

from llvmlite import ir

from game.program.native.language import (
    DOUBLE,
    INT32,
    INT64,
    Array,
    Bytes,
    Code,
    Columns,
    Doubles,
    Ints,
    Longs,
    Value,
    Variable,
)

_PATHS_AT_ONCE = 128
LARGEST_SWEPT_CODE = 63
"""The largest category code that the `sweep` kernel tells apart, since it holds a set of codes in 64 bits.

All larger codes are treated as this one.
"""


def _add_leaves(
    code: Code, out: Columns, first_output: Value, leaves: Doubles, leaf_width: Value, reached: Array
) -> None:
    """Add to the sums of each row the leaf that `reached` has for it."""
    with code.loop(leaf_width) as column:
        sums, values = out.cells(first_output + column), leaves.after(column)
        with code.loop(code.lanes, step=min(4, code.lanes)) as first:
            for lane in (first + each for each in range(min(4, code.lanes))):
                sums[lane] += values[reached[lane] * leaf_width]


def descend(
    code: Code,
    out: Columns,
    width: Value,
    leaves: Doubles,
    leaf_width: Value,
    first_outputs: Ints,
    count: Value,
    roots: Ints,
    splits: Ints,
    thresholds: Doubles,
    has_sets: Value,
    set_spans: Ints,
    set_goes_right: Bytes,
) -> None:
    """Follow the path of each row through each tree. A split is its column's slot and its two links.

    One path is a chain of loads that each wait for the last. So many paths take a step in turn, and those that
    have reached a leaf drop out of the list, with no branch on the data.
    """
    group = _PATHS_AT_ONCE // code.lanes
    at, moving = code.local(INT32, _PATHS_AT_ONCE), code.local(INT32, _PATHS_AT_ONCE + 1)
    with code.loop(width) as column:
        out[column] = 0
    with code.loop(count, step=group) as first:
        trees, kept = code.clip(count - first, 0, group), Variable(code, INT64, 0)

        def move(path: Value, link: Value) -> None:
            at[path] = ~link  # At the end, this is the leaf's number.
            moving[kept.value] = path
            kept.value += (link >= 0).cast("zext", INT64)

        with code.loop(trees) as tree, code.loop(code.lanes) as lane:
            move(tree * code.lanes + lane, roots[first + tree])
        with code.as_long_as(lambda: kept.value > 0):
            paths = kept.value
            kept.value = 0
            with code.loop(paths) as place:
                path = moving[place]
                split = ~at[path]
                value = code.workspace.after(splits[3 * split], DOUBLE)[path & (code.lanes - 1)]
                way = Variable(code, INT64, (value > thresholds[split]).cast("zext", INT64))
                with code.when(has_sets > 0):
                    length = set_spans[2 * split + 1].cast("sitofp", DOUBLE)
                    member = code.clip(value, 0, length).cast("fptosi", INT64)
                    way.value |= set_goes_right[set_spans[2 * split] + member]
                move(path, splits[3 * split + 1 + way.value])
        with code.loop(trees) as tree:
            _add_leaves(code, out, first_outputs[first + tree], leaves, leaf_width, at.after(tree * code.lanes))


def sweep(
    code: Code,
    out: Columns,
    width: Value,
    leaves: Doubles,
    leaf_width: Value,
    first_outputs: Ints,
    count: Value,
    first_leaves: Ints,
    starts: Ints,
    splits: Ints,
    thresholds: Doubles,
    set_bits: Longs,
) -> None:
    """Test every split of a tree on all rows at once, parents first. For small trees, that beats descending.

    A row's place in the tree is written as the leftmost leaf below it, which going left does not change. A
    split is its column's slot, its own leftmost leaf, and that of its right child. It moves the rows that are
    at it and go right. A split on a set has bits for the codes that go right, and any other has none.
    """
    lanes_of_leaves = ir.VectorType(INT32, code.lanes)
    reached = code.local(INT32, code.lanes)
    with code.loop(width) as column:
        out[column] = 0
    with code.loop(count) as tree:
        at = Variable(code, lanes_of_leaves, first_leaves[tree])
        with code.loop(starts[tree + 1], start=starts[tree]) as split:
            slot, here, right = (splits[3 * split + part] for part in range(3))
            values = code.workspace[slot]
            with code.either(set_bits[split].equals(0)) as (on_threshold, on_set):
                with on_threshold:
                    at.value = code.where(at.value.equals(here) & (values > thresholds[split]), right, at.value)
                with on_set:
                    codes = code.clip(values, 0, LARGEST_SWEPT_CODE).cast("fptosi", INT32).cast("zext", INT64)
                    goes_right = ((set_bits[split] >> codes) & 1) > 0
                    at.value = code.where(at.value.equals(here) & goes_right, right, at.value)
        reached.after(0, lanes_of_leaves)[0] = at.value
        _add_leaves(code, out, first_outputs[tree], leaves, leaf_width, reached)
