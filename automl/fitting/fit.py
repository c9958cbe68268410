"""The three ways to a model: a search, a recipe on folds, and one template on all rows."""

import math
import time
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from automl.fitting.folds import given_folds, own_folds
from automl.fitting.scorers import metric_for
from automl.fitting.settings import Settings
from automl.model.leaderboard import Entry, entries_of
from automl.model.model import Model
from automl.search.budget import DEFAULT_FOLDS, fold_count
from automl.search.run import Plan, Report, run
from automl.tables.examples import Examples, Prepared
from evolution.evolve import Evolution
from evolution.portfolio import portfolio
from evolution.proposers import Listed, RandomSearch
from evolution.schedule import Schedule
from evolution.space import ANYTHING, Space, chosen_nodes
from evolution.trial import Proposer
from game.context import FitContext
from game.errors import InputError
from game.templates.concrete import concrete
from game.templates.notation import parse
from game.templates.tree import Template


def fit_model(
    examples: Examples,
    prepared: Prepared,
    settings: Settings,
    start: float,
    report: Report,
    recipe: Mapping[Template, float] | None = None,
) -> Model:
    """Return within the settings' seconds from `start`, a reading of `time.monotonic()`."""
    data, seed, deadline = prepared.data, settings.drawn_seed(), start + settings.seconds
    rng = np.random.default_rng(seed)
    metric = metric_for(settings.metric, settings.pos_label, prepared.target, data)
    if recipe is None:
        space = _space(prepared, settings)
        recipe = None if space.holes else {space.any_template(rng): 1.0}
    proposers = [Listed(recipe, "user")] if recipe else _proposers(space, settings, rng)
    if settings.cv is None:
        count = fold_count(data.shape, deadline - time.monotonic(), settings.cores)
        folds = own_folds(data, min(count, DEFAULT_FOLDS) if recipe else count, seed)
    else:
        folds = given_folds(settings.cv, examples, prepared, seed)
    plan = Plan(
        Schedule.over(folds, data, seed, subsample=not recipe),
        metric,
        proposers,
        deadline,
        len(recipe) if recipe else settings.max_trials,
        settings.cores,
        seed,
        settings.selection,
        recipe,
        calibrate=metric.name == "log_loss" and settings.template is None,
    )
    result = run(data, plan, report)
    out_of_fold = np.full((len(prepared.kept), data.classes or 1), np.nan)
    out_of_fold[prepared.kept] = result.out_of_fold
    return Model(
        prepared.schema,
        prepared.target,
        result.fitted,
        {str(template): weight for template, weight in result.members.items()},
        entries_of(result.trials, plan.schedule, len(data)),
        settings.plain(),
        metric.loss_name,
        result.loss,
        len(folds),
        out_of_fold,
    )


def fit_on_all_rows(prepared: Prepared, settings: Settings) -> Model:
    """Wildcards are drawn once."""
    data, seed, start = prepared.data, settings.drawn_seed(), time.monotonic()
    if settings.template is None:
        raise InputError("The template is None; give its text, such as 'GBM'.")
    template = _space(prepared, settings).any_template(np.random.default_rng(seed))
    # Only LightGBM gets the threads, since its result does not depend on their number, and BLAS's does.
    with threadpool_limits(1):
        fitted = FitContext(seed, threads=settings.cores).fit_child(template, data)
    entry = Entry(str(template), "user", "ok", len(data), math.nan, time.monotonic() - start, 1.0, "")
    return Model(prepared.schema, prepared.target, fitted, {str(template): 1.0}, (entry,), settings.plain())


def refit_model(model: Model, examples: Examples, settings: Settings, report: Report) -> Model:
    """The same templates and weights on new rows, however long that takes."""
    frame = model.schema.matched(examples.frame, examples.named, examples.source)
    known = [name for name in model.schema.names if name in frame.columns]
    categories = {field.name: "category" for field in model.schema.fields if field.kind == "category"}
    examples = replace(
        examples,
        frame=frame[known].astype(categories),
        named=model.schema.named,
        answers=examples.answers.rename(model.target.name),
    )
    prepared = examples.prepared(model.target.task)
    if not model.folds:
        refitted = fit_on_all_rows(prepared, replace(settings, template=parse(next(iter(model.members)))))
    else:
        rng, shape = np.random.default_rng(0), prepared.data.shape
        recipe = {concrete(parse(text), shape, rng): weight for text, weight in model.members.items()}
        folds = model.folds if model.folds > 1 else DEFAULT_FOLDS
        cv = settings.cv if hasattr(settings.cv, "split") else folds
        untimed = replace(settings, time_budget=None, max_trials=len(recipe), cv=cv)
        refitted = fit_model(examples, prepared, untimed, time.monotonic(), report, recipe)
    return replace(refitted, settings=model.settings)


def _space(prepared: Prepared, settings: Settings) -> Space:
    shape = prepared.data.shape
    return Space(shape, chosen_nodes(settings.node_names, shape), settings.parsed_template() or ANYTHING)


def _proposers(space: Space, settings: Settings, rng: np.random.Generator) -> list[Proposer]:
    space.any_template(np.random.default_rng(0))  # A pattern that cannot suit the table is refused here.
    first = portfolio(space) if settings.knowledge and space.pattern == ANYTHING else []
    if settings.search == "portfolio":
        if not first:
            raise InputError(
                "The search 'portfolio' has nothing to try with a template or no knowledge; drop one."
            )
        return [Listed(first, "portfolio")]
    searcher = Evolution if settings.search == "evolution" else RandomSearch
    return [Listed(first, "portfolio"), searcher(space, rng, survey=not first)]
