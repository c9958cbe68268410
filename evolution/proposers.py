"""Proposers that do not learn: a fixed list, and random search."""

from collections import deque
from collections.abc import Iterable
from itertools import cycle

import numpy as np

from evolution.schemata import Schemata
from evolution.space import ANYTHING, MAX_DEPTH, Genome, Space, depth
from evolution.trial import Origin, Proposer, Pruner, RunState, Trial
from game.errors import InputError
from game.template import Template
from game.templates.concrete import modelled_cost

_ATTEMPTS = 60
_TRIALS_BEFORE_DEPTH = (0, 8, 60, 200)
"""How many trials must have ended before templates of depth 1, 2, 3 and 4 are proposed."""


class Listed:
    """A proposer that offers a fixed list of templates in order, and skips those that the run refuses."""

    def __init__(self, templates: Iterable[Template], origin: Origin, pruner: Pruner | None = None) -> None:
        self._waiting = deque(templates)
        self._origin = origin
        self._pruner = pruner

    def ask(self, run: RunState) -> Trial | None:
        while self._waiting:
            template = self._waiting.popleft()
            if run.admits(template, self._pruner):
                return Trial(template, self._origin, self._pruner)
        return None

    def tell(self, trial: Trial) -> None:
        pass


class Sparing:
    """Wraps a proposer so that it answers one request in `every`, and leaves the rest to later proposers."""

    def __init__(self, proposer: Proposer, every: int) -> None:
        self._proposer = proposer
        self._turns = cycle(range(every))

    def ask(self, run: RunState) -> Trial | None:
        return self._proposer.ask(run) if next(self._turns) == 0 else None

    def tell(self, trial: Trial) -> None:
        self._proposer.tell(trial)


class RandomSearch:
    """Random search draws from the space under a depth limit that grows.

    With `survey`, it first tries each leaf once, cheapest first, so that no kind of learner is missed.
    """

    def __init__(
        self, space: Space, rng: np.random.Generator, survey: bool, schema_fitness: str = "mean"
    ) -> None:
        self.space = space
        self.rng = rng
        self.told = 0
        self.parent: Trial | None = None
        """The trial from which the latest proposal was derived, or None if it was drawn at random."""
        self.drawn: dict[Trial, tuple[Space, Genome]] = {}
        self.schemata = Schemata(space, schema_fitness, rng)
        nodes = space.main_leaves() if survey and space.pattern == ANYTHING else []
        leaves = [space.template_of((space.random_leaf(node, space.shape, rng),), rng) for node in nodes]
        self._survey = Listed(sorted(leaves, key=lambda leaf: modelled_cost(leaf, space.shape)), "random")

    @property
    def depth_limit(self) -> int:
        return sum(self.told >= needed for needed in _TRIALS_BEFORE_DEPTH[:MAX_DEPTH])

    def ask(self, run: RunState) -> Trial | None:
        if trial := self._survey.ask(run):
            return trial
        for attempt in range(_ATTEMPTS):
            # Should the shallow templates be used up, the limit must not hold the search back.
            max_depth = self.depth_limit if attempt < _ATTEMPTS // 2 else max(2, self.depth_limit)
            try:
                space, genome, origin = self.next_genome(max_depth)
                template = space.template_of(genome, self.rng)
            except InputError:
                continue
            grown = [template] if self.space.pattern == ANYTHING else genome
            is_shallow = all(depth(each) <= max_depth for each in grown if isinstance(each, Template))
            if is_shallow and run.admits(template, None, self.parent):
                trial = Trial(template, origin, parent=self.parent)
                self.drawn[trial] = space, genome
                return trial
        return None

    def next_genome(self, max_depth: int) -> tuple[Space, Genome, Origin]:
        self.parent = None
        return self.space, self.space.random_genome(max_depth, self.rng), "random"

    def tell(self, trial: Trial) -> None:
        self.told += 1
        self.schemata.observe(trial)
        drawn = self.drawn.pop(trial, None)
        if drawn and trial.result.stage_losses:
            self.schemata.record(trial, *drawn)
