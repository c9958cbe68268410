"""The feature search behind `FeatureEvolver`: the rounds of an ordinary search, without an ensemble."""

import time
from dataclasses import dataclass, replace

import numpy as np

from automl.cores import one_thread
from automl.faults import surviving
from automl.fitting.checking import checked
from automl.fitting.joining import has_related, joined
from automl.fitting.reading import read_table
from automl.fitting.recipe import Recipe
from automl.fitting.run import opened_run
from automl.model.features import names_of
from automl.settings import Settings
from automl.tables.inputs import FitInputs
from automl.tables.schema import Schema
from automl.validation.metrics import training_loss
from evolution.features.redundancy import RedundancyTest
from evolution.features.rounds import Breeder, FormulaBudget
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
_BREEDING_SHARE = 0.1
"""The fraction of the search's time that one round may spend on breeding candidate features."""
_SEARCHING_SHARE = 0.92
"""The fraction of the remaining time limit that the feature search may use."""
_CELL_SECONDS = 4e-7
"""The estimated time, in seconds per row and feature, of computing the final features on all rows."""
_SPARE_TESTS = 4
"""Time is reserved for one redundancy test of each confirmed feature, and for this many tests more."""
_MOST_TESTING_SHARE = 0.4
"""The largest fraction of the search's time that is reserved for the final redundancy tests."""


@dataclass(frozen=True, eq=False)
class Evolved:
    """The fitted result of a feature search, which computes the evolved features for new rows."""

    schema: Schema
    step: Computed | None
    """The fitted transformation that computes the features, or None if the search confirmed no feature."""
    names: list[str]
    medians: np.ndarray
    """Each feature's median on the training rows."""
    aggregates: tuple[str, ...] = ()
    """The aggregates of related tables that are given out as they are, before the evolved features."""

    def values(self, encoded: np.ndarray) -> np.ndarray:
        features = np.empty((len(encoded), len(self.names)))
        if self.step and len(encoded):
            features = self.filled(self.step.added(encoded), encoded)
        return self.after_aggregates(features, encoded)

    def after_aggregates(self, features: np.ndarray, encoded: np.ndarray) -> np.ndarray:
        places = [self.schema.places[name].start for name in self.aggregates]
        return np.hstack([encoded[:, places], features])

    def filled(self, features: np.ndarray, encoded: np.ndarray) -> np.ndarray:
        """Return the features with each undefined value, such as a ratio over zero, set to its median.

        Many models refuse NaN, so it stays only in rows where a numeric input of the features is missing.
        Categorical inputs do not count, since an unseen level may be encoded as missing.
        """
        assert self.step
        numbers = [place for place in self.step.inputs if not self.schema.columns[place].levels]
        is_complete = ~np.isnan(encoded[:, numbers]).any(axis=1, keepdims=True)
        return np.where(np.isnan(features) & is_complete, self.medians, features)


def evolve_features(
    given: FitInputs, settings: Settings, most: int, start: float
) -> tuple[Evolved, np.ndarray, np.ndarray]:
    """Search for up to `most` features, and return them fitted, with their values for the training rows.

    The three results are the fitted features, a mask of the input rows that were used, and the cross-fitted
    feature values of those rows.
    """
    settings = checked(settings, infers_time=has_related(given))
    with opened_run(settings, given.cells, start, settings.seconds, lambda progress: None, None) as run:
        if has_related(given):
            given, settings = joined(given, settings, run)
            if run.stop.requested:
                raise KeyboardInterrupt
            run.stop.has_model = False
        table = read_table(given, settings, Recipe(), run)
        assert table.whole
        data = table.data.with_loss(training_loss(None, table.target, table.data)).per_exposure
        fields = tuple(field for field in table.schema.fields if field.name != table.schema.exposure)
        schema = replace(table.schema, fields=fields, exposure="")
        kept = table.whole.prepared.kept
        if given.joined:
            kept = given.joined.is_taken.copy()
            kept[given.joined.is_taken] = table.whole.prepared.kept
        numbers = [field.name for field in schema.fields if field.kind == "number"]
        aggregates = tuple(name for name in numbers if name in schema.aggregates)[:most]
        most -= len(aggregates)
        context = FitContext(run.seed, keep_rows=False)
        deadline = run.moment_at(_SEARCHING_SHARE) - _CELL_SECONDS * len(data) * most
        with one_thread():
            found = _confirmed(data, replace(context, deadline=deadline))[:most] if most else ()
            if not found:
                evolved = Evolved(schema, None, [], np.empty(0), aggregates)
                return evolved, kept, evolved.values(data.values)
            evaluator = Evaluator(data, context)
            outputs = np.cumsum([len(evaluator.outputs(each)) for each in found])
            step, wider = widened(evaluator, found[: max(1, int((outputs <= most).sum()))])
    step = replace(
        step, outputs=step.outputs[:most], expressions=step.expressions[:most], classes=step.classes[:most]
    )
    features = wider.values[:, len(data.columns) :][:, :most]
    evolved = Evolved(schema, step, names_of(step, table.target.labels), _medians(features), aggregates)
    return evolved, kept, evolved.after_aggregates(evolved.filled(features, data.values), data.values)


def _medians(features: np.ndarray) -> np.ndarray:
    known = [column[~np.isnan(column)] for column in features.T]
    return np.array([np.median(each) if len(each) else 0.0 for each in known])


def _confirmed(data: Dataset, context: FitContext) -> tuple[Expression, ...]:
    """Run the feature search, and return the confirmed features that are not redundant, most used first."""
    seconds = context.deadline - time.monotonic()
    folds = data.folds(_FOLDS, context.rng)[:1]
    if not folds:
        return ()
    schedule = Schedule.over(folds, data, context.run_seed, Ladder(steps=0))
    rows = FeatureRows.of(data, schedule, context.run_seed, 3 * seconds)
    if not (rows and rows.suffice_for_features):
        return ()
    breeder = Breeder(rows, data.shape, breeds=True, patience=_PATIENCE)
    breeder.plan_formulas(FormulaBudget(seconds))
    searched = replace(data.take(rows.searched), eval_set=data.take(rows.confirming))
    redundancy = RedundancyTest(searched, context)
    before = time.monotonic()
    redundancy.tested(())  # This one is only timed.
    seconds_per_test = time.monotonic() - before

    def next_context() -> FitContext:
        testing = seconds_per_test * (len(breeder.findings.confirmed) + _SPARE_TESTS)
        deadline = context.deadline - min(testing, _MOST_TESTING_SHARE * seconds)
        return replace(context, deadline=deadline, seed=derived_seed(context.run_seed, breeder.rounds))

    with surviving("the feature search"):
        while not next_context().out_of_time:
            next_round = breeder.ask(_BREEDING_SHARE * seconds)
            if not next_round:
                break
            breeder.tell(next_round.run(searched, next_context()))
    with surviving("the feature search"):
        return redundancy.needed(breeder.findings.confirmed)
    return breeder.findings.confirmed
