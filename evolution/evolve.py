"""Steady-state genetic programming: every result joins the population at once, so no core waits."""

import math
from collections.abc import Mapping

import numpy as np

from evolution import genetics
from evolution.credit import Credit
from evolution.proposers import RandomSearch
from evolution.space import ANYTHING, Genome, Space, drawn_places, pick
from evolution.standings import Standings
from evolution.trial import Origin, RunState, Trial
from evolution.variation import Variation

_POPULATION = 20
_LEAST_PARENTS = 4
_FROM_NOTHING = {"ensemble": 0.41, "niches": 0.28, "population": 0.12, "schemata": 0.09, "newcomers": 0.1}
"""The initial probability of each way to make a new template, in a search that has no portfolio."""
_AFTER_A_PORTFOLIO = {"ensemble": 1.0}
"""After a portfolio, all parents come from the ensemble, since only their children beat a change of seed."""
_THRIFT = 0.3
"""In a timed run, a member is drawn as a parent in proportion to its weight over its cost to this power."""


class Evolution(RandomSearch):
    """A proposer that makes new templates by mutating and crossing those of earlier trials.

    Parents are members of the ensemble, the best of each kind of learner, or those that NSGA-II keeps for their
    loss and cost. If `timed`, cheap members of the ensemble are preferred. With no portfolio, most templates
    are random at first, and these grow rare over `founding` trials.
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
        self._sources = _FROM_NOTHING if survey else _AFTER_A_PORTFOLIO
        self._source = ""
        self._credit = Credit()
        self._thrift = _THRIFT if timed else 0.0
        self._variation = Variation(space, rng)
        self._weights: Mapping[Trial, float] = {}
        self._known: dict[Trial, Genome] = {}
        self._population: list[Trial] = []
        self._niches: dict[str, Trial] = {}
        self._standings = Standings()

    def ask(self, run: RunState) -> Trial | None:
        self._weights = run.weights
        trial = super().ask(run)
        if trial and self._source:
            self._credit.add(self._source, trial)
            if self._sources is _AFTER_A_PORTFOLIO:  # Schemata compare their draws on the first stage.
                trial.start_where_the_parent_ended()
            if self._variation.operator:
                self._variation.credit.add(self._variation.operator, trial)
        return trial

    def tell(self, trial: Trial) -> None:
        _, genome = self.drawn.get(trial, (None, None))
        if genome is None or self.space.pattern == ANYTHING:
            genome = self.space.genome_of(trial.template)
        super().tell(trial)
        if genome is None or trial.result.status != "ok" or not trial.result.stage_losses:
            return
        if trial.template.formula:  # Formulas have a search of their own.
            return
        self._known[trial] = genome
        self._population.append(trial)
        self._standings.add(trial)
        loss = self._standings.relative_loss
        # An ensemble lives on different kinds of learner, so none may die out for being second best.
        leaves = {part.name for part in trial.template.walk() if not part.children}
        if len(leaves) == 1:
            [leaf] = leaves
            self._niches[leaf] = min(self._niches.get(leaf, trial), trial, key=loss)
        if len(self._population) >= 1.5 * _POPULATION:
            fitness = [(loss(each), math.log(each.cost + 1e-3)) for each in self._population]
            self._population = [self._population[kept] for kept in genetics.survivors(fitness, _POPULATION)]

    def _chosen(self) -> Trial:
        """Draw a parent: an ensemble member by its weight, or else the winner of a tournament of four."""
        members = [trial for trial in self._weights if trial in self._known]
        if self._source == "ensemble" and members:
            merits = [self._weights[trial] / (trial.cost + 0.02) ** self._thrift for trial in members]
            return members[drawn_places(merits, 1, self.rng)[0]]
        by_niche = self._source == "niches" and len(self._niches) >= _LEAST_PARENTS
        pool = list(self._niches.values()) if by_niche else self._population
        rivals = [pick(pool, self.rng) for _ in range(4)]
        return min(rivals, key=self._standings.relative_loss)

    def next_genome(self, max_depth: int) -> tuple[Space, Genome, Origin]:
        is_founding = self.told < self._founding * self.rng.random() or len(self._population) < _LEAST_PARENTS
        self._source = "newcomers" if is_founding else self._credit.drawn(self._sources, self.rng)
        self._variation.operator = ""
        if self._source == "newcomers":
            return super().next_genome(max_depth)
        self.parent = self._chosen()
        parent, mate = self._known[self.parent], self._known[self._chosen()]
        if self._source == "schemata":
            whole = self.space.template_of(parent, self.rng) if self.space.pattern == ANYTHING else None
            if schema := self.schemata.next_schema(whole):
                self.parent = None
                return schema.space, schema.narrowed(schema.space.random_genome(1, self.rng)), "evolved"
        draws = self.rng.random(len(self.space.holes))
        child = [
            self._variation.varied(hole, own, other, max_depth)
            if draw <= max(draws.min(), 1 / len(draws))
            else own
            for hole, own, other, draw in zip(self.space.holes, parent, mate, draws, strict=True)
        ]
        return self.space, tuple(child), "evolved"
