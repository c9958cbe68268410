"""A model's errors as gradients and hessians, and the quick booster that stands in where no other has any."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np
from scipy.special import expit, logit

from game.context import FitContext
from game.dataset import Dataset
from game.splitting import Split

MOST_OUTPUTS = 4
_USUAL = 0.995
"""Numeric errors are cut at this quantile, or a few rows would choose the features."""
_CHECKED, _PATIENCE = 3, 9
_SETTINGS = {
    "learning_rate": 0.25,
    "max_bin": 63,
    "bin_construct_sample_cnt": 5000,
    "lambda_l2": 2,
    "cat_l2": 50,
    "max_cat_threshold": 8,
    "boost_from_average": False,
    "deterministic": True,
    "force_col_wise": True,
    "feature_pre_filter": False,
    "num_threads": 1,
    "verbose": -1,
}


@dataclass(frozen=True, eq=False)
class Errors:
    """Each array has a row per output. They are scaled so that a Newton gain is in nats."""

    residuals: np.ndarray
    """These are the negative gradients."""
    hessians: np.ndarray

    @staticmethod
    def of(data: Dataset, predictions: np.ndarray) -> "Errors":
        """Take the classes with the largest errors. A row or a class without predictions does not count."""
        guesses = predictions.T[1:] if data.classes == 2 else predictions.T
        truth = data.target_matrix.T[-len(guesses) :]
        weights = data.row_weights * ~np.isnan(guesses)
        residuals = np.nan_to_num(truth - guesses.astype(float))
        if not data.classes and (reach := np.quantile(np.abs(residuals), _USUAL)):
            residuals = np.clip(residuals / reach, -1, 1)
        hessians = weights * (np.nan_to_num(guesses * (1 - guesses)) + 1e-4 if data.classes else 1)
        residuals *= weights
        squares = np.square(residuals).sum(axis=1)
        kept = np.argsort(-squares, kind="stable")[:MOST_OUTPUTS]
        scales = np.sqrt(hessians.sum(axis=1) / np.maximum(squares, 1e-300))[kept, None]
        return Errors(residuals[kept] * scales, hessians[kept])


def leaves_for(rows: int) -> int:
    """Return the leaves with which a booster gets near its best in few rounds."""
    return int(np.clip(rows**0.5 / 4, 10, 64))


def piloted(
    data: Dataset, folds: Sequence[Split], rounds: int, context: FitContext, leaves: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return a quick booster's predictions, and how much it has used each column.

    They are out of fold; or with no folds, for its own training rows. Only the commonest classes have any.
    """
    predictions, uses = np.full((len(data), data.classes or 1), np.nan), np.zeros(len(data.columns))
    settings = _SETTINGS | {"objective": "binary" if data.classes else "l2", "seed": context.seed}
    settings |= {
        "min_data_in_leaf": min(20, 1 + len(data) // 20),
        "num_leaves": leaves or leaves_for(len(data)),
    }
    everything, categories = np.arange(len(data)), np.flatnonzero(data.levels).tolist()
    for output in [1] if data.classes == 2 else np.argsort(-data.prior, kind="stable")[:MOST_OUTPUTS]:
        target, start = data.target_matrix[:, output], logit(data.prior[output]) if data.classes else 0.0
        label = target.copy() if data.classes else (target - data.prior[0]) / data.target_spread
        table = lightgbm.Dataset(
            data.values, label, weight=data.row_weights, categorical_feature=categories, params=settings
        )
        for train, scored in folds or [(everything, everything)]:
            parts = [table.subset(rows.tolist()) for rows in (train, scored)]
            parts = [each.construct().set_init_score(np.full(each.num_data(), start)) for each in parts]
            trees, best = _boosted(settings, parts[0], parts[1] if folds else None, rounds, context)
            scores = start + np.asarray(trees.predict(data.values[scored], 0, best, True, num_threads=1))
            predictions[scored, output] = (
                expit(scores) if data.classes else data.prior[0] + data.target_spread * scores
            )
            uses += trees.feature_importance("gain", best)
    return predictions, uses


def _boosted(
    settings: dict[str, Any],
    train: lightgbm.Dataset,
    eval_set: lightgbm.Dataset | None,
    rounds: int,
    context: FitContext,
) -> tuple[lightgbm.Booster, int]:
    """Return the trees, and how many of them are best."""
    trees, best, least = lightgbm.Booster(settings, train), 0, np.inf
    if eval_set:
        trees.add_valid(eval_set, "eval_set")
    for done in range(1, rounds + 1):
        trees.update()
        if done % _CHECKED and done < rounds and best:
            continue
        if (loss := trees.eval_valid()[0][2] if eval_set else -done) < least:
            best, least = done, loss
        if done - best >= _PATIENCE or context.out_of_time:
            break
    return trees, best
