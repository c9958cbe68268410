"""All that is decided about a fit once its table is read, and before any model is fitted."""

from collections import defaultdict
from dataclasses import asdict, dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from automl.combinations import Trait, refuse_conflicts, traits_of
from automl.ensemble.choice import Chooser
from automl.ensemble.pricing import PRICE
from automl.ensemble.selection import Selection
from automl.fitting.proposers import ladder_for, sources_for
from automl.fitting.reading import TrainingTable
from automl.fitting.recipe import Recipe, holds_out, is_searched
from automl.fitting.run import Run
from automl.model.bounds import prediction_limits
from automl.model.costs import cost_matrix
from automl.model.model import Model
from automl.model.monotone import directed_columns
from automl.model.profile import Profile
from automl.notes import warn
from automl.runs.journal import Journal
from automl.runs.table import digest_of, keep_table
from automl.search.plan import SearchPlan
from automl.search.sizing import DEFAULT_FOLDS, fold_count, most_rows
from automl.settings import Settings
from automl.validation.codes import has_codes
from automl.validation.drift import TargetDrift
from automl.validation.folds import at_most, extra_splits, own_folds
from automl.validation.forward_check import drift_in
from automl.validation.metrics import clipped, fingerprint, metric_for, positive_class, training_loss
from evolution.features.hosts import behind
from evolution.features.rows import FeatureRows
from evolution.proposers import Listed
from evolution.pruners import Prescribed
from evolution.schedule import Ladder, Schedule
from evolution.sources import Source
from evolution.space import ANYTHING, Space, chosen_nodes
from game.context import derived_seed
from game.errors import InputError
from game.evaluation.columns import Columns
from game.metrics import Metric
from game.registry import unexportable_nodes
from game.shape import Shape
from game.template import Template
from game.templates.concrete import concrete
from game.templates.notation import parse

_FORESTS, _WORTH_FORESTS = ("DecisionTree", "ExtraTrees", "RandomForest"), 5.0
"""In fewer seconds, a worker cannot spare the time that scikit-learn takes to import."""
_SECONDS_A_COLUMN, _MOST_CLOSING_SHARE = 7e-5, 0.2
_SAMPLE_SHARE, _SAMPLE_SHARE_ALONE = 0.35, 0.9
"""The share of the time for a search on a sample, if chunks follow it and if a latency limit rules them out."""


@dataclass(frozen=True)
class Plan:
    table: TrainingTable
    settings: Settings
    positive: int
    """With two classes, the code of the positive one."""
    profile: Profile | None
    templates: dict[Template, float] | None
    """What is fitted as it stands, with its weights; None in a search."""
    is_searched: bool
    earlier: Model | None
    """The model that is refitted."""
    metric: Metric | None
    """There is no metric if no rows are held out."""
    drift: TargetDrift | None
    search: SearchPlan | None = None
    """There is no search if nothing is fitted on folds."""

    @property
    def keep_rows(self) -> bool:
        return self.settings.keep_rows or not self.is_searched


def plan_fit(table: TrainingTable, settings: Settings, recipe: Recipe | None, run: Run) -> Plan:
    searched, earlier = is_searched(settings, recipe), recipe.earlier if recipe else None
    traits = _traits(table, settings)
    refuse_conflicts(traits)
    positive = _positive(table, settings, earlier, run.journal)
    table = table.with_columns(directed_columns(table.schema, table.target, settings.monotone, positive))
    table = table.with_loss(training_loss(settings.metric, table.target))
    if settings.costs:
        cost_matrix(settings.costs, table.target)
    if settings.template and not earlier:
        known = _with_known_features(settings.template, table, insists=not settings.template_is_saved)
        settings = replace(settings, template=known)
    templates = _prescribed(table, settings, recipe, run.seed)
    profile = Profile.of(table.data.values[: table.shape.rows]) if table.data else None
    metric = drift = None
    if holds_out(recipe):
        metric = metric_for(settings.metric, positive, table.target, table.scored)
        if metric.tunes_decision:
            refuse_conflicts({*traits, Trait.THRESHOLD_METRIC})
        if searched and not table.target.classes:
            metric = clipped(metric, prediction_limits(table.scored.target, table.target_range))
        if metric.name == "roc_auc" and table.data.times is not None:
            # A class's share moves with time. Log loss favours a model that guessed it, and ranks no better.
            metric = replace(metric, follows_surrogate=False)
        if not table.shape.has_series:  # Those folds look as far ahead as the check would.
            # The check's small booster and its limits are made for the plain loss.
            drift = drift_in(table.data.with_loss(table.target.loss), table.schema, templates, run.seed)
    plan = Plan(table, settings, positive, profile, templates, searched, earlier, metric, drift)
    if metric is None or (templates and table.chunks):
        return plan
    return replace(plan, search=_search_plan(plan, metric, run))


