"""Features for another library's model: the same rounds as in a search, with no ensemble beside them."""

import time
from dataclasses import dataclass, replace

import numpy as np

from automl.cores import one_thread
from automl.faults import surviving
from automl.fitting.checking import checked
from automl.fitting.reading import read_table
from automl.fitting.recipe import Recipe
from automl.fitting.run import opened_run
from automl.model.features import names_of
from automl.settings import Settings
from automl.tables.inputs import FitInputs
from automl.tables.schema import Schema
from evolution.features.redundancy import RedundancyTest
from evolution.features.rounds import Breeder
from evolution.features.rows import FeatureRows
from evolution.schedule import Ladder, Schedule
from game.context import FitContext, derived_seed
from game.dataset import Dataset
from game.evaluation.evaluator import Evaluator
from game.evaluation.program import widened
from game.expressions.expression import Expression
from game.fitted.computed import Computed

_FOLDS = 4
_PATIENCE = 5
_BREEDING_SHARE, _SEARCHING_SHARE = 0.1, 0.92
_CELL_SECONDS = 4e-7
"""At the end, a feature's statistics are learned from all rows, which takes about so long for each."""
_SPARE_TESTS, _MOST_TESTING_SHARE = 4, 0.4
"""Rounds leave time for a test of each confirmed feature and a few more, but at most this share of it."""


@dataclass(frozen=True, eq=False)
class Evolved:
    schema: Schema
    step: Computed | None
    """There is no step if no feature was confirmed."""
    names: list[str]
    medians: np.ndarray
    """Each feature's median on the training rows."""

    def values(self, encoded: np.ndarray) -> np.ndarray:
        if not (self.step and len(encoded)):
            return np.empty((len(encoded), len(self.names)))
        return self.filled(self.step.added(encoded), encoded)

    def filled(self, features: np.ndarray, encoded: np.ndarray) -> np.ndarray:
        """Return the features with a median where one is undefined, as a ratio over zero is.

        Many models refuse NaN, so it is left only in the rows that lack a number which the features read.
        A category does not count, since an unseen level may be encoded as a missing one is.
        """
        assert self.step
        numbers = [place for place in self.step.inputs if not self.schema.columns[place].levels]
        is_complete = ~np.isnan(encoded[:, numbers]).any(axis=1, keepdims=True)
        return np.where(np.isnan(features) & is_complete, self.medians, features)


def evolve_features(
    given: FitInputs, settings: Settings, most: int, start: float
) -> tuple[Evolved, np.ndarray, np.ndarray]:
    """Return the features, which rows they were learned from, and the values that those rows are to get."""
    settings = checked(settings)
    with opened_run(settings, given.cells, start, settings.seconds, lambda progress: None, None) as run:
        table = read_table(given, settings, Recipe(), run)
        assert table.whole
        data, kept, context = table.data, table.whole.prepared.kept, FitContext(run.seed, keep_rows=False)
        deadline = run.moment_at(_SEARCHING_SHARE) - _CELL_SECONDS * len(data) * most
        with one_thread():
            if not (found := _confirmed(data, replace(context, deadline=deadline))[:most]):
                return Evolved(table.schema, None, [], np.empty(0)), kept, np.empty((len(data), 0))
            evaluator = Evaluator(data, context)
            outputs = np.cumsum([len(evaluator.outputs(each)) for each in found])
            step, wider = widened(evaluator, found[: max(1, int((outputs <= most).sum()))])
    step = replace(
        step, outputs=step.outputs[:most], expressions=step.expressions[:most], classes=step.classes[:most]
    )
    features = wider.values[:, len(data.columns) :][:, :most]
    evolved = Evolved(table.schema, step, names_of(step, table.target.labels), _medians(features))
    return evolved, kept, evolved.filled(features, data.values)


def _medians(features: np.ndarray) -> np.ndarray:
    known = [column[~np.isnan(column)] for column in features.T]
    return np.array([np.median(each) if len(each) else 0.0 for each in known])


def _confirmed(data: Dataset, context: FitContext) -> tuple[Expression, ...]:
    """Return the confirmed features that each add something, the most used first."""
    seconds, folds = context.deadline - time.monotonic(), data.folds(_FOLDS, context.rng)[:1]
    schedule = Schedule.over(folds, data, context.run_seed, Ladder(steps=0)) if folds else None
    if not (rows := schedule and FeatureRows.of(data, schedule, context.run_seed, 3 * seconds)):
        return ()
    breeder = Breeder(rows, data.shape, breeds=True, patience=_PATIENCE)
    searched = replace(data.take(rows.searched), eval_set=data.take(rows.confirming))
    redundancy, before = RedundancyTest(searched, context), time.monotonic()
    redundancy.tested(())  # This one is only timed.
    seconds_per_test = time.monotonic() - before

    def next_context() -> FitContext:
        testing = seconds_per_test * (len(breeder.stock.confirmed) + _SPARE_TESTS)
        deadline = context.deadline - min(testing, _MOST_TESTING_SHARE * seconds)
        return replace(context, deadline=deadline, seed=derived_seed(context.run_seed, breeder.rounds))

    with surviving("the feature search"):
        while not next_context().out_of_time and (own := breeder.ask(_BREEDING_SHARE * seconds)):
            breeder.tell(own.run(searched, next_context()))
    with surviving("the feature search"):
        return redundancy.needed(breeder.stock.confirmed)
    return breeder.stock.confirmed
