"""Who proposes templates in a run, first to last: the knowledge base, then the search that was asked for."""

import math
from typing import Any

import numpy as np

from automl.ensemble.latency import quick_boosters
from automl.faults import surviving
from automl.knowledge.file import shipped_knowledge
from automl.knowledge.inspection import consulted, described
from automl.knowledge.starting import forecasts_for, start_of
from automl.notes import warn
from automl.settings import Settings
from evolution.aggregates.learners import example_templates
from evolution.amounts import amount_templates
from evolution.evolve import Evolution
from evolution.features.rows import FeatureRows
from evolution.features.search import FeatureAddingProposer, FeatureSearch
from evolution.portfolio import within
from evolution.proposers import Listed, RandomSearch, Sparing
from evolution.pruners import NoPruning, PortfolioPruner
from evolution.scaling_up import ScalingUp
from evolution.schedule import Ladder, Schedule
from evolution.sources import Source
from evolution.space import ANYTHING, Space
from evolution.trial import Proposer
from evolution.tuning.domain import Domain
from evolution.tuning.hyperband import ETA, MOST_RUNGS, Hyperband
from evolution.tuning.named import INTENSIFYING, SAMPLERS, sampler_named
from evolution.tuning.tuner import Tuner
from evolution.tuning.winners import WinnerTuning
from game.dataset import Dataset
from game.errors import InputError
from game.registry import node_named
from game.template import FEATURES, FORMULA
from metafeatures.candidates import ADS_LIBRARY, BESIDE_A_SEARCH, across_intervals
from metafeatures.knowledge import Advice, Knowledge
from metafeatures.panels import PanelTraits

_TURNS_PER_PREDICTION = 4
"""Beside the portfolio, one trial in this many uses hyperparameters that the knowledge base predicts."""
_LATER_PROMISE = 0.005
"""The share of the loss that templates from outside the portfolio are first expected to gain."""
_LATER_START = 1.0
"""The share of the run that proposers other than the portfolio count as having spent, so that they start late.
"""
_WORTH_TUNING = 10
"""The shortest time limit, in seconds, at which the best members are tuned. The tuner is slow to import."""
_LONG_RUN = 20
"""The shortest time limit, in seconds, at which expensive templates are added and members are scaled up."""
_WORTH_BREEDING_LAGS = 60
"""The shortest time limit, in seconds, at which features are searched for series that have no other input.

The global models read such series' lags already, and need the time more.
"""
_LADDERS = {"hyperband": Ladder(MOST_RUNGS - 1, ETA, smallest=40), "ads": Ladder(steps=0)}


def ladder_for(search: str) -> Ladder:
    return _LADDERS.get(search, Ladder())


def sources_for(
    settings: Settings, space: Space, data: Dataset, schedule: Schedule, seed: int, rows: FeatureRows | None
) -> tuple[list[Source], FeatureSearch | None, dict[str, Any] | None]:
    """Return the sources of templates, the feature search, and what the knowledge base says if it is asked."""
    search, rng, pruner = settings.search, np.random.default_rng(seed), PortfolioPruner()
    formula_size = settings.max_size if _allows_formulas(settings) else 0
    has_features = search in ("evolution", "random") and space.pattern == ANYTHING
    has_features &= bool(formula_size) or any(node.name == FEATURES for node in space.nodes)
    traits = PanelTraits.of(data) if space.shape.has_series else None
    if traits and not traits.has_inputs and settings.seconds < _WORTH_BREEDING_LAGS:
        has_features = False
    if space.shape.is_very_wide:  # Among so many pairs of columns, the best are always there by chance.
        has_features = False
    features = None
    if rows and has_features:
        with surviving("the feature search"):
            features = FeatureSearch(rows, space, search == "evolution", pruner, formula_size)
    if settings.knowledge is None or space.pattern != ANYTHING:
        if search in ("portfolio", "ads"):
            raise InputError(f"The search {search!r} cannot go with a template or with no knowledge; drop one.")
        return [Source(_searchers(settings, space, schedule, rng, survey=True))], features, None
    knowledge = shipped_knowledge() if settings.knowledge == "default" else settings.knowledge
    facts, advice = consulted(knowledge, data, settings.interval_level)
    narrows = all(name.startswith("-") for name in settings.nodes or ())
    start = start_of(knowledge, facts, space, narrows, _is_long(settings))
    listed = start.portfolio
    if settings.max_latency_us:
        listed[1:1] = within(quick_boosters(settings.max_latency_us), space)
    first: Proposer = Listed(listed, "portfolio", pruner)
    forecasts = _forecasts(knowledge, traits, space, pruner)
    # Subsamples would hold too few events to judge these by, and an average gains even from the weaker ones.
    smooth = Listed([*amount_templates(data, space), *example_templates(space)], "portfolio", NoPruning())
    insight = described(advice, knowledge)
    if search == "portfolio":
        return [_beside(first, forecasts, smooth)], None, insight
    # These kinds of table have templates of their own, and the known tables would seldom advise them anyway.
    has_own_templates = forecasts or space.shape.is_wide or space.shape.has_crossed_keys
    if advice.readiness.outlier and (search == "ads" or not has_own_templates):
        outcome = (
            "its predicted hyperparameters may be poor"
            if search == "ads"
            else "the search starts from the portfolio alone"
        )
        warn(f"This table is unlike the {len(knowledge.tables)} known ones, so {outcome}.")
    if search == "ads":
        return [Source([_ads_library(advice, space)])], None, insight
    advised = [] if advice.readiness.outlier else _advised(advice, start.space, pruner)
    if features:
        with surviving("the feature search"):
            features.breeder.expect(start.payoffs)
        first, advised = (
            FeatureAddingProposer(first, features),
            [FeatureAddingProposer(each, features) for each in advised],
        )
    later = Source(
        [*advised, *_searchers(settings, start.space, schedule, rng, survey=False)],
        _LATER_PROMISE,
        _LATER_START,
    )
    return [_beside(first, forecasts, smooth), later], features, insight


