"""Measuring one table for the knowledge base: how each template does, and each learner's best settings."""

import numpy as np

from automl.cores import one_thread
from automl.knowledge.cache import Cache
from automl.knowledge.index import ListedTable
from automl.knowledge.sampling import capped_sample
from automl.knowledge.trials import TrialPredictions, Trials, TrialTargets
from automl.knowledge.tuning import SampleTuner
from metafeatures.blends import best_weights, error_products
from metafeatures.experience import Experience
from metafeatures.extraction import metafeatures
from metafeatures.predictors import TUNED

_WINNERS = 2


def experience_of(table: ListedTable, pool: tuple[str, ...], trials: int, cache: Cache) -> Experience:
    """Return everything that the knowledge base stores about one table.

    Each learner is tuned on a sample, with up to `trials` trials, and each template of `pool` is
    cross-validated. The winners are the templates with the most weight in the best ensemble of the pool.
    """
    with one_thread():
        probe = SampleTuner(capped_sample(table), cache)
        own = Trials(table, cache)
        optima = {}
        for node in TUNED:
            if best := probe.optimum(node, trials):
                optima[node] = best
        kept = list(map(own.of, pool))
        products = np.array([_products(own.answers, kept, part) for part in ("out_of_fold", "held_out")])
        weights = best_weights(products.mean(axis=0), np.array([True, *map(bool, kept)]))[1:]
        return Experience(
            table.name,
            table.family,
            metafeatures(probe.data),
            {node: {name: best[name] for name in TUNED[node]} for node, best in optima.items()},
            tuple(pool[each] for each in np.argsort(-weights, kind="stable")[:_WINNERS] if weights[each]),
            np.array([each.seconds if each else np.nan for each in kept]),
            products,
            own.answers.rows,
            own.answers.has_codes,
            own.payoffs,
        )


def _products(answers: TrialTargets, kept: list[TrialPredictions | None], part: str) -> np.ndarray:
    """Return the matrix of mean products between the residuals of the constant model and of each trial.

    `part` is "out_of_fold" or "held_out". A trial that failed is given the constant model's predictions.
    """
    target = getattr(answers, part)[:, None]
    truth = target == np.arange(answers.classes) if answers.classes else target
    return error_products(
        np.array([(getattr(each, part) if each else answers.prior) - truth for each in [None, *kept]])
    )
