"""Decision trees as arrays, in the one form that all back ends read, for forests and boosters alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from game.errors import InputError


@dataclass(frozen=True, eq=False)
class Trees:
    """The splits and leaves of several decision trees, as flat arrays.

    In `roots` and `links`, a value of 0 or more is the index of a split, and a negative value v is the leaf
    `~v`.

    The trees add their leaf values to `outputs` sums. If a leaf has one value and there are several sums, as in
    multiclass boosting, tree i adds to sum i modulo `outputs`.
    """

    roots: np.ndarray
    columns: np.ndarray
    thresholds: np.ndarray
    links: np.ndarray
    """A row takes a split's second link if its value is above the threshold, and otherwise the first."""
    leaves: np.ndarray
    outputs: int
    set_numbers: np.ndarray | None = None
    """For each categorical split its index in `sets`, and -1 for other splits.

    A categorical split has an infinite threshold.
    """
    sets: tuple[np.ndarray, ...] = ()
    """For categorical splits, masks of the category codes that go left. Codes past a mask's end go right."""

    def __post_init__(self) -> None:
        """Validate the arrays, since machine code does not check indices and a model file may be damaged."""
        splits, links = len(self.links), np.append(self.roots, self.links)
        is_sound = (
            self.links.shape == (splits, 2)
            and self.columns.shape == self.thresholds.shape == (splits,)
            and (self.set_numbers is None or self.set_numbers.shape == (splits,))
            and self.leaves.shape[1:] in ((1,), (self.outputs,))
            and ((links < splits) & (~links < len(self.leaves))).all()
            and ((self.links < 0) | (self.links > np.arange(splits)[:, None])).all()
        )
        if not is_sound:
            raise InputError("The model's trees are damaged; fit or copy the model again.")

    @property
    def first_outputs(self) -> np.ndarray:
        """For each tree, the index of the first output to which it adds its leaf values."""
        return np.arange(len(self.roots)) * self.leaves.shape[1] % self.outputs

    def set_table(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return all sets as one table of whether a code goes right, and each split's start and length in it.

        The entry at `start + length` is for the codes past a set's end. A split on a threshold has the length
        0, and an entry that says no.
        """
        lengths = np.array([0, *map(len, self.sets)])
        starts = np.cumsum(lengths + 1) - lengths - 1
        goes_right = np.ones(starts[-1] + lengths[-1] + 1, dtype=bool)
        goes_right[0] = False
        for start, members in zip(starts[1:].tolist(), self.sets, strict=True):
            goes_right[start : start + len(members)] = ~members
        own = np.zeros(len(self.links), dtype=int) if self.set_numbers is None else self.set_numbers + 1
        return goes_right, starts[own], lengths[own]


def joined_links(parts: Sequence[tuple[np.ndarray, np.ndarray, int]]) -> tuple[np.ndarray, np.ndarray]:
    """Concatenate groups of trees, and return their roots and links with the nodes renumbered.

    Each group is given as (roots, links, number of leaves).
    """
    roots, links, splits, leaves = [], [], 0, 0
    for own_roots, own_links, count in parts:
        roots.append(np.where(own_roots < 0, own_roots - leaves, own_roots + splits))
        links.append(np.where(own_links < 0, own_links - leaves, own_links + splits))
        splits, leaves = splits + len(own_links), leaves + count
    return np.concatenate(roots).astype(np.int32), np.concatenate(links).astype(np.int32)
