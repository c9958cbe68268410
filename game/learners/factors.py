"""A latent factor model, for tables in which two keys are crossed, as users and items are in ratings."""

from collections.abc import Sequence

import numpy as np

from game.amounts import balancing_factor
from game.context import FitContext
from game.dataset import Dataset
from game.evaluation.evaluator import MOST_ENCODED_CLASSES, Evaluator
from game.evaluation.program import fitted_step
from game.factors.keys import Key, crossed_pairs, with_embeddings
from game.factors.terms import compressed, rounded
from game.factors.training import Trainer
from game.fitted.amounts import Rescaled
from game.fitted.base import Fitted, Step
from game.fitted.composite import Piped
from game.fitted.factorised import Factorised
from game.fitted.linear import Linear
from game.fitted.steps import Chain, Picked
from game.learners.effects import MOST_COLUMNS, single_keys
from game.node import Node
from game.parameters import Integer, Real
from game.shape import Shape
from game.stopping import EarlyStop
from game.template import Template

_PATIENCE = 3
_CONVERGED = 1e-5
"""Training ends when a sweep changes the scores by less than this share of the noise, in the mean square."""
_DROPPED_SHARE = 1e-4
"""The weakest dimensions of a pair, which together have this share of the noise's variance, are not stored."""
_EFFECT_STEP = 2.0**-12
_USUAL_SWEEPS = 15
_USUAL_ROWS_A_LEVEL = 30
"""The cost model's guess, since a `Shape` does not count the levels of whole numbers."""


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    weights = context.stored_weights(data)
    with np.errstate(all="ignore"):
        evaluator = Evaluator(data, context)
        keys = [Key.of(evaluator, each, weights > 0) for each in single_keys(data)]
        numbering = _numbering(evaluator, keys)
    pairs = [] if context.out_of_time else crossed_pairs(keys, template["pairs"])
    keys = with_embeddings(keys, pairs, weights, context.rng)
    trainer = Trainer(data, weights, keys, pairs, template["rank"], template["shrinkage"])
    stop: EarlyStop[Factorised] | None = EarlyStop(data.eval_set, data.loss) if data.eval_set else None
    _train(template, trainer, data, numbering, stop, context)
    terms = _to_store(stop.best if stop and stop.best else trainer.fitted(), keys, trainer.noise)
    scaling = trainer.scaling
    linear = Linear(scaling.spread * np.eye(terms.outputs), scaling.centre, data.loss.link)
    model = data.loss.finished(Piped(numbering, Piped(terms, linear)))
    model = stop.wrap(model, data) if stop else model
    if data.loss.link != "log":
        return model
    return Rescaled(model, balancing_factor(data, model.predict(data.values)), 0.0)


def _numbering(evaluator: Evaluator, keys: list[Key]) -> Step:
    """Return the step that gives the number of a row's level for each key."""
    numbers = [evaluator.tabulated(key.expression, key.numbers.astype(float)) for key in keys]
    width = len(evaluator.data.columns)
    return Chain((fitted_step(evaluator, numbers), Picked(np.arange(width, width + len(keys)))))


def _train(
    template: Template,
    trainer: Trainer,
    data: Dataset,
    numbering: Step,
    stop: EarlyStop[Factorised] | None,
    context: FitContext,
) -> None:
    """Sweep until the scores converge, the eval set's loss stalls, or the sweeps or the time run out.

    The learned shrinkage prevents most overfitting, so no rows are set aside if there is no eval set.
    """
    eval_set, scaling = data.eval_set, trainer.scaling
    eval_levels = numbering.transform(eval_set.values) if eval_set else np.empty(0)
    most = min(template["sweeps"], context.stops.steps_for(template, data) or np.inf)
    while True:
        has_converged = trainer.sweep(context) < _CONVERGED * trainer.noise
        if stop and eval_set:
            scores = scaling.centre + scaling.spread * trainer.fitted().transform(eval_levels)
            if eval_set.offset is not None:
                scores += eval_set.offset
            stop.observe(trainer.sweeps, data.loss.to_predictions(scores), trainer.fitted)
            has_converged |= trainer.sweeps - stop.best_step >= _PATIENCE
        if trainer.sweeps >= most or context.out_of_time or (has_converged and not trainer.is_starting):
            break
    if stop:
        context.stops.note(template, data, max(1, stop.best_step))


def _to_store(terms: Factorised, keys: list[Key], noise: float) -> Factorised:
    pairs = (compressed(pair, keys, _DROPPED_SHARE * noise) for pair in terms.pairs)
    return Factorised(tuple(rounded(each, _EFFECT_STEP) for each in terms.effects), tuple(filter(None, pairs)))


def _cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    keys = min(shape.columns, MOST_COLUMNS)
    # Further pairs have fewer levels than the first, and are often dropped.
    pairs = min(template["pairs"], keys * (keys - 1) // 2) ** 0.5
    levels = shape.rows / _USUAL_ROWS_A_LEVEL
    squared_rank = template["rank"] ** 2
    effects = keys * (3e-4 + 1.5e-8 * shape.rows)
    factors = pairs * (1e-3 + shape.rows * (6e-8 + 3e-10 * squared_rank) + levels * 5e-8 * squared_rank)
    sweep = shape.scores * effects + min(shape.scores, MOST_ENCODED_CLASSES) * factors
    return 0.01 + shape.rows * (5e-7 + 1.5e-7 * keys) + min(template["sweeps"], _USUAL_SWEEPS) * sweep


FACTORS = Node(
    "Factors",
    "A latent factor model for crossed keys, such as users and items. Each level of each column has an effect, "
    "and the `pairs` most crossed pairs of columns have up to `rank` factors. The penalties are learned, and "
    "`shrinkage` multiplies them.",
    _fit,
    parameters=(
        Integer("rank", 12, 4, 40, log=True, limits=(1, 128), effort=1),
        Integer("pairs", 3, 1, 6, limits=(0, 15), influence=0.6),
        Real("shrinkage", 1, 0.5, 1.5, log=True, limits=(0.01, 100)),
        Integer("sweeps", 40, 5, 100, log=True, limits=(1, 10_000), searched=False),
    ),
    cost=_cost,
    useful=lambda shape: shape.has_crossed_keys,
    takes_offset=True,
    fits_quantiles=True,
    needs_all_rows=True,
)
