"""A cheap test of many new columns: how much of a rough model's errors each would explain."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations, product

import lightgbm
import numpy as np
from scipy.special import expit, logit

from game.context import FitContext
from game.dataset import Dataset
from game.fitted.steps import Chain, Combined
from game.template import Template

_MOST_ROWS, _MOST_CELLS = 6000, 400_000
_MOST_CLASSES = 4
_STEP = 0.7
_BREEDING = 4
"""So many of a generation's best are combined further."""
Pairs = list[tuple[int, int]]
_SETTINGS = {
    "num_leaves": 8,
    "learning_rate": 0.2,
    "max_bin": 63,
    "boost_from_average": False,
    "deterministic": True,
    "force_col_wise": True,
    "feature_pre_filter": False,
    "num_threads": 1,
    "verbose": -1,
}


@dataclass(eq=False)
class Screen:
    """A screen has a sample of rows, with a rough booster's residuals (negative gradients) and hessians."""

    values: np.ndarray
    residuals: np.ndarray
    hessians: np.ndarray
    importances: np.ndarray

    @staticmethod
    def of(data: Dataset, rounds: int, context: FitContext) -> "Screen":
        size = min(_MOST_ROWS, max(500, _MOST_CELLS // len(data.columns)))
        sample = data.take(context.rng.permutation(np.flatnonzero(data.row_weights))[:size])
        settings = _SETTINGS | {
            "objective": "binary" if data.classes else "l2",
            "min_data_in_leaf": min(20, 1 + len(sample) // 10),
        }
        residuals, hessians, importances = [], [], np.zeros(len(data.columns))
        for target, start in _outputs(sample):
            table = lightgbm.Dataset(
                sample.values,
                target,
                weight=sample.row_weights,
                init_score=np.full(len(sample), start),
                categorical_feature=np.flatnonzero(data.levels).tolist(),
            )
            trees = lightgbm.train(settings, table, rounds, keep_training_booster=True)
            scores = start + np.asarray(trees.predict(sample.values, raw_score=True, num_threads=1))
            guess = expit(scores) if data.classes else scores
            residuals.append((target - guess) * sample.row_weights)
            hessians.append((guess * (1 - guess) if data.classes else 1) * sample.row_weights)
            importances += trees.feature_importance("gain")
        return Screen(sample.values, np.array(residuals), np.array(hessians), importances)

    def leading(self, columns: np.ndarray, count: int) -> list[int]:
        return columns[np.argsort(-self.importances[columns], kind="stable")[:count]].tolist()

    def bred(
        self,
        template: Template,
        parents: list[int],
        offspring: Callable[[np.ndarray, Pairs], Combined],
        bins: Callable[[np.ndarray], np.ndarray],
    ) -> tuple[Chain, int]:
        """Return a step that adds the template's `columns` over `depth` generations, and how many it adds."""
        values, pairs, steps = self.values, list(combinations(parents, 2)), []
        count = max(1, template["columns"] // template["depth"])
        for _ in range(min(template["depth"], template["columns"])):
            offered = offspring(values, pairs)
            if not (chosen := self._chosen(bins(offered.added(values)), count)):
                break
            steps.append(offered.only(chosen))
            best = (values.shape[1] + np.searchsorted(sorted(chosen), chosen[:_BREEDING])).tolist()
            values, pairs = steps[-1].transform(values), [*product(best, parents), *combinations(best, 2)]
        return Chain(tuple(steps)), values.shape[1] - self.values.shape[1]

    def _chosen(self, bins: np.ndarray, count: int) -> list[int]:
        """Return up to `count` candidates, each the best on the errors that the earlier ones have left.

        `bins` has a row per candidate, which puts each sampled row in a bin with a small number.
        """
        shortlist = np.argsort(-self._gains(bins), kind="stable")[: 4 * count].tolist()
        chosen: list[int] = []
        while shortlist and len(chosen) < count and (gains := self._gains(bins[shortlist])).max() > 0:
            chosen.append(shortlist.pop(gains.argmax()))
            own = bins[chosen[-1]]
            for residuals, hessians in zip(self.residuals, self.hessians, strict=True):
                steps = np.bincount(own, residuals) / (np.bincount(own, hessians) + 5 * hessians.mean() + 1e-9)
                residuals -= _STEP * hessians * steps[own]
        return chosen

    def _gains(self, bins: np.ndarray) -> np.ndarray:
        """Return each candidate's Newton gain, less each row's own square, so that noise gains nothing."""
        gains = np.zeros(len(bins))
        for residuals, hessians in zip(self.residuals, self.hessians, strict=True):
            squares, penalty = residuals**2, 5 * hessians.mean() + 1e-9
            for place, own in enumerate(bins):
                agreement = np.bincount(own, residuals) ** 2 - np.bincount(own, squares)
                gains[place] += (agreement / (np.bincount(own, hessians) + penalty)).sum()
        return gains


def _outputs(data: Dataset) -> list[tuple[np.ndarray, float]]:
    """Return targets and starting scores: the commonest classes, or the number with its far tails cut."""
    if not data.classes:
        return [(np.clip((data.target - data.prior[0]) / data.target_spread, -5, 5), 0.0)]
    classes = np.argsort(-data.prior, kind="stable")[: 1 if data.classes == 2 else _MOST_CLASSES]
    return [((data.target == each).astype(float), logit(data.prior[each])) for each in classes]
