"""The knowledge base: the known tables, what has been learned from them, and its advice for a new table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from game.shape import Shape
from metafeatures.experience import Experience, loss_of
from metafeatures.filtering import Filter
from metafeatures.likeness import Alike
from metafeatures.panels import PanelExperience
from metafeatures.predictors import TUNED, Prediction, Predictor
from metafeatures.readiness import Readiness, readiness

DEFAULT_LEVEL = 0.9
"""The default confidence level of the prediction intervals for hyperparameters."""
_SEEDING_TABLES = 3


@dataclass(frozen=True)
class Advice:
    """What the knowledge base suggests for a new table, and how similar that table is to the known ones."""

    readiness: Readiness
    predictions: dict[Prediction, Readiness]
    """Each predicted hyperparameter, with how familiar the table is in the meta-features that matter to its
    predictor.
    """
    winners: list[str]
    """The texts of the best templates of the nearest known tables that have the same task."""


@dataclass(frozen=True, eq=False)
class Knowledge:
    """The knowledge base: results on known tables, and the hyperparameter predictors that were
    fitted to them."""

    tables: tuple[Experience, ...]
    pool: tuple[str, ...]
    filter: Filter
    predictors: tuple[Predictor, ...]
    panels: tuple[PanelExperience, ...] = ()
    """The known panels of series, on which the templates of `forecast_pool` were measured."""
    forecast_pool: tuple[str, ...] = ()

    @staticmethod
    def learned(tables: Sequence[Experience], pool: Sequence[str]) -> "Knowledge":
        kept = Filter.fitted([table.metafeatures for table in tables])
        predictors = []
        for node, parameters in TUNED.items():
            tuned = [table for table in tables if node in table.optima]
            if not tuned:
                continue
            scores = np.array([kept.scores(table.metafeatures) for table in tuned])
            families = np.array([table.family for table in tuned])
            for parameter in parameters:
                optima = np.array([table.optima[node][parameter] for table in tuned])
                predictors.append(Predictor.fitted(node, parameter, scores, optima, families))
        return Knowledge(tuple(tables), tuple(pool), kept, tuple(predictors))

    def without(self, families: Sequence[str]) -> "Knowledge":
        """Return the knowledge base refitted without the tables of these families, for a leak-free evaluation
        on them.
        """
        tables = [table for table in self.tables if table.family not in families]
        refitted = self if len(tables) == len(self.tables) else Knowledge.learned(tables, self.pool)
        panels = tuple(panel for panel in self.panels if panel.family not in families)
        return replace(refitted, panels=panels, forecast_pool=self.forecast_pool)

    def alike(self, metafeatures: Mapping[str, float], shape: Shape) -> Alike:
        return Alike.among(self.tables, self.pool, metafeatures, shape.rows, shape.has_codes)

    @cached_property
    def _scores(self) -> np.ndarray:
        return np.array([self.filter.scores(table.metafeatures) for table in self.tables])

    def advice(self, metafeatures: Mapping[str, float], level: float = DEFAULT_LEVEL) -> Advice:
        """Return predicted hyperparameters, with intervals at the confidence level `level`, and templates for a
        new table.
        """
        scores = self.filter.scores(metafeatures)
        families = np.array([table.family for table in self.tables])
        overall = readiness(self._scores, families, scores)
        predictions = {
            each.predict(scores, level): readiness(self._scores, families, scores, each.importances)
            for each in self.predictors
        }
        nearest = [self.tables[each] for each in overall.order]
        alike = [each for each in nearest if loss_of(each.metafeatures).task == loss_of(metafeatures).task]
        return Advice(overall, predictions, [text for each in alike[:_SEEDING_TABLES] for text in each.winners])
