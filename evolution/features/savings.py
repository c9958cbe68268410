"""Measures the held-out loss that inputs save, by training boosters with and without them.

Shuffling an input would not do. A model relies on `price / pressure` as much as on `price`, though it may be
just as good without the ratio.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple, TypeVar

import numpy as np

from evolution.features.confirming import PROXY_ROUNDS, held_out_losses
from game.context import FitContext
from game.dataset import Column, Dataset
from game.evaluation.errors import MOST_OUTPUTS, fit_proxy
from game.losses import Loss, SquaredError

T = TypeVar("T")
_BINS = 56
"""The booster's bins differ from the proxy model's, so as not to repeat the luck that confirmed a set."""
_SECONDS_A_CELL = 9e-7
"""The modelled time of one fit of the booster, for each training cell and output."""
_FEWEST_ROWS = 1000
"""The booster learns from at least this many rows, if there are so many, however short the time is."""
_HELD_OUT_FACTOR = 2
"""It is scored on at most this many times as many rows as it may learn from."""


class Saving(NamedTuple):
    """The share of a booster's held-out loss that an input removes. Squared error counts as its root."""

    share: float
    standard_error: float

    @staticmethod
    def of(with_it: np.ndarray, without_it: np.ndarray, loss: Loss) -> "Saving":
        """Return the saving from two losses for each held-out row. Its error is by the delta method."""
        total = without_it.sum()
        if not (total > 0 and with_it.sum() > 0):
            return Saving(float(total > 0), 0.0)
        left = with_it.sum() / total
        error = np.linalg.norm(with_it - left * without_it) / total
        if isinstance(loss, SquaredError):
            left, error = np.sqrt(left), error / (2 * np.sqrt(left))
        return Saving(float(1 - left), float(error))

    def exceeds(self, standard_errors: float) -> bool:
        return self.share > standard_errors * self.standard_error


class Input(NamedTuple):
    column: Column
    values: np.ndarray


class Booster:
    """Trains a booster on some columns of a table, and scores it on the table's eval set.

    It uses as many rows as allow `fits` fits, with about so many `columns`, in the seconds.
    """

    def __init__(self, data: Dataset, columns: int, fits: int, seconds: float, context: FitContext) -> None:
        assert data.eval_set
        seconds_a_row = _SECONDS_A_CELL * columns * min(data.shape.scores, MOST_OUTPUTS)
        most_rows = max(_FEWEST_ROWS * data.rows_per_event, seconds / (fits * seconds_a_row))
        self._context = context
        self._train = _at_most(most_rows, data, context)
        self.rows = len(self._train)
        self.seconds = fits * seconds_a_row * self.rows
        """The modelled time of all the fits. It exceeds the given seconds if those allow too few rows."""
        self._scored = _at_most(_HELD_OUT_FACTOR * most_rows, data.eval_set, context)
        self._held_out = data.eval_set.take(self._scored)
        self._rows = replace(
            Dataset.joined([data.take(self._train), self._held_out]), eval_set=None, whole=None
        )

    def inputs_from(self, data: Dataset, places: Iterable[int]) -> list[Input]:
        """Return columns of the table, or of a wider one with the same rows, as `fitted` takes them."""
        assert data.eval_set
        learned, scored = data.values, data.eval_set.values
        return [
            Input(data.columns[place], np.append(learned[self._train, place], scored[self._scored, place]))
            for place in places
        ]

    def fitted(self, inputs: Sequence[Input]) -> tuple[np.ndarray, np.ndarray]:
        """Return the held-out losses with these inputs, and each input's share of the split gain."""
        values = np.column_stack([each.values for each in inputs])
        rows = replace(self._rows, values=values, columns=tuple(each.column for each in inputs))
        train, scored = np.split(np.arange(len(rows)), [len(self._train)])
        predictions, uses = fit_proxy(rows, [(train, scored)], PROXY_ROUNDS, self._context, bins=_BINS)
        return held_out_losses(self._held_out, predictions[scored]), uses / (uses.sum() or 1)


def _at_most(count: float, data: Dataset, context: FitContext) -> np.ndarray:
    return np.sort(data.subsample(int(count), context.rng)) if count < len(data) else np.arange(len(data))


def fits_for(factors: int) -> int:
    """Return the number of fits with which `factorial_savings` measures so many inputs."""
    return 2 ** factors.bit_length()


def factorial_savings(
    factors: Sequence[T], losses_with: Callable[[list[T]], np.ndarray], loss: Loss
) -> dict[T, Saving]:
    """Return each factor's saving, as its main effect in a two-level fractional factorial design.

    Each factor is in half of the fits, and these hold every other factor as often as the other half do. So all
    fits count for every factor, and the chance differences between two boosters average out. Leaving out one
    factor at a time takes as many fits, and cannot tell a saving of 1% from none.
    """
    if not factors:
        return {}
    # The signs of Sylvester's Hadamard matrix, without its constant column.
    columns, runs = range(1, len(factors) + 1), range(fits_for(len(factors)))
    design = np.array([[(run & column).bit_count() % 2 for column in columns] for run in runs], dtype=bool)
    losses = np.array([losses_with(list(compress(factors, run))) for run in design])
    return {
        factor: Saving.of(losses[is_in].mean(axis=0), losses[~is_in].mean(axis=0), loss)
        for factor, is_in in zip(factors, design.T, strict=True)
    }


def column_savings(
    data: Dataset, names: Sequence[str], most: int, seconds: float, context: FitContext
) -> dict[str, Saving]:
    """Return the savings on the eval set of those `most` of the named columns that a booster uses most."""
    width = len(data.columns)
    booster = Booster(data, width, 1 + fits_for(min(most, len(names))), seconds, context)
    inputs = booster.inputs_from(data, range(width))
    by_use = [inputs[place] for place in np.argsort(-booster.fitted(inputs)[1], kind="stable")]
    measured = [each.column.name for each in by_use if each.column.name in names][:most]

    def losses_with(present: list[str]) -> np.ndarray:
        # An absent column is made constant, since a booster needs at least one.
        absent = {*measured} - {*present}
        own = [
            Input(column, np.zeros_like(values) if column.name in absent else values)
            for column, values in inputs
        ]
        return booster.fitted(own)[0]

    return factorial_savings(measured, losses_with, data.loss)
