"""Deterministic crowding over input masks: the search inside the GAME network and the evolvable ensemble."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.features.inputs import fit_on_columns
from game.fitted.base import Fitted
from game.template import Template

_UNLIKENESS = 0.2
"""The diversity bonus: the share by which a unit's loss is discounted if it shares no input with those chosen.
"""


@dataclass(frozen=True, eq=False)
class Unit:
    """One individual of the population: a model fitted on a subset of the inputs, with its validation loss."""

    template: Template
    inputs: frozenset[int]
    model: Fitted
    predictions: np.ndarray
    """The model's predictions for the validation rows."""
    loss: float

    def distance(self, other: "Unit") -> float:
        return len(self.inputs ^ other.inputs) / len(self.inputs | other.inputs)


def withheld_loss(withheld: Dataset, predictions: np.ndarray) -> float:
    errors = np.square(predictions - withheld.target_matrix).sum(axis=1)
    return float(np.nan_to_num(errors @ withheld.row_weights, nan=np.inf))


@dataclass
class Crowding:
    """A genetic search for subsets of inputs, in which a child competes only with the parent most like it."""

    train: Dataset
    withheld: Dataset
    inputs: Sequence[Sequence[int]]
    """The column positions of each input.

    An input, such as an earlier unit's output, may span several columns.
    """
    most_inputs: int
    context: FitContext
    _known: dict[tuple[Template, frozenset[int]], Unit] = field(default_factory=dict)

    def survivors(
        self, members: Sequence[Template], generations: int, count: int, favourite: int | None = None
    ) -> list[Unit]:
        """Evolve the population, and return up to `count` units: the best, then good ones with different
        inputs.

        A unit is a small model fitted on a subset of the input columns.
        If `favourite` is given, half of the initial units include that input.
        """
        rng, population = self.context.rng, []
        for slot, member in enumerate(members):
            drawn = rng.permutation(len(self.inputs))[: max(1, rng.binomial(len(self.inputs), 0.6))].tolist()
            ranked = [favourite, *drawn] if favourite is not None and slot % 2 == 0 else drawn
            population.append(self._unit(member, ranked))
            if self.context.out_of_time:
                break
        for _ in range(generations):
            order = rng.permutation(len(population))
            for mother, father in zip(order[::2], np.roll(order, -1)[::2], strict=True):
                if not self.context.out_of_time:
                    self._breed(population, mother, father)
        return _unlike_best(population, count)

    def _breed(self, population: list[Unit], mother: int, father: int) -> None:
        """Make two children by crossover and mutation.

        Each replaces the parent most like it, if it is better.
        """
        rng = self.context.rng
        for own, other in ((mother, father), (father, mother)):
            first, second = population[own], population[other]
            mixed = {each for each in sorted(first.inputs ^ second.inputs) if rng.random() < 0.5}
            mixed |= first.inputs & second.inputs
            flipped = rng.choice(len(self.inputs), rng.integers(1, 3)).tolist()
            ranked = rng.permutation(sorted(mixed.symmetric_difference(flipped)) or flipped).tolist()
            child = self._unit(first.template, ranked)
            rival = own if child.distance(first) <= child.distance(second) else other
            if child.loss < population[rival].loss:
                population[rival] = child

    def _unit(self, template: Template, ranked: list[int]) -> Unit:
        inputs = frozenset(list(dict.fromkeys(ranked))[: self.most_inputs])
        if (template, inputs) not in self._known:
            model = fit_on_columns(template, self.train, self.columns_of(inputs), self.context.within(0.5))
            predictions = model.predict(self.withheld.values)
            loss = withheld_loss(self.withheld, predictions)
            self._known[template, inputs] = Unit(template, inputs, model, predictions, loss)
        return self._known[template, inputs]

    def columns_of(self, inputs: frozenset[int]) -> np.ndarray:
        return np.array([column for each in sorted(inputs) for column in self.inputs[each]])


def _unlike_best(population: list[Unit], count: int) -> list[Unit]:
    left = list(dict.fromkeys(population))
    chosen: list[Unit] = []
    while left and len(chosen) < count:
        merits = [unit.loss * (1 - _UNLIKENESS * min(map(unit.distance, chosen), default=0)) for unit in left]
        chosen.append(left.pop(int(np.argmin(merits))))
    return chosen
