"""Planning a fit: choosing its metric, folds and search after the table is read and before any training."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from automl.combinations import Trait, refuse_conflicts, traits_of
from automl.ensemble.choice import Chooser
from automl.ensemble.pricing import price_for
from automl.ensemble.selection import Selection
from automl.ensemble.sql_budget import QUANTILES_SHARE_OF_SQL, SQL_PRICE, bytes_for_members
from automl.fitting.known_terms import with_known_terms
from automl.fitting.large_panels import for_a_sample_of_series
from automl.fitting.proposers import ladder_for, sources_for
from automl.fitting.reading import TrainingTable
from automl.fitting.recipe import Recipe, holds_out, is_formula, is_searched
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
from automl.validation.crossed_keys import shape_with_keys
from automl.validation.drift import TargetDrift
from automl.validation.folds import at_most, extra_splits, is_holdout_negligible, own_folds, without_overlaps
from automl.validation.forward_check import drift_in
from automl.validation.metrics import (
    clipped,
    deviance_for,
    fingerprint,
    metric_for,
    positive_class,
    training_loss,
)
from automl.validation.origins import RollingOrigins, rolling_origins
from evolution.features.downstream import downstream_of
from evolution.features.rows import FeatureRows
from evolution.formulas.validation import formula_splits
from evolution.proposers import Listed
from evolution.pruners import Prescribed
from evolution.schedule import Ladder, Schedule
from evolution.sources import Source
from evolution.space import ANYTHING, Space, chosen_nodes
from game.context import derived_seed
from game.dataset import Dataset
from game.errors import InputError
from game.evaluation.columns import Columns
from game.metrics import Metric
from game.registry import unexportable_nodes
from game.shape import Shape
from game.splitting import Split
from game.template import Template
from game.templates.concrete import concrete
from game.templates.notation import parse

_FORESTS = ("DecisionTree", "ExtraTrees", "RandomForest")
_WORTH_FORESTS = 5.0
"""The least time limit, in seconds, at which a search tries forests, which need a slow scikit-learn import."""
_SECONDS_A_COLUMN = 7e-5
"""The estimated time, in seconds, that each column adds to building and saving the model."""
_MOST_CLOSING_SHARE = 0.2
"""The largest fraction of the time limit that is reserved for building and saving a very wide model."""
_SAMPLE_SHARE = 0.35
"""In a fit in chunks, the fraction of the time for the search on a sample, before training on the chunks."""
_SAMPLE_SHARE_ALONE = 0.9
"""The fraction of the time for the search on a sample, if a limit on the model rules out training on chunks."""
_SMALLEST_LONG_SUBSAMPLE = 6000
"""Fewer rows than this would prune the learners that do best on a long table, such as networks."""
_LEAST_SEARCH_SECONDS, _LEAST_LONG_FIT_SECONDS = 7.0, 4.0
"""A long table's search needs this time to find features, and gets nearly all if too little would be left."""


@dataclass(frozen=True)
class Plan:
    """The decisions about a fit that are made before any training: its metric, its templates or its search."""

    table: TrainingTable
    settings: Settings
    positive: int
    """The index of the positive class, for a binary target."""
    profile: Profile | None
    templates: dict[Template, float] | None
    """The fixed templates to fit, with their ensemble weights, or None if a search chooses the templates."""
    is_searched: bool
    earlier: Model | None
    """The previously fitted model whose templates are being refitted, or None if this is no refit."""
    metric: Metric | None
    """The metric on which held-out predictions are scored, or None if no rows are held out."""
    drift: TargetDrift | None
    search: SearchPlan | None = None
    """The plan of the cross-validated search for an ensemble, or None if there is none."""
    is_formula: bool = False
    """Whether the model is one formula."""
    formula_folds: tuple[Split, ...] = ()
    """The splits on which such a formula is judged, if it is."""

    @property
    def keep_rows(self) -> bool:
        return self.settings.keep_rows or not self.is_searched

    @property
    def is_bounded(self) -> bool:
        """Whether the model gets bounds. A formula has none: its text is all of it, and a law extrapolates."""
        return self.is_searched and not self.is_formula

    @property
    def origins(self) -> RollingOrigins | None:
        """The rolling origins on which the final model of a forecast is scored, or None for any other model."""
        return self.search.origins if self.search and not self.table.chunks else None