def _traits(table: TrainingTable, settings: Settings) -> set[Trait]:
    traits = traits_of(settings) | table.target.traits
    if table.chunks and settings.vote == "hard":
        traits.add(Trait.HARD_VOTE)
    return traits


def _search_plan(plan: Plan, metric: Metric, run: Run) -> SearchPlan:
    table, settings, templates, whole = plan.table, plan.settings, plan.templates, plan.table.whole
    share = _SAMPLE_SHARE if settings.max_latency_us is None else _SAMPLE_SHARE_ALONE
    data = table.data
    deadline = run.moment_at(share) if table.chunks else run.deadline - _closing_seconds(data.shape, run)
    schedule = _schedule(plan, metric, deadline, run)
    sources = [Source([Listed(templates or (), "user", Prescribed())])]
    features, insight, is_ordered = None, None, data.times is not None
    if not templates:
        # With the first seed, a resumed search would draw again what it has tried.
        seed = derived_seed(run.seed, done) if (done := run.journal and run.journal.trial_count) else run.seed
        rows = FeatureRows.of(data, schedule, run.seed, (deadline - run.backend.clock()) * run.backend.cores)
        # In chunks, `data` is a sample, and the templates also have to suit the targets that it has missed.
        shape = replace(data.shape, has_identifiers=has_codes(data), lowest_target=table.shape.lowest_target)
        space = _space(shape, settings)
        sources, features, insight = sources_for(settings, space, data, schedule, seed, rows)
    may_refit, most = bool(whole and not whole.validation_rows), _most_rows(plan, run)
    gets_more = may_refit and not (templates or is_ordered)
    return SearchPlan(
        data,
        schedule,
        metric,
        sources,
        replace(_chooser(settings, metric, is_ordered, run.seed), price=price_of(plan)),
        run.seed,
        deadline,
        max_trials=len(templates) if templates else settings.max_trials,
        recipe=templates,
        capped=settings.template is None and settings.search != "ads",
        refitted=at_most(most, np.arange(len(data)), data, run.seed) if may_refit and is_ordered else None,
        extra_splits=extra_splits(data, schedule.splits[schedule.samples], most, run.seed) if gets_more else (),
        max_latency_us=settings.max_latency_us,
        keep_rows=plan.keep_rows,
        left_out=max(len(data) - most, whole.validation_rows if whole else 0),
        insight=insight,
        features=features,
    )


def _closing_seconds(shape: Shape, run: Run) -> float:
    """Return the time that building and saving the model take on top of the usual, on a very wide table."""
    return min(_SECONDS_A_COLUMN * shape.columns, _MOST_CLOSING_SHARE * (run.deadline - run.start))


def _most_rows(plan: Plan, run: Run) -> int:
    """A prescribed template and the user's own folds get every row."""
    shape, is_ours = plan.table.data.shape, not plan.templates and plan.settings.cv is None
    return most_rows(shape, run.deadline - run.start) if is_ours else shape.rows


def price_of(plan: Plan) -> float:
    """Return the share of the loss that a microsecond a row is worth, unless the user has set a limit."""
    is_ours = plan.is_searched and plan.settings.max_latency_us is None
    return is_ours * PRICE / plan.table.shape.scores


def selection_of(settings: Settings) -> Selection:
    return Selection(
        settings.ensemble_size, settings.ensemble_initial, settings.ensemble_bags, settings.ensemble_inclusion
    )


def _space(shape: Shape, settings: Settings) -> Space:
    pattern, names = settings.template or ANYTHING, list(settings.nodes or ())
    if (
        settings.seconds < _WORTH_FORESTS
        and settings.search in ("evolution", "random", "portfolio")
        and pattern == ANYTHING
    ):
        names = names or [f"-{name}" for name in _FORESTS]
    if settings.exportable:
        unexportable = unexportable_nodes()
        if used := [part.name for part in pattern.walk() if part.name in unexportable]:
            raise InputError(f"{used[0]} cannot be exported; take it out of the template, or drop exportable.")
        names += [f"-{name}" for name in unexportable]
    return Space(shape, chosen_nodes(names, shape), pattern)


