"""Forests and LightGBM's boosters as ONNX's TreeEnsemble."""

from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from automl.export.graph import ML, Tensor
from game.forms.booster import Booster
from game.forms.forest import Forest, joined_links
from game.forms.links import respond

_IS_CATEGORICAL, _DEFAULTS_LEFT, _KNOWS_NAN = 1, 2, 8
"""The bits of LightGBM's decision_type."""


@dataclass(frozen=True)
class _Trees:
    """Linked as in `Forest`."""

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
        spare = next(n for n in count() if (links[roots, 0] != ~(links[roots, 1] - n)).all())
        links, leaves = np.where(links < 0, links - spare, links), np.pad(np.append(leaves, ~bare), (spare, 0))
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


def forest(form: Forest, x: Tensor) -> Tensor:
    """A leaf of ONNX's has one value, so each tree gives its leaf's number, and that is looked up."""
    owners, links, trees = np.zeros(len(form.leaves), dtype=int), form.roots, np.arange(len(form.roots))
    while len(links):
        owners[~links[links < 0]] = trees[links < 0]
        links, trees = form.links[links[links >= 0]].ravel(), trees[links >= 0].repeat(2)
    numbers, nowhere = np.arange(len(owners)), np.zeros(len(form.links))
    reached = _Trees(form.roots, form.columns, form.thresholds, form.links, nowhere, numbers, owners)
    total = reached.summed(x.astype(np.float32), len(form.roots)).looked_up(form.leaves)
    return form.centre + form.spread * total / len(form.roots) if total.width == 1 else total / total.sum()


def booster(form: Booster, x: Tensor) -> Any:
    head, *blocks = (
        dict(line.split("=", 1) for line in block.splitlines() if "=" in line)
        for block in form.text.tobytes().decode().split("\nTree=")
    )
    outputs, sets = int(head["num_tree_per_iteration"]), _Sets(x.astype(float))
    trees = [_tree(block, number % outputs, sets) for number, block in enumerate(blocks)]
    joined = {name: np.concatenate([getattr(tree, name) for tree in trees]) for name in vars(trees[0])}
    joined["roots"], joined["links"] = joined_links(
        [(each.roots, each.links, len(each.leaf_values)) for each in trees]
    )
    inputs, joined["columns"] = sets.with_inputs(joined["columns"])
    return respond(form.centre + form.spread * _Trees(**joined).summed(inputs, outputs), form.link)


class _Sets:
    """Splits on sets of categories, as further columns that are 0 for a member.

    onnxruntime unrolls ONNX's own set splits into a subtree per member, which grows out of hand.
    """

    def __init__(self, x: Tensor) -> None:
        self._x = x
        self._numbers: dict[tuple[int, bytes], int] = {}

    def column_for(self, column: int, words: np.ndarray) -> int:
        bits = np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little")
        return self._x.width + self._numbers.setdefault(
            (column, bits.tobytes().rstrip(b"\0")), len(self._numbers)
        )

    def with_inputs(self, columns: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """The inputs with the sets of each category side by side, and the splits' columns among them."""
        parts, order = [self._x], list(range(self._x.width))
        for column in sorted({column for column, _ in self._numbers}):
            own = {bits: number for (owner, bits), number in self._numbers.items() if owner == column}
            unknown = max(map(len, own))
            outside = np.ones((unknown + 1, len(own)), dtype=np.uint8)
            for place, bits in enumerate(own):
                outside[: len(bits), place] -= np.frombuffer(bits, np.uint8)
            parts.append(np.minimum(self._x[:, column].filled(unknown), unknown).looked_up(outside))
            order += [self._x.width + number for number in own.values()]
        return self._x.joined(parts), np.argsort(order)[columns]


def _tree(block: dict[str, str], output: int, sets: _Sets) -> _Trees:
    def numbers(name: str, kind: type = int) -> np.ndarray:
        return np.array(block.get(name, "").split(), dtype=kind)

    columns, thresholds, kinds = numbers("split_feature"), numbers("threshold", float), numbers("decision_type")
    bounds, words, values = numbers("cat_boundaries"), numbers("cat_threshold"), numbers("leaf_value", float)
    # Where it has seen no NaN, LightGBM reads one as zero.
    nan_goes_left = np.where(kinds & _KNOWS_NAN, kinds & _DEFAULTS_LEFT > 0, thresholds >= 0)
    for split in np.flatnonzero(kinds & _IS_CATEGORICAL):
        first = int(thresholds[split])
        columns[split] = sets.column_for(columns[split], words[bounds[first] : bounds[first + 1]])
        thresholds[split] = 0.5
    links = np.column_stack([numbers("left_child"), numbers("right_child")])
    root = np.array([0 if len(links) else -1])
    return _Trees(root, columns, thresholds, links, nan_goes_left, values, np.full(len(values), output))