def plan_fit(table: TrainingTable, settings: Settings, recipe: Recipe | None, run: Run) -> Plan:
    searched, formula = is_searched(settings, recipe), is_formula(settings, recipe)
    earlier = recipe.earlier if recipe else None
    traits = _traits(table, settings)
    refuse_conflicts(traits)
    positive = _positive(table, settings, earlier, run.journal)
    table = table.with_columns(directed_columns(table.schema, table.target, settings.monotone, positive))
    if settings.metric is None and table.schema.exposure:
        settings = replace(settings, metric=deviance_for(table.data.target))
    if holds_out(recipe) or table.schema.exposure:  # Otherwise one template is fitted just as it is written.
        loss = training_loss(settings.metric, table.target, table.data, settings.tweedie_power)
        table = table.with_loss(loss)
    if settings.costs:
        cost_matrix(settings.costs, table.target)
    if settings.template and not earlier:
        known = _with_known_features(settings.template, table, insists=not settings.template_is_saved)
        settings = replace(settings, template=known)
    templates = _prescribed(table, settings, recipe, run.seed)
    profile = Profile.of(table.data.values[: table.shape.rows]) if table.data else None
    metric = drift = None
    if holds_out(recipe):
        metric = metric_for(settings.metric, positive, table.target, table.scored, settings.tweedie_power)
        if metric.tunes_decision:
            refuse_conflicts({*traits, Trait.THRESHOLD_METRIC})
        if searched and not (table.target.classes or formula):
            metric = clipped(metric, prediction_limits(table.scored, table.target_range))
        if metric.name == "roc_auc" and table.data.times is not None:
            # Class frequencies drift. Log loss favours a model that predicted them, even if it ranks no better.
            metric = replace(metric, follows_surrogate=False)
        if not table.shape.has_series:  # Those folds look as far ahead as the check would.
            # The check's small booster and its limits are made for the plain loss.
            drift = drift_in(table.data.with_loss(table.target.loss), table.schema, templates, run.seed)
    plan = Plan(
        table, settings, positive, profile, templates, searched, earlier, metric, drift, is_formula=formula
    )
    if formula and metric:
        schedule = _recorded_schedule(plan, metric, run, lambda: _formula_schedule(plan, run))
        return replace(plan, formula_folds=schedule.splits)
    if metric is None or (templates and table.chunks):
        return plan
    return replace(plan, search=_search_plan(plan, metric, run))


def _traits(table: TrainingTable, settings: Settings) -> set[Trait]:
    traits = traits_of(settings) | table.target.traits
    if not table.shape.has_series and not table.target.classes:
        traits.add(Trait.NO_SERIES)
    if table.chunks and settings.vote == "hard":
        traits.add(Trait.HARD_VOTE)
    return traits


