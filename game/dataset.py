"""The rows that a node learns from."""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from game import splitting
from game.anonymity import first_copies
from game.fitted.base import Step
from game.fitted.encoder import Encoder, fit_encoder
from game.shape import Shape

_LEAST_HOLDOUT = 3


@dataclass(frozen=True)
class Column:
    name: str
    levels: int = 0
    """How many codes a category has; 0 for a number."""
    place: tuple[int, int] | None = None
    """Which of the user's columns it comes from, and how many those are."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """`values` has a row per example and a column per entry of `columns`: a number, a category's code, or
    NaN where it is missing. `target` holds numbers, or class codes below `classes`."""

    values: np.ndarray
    columns: tuple[Column, ...]
    target: np.ndarray
    classes: int = 0
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    offset: np.ndarray | None = None
    """Raw class scores that a learner starts from."""
    eval_set: "Dataset | None" = None
    """Rows to stop early on, never to learn from. Changes of columns and target reach them too."""
    row_key: bytes = b""
    """Stands for which rows these are, in seeds."""
    whole: "Dataset | None" = field(default=None, repr=False)
    """The table that these rows are a fold of. Its encoders serve every fold, so a model encodes a row once."""
    keep_rows: bool = True
    """Whether its encoders may tell of single rows. `FitContext.fit_child` sets it."""
    _cache: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.target)

    @cached_property
    def levels(self) -> np.ndarray:
        return np.array([column.levels for column in self.columns], dtype=int)

    @cached_property
    def shape(self) -> Shape:
        categories = self.levels[self.levels > 0]
        return Shape(
            rows=len(self),
            numbers=len(self.columns) - len(categories),
            categories=len(categories),
            levels=int(np.minimum(categories, 48).sum()),
            classes=self.classes,
            lowest_target=float(self.target.min()) if len(self) else np.inf,
            most_levels=int(categories.max(initial=0)),
        )

    @cached_property
    def row_weights(self) -> np.ndarray:
        """Weights with a mean of one, so that penalties mean the same with and without them."""
        if self.weights is None or not self.weights.any():
            return np.ones(len(self))
        return self.weights / self.weights.mean()

    @cached_property
    def distinct_weights(self) -> np.ndarray:
        """`row_weights`, but of a row's copies the first has all the weight, so that they count as one row."""
        return np.bincount(first_copies(self.values, self.target), self.row_weights, len(self))

    @cached_property
    def target_matrix(self) -> np.ndarray:
        """The prediction that would be exactly right: a column per class, or one column of numbers."""
        if self.classes:
            return (self.target[:, None] == np.arange(self.classes)).astype(np.float32)
        return self.target[:, None]

    @cached_property
    def prior(self) -> np.ndarray:
        """The best constant prediction. No class gets zero, though it may have no row here."""
        if not self.classes:
            return np.atleast_1d(np.average(self.target, weights=self.row_weights))
        counts = np.maximum(np.bincount(self.target, self.row_weights, self.classes), 0.1)
        return counts / counts.sum()

    @cached_property
    def target_spread(self) -> float:
        return float(np.average((self.target - self.prior[0]) ** 2, weights=self.row_weights) ** 0.5) or 1.0

    @property
    def target_varies(self) -> bool:
        """Whether the rows that have weight differ in their target."""
        return bool(np.ptp(self.target[self.row_weights > 0]))

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + sum(getattr(each, "nbytes", 0) for each in self._cache.copy().values())

    def encoder(self, style: str = "plain", bins: int = 0, levels: int = 48) -> Encoder:
        table = self.whole or self
        if (key := (style, bins, levels, self.keep_rows)) not in table._cache:
            counted = None if self.keep_rows else table.distinct_weights > 0
            table._cache[key] = fit_encoder(table.values, table.levels, style, bins, levels, counted)
        return table._cache[key]

    def encoded(self, style: str = "plain", bins: int = 0, levels: int = 48) -> tuple[Encoder, np.ndarray]:
        """An encoder, and the finite float32 matrix of these rows, which is shared and read-only."""
        if (encoder := self.encoder(style, bins, levels)) not in self._cache:
            matrix = encoder.transform(self.values)
            matrix.flags.writeable = False
            self._cache[encoder] = matrix
        return encoder, self._cache[encoder]

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """The fields that have an entry per row."""
        per_row = ("values", "target", "weights", "groups", "times", "offset")
        return {name: array for name in per_row if (array := getattr(self, name)) is not None}

    @staticmethod
    def joined(parts: Sequence["Dataset"]) -> "Dataset":
        arrays: dict[str, Any] = {
            name: np.concatenate([part.arrays[name] for part in parts]) for name in parts[0].arrays
        }
        return replace(parts[0], **arrays)

    def take(self, rows: np.ndarray) -> "Dataset":
        """The rows at these positions."""
        taken: dict[str, Any] = {name: array[rows] for name, array in self.arrays.items()}
        key = hashlib.blake2b(self.row_key + rows.astype(np.int64).tobytes(), digest_size=8).digest()
        return replace(self, row_key=key, **taken)

    def reweighted(self, weights: np.ndarray) -> "Dataset":
        return self._with(weights=weights)

    def without_kept_rows(self) -> "Dataset":
        """Return these rows with encoders that tell of no single row."""
        return self._with(keep_rows=False) if self.keep_rows else self

    def changed(self, change: Callable[["Dataset"], dict[str, Any]]) -> "Dataset":
        """A copy with the fields that `change` returns, for these rows and for the watched ones alike."""
        return self._with(eval_set=self.eval_set.changed(change) if self.eval_set else None, **change(self))

    def _with(self, **fields: Any) -> "Dataset":
        if "values" in fields:
            return replace(self, whole=None, **fields)
        changed = replace(self, **fields)
        object.__setattr__(changed, "_cache", self._cache)  # Encodings depend on the values alone.
        return changed

    def through(self, step: Step, columns: tuple[Column, ...], values: np.ndarray | None = None) -> "Dataset":
        """The dataset behind a step. `values` stands in for its output on these rows, if that would leak."""

        def change(rows: Dataset) -> dict[str, Any]:
            given = rows is self and values is not None
            return {"values": values if given else step.transform(rows.values), "columns": columns}

        return self.changed(change)

    def folds(self, count: int, rng: np.random.Generator) -> list[splitting.Split]:
        """Up to `count` pairs of training and judged rows. Class shares, groups and time order are kept."""
        if self.times is not None:
            return splitting.forward_folds(self.times, self.groups, count)
        return splitting.stratified_folds(self.target, self.groups, count, rng)

    def holdout(self, share: float, rng: np.random.Generator) -> splitting.Split | None:
        """Training rows, and about this share of withheld ones; None if either part would be tiny."""
        size = round(share * len(self))
        if min(size, len(self) - size) < _LEAST_HOLDOUT:
            return None
        if self.times is not None:
            return next(iter(self.folds(max(1, round(1 / share) - 1), rng)), None)
        withheld = self.subsample(size, rng)
        train = np.delete(np.arange(len(self)), withheld)
        return (train, withheld) if self.row_weights[train].any() else None

    def subsample(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """About `size` rows, in whole groups. For equal generators, a smaller sample lies inside a larger."""
        strata = self.target if self.classes else np.zeros(len(self), dtype=int)
        return splitting.nested_sample(strata, self.groups, size, rng)


def number_columns(prefix: str, count: int) -> tuple[Column, ...]:
    return tuple(Column(f"{prefix} {position}") for position in range(count))
