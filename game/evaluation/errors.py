"""The residuals on which candidate features are screened, and a quick proxy model that provides them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.splitting import Split

MOST_OUTPUTS = 4
_CHECKED = 3
"""The number of boosting rounds between two checks of the validation loss."""
_PATIENCE = 9
"""The number of boosting rounds without improvement after which the proxy model stops."""
_SETTINGS = {
    "learning_rate": 0.25,
    "bin_construct_sample_cnt": 5000,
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
class Residuals:
    """The negative gradients and the hessians of a model's loss, which candidate features try to explain.

    Each array has a row for each model output and a column for each data row. They are scaled so that the gain
    of a Newton step is a log likelihood, in nats.
    """

    residuals: np.ndarray
    """The negative gradients of the loss, times the row weights."""
    hessians: np.ndarray

    @staticmethod
    def of(data: Dataset, predictions: np.ndarray) -> "Residuals":
        """Return the gradients and hessians at these predictions, for the few outputs with the largest
        residuals.

        A prediction that is NaN contributes nothing.
        """
        residuals, hessians = data.loss.residuals_and_hessians(data.target, predictions, data.row_weights)
        residuals, hessians = residuals.T * data.row_weights, hessians.T * data.row_weights
        squares = np.square(residuals).sum(axis=1)
        kept = np.argsort(-squares, kind="stable")[:MOST_OUTPUTS]
        scales = np.sqrt(hessians.sum(axis=1) / np.maximum(squares, 1e-300))[kept, None]
        return Residuals(residuals[kept] * scales, hessians[kept])


def leaves_for(rows: int) -> int:
    """Return the number of leaves per tree with which a booster on this many rows converges in few rounds."""
    return int(np.clip(rows**0.5 / 4, 10, 64))


def fit_proxy(
    data: Dataset, folds: Sequence[Split], rounds: int, context: FitContext, leaves: int = 0, bins: int = 63
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a quick LightGBM proxy model, and return its predictions and each column's importance by gain.

    The predictions are out of fold, or in sample if `folds` is empty. With many classes, only the commonest are
    predicted, and the other columns are NaN.
    """
    predictions, uses = np.full((len(data), data.loss.width), np.nan), np.zeros(len(data.columns))
    shared = _SETTINGS | {
        "seed": context.seed,
        "max_bin": bins,
        "min_data_in_leaf": min(round(20 * data.rows_per_event**0.75), 1 + len(data) // 20),
        "num_leaves": leaves or leaves_for(round(len(data) / data.rows_per_event)),
        "lambda_l2": 2 * data.rows_per_event,
    }
    everything = np.arange(len(data))
    categories = np.flatnonzero(data.levels).tolist()
    for output, loss, target in data.loss.single_outputs(data.target, data.row_weights, MOST_OUTPUTS):
        settings = shared | loss.smoothed.lightgbm_settings()
        scaling = loss.scaling(target, data.row_weights)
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
    """Boost with early stopping on `eval_set`, if there is one.

    Return the booster and its best number of trees.
    """
    trees = lightgbm.Booster(settings, train)
    best, least = 0, np.inf
    if eval_set:
        trees.add_valid(eval_set, "eval_set")
    for done in range(1, rounds + 1):
        trees.update()
        if done % _CHECKED and done < rounds and best:
            continue
        loss = trees.eval_valid()[0][2] if eval_set else -done  # With no eval set, the last round is best.
        if loss < least:
            best, least = done, loss
        if done - best >= _PATIENCE or context.out_of_time:
            break
    return trees, best