def _search_plan(plan: Plan, metric: Metric, run: Run) -> SearchPlan:
    """Return the plan of the search: its folds, its deadline, its sources of templates and its selection."""
    table = plan.table
    settings = plan.settings
    templates = plan.templates
    whole = table.whole
    share = _sample_share(plan, run)
    data = table.data
    deadline = run.moment_at(share) if table.chunks else run.deadline - _closing_seconds(data.shape, run)
    schedule = _recorded_schedule(plan, metric, run, lambda: _ensemble_schedule(plan, deadline, run))
    sources = [Source([Listed(templates or (), "user", Prescribed())])]
    features = None
    insight = None
    is_ordered = data.times is not None
    if not templates:
        # A resumed search needs a new seed, or it would draw the templates that it has already tried.
        done = run.journal.trial_count if run.journal else 0
        seed = derived_seed(run.seed, done) if done else run.seed
        rows = FeatureRows.of(data, schedule, run.seed, (deadline - run.backend.clock()) * run.backend.cores)
        # In chunks, `data` is a sample, and the templates also have to suit the targets that it has missed.
        rates = data.per_exposure
        shape = replace(shape_with_keys(rates, table.rows), lowest_target=table.shape.lowest_target)
        space = _space(shape, for_a_sample_of_series(settings) if table.panel else settings)
        # Proposers go by the time limit, of which a long table's search has only a part.
        own = replace(settings, time_budget=share * settings.seconds) if table.is_long else settings
        sources, features, insight = sources_for(own, space, rates, schedule, seed, rows)
    may_refit = bool(whole and not whole.validation_rows)
    most = _most_rows(plan, run)
    gets_more = may_refit and not (templates or is_ordered)
    chooser = replace(_chooser(settings, metric, data, run.seed), price=price_of(plan))
    origins = None
    if data.shape.has_series:
        learned = len(data) - (whole.validation_rows if whole else 0)
        origins = RollingOrigins(data, schedule.splits[schedule.samples :], learned)
        chooser = replace(chooser, shrinks=settings.ensemble_size > 1 and settings.search != "ads")
    return SearchPlan(
        data,
        schedule,
        metric,
        sources,
        chooser,
        run.seed,
        deadline,
        max_trials=len(templates) if templates else settings.max_trials,
        recipe=templates,
        capped=settings.template is None and settings.search != "ads",
        refitted=at_most(most, np.arange(len(data)), data, run.seed) if may_refit and is_ordered else None,
        extra_splits=extra_splits(data, schedule.splits[schedule.samples], most, run.seed) if gets_more else (),
        max_latency_us=settings.max_latency_us,
        sql_bytes=sql_budget(plan, 1 - QUANTILES_SHARE_OF_SQL if settings.quantiles else 1),
        keep_rows=plan.keep_rows,
        left_out=max(len(data) - most, whole.validation_rows if whole else 0),
        insight=insight,
        features=features,
        expects_a_constant=table.is_long,  # The long fits may find what the sample is too small to show.
        origins=origins,
    )


def _sample_share(plan: Plan, run: Run) -> float:
    """Return the share of the time left that a fit in chunks gives to its search on a sample."""
    if plan.settings.limits_model:
        return _SAMPLE_SHARE_ALONE
    if not plan.table.is_long:
        return _SAMPLE_SHARE
    left = run.deadline - run.backend.clock()
    if left < 2 * _LEAST_LONG_FIT_SECONDS:
        return _SAMPLE_SHARE_ALONE
    return max(_SAMPLE_SHARE, min(_LEAST_SEARCH_SECONDS / left, 0.5))


def _closing_seconds(shape: Shape, run: Run) -> float:
    """Return the extra seconds to reserve for building and saving the model, which grow with the columns."""
    return min(_SECONDS_A_COLUMN * shape.columns, _MOST_CLOSING_SHARE * (run.deadline - run.start))


def _most_rows(plan: Plan, run: Run) -> int:
    """Return the most rows that one model may be trained on, given the time limit.

    There is no cap if the user has fixed the template or set `cv`.
    """
    shape = plan.table.data.shape
    is_ours = not plan.templates and plan.settings.cv is None
    return most_rows(shape, run.deadline - run.start) if is_ours else shape.rows


def sql_budget(plan: Plan, share: float) -> float | None:
    """Return the bytes of SQL that a search may spend, given its share, or None if SQL is not asked for."""
    return share * bytes_for_members(plan.table.schema) if plan.settings.export == "sql" else None


def price_of(plan: Plan) -> float:
    """Return the penalty on latency: the fraction of the loss that one microsecond per row is worth.

    There is no penalty if the user has fixed the template or set `max_latency_us`. Nor is there one for a
    forecast, which is made in a batch for few rows.
    """
    if not plan.is_searched or plan.settings.max_latency_us is not None or plan.table.shape.has_series:
        return 0.0
    settings = plan.settings
    price = SQL_PRICE if settings.export == "sql" else price_for(settings.seconds) / plan.table.shape.scores
    # With rare claims nearly all of the loss is noise, so a share of it is worth far more than usual.
    return price / plan.table.data.rows_per_event


