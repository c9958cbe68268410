"""Writes decision trees (the graph operation `tree_sums`) as ONNX's TreeEnsemble operator."""

from itertools import count

import numpy as np

from automl.export.writer import ML, Writer
from game.program.trees import Trees


def tree_sums(writer: Writer, x: str, trees: Trees) -> str:
    owners = _owners_of_leaves(trees)
    if trees.leaves.shape[1] == 1:
        return _ensemble(writer, x, trees, trees.leaves[:, 0], trees.first_outputs[owners], trees.outputs)
    # A leaf of ONNX's has one value. So each tree gives the number of its leaf, which is then looked up.
    reached = _ensemble(writer, x, trees, np.arange(len(owners)), owners, len(trees.roots))
    leaves = writer.cast(writer.node("Gather", trees.leaves, writer.cast(reached, np.int64)), float)
    return writer.node("ReduceSum", leaves, [1], keepdims=0)


def _owners_of_leaves(trees: Trees) -> np.ndarray:
    """Return for each leaf the index of the tree that it belongs to."""
    owners, links, numbers = np.zeros(len(trees.leaves), dtype=int), trees.roots, np.arange(len(trees.roots))
    while len(links):
        owners[~links[links < 0]] = numbers[links < 0]
        links, numbers = trees.links[links[links >= 0]].ravel(), numbers[links >= 0].repeat(2)
    return owners


def _ensemble(
    writer: Writer, x: str, trees: Trees, leaf_values: np.ndarray, leaf_outputs: np.ndarray, outputs: int
) -> str:
    """Write trees in which each leaf adds its one value to one of the outputs."""
    x, columns, thresholds = _with_sets_as_columns(writer, x, trees)
    # A tree that is one leaf needs a split, between that leaf and a copy.
    is_bare, leaves = trees.roots < 0, np.arange(len(leaf_values))
    bare = trees.roots[is_bare]
    roots = np.where(is_bare, len(trees.links) + np.cumsum(is_bare) - 1, trees.roots)
    links = np.vstack([trees.links, np.column_stack([bare, ~(len(leaves) + np.arange(len(bare)))])])
    # Before 1.24, onnxruntime takes a root for a leaf if it leads to a split and a leaf of one number.
    padding = next(n for n in count() if (links[roots, 0] != ~(links[roots, 1] - n)).all())
    links = np.where(links < 0, links - padding, links)
    leaves = np.pad(np.append(leaves, ~bare), (padding, 0))
    ways = {}
    for way, own in zip(("true", "false"), links.T, strict=True):
        ways[f"nodes_{way}leafs"] = (own < 0).astype(int).tolist()
        ways[f"nodes_{way}nodeids"] = np.where(own < 0, ~own, own).tolist()
    return writer.node(
        "TreeEnsemble",
        x,
        domain=ML,
        n_targets=outputs,
        tree_roots=roots.tolist(),
        nodes_featureids=np.pad(columns, (0, len(bare))).tolist(),
        nodes_splits=np.pad(thresholds, (0, len(bare))),
        nodes_modes=np.zeros(len(links), dtype=np.uint8),
        leaf_weights=leaf_values[leaves].astype(float),
        leaf_targetids=leaf_outputs[leaves].tolist(),
        **ways,
    )


def _with_sets_as_columns(writer: Writer, x: str, trees: Trees) -> tuple[str, np.ndarray, np.ndarray]:
    """Rewrite categorical splits as threshold splits, and return the new inputs, split columns and thresholds.

    Each set of category codes becomes an extra input column that is 0 for its members and 1 otherwise. ONNX has
    its own set splits, but onnxruntime expands them into a subtree per member, which grows too large.
    """
    columns, thresholds = trees.columns.astype(int), trees.thresholds.astype(float)
    if trees.set_numbers is None or not trees.sets:
        return x, columns, thresholds
    on_set, width = trees.set_numbers >= 0, int(columns.max()) + 1
    parts = [writer.node("Gather", x, np.arange(width), axis=1)]
    for column in np.unique(columns[on_set]).tolist():
        splits = on_set & (trees.columns == column)
        numbers, places = np.unique(trees.set_numbers[splits], return_inverse=True)
        sets = [trees.sets[number] for number in numbers]
        unknown = max(map(len, sets))
        is_outside = np.ones((unknown + 1, len(sets)), dtype=np.uint8)
        for place, members in enumerate(sets):
            is_outside[: len(members), place] = ~members
        codes = writer.node("Min", writer.node("Gather", x, np.int64(column), axis=1), float(unknown))
        parts.append(writer.cast(writer.node("Gather", is_outside, writer.cast(codes, np.int64)), float))
        columns[splits], thresholds[splits] = width + places, 0.5
        width += len(sets)
    return writer.node("Concat", *parts, axis=1), columns, thresholds
