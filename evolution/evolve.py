"""Steady-state genetic programming: every result joins the population at once, so no core waits."""

import math

import numpy as np

from evolution import genetics
from evolution.proposers import RandomSearch
from evolution.space import ANYTHING, Genome, Space, pick
from evolution.trial import Origin, Trial
from evolution.variation import Variation

_POPULATION = 20
_LEAST_PARENTS = 4
_TOURNAMENT = 4
_FROM_ENSEMBLE = 0.65
_NEWCOMERS = 0.05
_FROM_SCHEMATA = 0.15


class Evolution(RandomSearch):
    """Parents are members of the ensemble, by weight and cheapness, or winners of a tournament on loss
    among those that NSGA-II keeps for their loss and cost."""

    def __init__(
        self, space: Space, rng: np.random.Generator, survey: bool, schema_fitness: str = "mean"
    ) -> None:
        super().__init__(space, rng, survey, schema_fitness)
        self._variation = Variation(space, rng)
        self._known: dict[Trial, Genome] = {}
        self._population: list[Trial] = []
        self._leader: Trial | None = None

    def tell(self, trial: Trial) -> None:
        _, genome = self.drawn.get(trial, (None, None))
        genome = (trial.template,) if self.space.pattern == ANYTHING else genome
        super().tell(trial)
        if genome is None or trial.status != "ok" or not trial.stage_losses:
            return
        self._known[trial] = genome
        self._population.append(trial)
        rivals = [trial, self._leader or trial]
        self._leader = min(rivals, key=lambda each: (-len(each.stage_losses), each.stage_losses[-1]))
        if len(self._population) >= 1.5 * _POPULATION:
            fitness = [(self._relative_loss(each), math.log(each.cost + 1e-3)) for each in self._population]
            self._population = [self._population[kept] for kept in genetics.survivors(fitness, _POPULATION)]

    def _relative_loss(self, trial: Trial) -> float:
        """Against the leader's loss at the same stage, so that trials of different stages compare."""
        assert self._leader
        stage = len(trial.stage_losses) - 1
        return trial.stage_losses[stage] / max(self._leader.stage_losses[stage], 1e-300)

    def _parent(self) -> Genome:
        members = [trial for trial in self._known if trial.weight]
        if members and self.rng.random() < _FROM_ENSEMBLE:
            merit = np.array([trial.weight**0.7 / (trial.cost + 0.02) ** 0.4 for trial in members])
            return self._known[members[self.rng.choice(len(members), p=merit / merit.sum())]]
        rivals = [pick(self._population, self.rng) for _ in range(_TOURNAMENT)]
        return self._known[min(rivals, key=self._relative_loss)]

    def next_genome(self, levels: int) -> tuple[Space, Genome, Origin]:
        if len(self._population) < _LEAST_PARENTS or self.rng.random() < _NEWCOMERS:
            return super().next_genome(levels)
        parent, mate, holes = self._parent(), self._parent(), self.space.holes
        if self.rng.random() < _FROM_SCHEMATA:
            whole = self.space.template_of(parent, self.rng) if self.space.pattern == ANYTHING else None
            if schema := self.schemata.next_schema(whole):
                return schema.space, schema.narrowed(schema.space.random_genome(1, self.rng)), "evolved"
        draws = self.rng.random(len(holes))
        child = [
            self._variation.varied(hole, own, other, levels)
            if draw <= max(draws.min(), 1 / len(holes))
            else own
            for hole, own, other, draw in zip(holes, parent, mate, draws, strict=True)
        ]
        return self.space, tuple(child), "evolved"
