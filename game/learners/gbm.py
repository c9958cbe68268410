"""Gradient-boosted trees, by LightGBM."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import lightgbm
import numpy as np

from game.amounts import balancing_factor
from game.anonymity import LEAST_SEEN
from game.context import FitContext
from game.dataset import Dataset, directions_of
from game.fitted.base import Fitted
from game.fitted.booster import Booster
from game.fitted.booster_text import with_safe_splits
from game.fitted.composite import SideBySide
from game.learners.binned import binned_with_stream
from game.learners.glm import suits
from game.losses import AbsoluteError, Loss, Pinball, SquaredError, SquaredLogError, TweedieDeviance
from game.node import Node
from game.parameters import Choice, Integer, Real
from game.shape import Shape
from game.stopping import EarlyStop, with_eval_set
from game.tasks import REGRESSION
from game.template import Template

_ROUNDS_WITHOUT_EVAL_SET = 100
_MOST_LEAVES = (120_000, 400_000)
"""The limit on the leaves of all trees together, which keeps a model to a few megabytes.

It is the first number up to 600,000 rows, and then grows with the rows to the second.
"""
_ROWS_A_LEAF = 5
_ROWS_FOR_MEDIANS = 2000
_CELLS_FOR_THREADS = 200_000
"""The smallest table, in cells, for which LightGBM gets several threads.

Threads wait for each other at every node, which on a busy machine makes a small fit far slower.
"""
_SHARE_FOR_TREES = 0.85
"""The share of the time left that goes to growing trees. Serialising the model takes the rest."""
_SECONDS_A_LEAF, _SECONDS_A_CELL = 6e-6, 3e-8
"""What serialising takes at most, for a leaf and for a training cell in memory. A long fit keeps only that."""
_LOSSES: dict[str, Loss] = {
    "squared": SquaredError(),
    "huber": SquaredError(),  # It is scaled alike, and only LightGBM's objective differs.
    "absolute": AbsoluteError(),
    "poisson": TweedieDeviance(1),
    "squared_log": SquaredLogError(),
    "smooth_absolute": AbsoluteError().smoothed,
    "tweedie": TweedieDeviance(1.5),
    "gamma": TweedieDeviance(2),
}
_LEAF_QUANTILE_OBJECTIVES = ("l1", "quantile")
"""The LightGBM objectives that set each leaf to a quantile, and so ignore monotone constraints."""


@dataclass(frozen=True)
class _Objective:
    """The losses of one booster. They differ where a template names another loss than the table's."""

    settings: dict[str, Any]
    """LightGBM's parameters for the loss that the trees minimise."""
    trained: Loss
    """The loss that the trees minimise. Its gradient is used where LightGBM's own objective cannot be."""
    scaled_by: Loss
    """The loss that gives the link and standardises the target."""
    stopped_on: Loss
    """The loss that early stopping measures on the eval set."""

    @staticmethod
    def of(loss: Loss) -> "_Objective":
        return _Objective(loss.lightgbm_settings(), loss, loss, loss)

    @staticmethod
    def named(name: str, wanted: Loss) -> "_Objective":
        """Return the objective for this value of the parameter `loss`, on a table with the `wanted` loss."""
        own = wanted if name == wanted.name else _LOSSES.get(name, wanted)  # The table's Tweedie power holds.
        settings = {"objective": "huber"} if name == "huber" else own.lightgbm_settings()
        if (own, wanted) == (AbsoluteError(), SquaredError()):
            # A median does not approach the mean, so squared error would stop these trees too soon.
            return _Objective(settings, own, scaled_by=wanted, stopped_on=own)
        return _Objective(settings, own, scaled_by=own, stopped_on=wanted)


