"""Runs the search for aggregates of related tables within a fit: on its rows, loss, time and cores."""

import math
from dataclasses import replace

import numpy as np

from automl.fitting.run import Run
from automl.notes import silently, warn
from automl.related.aggregating import example_table, is_large, search_sample
from automl.related.database import Database
from automl.settings import Settings
from automl.tables.examples import Examples, Prepared
from automl.tables.inputs import FitInputs
from automl.tables.related import RelatedInputs
from automl.validation.metrics import training_loss
from evolution.aggregates.search import search_aggregates
from game.expressions.notation import parse_related
from game.related.tables import DAY

_SHARE = 0.35
"""The share of a fit's remaining time that goes to the search for aggregates."""
_TRIALS_A_ROUND = 10
"""Under `max_trials` alone, that search gets one round of evolution for this many trials, and is repeatable."""
_MOST_ROUNDS = 12
EVOLVE = True
"""Whether the search goes beyond the plain list of aggregates. A study turns this off, to measure the gain."""


def searched_aggregates(
    database: Database,
    related: RelatedInputs,
    examples: Examples,
    given: FitInputs,
    settings: Settings,
    run: Run,
) -> tuple[list[str], np.ndarray]:
    """Return the aggregates that pay, and a mask of the examples whose targets took part in choosing them."""
    until = run.moment_at(_SHARE)
    prepared = _prepared(examples, given)
    usable = np.flatnonzero(prepared.kept)
    rows = example_table(database, related.schema, examples.frame.iloc[usable])
    sample, schema, tables = search_sample(database, related.schema, rows)
    data = prepared.data.take(sample)
    data = data.with_loss(
        training_loss(settings.metric, prepared.target, data, settings.tweedie_power)
    ).per_exposure

    seconds = rounds = None
    if until < math.inf:
        seconds = max(0.0, until - run.backend.clock())
    elif settings.max_trials:
        rounds = min(_MOST_ROUNDS, math.ceil(settings.max_trials / _TRIALS_A_ROUND))
    question = related.question["target"] if related.question else None
    # From here on there is something to make a model of, so Ctrl-C only ends this search.
    run.stop.has_model = True
    found = search_aggregates(
        schema,
        tables,
        rows.take(sample),
        data.target,
        data.loss,
        weights=data.weights,
        groups=data.groups,
        horizon=related.label_window * DAY,
        question=parse_related(question)[0] if question else None,
        seconds=seconds,
        rounds=rounds,
        evolve=EVOLVE,
        reads_others=not is_large(database, schema),
        threads=run.backend.cores,
        seed=run.seed,
        should_stop=lambda: run.stop.requested,
    )
    for note in found.notes:
        warn(note)
    is_seen = np.zeros(len(examples.frame), dtype=bool)
    is_seen[usable[sample[found.seen]]] = True
    return [each.text for each in found.expressions], is_seen


def _prepared(examples: Examples, given: FitInputs) -> Prepared:
    """Return the examples' targets, weights and groups as the fit will have them, with any exposure."""
    exposure = [name for name, said in examples.expected.items() if said.is_exposure]
    with silently():
        return replace(examples, frame=examples.frame[exposure]).prepared(given.target_for)
