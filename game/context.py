"""What a node is told besides its rows, and how it fits its members."""

import hashlib
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from game.anonymity import LEAST_ROWS, blurred
from game.dataset import Dataset
from game.fitted.base import Fitted, unstopped
from game.fitted.composite import Average
from game.fitted.linear import Constant
from game.registry import node_named
from game.splitting import Split
from game.template import Template
from game.templates.concrete import is_simple

INNER_FOLDS = 3


def derived_seed(*parts: object) -> int:
    """A seed that depends on the parts' text alone, and so on no process or order of work."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=4).digest()) >> 1


@dataclass(frozen=True)
class FitContext:
    run_seed: int = 0
    deadline: float = math.inf
    """A reading of `time.monotonic()`. Iterative learners return what they have by then."""
    threads: int = 1
    seed: int = 0
    """This node's own seed."""
    inside_folds: bool = False
    keep_rows: bool = True
    """Whether a fitted model may hold training rows, or one row's target."""

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() >= self.deadline

    def stored_weights(self, data: Dataset) -> np.ndarray:
        """Return row weights for means that a model stores; unless rows may be kept, copies count once."""
        return data.row_weights if self.keep_rows else blurred(data.distinct_weights, self.rng)

    def fit_child(self, template: Template, data: Dataset, slot: int = 0, share: float = 1.0) -> Fitted:
        """Fit a concrete template within `share` of the time that is left."""
        data = data if self.keep_rows else data.without_kept_rows()
        has_enough_rows = self.keep_rows or np.count_nonzero(data.row_weights) >= LEAST_ROWS
        if data.offset is None and not (data.columns and has_enough_rows and data.target_varies):
            return Constant(data.prior)
        seed = derived_seed(self.run_seed, str(template), slot, data.row_key)
        with np.errstate(over="ignore", under="ignore"):
            return node_named(template.name).fit(template, data, replace(self.within(share), seed=seed))

    def fit_with_outputs(
        self, template: Template, data: Dataset, slot: int = 0, share: float = 1.0
    ) -> tuple[Fitted, np.ndarray]:
        """Fit a member whose predictions for `data` another member will learn from.

        They are out of fold, unless the member cannot overfit or an ancestor has made folds already.
        """
        folds = [] if self.inside_folds or is_simple(template) else data.folds(INNER_FOLDS, self.rng)
        return self.cross_fit(template, data, folds, slot, share)

    def cross_fit(
        self, template: Template, data: Dataset, folds: list[Split], slot: int, share: float
    ) -> tuple[Fitted, np.ndarray]:
        """The mean of the folds' models, and their held-out predictions; with no folds, one fit on all rows.

        They stop early on their own folds. On the caller's watched rows, each member of a cascade would hand
        the next a little of those rows' answers, and a long one could score well on noise.
        """
        if not folds:
            model = self.fit_child(
                template, data if is_simple(template) else replace(data, eval_set=None), slot, share
            )
            return model, model.predict(data.values)
        inner = replace(self.within(share), inside_folds=True)
        outputs = np.tile(data.prior, (len(data), 1))  # Time order leaves the oldest rows unjudged.
        models = []
        for done, (train, scored) in enumerate(folds):
            rows = replace(data.take(train), eval_set=replace(data.take(scored), eval_set=None))
            models.append(inner.fit_child(template, rows, slot, 1 / (len(folds) - done)))
            outputs[scored] = models[-1].predict(data.values[scored])
        return unstopped(Average.of(models)), outputs

    def turns(self, template: Template) -> Iterator[tuple[int, Template, float]]:
        """Each member's slot, template and share of the time left; past the first, only while there is time."""
        members = template.members
        for slot, member in enumerate(members):
            if slot and self.out_of_time:
                return
            yield slot, member, 1 / (len(members) - slot)

    def within(self, share: float) -> "FitContext":
        """The same context with a share of the time that is left."""
        now = time.monotonic()
        return replace(self, deadline=min(self.deadline, now + (self.deadline - now) * share))
