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


@dataclass(frozen=True, eq=False)
class Evolved:
    schema: Schema
    step: Computed | None
    """There is no step if no feature was confirmed."""
    names: list[str]

    def values(self, encoded: np.ndarray) -> np.ndarray:
        return (
            self.step.added(encoded)
            if self.step and len(encoded)
            else np.empty((len(encoded), len(self.names)))
        )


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
                return Evolved(table.schema, None, []), kept, np.empty((len(data), 0))
            evaluator = Evaluator(data, context)
            outputs = np.cumsum([len(evaluator.outputs(each)) for each in found])
            step, wider = widened(evaluator, found[: max(1, int((outputs <= most).sum()))])
    step = replace(
        step, outputs=step.outputs[:most], expressions=step.expressions[:most], classes=step.classes[:most]
    )
    evolved = Evolved(table.schema, step, names_of(step, table.target.labels))
    return evolved, kept, wider.values[:, len(data.columns) :][:, :most]


def _confirmed(data: Dataset, context: FitContext) -> tuple[Expression, ...]:
    """Return the confirmed features, the most used first."""
    seconds, folds = context.deadline - time.monotonic(), data.folds(_FOLDS, context.rng)[:1]
    schedule = Schedule.over(folds, data, context.run_seed, Ladder(steps=0)) if folds else None
    if not (rows := schedule and FeatureRows.of(data, schedule, context.run_seed, 3 * seconds)):
        return ()
    breeder = Breeder(rows, data.shape, breeds=True, patience=_PATIENCE)
    searched = replace(data.take(rows.searched), eval_set=data.take(rows.confirming))
    with surviving("the feature search"):
        while not context.out_of_time and (own := breeder.ask(_BREEDING_SHARE * seconds)):
            seed = derived_seed(context.run_seed, breeder.rounds)
            breeder.tell(own.run(searched, replace(context, seed=seed)))
    return breeder.stock.confirmed