def _settings(template: Template, data: Dataset, context: FitContext) -> dict[str, Any]:
    settings = {
        "num_leaves": template["leaves"],
        "learning_rate": template["rate"],
        "min_data_in_leaf": max(
            min(template["min_leaf"], len(data) // 10), 1 if context.keep_rows else LEAST_SEEN
        ),
        # With one column a tree, no interaction could be learned.
        "feature_fraction": max(template["columns"], min(1, 2 / max(1, len(data.columns)))),
        "feature_fraction_bynode": template["split_columns"],
        "path_smooth": template["smoothing"],
        "bagging_fraction": template["rows"] if len(data) >= 20 else 1,
        "bagging_freq": 1,
        "lambda_l2": template["l2"],
        "extra_trees": template["extra_trees"],
        "max_bin": template["bins"] if len(data) > 5000 else min(template["bins"], 127),
        "min_data_in_bin": 1 if len(data) < 200 else 3,
        "min_data_per_group": max(5, template["min_leaf"]),
        "cat_smooth": 20,
        "max_cat_to_onehot": template["one_hot"],
        "feature_pre_filter": False,
        "boost_from_average": False,
        "metric": "None",
        "seed": context.seed,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": context.threads if data.values.size >= _CELLS_FOR_THREADS else 1,
        "verbose": -1,
    }
    if data.shape.is_monotone:
        # The finer method reasons from thresholds, which a row with a missing value does not follow.
        method = "basic" if np.isnan(data.values[:, data.levels == 0]).any() else "intermediate"
        settings |= {
            "monotone_constraints": directions_of(data).tolist(),
            "monotone_constraints_method": method,
            # LightGBM rejects a split in the wrong order by giving it a gain of zero. With smoothing, the gain
            # of not splitting can be negative, and then such a split is made.
            "path_smooth": 0,
        }
    return settings


def _derivatives(loss: Loss, scores: np.ndarray, table: lightgbm.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted gradients and hessians, as LightGBM asks of a custom objective."""
    weights = 1.0 if table.get_weight() is None else np.asarray(table.get_weight())
    columns = scores[:, None], np.asarray(table.get_label())[:, None]
    return weights * loss.gradient(*columns)[:, 0], weights * loss.hessian(*columns)[:, 0]


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    if not data.quantiles:
        return _fit_one(template, data, _Objective.named(template.get("loss", ""), data.loss), context)
    boosters = []
    for done, level in enumerate(data.quantiles):
        loss, share = Pinball((level,)), 1 / (len(data.quantiles) - done)
        boosters.append(_fit_one(template, data.with_loss(loss), _Objective.of(loss), context.within(share)))
    return SideBySide(tuple(boosters))


def _most_leaves(rows: int) -> int:
    return int(np.clip(rows // _ROWS_A_LEAF, *_MOST_LEAVES))


def _most_rounds(template: Template, rows: int, scores: int) -> float:
    return max(50, _most_leaves(rows) / (template["leaves"] * scores))


def _share_for_trees(data: Dataset, context: FitContext) -> float:
    if not data.stream:
        return _SHARE_FOR_TREES
    needed = _SECONDS_A_LEAF * _most_leaves(data.stream.most_rows) + _SECONDS_A_CELL * data.values.size
    return max(_SHARE_FOR_TREES, 1 - needed / max(context.deadline - time.monotonic(), needed))


def _fit_one(template: Template, given: Dataset, objective: _Objective, context: FitContext) -> Fitted:
    """Fit one booster. It stops where earlier folds did, or early on an eval set, or after a fixed number."""
    context = context.within(_share_for_trees(given, context))
    if planned := context.stops.steps_for(template, given):
        return _grown(template, given, objective, context, min(template["rounds"], math.ceil(planned)))[0]
    data = with_eval_set(given, context.rng)
    model, stop = _grown(
        template,
        data,
        objective,
        context,
        template["rounds"] if data.eval_set else min(template["rounds"], _ROUNDS_WITHOUT_EVAL_SET),
    )
    if stop:
        context.stops.note(template, data, stop.best or 1)
    if stop and data is not given and given.times is not None:
        # The rows that were set aside are the latest, which matter most.
        again, _ = _grown(template, given, objective, context, stop.best or 1)
        return model if context.out_of_time else again
    return stop.wrap(model, given) if stop else model


def _medians(values: np.ndarray) -> np.ndarray:
    """Return each column's median in a sample of the rows, or zero if the sample has only missing values."""
    drawn = np.random.default_rng(0).choice(len(values), min(len(values), _ROWS_FOR_MEDIANS), replace=False)
    ordered = np.sort(values[drawn], axis=0)
    return np.nan_to_num(ordered[(~np.isnan(ordered)).sum(axis=0) // 2, np.arange(values.shape[1])])


def _grown(
    template: Template, data: Dataset, objective: _Objective, context: FitContext, rounds: int
) -> tuple[Fitted, EarlyStop[int] | None]:
    """Grow up to `rounds` trees. Return the model, and the early stopping if the rows have an eval set."""
    loss = objective.scaled_by
    scaling = loss.scaling(data.target, data.row_weights, data.offset)

    @cache
    def was_complete() -> np.ndarray:
        return ~np.isnan(data.values).any(axis=0) & (data.levels == 0)

    def values_of(rows: Dataset) -> np.ndarray:
        """Return the rows' values. A column that was never missing in `data` gets its median for NaN."""
        if rows is data or not np.isnan(rows.values).any():
            return rows.values
        return np.where(np.isnan(rows.values) & was_complete(), medians, rows.values)

    def labelled(table: lightgbm.Dataset, rows: Dataset) -> lightgbm.Dataset:
        start = np.tile(scaling.start, (len(rows), 1)) if rows.offset is None else rows.offset
        table.set_label(loss.labels(rows.target, scaling))
        table.set_weight(None if rows.weights is None else rows.row_weights)
        return table.set_init_score(start.ravel(order="F"))

    settings = _settings(template, data, context) | objective.settings
    medians = _medians(data.values)
    derivatives = None
    if data.shape.is_monotone and settings["objective"] in _LEAF_QUANTILE_OBJECTIVES:
        settings["objective"], derivatives = "custom", partial(_derivatives, objective.trained)
    if data.stream and data.stream.blocks:
        training, learned = binned_with_stream(data, values_of, settings, context)
    else:
        categories = np.flatnonzero(data.levels).tolist()
        training, learned = lightgbm.Dataset(data.values, params=settings, categorical_feature=categories), data
    trees = lightgbm.Booster(settings, labelled(training, learned))
    rounds = min(rounds, int(_most_rounds(template, len(learned), data.shape.scores)))
    stop: EarlyStop[int] | None = None
    if data.eval_set:
        held_out = lightgbm.Dataset(values_of(data.eval_set), params=settings, reference=training)
        trees.add_valid(labelled(held_out, data.eval_set), "eval_set")
        stop = EarlyStop(data.eval_set, objective.stopped_on)

    balances = loss.link == data.loss.link == "log"
    factors: dict[int, float] = {}  # By step, the factor that balances the total on the training rows.

    def balance(outputs: np.ndarray, table: object) -> tuple[str, float, bool]:
        factors[step] = balancing_factor(learned, loss.unstandardised(outputs, scaling))
        return "", 0.0, False

    def observe(outputs: np.ndarray, table: object) -> tuple[str, float, bool]:
        assert stop
        predictions = loss.unstandardised(outputs.reshape(len(outputs), -1), scaling)
        stop.observe(step, factors[step] * predictions if balances else predictions, lambda: step)
        return "", 0.0, False

    for step in range(1, rounds + 1):
        trees.update(fobj=derivatives)
        last = step == rounds or context.out_of_time
        is_observed = last or (stop is not None and step % (1 + min(step // 16, 7)) == 0)
        if is_observed and balances:
            trees.eval_train(balance)
        if stop and is_observed:
            trees.eval_valid(observe)
            last |= step - stop.best_step > 10 + 1 / template["rate"] + stop.best_step / 5
        if last:
            break
    kept = stop.best if stop and stop.best else step
    written = trees.model_to_string(num_iteration=kept)
    text = Booster.text_of(with_safe_splits(written, data.values, medians))
    centre = scaling.centre + math.log(factors[kept]) if balances else scaling.centre
    return loss.finished(Booster(text, loss.link, centre, scaling.spread)), stop


def _cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    leaves = min(template["leaves"], max(2, shape.rows / template["min_leaf"] / 1.5))
    rounds = 25 + (shape.rows / 1000) ** 0.4 * 22 / template["rate"] / leaves**0.4
    rounds = min(rounds, template["rounds"], _most_rounds(template, shape.rows, shape.scores))
    columns = shape.columns * template["columns"]
    tree = 2e-5 + shape.rows * (2e-8 + 4e-10 * columns * np.log2(leaves)) + leaves * (4e-6 + 7e-7 * columns)
    return 0.004 + 6e-8 * shape.rows * shape.columns + rounds * (5e-5 + shape.scores * tree)


GBM = Node(
    "GBM",
    "Gradient-boosted trees (LightGBM), with native categories and early stopping. `columns` is the share of "
    "columns sampled for a tree, and `split_columns` the share of those for a split. `smoothing`, in rows, "
    "shrinks a leaf towards its parent, except under `monotone`. The default `loss` is that of the metric.",
    _fit,
    parameters=(
        Integer("leaves", 31, 3, 160, log=True, limits=(2, 4096)),
        Real("rate", 0.05, 0.015, 0.2, log=True, limits=(1e-4, 1), effort=-1, influence=0.4),
        Integer("min_leaf", 20, 2, 100, log=True),
        Real("columns", 0.7, 0.2, 1, limits=(0.001, 1)),
        Real("split_columns", 1, 0.2, 1, limits=(0.001, 1), influence=0.5),
        Real("smoothing", 0, 0, 40, limits=(0, 1e6), influence=0.5),
        Real("rows", 0.85, 0.5, 1, limits=(0.1, 1), influence=0.4),
        Real("l2", 1, 0.01, 50, log=True, influence=0.5),
        Choice("extra_trees", (False, True), influence=0.6),
        Integer("one_hot", 8, 2, 100, log=True, influence=0.2),
        Integer("bins", 255, 30, 4000, log=True, limits=(4, 8192), influence=0.2),
        Integer("rounds", 3000, 50, 3000, log=True, searched=False),
        Choice(
            "loss",
            tuple(_LOSSES),
            needs={name: suits(_LOSSES[name]) for name in ("poisson", "squared_log", "tweedie", "gamma")},
            synonyms=("squared_log", "smooth_absolute", "tweedie", "gamma"),
            preferred=lambda shape: shape.loss.smoothed.name,
            tasks=(REGRESSION,),
            influence=0.6,
        ),
    ),
    cost=_cost,
    takes_offset=True,
    keeps_monotone=True,
    fits_quantiles=True,
)
