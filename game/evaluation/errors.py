"""The gradients and hessians of a model's loss, and the quick booster that is the model until there is one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.splitting import Split

MOST_OUTPUTS = 4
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
        """Keep the outputs with the largest residuals. A row or a class without predictions does not count."""
        residuals, hessians = data.loss.residuals_and_hessians(data.target, predictions, data.row_weights)
        residuals, hessians = residuals.T * data.row_weights, hessians.T * data.row_weights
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
    predictions, uses = np.full((len(data), data.loss.width), np.nan), np.zeros(len(data.columns))
    shared = _SETTINGS | {
        "seed": context.seed,
        "min_data_in_leaf": min(20, 1 + len(data) // 20),
        "num_leaves": leaves or leaves_for(len(data)),
    }
    everything, categories = np.arange(len(data)), np.flatnonzero(data.levels).tolist()
    for output, loss, target in data.loss.single_outputs(data.target, data.row_weights, MOST_OUTPUTS):
        settings, scaling = shared | loss.smoothed.lightgbm_settings(), loss.scaling(target, data.row_weights)
        labels = loss.labels(target, scaling)
        table = lightgbm.Dataset(
            data.values, labels, weight=data.row_weights, categorical_feature=categories, params=settings
        )
        for train, scored in folds or [(everything, everything)]:
            outputs = np.zeros(len(scored))
            if labels[train].any():  # LightGBM refuses counts that are all zero.
                parts = [table.subset(rows.tolist()).construct() for rows in (train, scored)]
                parts = [each.set_init_score(np.full(each.num_data(), scaling.start[0])) for each in parts]
                trees, best = _boosted(settings, parts[0], parts[1] if folds else None, rounds, context)
                outputs = np.asarray(trees.predict(data.values[scored], 0, best, True, num_threads=1))
                uses += trees.feature_importance("gain", best)
            scores = scaling.centre + scaling.spread * outputs[:, None]
            predictions[scored, output] = loss.to_predictions(scores)[:, -1]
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
