"""One fit's settings, resolved: what every way to a model starts from."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from automl.fitting.folds import own_folds
from automl.fitting.scorers import metric_for
from automl.fitting.settings import Settings
from automl.model.leaderboard import General
from automl.search.budget import DEFAULT_FOLDS, fold_count
from automl.search.run import Plan, Report
from automl.search.venue import Venue
from automl.tables.schema import Schema
from automl.tables.target import Target
from evolution.evolve import Evolution
from evolution.portfolio import portfolio
from evolution.proposers import Listed, RandomSearch
from evolution.schedule import Schedule
from evolution.space import ANYTHING, Space, chosen_nodes
from evolution.trial import Proposer
from game.dataset import Dataset
from game.errors import InputError
from game.shape import Shape
from game.splitting import Split
from game.templates.concrete import concrete
from game.templates.notation import parse
from game.templates.tree import Template

Announce = Callable[[Schema, Target, int], None]
"""Told what the table turned out to be, and its number of rows."""


@dataclass(frozen=True)
class Job:
    settings: Settings
    seed: int
    deadline: float
    venue: Venue
    report: Report
    announce: Announce
    validates: bool
    """If not, one template is fitted on all rows."""
    members: Mapping[str, float] | None = None
    """In a refit, the templates and their weights."""

    def space(self, shape: Shape) -> Space:
        return Space(
            shape, chosen_nodes(self.settings.node_names, shape), self.settings.parsed_template or ANYTHING
        )

    def recipe(self, shape: Shape) -> dict[Template, float] | None:
        """What is to be fitted as it stands, if there is no search. Without one, wildcards are drawn once."""
        rng = np.random.default_rng(self.seed)
        if self.members:
            return {concrete(parse(text), shape, rng): weight for text, weight in self.members.items()}
        space = self.space(shape)
        template = space.any_template(rng)  # A pattern that cannot suit the table is refused here.
        return None if space.holes and self.validates else {template: 1.0}

    def plan(self, data: Dataset, target: Target, deadline: float, folds: list[Split] | None = None) -> Plan:
        settings, recipe = self.settings, self.recipe(data.shape)
        metric = metric_for(settings.metric, settings.pos_label, target, data)
        if folds is None:
            count = fold_count(data.shape, deadline - time.monotonic(), self.venue.cores)
            folds = own_folds(data, settings.cv or (min(count, DEFAULT_FOLDS) if recipe else count), self.seed)
        return Plan(
            Schedule.over(folds, data, self.seed, subsample=not recipe),
            metric,
            [Listed(recipe, "user")] if recipe else self._proposers(self.space(data.shape)),
            deadline,
            len(recipe) if recipe else settings.max_trials,
            self.venue,
            self.seed,
            settings.selection,
            recipe,
            calibrate=metric.name == "log_loss" and settings.template is None,
        )

    def _proposers(self, space: Space) -> list[Proposer]:
        settings = self.settings
        first = portfolio(space) if settings.knowledge and space.pattern == ANYTHING else []
        if settings.search == "portfolio":
            if not first:
                raise InputError(
                    "The search 'portfolio' cannot go with a template or with no knowledge; drop one."
                )
            return [Listed(first, "portfolio")]
        searcher = Evolution if settings.search == "evolution" else RandomSearch
        rng = np.random.default_rng(self.seed)
        return [Listed(first, "portfolio"), searcher(space, rng, not first, settings.schema_fitness)]


def best_general(plan: Plan) -> General | None:
    searcher = plan.proposers[-1]
    if isinstance(searcher, RandomSearch) and (schema := searcher.schemata.best()):
        loss = schema.fitness(searcher.schemata.rule)
        return General(str(schema.template), loss, len(schema.draws)) if np.isfinite(loss) else None
    return None
