"""Forests and LightGBM's boosters as ONNX's TreeEnsemble."""

from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from automl.export.graph import ML, Tensor
from game.fitted.booster import Booster
from game.fitted.booster_text import read_trees
from game.fitted.forest import Forest, joined_links
from game.fitted.links import respond


@dataclass(frozen=True)
class _Trees:
    """These trees are linked as those of a `Forest` are."""

    roots: np.ndarray
    columns: np.ndarray
    thresholds: np.ndarray
    links: np.ndarray
    nan_goes_left: np.ndarray
    leaf_values: np.ndarray
    leaf_outputs: np.ndarray

    def summed(self, x: Tensor, outputs: int) -> Tensor:
        # A tree that is one leaf needs a split, between that leaf and a copy.
        bare, leaves = self.roots[self.roots < 0], np.arange(len(self.leaf_values))
        roots = np.where(self.roots < 0, len(self.links) + np.cumsum(self.roots < 0) - 1, self.roots)
        links = np.vstack([self.links, np.column_stack([bare, ~(len(leaves) + np.arange(len(bare)))])])
        # Before 1.24, onnxruntime takes a root for a leaf if it leads to a split and a leaf of one number.
        padding = next(n for n in count() if (links[roots, 0] != ~(links[roots, 1] - n)).all())
        links, leaves = (
            np.where(links < 0, links - padding, links),
            np.pad(np.append(leaves, ~bare), (padding, 0)),
        )
        columns, thresholds, goes_left = (
            np.pad(each, (0, len(bare))) for each in (self.columns, self.thresholds, self.nan_goes_left)
        )
        ways = {}
        for way, own in zip(("true", "false"), links.T, strict=True):
            ways[f"nodes_{way}leafs"] = (own < 0).astype(int).tolist()
            ways[f"nodes_{way}nodeids"] = np.where(own < 0, ~own, own).tolist()
        return x.made(
            "TreeEnsemble",
            x,
            width=outputs,
            domain=ML,
            n_targets=outputs,
            tree_roots=roots.tolist(),
            nodes_featureids=columns.astype(int).tolist(),
            nodes_splits=thresholds.astype(x.dtype),
            nodes_modes=np.zeros(len(links), dtype=np.uint8),
            nodes_missing_value_tracks_true=goes_left.astype(int).tolist(),
            leaf_weights=self.leaf_values[leaves].astype(x.dtype),
            leaf_targetids=self.leaf_outputs[leaves].tolist(),
            **ways,
        )


def forest(fitted: Forest, x: Tensor) -> Tensor:
    """Restate a forest. An ONNX leaf has one value, so each tree gives its leaf's number to look up."""
    owners, links, trees = np.zeros(len(fitted.leaves), dtype=int), fitted.roots, np.arange(len(fitted.roots))
    while len(links):
        owners[~links[links < 0]] = trees[links < 0]
        links, trees = fitted.links[links[links >= 0]].ravel(), trees[links >= 0].repeat(2)
    numbers, nowhere = np.arange(len(owners)), np.zeros(len(fitted.links))
    reached = _Trees(fitted.roots, fitted.columns, fitted.thresholds, fitted.links, nowhere, numbers, owners)
    total = reached.summed(x.astype(np.float32), len(fitted.roots)).looked_up(fitted.leaves)
    return (
        fitted.centre + fitted.spread * total / len(fitted.roots) if total.width == 1 else total / total.sum()
    )


def booster(fitted: Booster, x: Tensor) -> Any:
    trees = read_trees(fitted.written)
    own_links = np.split(trees.links, np.cumsum(trees.sizes - 1)[:-1])
    roots, links = joined_links([(np.array([0 if len(own) else -1]), own, len(own) + 1) for own in own_links])
    inputs, set_columns = _with_sets(x.astype(float), trees.sets)
    columns, on_set = trees.columns.copy(), trees.set_numbers >= 0
    columns[on_set] = set_columns[trees.set_numbers[on_set]]
    thresholds = np.where(on_set, 0.5, trees.thresholds)
    outputs = np.repeat(np.arange(len(trees.sizes)) % trees.outputs, trees.sizes)
    joined = _Trees(roots, columns, thresholds, links, trees.nan_goes_left, trees.leaf_values, outputs)
    return respond(fitted.centre + fitted.spread * joined.summed(inputs, trees.outputs), fitted.link)


def _with_sets(x: Tensor, sets: list[tuple[int, np.ndarray]]) -> tuple[Tensor, np.ndarray]:
    """Return the inputs with a column added for each set of codes (0 for a member), and their places.

    onnxruntime unrolls ONNX's own set splits into a subtree per member, which grows out of hand.
    """
    parts, order = [x], []
    for column in sorted({column for column, _ in sets}):
        own = {number: members for number, (owner, members) in enumerate(sets) if owner == column}
        unknown = max(map(len, own.values()))
        outside = np.ones((unknown + 1, len(own)), dtype=np.uint8)
        for place, members in enumerate(own.values()):
            outside[: len(members), place] = ~members
        parts.append(np.minimum(x[:, column].filled(unknown), unknown).looked_up(outside))
        order += list(own)
    return x.joined(parts), x.width + np.argsort(order)