def selection_of(settings: Settings) -> Selection:
    return Selection(
        settings.ensemble_size, settings.ensemble_initial, settings.ensemble_bags, settings.ensemble_inclusion
    )


def _space(shape: Shape, settings: Settings) -> Space:
    """Return the space of templates that the settings allow for a table of this shape."""
    pattern = settings.template or ANYTHING
    names = list(settings.nodes or ())
    if (
        settings.seconds < _WORTH_FORESTS
        and settings.search in ("evolution", "random", "portfolio")
        and pattern == ANYTHING
    ):
        names = names or [f"-{name}" for name in _FORESTS]
    if settings.export:
        unexportable = unexportable_nodes(settings.export)
        if used := [part.name for part in pattern.walk() if part.name in unexportable]:
            raise InputError(f"{used[0]} cannot be exported; take it out of the template, or drop exportable.")
        names += [f"-{name}" for name in unexportable]
    return Space(shape, chosen_nodes(names, shape), pattern)


def _prescribed(
    table: TrainingTable, settings: Settings, recipe: Recipe | None, seed: int
) -> dict[Template, float] | None:
    """Return the fixed templates to fit, with their ensemble weights, or None if a search is to choose them.

    They are an earlier model's members or the user's template. Any wildcards in them are drawn once, at random.
    """
    rng = np.random.default_rng(seed)
    shape = table.shape
    if recipe and recipe.earlier:
        members: dict[Template, float] = defaultdict(float)
        for text, weight in recipe.earlier.members.items():
            template = with_known_terms(concrete(parse(text), shape, rng), table, recipe.earlier)
            members[_with_known_features(template, table)] += weight
        return dict(members)
    if recipe and settings.template is None:
        raise InputError("The template is None; give its text, such as 'GBM'.")
    template = _space(shape, settings).any_template(rng)  # It refuses a pattern that cannot suit the table.
    return None if is_searched(settings, recipe) else {template: 1.0}


def _with_known_features(template: Template, table: TrainingTable, insists: bool = False) -> Template:
    """Return the template without the features that cannot be computed from this table, with a warning.

    With `insists`, such a feature raises an error instead.
    """
    columns = Columns(tuple(each for each in table.data.columns if not each.is_exposure))
    for expression in template.features if insists else ():
        columns.check(expression)
    if lost := [each for each in template.features if not columns.admits(each)]:
        others = f" and {len(lost) - 1} more" if len(lost) > 1 else ""
        warn(f"This table lacks a column that varies for the feature {lost[0]}{others}, which is left out.")
    return downstream_of([*{*template.features} - {*lost}], template) if lost else template


def _positive(table: TrainingTable, settings: Settings, earlier: Model | None, journal: Journal | None) -> int:
    """Return the index of the positive class.

    A refit keeps the earlier model's, and a resumed run keeps the one with which its losses were computed.
    """
    target = table.target
    if earlier and earlier.target.classes == target.classes == 2:
        return target.code_of(earlier.target.label_list[earlier.positive])
    if journal and settings.pos_label is None and "positive" in journal.facts:
        return int(journal.facts["positive"])
    return positive_class(settings.pos_label, settings.metric, target, table.data or table.scored)


def _chooser(settings: Settings, metric: Metric, data: Dataset, seed: int) -> Chooser:
    """Return the ensemble selector for a search, with or without calibration and stacking.

    Stacking, a second layer over the members, is off if the user has fixed the model's form or limited its
    latency, or if the rows are in time order and may drift. It is also off under `monotone`, since it can give
    a member a negative weight. Only a layer that multiplies keeps predictions proportional to an exposure.
    """
    is_ordered = data.times is not None
    multiplies = data.loss.link == "log"
    layers = (
        metric.surrogate.allows_second_layer
        and (metric.follows_surrogate or metric.tunes_decision)
        and not (settings.template or settings.max_latency_us or settings.search == "ads" or is_ordered)
        and not settings.monotone
        and (multiplies or data.exposure_place is None)
        and settings.ensemble_size > 1
    )
    calibrates = bool(settings.costs) or (metric.name == "log_loss" and settings.template is None)
    return Chooser(selection_of(settings), seed, calibrates, layers=layers, layer_multiplies=multiplies)


