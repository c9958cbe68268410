"""What a node is told besides its rows, and how it fits its members."""

import hashlib
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from game.amounts import kept_positive, times_exposure
from game.anonymity import LEAST_ROWS, blurred
from game.dataset import Dataset
from game.fitted.base import Fitted, unstopped
from game.fitted.composite import Average, Piped
from game.fitted.linear import Constant
from game.idle_dates import idle_dates
from game.registry import node_named
from game.splitting import Split
from game.stopping import Stops
from game.template import Template
from game.templates.concrete import is_simple

INNER_FOLDS = 3


def derived_seed(*parts: object) -> int:
    """Return a seed that is a hash of the arguments' text, and so is the same in every process."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=4).digest()) >> 1


def _never() -> bool:
    return False


@dataclass(frozen=True)
class FitContext:
    """The seed, deadline and other settings of one node's fit, with the methods that fit its members.

    Parameters
    ----------
    run_seed : int, default=0
        The seed of the whole run, from which each member's is derived.
    deadline : float, default=inf
        A reading of `time.monotonic()`. Iterative learners return what they have by then.
    threads : int, default=1
        The threads that the node may use.
    seed : int, default=0
        This node's own seed.
    inside_folds : bool, default=False
        Whether an ancestor has made folds already, so that none are nested in them.
    keep_rows : bool, default=True
        Whether a fitted model may hold training rows, or one row's target. A search sets it to False.
    stops : Stops, optional
        Where the built-in learners stopped early on a search's folds, for its refit on all rows.
    is_cancelled : callable, optional
        Returns whether the model is no longer wanted, which counts as being out of time.

    Examples
    --------
    >>> import numpy as np
    >>> from game import FitContext, parse
    >>> from game.dataset import Column, Dataset
    >>> data = Dataset(np.arange(12.0)[:, None], (Column("x"),), np.repeat([1.0, 3.0], 6))
    >>> context = FitContext(seed=7)
    >>> context.fit_child(parse("Constant"), data).predict(data.values[:1])
    array([[2.]])
    >>> [(slot, str(member), share) for slot, member, share in context.turns(parse("Bagging{2x GLM}"))]
    [(0, 'GLM', 0.5), (1, 'GLM', 1.0)]
    """

    run_seed: int = 0
    deadline: float = math.inf
    threads: int = 1
    seed: int = 0
    inside_folds: bool = False
    keep_rows: bool = True
    stops: Stops = field(default_factory=Stops, compare=False, repr=False)
    is_cancelled: Callable[[], bool] = field(default=_never, compare=False, repr=False)

    @cached_property
    def rng(self) -> np.random.Generator:
        """The node's random generator, which starts from `seed`."""
        return np.random.default_rng(self.seed)

    @property
    def out_of_time(self) -> bool:
        """Whether the deadline has passed, or the fit has been cancelled."""
        return time.monotonic() >= self.deadline or self.is_cancelled()

    def stored_weights(self, data: Dataset) -> np.ndarray:
        """Return the row weights to use for any mean that a model stores.

        Parameters
        ----------
        data : Dataset
            The rows.

        Returns
        -------
        ndarray of shape (n_rows,)
            `data.row_weights` if `keep_rows` is true. Otherwise the weights are randomly perturbed and
            duplicate rows count as one, to keep the means from revealing single rows.
        """
        return data.row_weights if self.keep_rows else blurred(data.distinct_weights, self.rng)

    def fit_child(self, template: Template, data: Dataset, slot: int = 0, share: float = 1.0) -> Fitted:
        """Fit a member.

        Parameters
        ----------
        template : Template
            The member's concrete template, in which every parameter has a value.
        data : Dataset
            The rows to learn from.
        slot : int, default=0
            The member's position, which gives equal members different seeds.
        share : float, default=1.0
            The share of the time left that it may take.

        Returns
        -------
        fitted model
            Its ``predict(values)`` gives a column for each class, or one of numbers. It is a constant if the
            rows leave nothing to learn.
        """
        if data.exposure_place is not None:
            return times_exposure(self.fit_child(template, data.per_exposure, slot, share), data)
        data = data if self.keep_rows else data.without_kept_rows()
        has_enough_rows = self.keep_rows or np.count_nonzero(data.row_weights) >= LEAST_ROWS
        if data.offset is None and not (data.columns and has_enough_rows and data.target_varies):
            return Constant(data.prior)
        if hiding := idle_dates(template, data):
            return Piped(hiding, self.fit_child(template, data.through(hiding, data.columns), slot, share))
        seed = derived_seed(self.run_seed, str(template), slot, data.row_key)
        with np.errstate(over="ignore", under="ignore"):
            model = node_named(template.name).fit(template, data, replace(self.within(share), seed=seed))
        return kept_positive(model, data)

    def fit_with_outputs(
        self, template: Template, data: Dataset, slot: int = 0, share: float = 1.0
    ) -> tuple[Fitted, np.ndarray]:
        """Fit a member whose predictions for `data` another member will learn from.

        Parameters
        ----------
        template : Template
            The member's concrete template, in which every parameter has a value.
        data : Dataset
            The rows to learn from.
        slot : int, default=0
            The member's position, which gives equal members different seeds.
        share : float, default=1.0
            The share of the time left that it may take.

        Returns
        -------
        model : fitted model
            The member.
        outputs : ndarray of shape (n_rows, n_outputs)
            Its predictions. They are out of fold, unless the member cannot overfit or an ancestor has made
            folds already.
        """
        folds = [] if self.inside_folds or is_simple(template) else data.folds(INNER_FOLDS, self.rng)
        return self.cross_fit(template, data, folds, slot, share)

    def cross_fit(
        self, template: Template, data: Dataset, folds: list[Split], slot: int, share: float
    ) -> tuple[Fitted, np.ndarray]:
        """Fit a member on each fold, and predict the rows that each fold holds out.

        Each model stops early on its own held-out fold. If they stopped on the caller's eval set, each member
        of a cascade would leak a little of its targets to the next, and a long cascade could fit its noise.

        Parameters
        ----------
        template : Template
            The member's concrete template, in which every parameter has a value.
        data : Dataset
            The rows to learn from.
        folds : list of (ndarray, ndarray)
            The positions of training and held-out rows, as from `Dataset.folds`. With none, there is one fit on
            all rows.
        slot : int
            The member's position, which gives equal members different seeds.
        share : float
            The share of the time left that all folds may take.

        Returns
        -------
        model : fitted model
            The mean of the folds' models.
        outputs : ndarray of shape (n_rows, n_outputs)
            The held-out predictions, or `data.prior` for a row that no fold holds out.
        """
        if not folds:
            model = self.fit_child(
                template, data if is_simple(template) else replace(data, eval_set=None), slot, share
            )
            return model, model.predict(data.values)
        inner = replace(self.within(share), inside_folds=True, stops=Stops())
        outputs = np.tile(data.prior, (len(data), 1))  # Time order leaves the oldest rows unscored.
        models = []
        for done, (train, scored) in enumerate(folds):
            rows = replace(data.take(train), eval_set=replace(data.take(scored), eval_set=None))
            models.append(inner.fit_child(template, rows, slot, 1 / (len(folds) - done)))
            outputs[scored] = models[-1].predict(data.values[scored])
        return unstopped(Average.of(models)), outputs

    def turns(self, template: Template) -> Iterator[tuple[int, Template, float]]:
        """Yield an ensemble's members with their shares of the time left, in order.

        The first member is always yielded, and the others only while the deadline has not passed.

        Parameters
        ----------
        template : Template
            The ensemble's concrete template.

        Yields
        ------
        slot : int
            The member's position.
        member : Template
            Its template.
        share : float
            Its share of the time left.
        """
        members = template.members
        for slot, member in enumerate(members):
            if slot and self.out_of_time:
                return
            yield slot, member, 1 / (len(members) - slot)

    def within(self, share: float) -> "FitContext":
        """Return the same context with an earlier deadline.

        Parameters
        ----------
        share : float
            The share of the time left that the new context has.

        Returns
        -------
        FitContext
            A copy with that deadline.
        """
        now = time.monotonic()
        return replace(self, deadline=min(self.deadline, now + (self.deadline - now) * share))
