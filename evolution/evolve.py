"""Steady-state genetic programming: every result joins the population at once, so no core waits."""

import math

import numpy as np

from evolution import genetics
from evolution.proposers import RandomSearch
from evolution.racing import Standings
from evolution.space import ANYTHING, Genome, Space, pick
from evolution.trial import Admits, Origin, Trial
from evolution.variation import Variation

_POPULATION = 20
_LEAST_PARENTS = 4
_FROM_ENSEMBLE, _FROM_NICHES = 0.5, 0.35
_NEWCOMERS = 0.1
_FROM_SCHEMATA = 0.1
_THRIFT = 0.4


class Evolution(RandomSearch):
    """Parents are members of the ensemble, the best of each kind of learner, or those that NSGA-II keeps for
    their loss and cost. If `timed`, cheap members of the ensemble are preferred.

    With no portfolio, newcomers are the rule at first, and grow rare over `founding` trials.
    """

    def __init__(
        self,
        space: Space,
        rng: np.random.Generator,
        survey: bool,
        schema_fitness: str = "mean",
        timed: bool = True,
        founding: float = 0,
    ) -> None:
        super().__init__(space, rng, survey, schema_fitness)
        self._founding = founding if survey else 0
        self._thrift = _THRIFT * timed
        self._variation = Variation(space, rng)
        self._known: dict[Trial, Genome] = {}
        self._population: list[Trial] = []
        self._niches: dict[str, Trial] = {}
        self._standings = Standings()

    def ask(self, admits: Admits) -> Trial | None:
        if (trial := super().ask(admits)) and self._variation.operator:
            self._variation.credit.add(self._variation.operator, trial)
        return trial

    def tell(self, trial: Trial) -> None:
        _, genome = self.drawn.get(trial, (None, None))
        if genome is None or self.space.pattern == ANYTHING:
            genome = self.space.genome_of(trial.template)
        super().tell(trial)
        if genome is None or trial.status != "ok" or not trial.stage_losses:
            return
        self._known[trial] = genome
        self._population.append(trial)
        self._standings.add(trial)
        loss = self._standings.relative_loss
        # An ensemble lives on different kinds of learner, so none may die out for being second best.
        if len(leaves := {part.name for part in trial.template.walk() if not part.children}) == 1:
            [leaf] = leaves
            self._niches[leaf] = min(self._niches.get(leaf, trial), trial, key=loss)
        if len(self._population) >= 1.5 * _POPULATION:
            fitness = [(loss(each), math.log(each.cost + 1e-3)) for each in self._population]
            self._population = [self._population[kept] for kept in genetics.survivors(fitness, _POPULATION)]

    def _chosen(self) -> Trial:
        members, source = [trial for trial in self._known if trial.weight], self.rng.random()
        if members and source < _FROM_ENSEMBLE:
            merit = np.array([trial.weight**0.6 / (trial.cost + 0.02) ** self._thrift for trial in members])
            return members[self.rng.choice(len(members), p=merit / merit.sum())]
        by_niche = len(self._niches) >= _LEAST_PARENTS and source < _FROM_ENSEMBLE + _FROM_NICHES
        pool = list(self._niches.values()) if by_niche else self._population
        rivals = [pick(pool, self.rng) for _ in range(4)]
        return min(rivals, key=self._standings.relative_loss)

    def next_genome(self, levels: int) -> tuple[Space, Genome, Origin]:
        usual = min(0.5, _NEWCOMERS * self._variation.credit.factor("newcomer"))
        newcomers = max(usual, 1 - self.told / self._founding if self._founding else 0)
        if len(self._population) < _LEAST_PARENTS or self.rng.random() < newcomers:
            self._variation.operator = "newcomer"
            return super().next_genome(levels)
        self._variation.operator = ""
        self.parent = self._chosen()
        parent, mate, holes = self._known[self.parent], self._known[self._chosen()], self.space.holes
        if self.rng.random() < _FROM_SCHEMATA:
            whole = self.space.template_of(parent, self.rng) if self.space.pattern == ANYTHING else None
            if schema := self.schemata.next_schema(whole):
                self.parent = None
                return schema.space, schema.narrowed(schema.space.random_genome(1, self.rng)), "evolved"
        draws = self.rng.random(len(holes))
        child = [
            self._variation.varied(hole, own, other, levels)
            if draw <= max(draws.min(), 1 / len(holes))
            else own
            for hole, own, other, draw in zip(holes, parent, mate, draws, strict=True)
        ]
        return self.space, tuple(child), "evolved"