def _is_long(settings: Settings) -> bool:
    """Return whether there is time for larger models, and no limit on the model that would rule them out."""
    return _LONG_RUN <= settings.seconds < math.inf and not settings.limits_model


def _allows_formulas(settings: Settings) -> bool:
    """Return whether the user's choice of nodes, if any, leaves `Formula` in."""
    names = settings.nodes or ()
    wanted = {node_named(name).name for name in names if not name.startswith("-")}
    unwanted = {node_named(name[1:]).name for name in names if name.startswith("-")}
    return FORMULA not in unwanted and (FORMULA in wanted or not wanted)


def _forecasts(
    knowledge: Knowledge, traits: PanelTraits | None, space: Space, pruner: PortfolioPruner
) -> list[Proposer]:
    """Return the proposers of forecasting templates that go before the ordinary portfolio, and after it.

    Where other inputs may explain the target, the two portfolios take turns.
    """
    if traits is None:
        return []
    # One forecast origin says too little to drop a forecaster by, unless the rows are single events.
    listed = Listed(
        forecasts_for(knowledge, traits, space), "portfolio", pruner if traits.has_events else NoPruning()
    )
    return [Sparing(listed, 2) if traits.has_inputs else listed, listed]


def _beside(portfolio: Proposer, forecasts: list[Proposer], smooth: Proposer) -> Source:
    """Return a source that offers the portfolio, with any templates for forecasts, amounts or cut-offs."""
    return Source([*forecasts[:1], smooth, portfolio, *forecasts[1:]])


def _ads_library(advice: Advice, space: Space) -> Proposer:
    if not (library := within(across_intervals(list(advice.predictions), ADS_LIBRARY), space)):
        raise InputError(f"The search 'ads' needs one of {', '.join(ADS_LIBRARY)}; add one to the nodes.")
    return Listed(library, "predicted", NoPruning())


def _advised(advice: Advice, space: Space, pruner: PortfolioPruner) -> list[Proposer]:
    """Return the proposers of the predicted hyperparameters and of the best templates on similar known tables.

    A learner gets no predicted trials if the table is an outlier to all of its hyperparameter predictors.
    """
    trusted = {each.node for each, readiness in advice.predictions.items() if not readiness.outlier}
    counts = {node: count if node in trusted else 0 for node, count in BESIDE_A_SEARCH.items()}
    predicted = Listed(within(across_intervals(list(advice.predictions), counts), space), "predicted")
    winners = Listed(within(advice.winners, space), "portfolio", pruner)
    return [Sparing(each, _TURNS_PER_PREDICTION) for each in (predicted, winners)]


def _searchers(
    settings: Settings, space: Space, schedule: Schedule, rng: np.random.Generator, survey: bool
) -> list[Proposer]:
    """Return the proposers of the chosen search. If they cannot be made, the portfolio still runs."""
    with surviving(f"the start of the search {settings.search!r}"):
        return _new_searchers(settings, space, schedule, rng, survey)
    return []


def _new_searchers(
    settings: Settings,
    space: Space,
    schedule: Schedule,
    rng: np.random.Generator,
    survey: bool,
) -> list[Proposer]:
    search = settings.search
    if search == "hyperband":
        return [Hyperband(Domain(space), schedule.samples + 1, rng)]
    if search in SAMPLERS:
        domain = Domain(space)
        sampler = sampler_named(search, domain.box, rng, settings.acquisition, settings.per_second)
        return [Tuner(domain, sampler, rng, intensifies=search in INTENSIFYING)]
    searcher = (
        Evolution(
            space,
            rng,
            survey,
            settings.schema_fitness,
            settings.seconds < math.inf,
            (settings.max_trials or 0) / 4,
        )
        if search == "evolution"
        else RandomSearch(space, rng, survey, settings.schema_fitness)
    )
    proposers: list[Proposer] = []
    if search == "evolution" and space.pattern == ANYTHING and _is_long(settings):
        proposers.append(ScalingUp(space.shape))
    if settings.seconds >= _WORTH_TUNING:
        proposers.append(WinnerTuning(space, rng))
    return [*proposers, searcher]