def _prescribed(
    table: TrainingTable, settings: Settings, recipe: Recipe | None, seed: int
) -> dict[Template, float] | None:
    """Return what is fitted as it stands, if there is no search. Without one, wildcards are drawn once."""
    rng, shape = np.random.default_rng(seed), table.shape
    if recipe and recipe.earlier:
        members: dict[Template, float] = defaultdict(float)
        for text, weight in recipe.earlier.members.items():
            members[_with_known_features(concrete(parse(text), shape, rng), table)] += weight
        return dict(members)
    if recipe and settings.template is None:
        raise InputError("The template is None; give its text, such as 'GBM'.")
    template = _space(shape, settings).any_template(rng)  # It refuses a pattern that cannot suit the table.
    return None if is_searched(settings, recipe) else {template: 1.0}


def _with_known_features(template: Template, table: TrainingTable, insists: bool = False) -> Template:
    """Return the template less the features that this table cannot give; or if it `insists`, refuse those."""
    columns = Columns(table.data.columns)
    for expression in template.features if insists else ():
        columns.check(expression)
    if lost := [each for each in template.features if not columns.admits(each)]:
        others = f" and {len(lost) - 1} more" * (len(lost) > 1)
        warn(f"This table lacks a column that varies for the feature {lost[0]}{others}, which is left out.")
    return behind([*{*template.features} - {*lost}], template) if lost else template


def _positive(table: TrainingTable, settings: Settings, earlier: Model | None, journal: Journal | None) -> int:
    """A refit keeps the positive class, and a resumed run the one that its losses are about."""
    target = table.target
    if earlier and earlier.target.classes == target.classes == 2:
        return target.code_of(earlier.target.label_list[earlier.positive])
    if journal and settings.pos_label is None and "positive" in journal.facts:
        return int(journal.facts["positive"])
    return positive_class(settings.pos_label, settings.metric, target, table.data or table.scored)


def _chooser(settings: Settings, metric: Metric, is_ordered: bool, seed: int) -> Chooser:
    """There is no second layer where the user has said what the model is, or where later rows may drift.

    Nor is there one under `monotone`, since it moves the mean away from some members.
    """
    layers = (
        metric.surrogate.allows_second_layer
        and (metric.follows_surrogate or metric.tunes_decision)
        and not (settings.template or settings.max_latency_us or settings.search == "ads" or is_ordered)
        and not settings.monotone
        and settings.ensemble_size > 1
    )
    calibrates = bool(settings.costs) or (metric.name == "log_loss" and settings.template is None)
    return Chooser(selection_of(settings), seed, calibrates, layers=layers)


def _schedule(plan: Plan, metric: Metric, deadline: float, run: Run) -> Schedule:
    """Return the subsamples and the folds: new ones, or those of the run that this one goes on from."""
    table, settings, data, journal = plan.table, plan.settings, plan.table.data, run.journal
    identity = _identity(table, settings, metric) if journal else {}
    if journal and not table.is_runs_copy:
        journal.require_same(identity)
    if not (schedule := journal and journal.schedule()):
        count = fold_count(data, deadline - run.backend.clock(), run.backend.cores)
        count = settings.cv or (min(count, DEFAULT_FOLDS) if plan.templates else count)
        ladder = Ladder(steps=0) if plan.templates else ladder_for(settings.search)
        timeline = table.schema.timeline
        horizon = timeline.horizon if timeline and (settings.horizon or data.shape.has_series) else 0
        folds = table.folds or own_folds(data, count, run.seed, horizon)
        folds = [(at_most(_most_rows(plan, run), train, data, run.seed), scored) for train, scored in folds]
        schedule = Schedule.over(folds, data, run.seed, ladder)
        if journal:
            journal.begin(identity, schedule, run.seed)
    if journal:
        journal.note(
            settings=None if callable(settings.metric) else settings.plain(),
            roles=asdict(table.roles),
            max_trials=settings.max_trials,
            in_chunks=bool(table.chunks),
            finished=False,
        )
        if table.whole:
            keep_table(journal.folder, table.whole)
    return schedule


def _identity(table: TrainingTable, settings: Settings, metric: Metric) -> dict[str, Any]:
    """Return what a run has to share with the one that it goes on from."""
    plain, digest = settings.plain(), digest_of(table.data, table.schema, table.target)
    own = table.folds and derived_seed(*(rows.astype(np.int64).tobytes() for rows in chain(*table.folds)))
    identity = {"data": digest, "metric": metric.name, "cv": own or plain.get("cv")}
    identity |= {
        name: plain.get(name)
        for name in ("pos_label", "search", "template", "nodes", "series", "horizon", "monotone")
    }
    return identity | ({"scorer": fingerprint(metric, table.data)} if callable(settings.metric) else {})