def _ensemble_schedule(plan: Plan, deadline: float, run: Run) -> Schedule:
    """Return new folds for the trials of an ensemble, with the subsamples that come before them."""
    data = plan.table.data
    count = _fold_count(plan, deadline, run)
    folds = _required_folds(plan, count) or own_folds(data, count, run.seed)
    folds = [(at_most(_most_rows(plan, run), train, data, run.seed), scored) for train, scored in folds]
    # A forecast needs every series' latest rows, which a subsample would lack.
    has_no_stages = plan.templates or data.shape.has_series
    ladder = Ladder(steps=0) if has_no_stages else ladder_for(plan.settings.search)
    if plan.table.is_long and ladder == Ladder():
        ladder = Ladder(smallest=_SMALLEST_LONG_SUBSAMPLE)
    return Schedule.over(folds, data, run.seed, ladder)


def _formula_schedule(plan: Plan, run: Run) -> Schedule:
    """Return new folds for a formula. They have all the rows, since its search draws its own samples."""
    data = plan.table.data
    count = _fold_count(plan, run.deadline, run)
    folds = _required_folds(plan, count)
    if not (folds or plan.templates or plan.settings.cv):
        folds = formula_splits(data.per_exposure, run.seed)
    return Schedule.over(folds or own_folds(data, count, run.seed), data, run.seed, Ladder(steps=0))


def _fold_count(plan: Plan, deadline: float, run: Run) -> int:
    data = plan.table.data
    # A refit has no time limit to cut its folds short, and on so many rows each fold can take minutes.
    if plan.earlier and plan.earlier.folds <= 1 and data.times is None and is_holdout_negligible(data):
        return 1
    count = fold_count(data, deadline - run.backend.clock(), run.backend.cores)
    return plan.settings.cv or (min(count, DEFAULT_FOLDS) if plan.templates else count)


def _required_folds(plan: Plan, count: int) -> list[Split]:
    """Return the user's own folds, or the rolling origins that a horizon calls for, or else none."""
    table, data = plan.table, plan.table.data
    folds = without_overlaps(table.folds, data) if table.folds else []
    if not folds and data.calendar and (plan.settings.horizon or data.shape.has_series):
        return rolling_origins(data, count, may_add_folds=plan.settings.cv is None)
    return folds


def _recorded_schedule(plan: Plan, metric: Metric, run: Run, new_schedule: Callable[[], Schedule]) -> Schedule:
    """Return the row subsamples and folds on which trials are scored.

    A resumed run gets the ones that it began with. The settings and the table are also recorded in the run
    folder, if there is one.
    """
    table = plan.table
    settings = plan.settings
    journal = run.journal
    identity = _identity(table, settings, metric) if journal else {}
    if journal and not table.is_runs_copy:
        journal.require_same(identity)
    schedule = journal.schedule() if journal else None
    if not schedule:
        schedule = new_schedule()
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
        if table.whole and not table.panel:
            keep_table(journal.folder, table.whole)
    return schedule


def _identity(table: TrainingTable, settings: Settings, metric: Metric) -> dict[str, Any]:
    """Return the data hash and the settings that must be unchanged for a run to be resumed."""
    plain = settings.plain()
    digest = digest_of(table.data, table.schema, table.target)
    own = None
    if table.folds:
        own = derived_seed(*(rows.astype(np.int64).tobytes() for rows in chain(*table.folds)))
    identity = {"data": digest, "metric": metric.name, "cv": own or plain.get("cv")}
    identity |= {
        name: plain.get(name)
        for name in ("pos_label", "search", "template", "nodes", "series", "horizon", "monotone")
    }
    identity["exposure"] = table.schema.exposure or None
    identity["tweedie_power"] = settings.tweedie_power if metric.name == "tweedie" else None
    return identity | ({"scorer": fingerprint(metric, table.data)} if callable(settings.metric) else {})
