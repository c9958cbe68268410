"""One fit's settings, resolved: what every way to a model starts from."""

import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from automl.fitting.proposers import Team, ladder_for, team_for
from automl.fitting.scorers import fingerprint, metric_for, positive_class
from automl.fitting.settings import Settings
from automl.interrupts import Stop
from automl.model.leaderboard import General
from automl.model.setup import Roles, Setup
from automl.runs.journal import Journal
from automl.runs.table import digest_of
from automl.search.budget import DEFAULT_FOLDS, fold_count
from automl.search.run import Plan, Report
from automl.search.venue import Venue
from automl.tables.schema import Schema
from automl.tables.target import Target
from automl.validation.folds import own_folds
from evolution.proposers import Listed, RandomSearch
from evolution.schedule import Ladder, Schedule
from evolution.space import ANYTHING, Space, chosen_nodes
from game.context import derived_seed
from game.dataset import Dataset
from game.errors import InputError
from game.metrics import Metric, negative_log, squared_error
from game.registry import unexportable_nodes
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
    announce: Announce = lambda schema, target, rows: None
    validates: bool = True
    """If not, one template is fitted on all rows."""
    members: Mapping[str, float] | None = None
    """In a refit, the templates and their weights."""
    journal: Journal | None = None
    own_copy: bool = False
    """Whether the table comes from the journal's folder."""
    stop: Stop = field(default_factory=Stop)
    roles: Roles = field(default_factory=Roles)
    earlier_positive: Any = None
    """In a refit, the label that was the positive class."""
    positive: int = 1
    """The positive class's code, once the table is read."""

    @property
    def released(self) -> bool:
        """Whether the run began in a folder of version 1, whose fold models need the table as read then."""
        return bool(self.journal and self.journal.facts.get("table_version") == 1)

    def knowing(self, target: Target, data: Dataset) -> "Job":
        """With its positive class. A resumed run keeps the one that its losses are about."""
        if self.earlier_positive is not None and target.classes == 2:
            return replace(self, positive=target.positive_code(self.earlier_positive))
        if self.released:
            return replace(self, positive=target.positive_code(self.settings.pos_label))
        return replace(
            self, positive=positive_class(self.settings.pos_label, self.settings.metric, target, data)
        )

    def is_searched(self, shape: Shape) -> bool:
        """Whether a search chooses the model, or chose the one that is refitted."""
        return self.validates and bool(self.space(shape).holes)

    def keeps_rows(self, shape: Shape) -> bool:
        return self.settings.keep_rows or not self.is_searched(shape)

    def setup(self, data: Dataset, decision: np.ndarray | None = None) -> Setup:
        roles = replace(self.roles, time_order=data.times is not None)
        return Setup(self.settings.plain(), roles, self.positive, decision)

    def space(self, shape: Shape) -> Space:
        pattern, names = self.settings.parsed_template or ANYTHING, self.settings.node_names
        if self.settings.exportable:
            unexportable = unexportable_nodes()
            if used := [part.name for part in pattern.walk() if part.name in unexportable]:
                raise InputError(
                    f"{used[0]} cannot be exported; take it out of the template, or drop exportable."
                )
            names += [f"-{name}" for name in unexportable]
        return Space(shape, chosen_nodes(names, shape), pattern)

    def recipe(self, shape: Shape) -> dict[Template, float] | None:
        """What is to be fitted as it stands, if there is no search. Without one, wildcards are drawn once."""
        rng = np.random.default_rng(self.seed)
        if self.members:
            return {concrete(parse(text), shape, rng): weight for text, weight in self.members.items()}
        space = self.space(shape)
        template = space.any_template(rng)  # A pattern that cannot suit the table is refused here.
        return None if space.holes and self.validates else {template: 1.0}

    def plan(
        self, data: Dataset, schema: Schema, target: Target, deadline: float, folds: list[Split] | None = None
    ) -> Plan:
        settings, recipe, journal = self.settings, self.recipe(data.shape), self.journal
        metric = metric_for(settings.metric, self.positive, target, data)
        identity = self._identity(digest_of(data, schema, target), metric.name, folds) if journal else {}
        if journal and callable(settings.metric):
            identity["scorer"] = fingerprint(metric, data)
        if journal and not self.own_copy:
            journal.require_same(identity)
        if not (schedule := journal and journal.schedule()):
            if folds is None:
                count = fold_count(data.shape, deadline - time.monotonic(), self.venue.cores)
                folds = own_folds(
                    data, settings.cv or (min(count, DEFAULT_FOLDS) if recipe else count), self.seed
                )
            schedule = Schedule.over(
                folds, data, self.seed, Ladder(steps=0) if recipe else ladder_for(settings.search)
            )
            if journal:
                journal.begin(identity, schedule, self.seed, schema)
        # With the first seed, a resumed search would draw again what it has tried.
        seed = derived_seed(self.seed, journal.trial_count) if journal and journal.trial_count else self.seed
        team = (
            Team([Listed(recipe, "user")])
            if recipe
            else team_for(settings, self.space(data.shape), data, schedule, deadline, seed)
        )
        if journal:
            storable = not callable(settings.metric)
            journal.note(
                settings=settings.plain() if storable else None,
                roles=asdict(self.roles),
                max_trials=settings.max_trials,
                finished=False,
            )
        return Plan(
            schedule,
            metric,
            team.proposers,
            deadline,
            len(recipe) if recipe else settings.max_trials,
            self.venue,
            self.seed,
            settings.selection,
            recipe,
            calibrate=metric.name == "log_loss" and settings.template is None,
            layers=self._allows_layer(data, metric),
            capped=settings.template is None and settings.search != "ads",
            insight=team.insight,
            journal=journal,
            stop=self.stop,
            keep_rows=self.keeps_rows(data.shape),
            max_latency_us=settings.max_latency_us,
        )

    def _allows_layer(self, data: Dataset, metric: Metric) -> bool:
        """Not where the user has said what the model is, or where later rows may drift from held-out ones."""
        settings = self.settings
        return (
            metric.guide in (negative_log, squared_error)
            and (metric.follows_guide or metric.tunes_decision)
            and not (settings.template or settings.max_latency_us or settings.search == "ads")
            and settings.ensemble_size > 1
            and data.times is None
        )

    def _identity(self, digest: str, metric: str, folds: list[Split] | None) -> dict[str, Any]:
        """What a run has to share with the one that it goes on from."""
        plain = self.settings.plain()
        own = folds and derived_seed(*(rows.astype(np.int64).tobytes() for fold in folds for rows in fold))
        shared = {name: plain.get(name) for name in ("pos_label", "search", "template", "nodes")}
        return {"data": digest, "metric": metric, "cv": own or plain.get("cv"), **shared}


def best_general(plan: Plan) -> General | None:
    searcher = plan.proposers[-1]
    if isinstance(searcher, RandomSearch) and (schema := searcher.schemata.best()):
        loss = schema.fitness(searcher.schemata.rule)
        return General(str(schema.template), loss, len(schema.draws)) if np.isfinite(loss) else None
    return None
