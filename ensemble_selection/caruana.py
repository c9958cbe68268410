"""Forward selection from a library of models (Caruana, Niculescu-Mizil, Crew and Ksikes, 2004)."""

from collections.abc import Callable

import numpy as np

BatchLoss = Callable[[np.ndarray], np.ndarray]


def caruana_weights(
    predictions: np.ndarray,
    loss: BatchLoss,
    *,
    size: int = 25,
    initial: int = 1,
    bags: int = 1,
    inclusion: float = 1.0,
    seed: int = 0,
    out_of_time: Callable[[], bool] = lambda: False,
) -> np.ndarray:
    """Return a weight per model, summing to one.

    `predictions` has one model's held-out predictions per entry of its first axis, and `loss` gives a loss
    per entry of such an array. Each of `bags` bags holds the best model, and each other one with probability
    `inclusion`. It starts from its `initial` best, adds the model that helps most, with replacement, until it
    has `size`, and keeps the best ensemble on the way. The weights of the bags done in time are averaged.
    """
    rng = np.random.default_rng(seed)
    ranked = np.argsort(np.nan_to_num(loss(predictions), nan=np.inf), kind="stable")
    weights = np.zeros(len(predictions))
    for bag in _bags(len(predictions), bags, inclusion, rng):
        # Where one model is far ahead, a bag without it would only water the ensemble down.
        best_first = ranked[np.isin(ranked, [ranked[0], *bag])]
        counts = _forward(predictions[best_first], loss, size, initial, out_of_time)
        weights[best_first] += counts / counts.sum()
        if out_of_time():
            break
    return weights / weights.sum()


def _bags(models: int, bags: int, inclusion: float, rng: np.random.Generator) -> list[np.ndarray]:
    """Return the models in each bag.

    Every model is in the same number of bags, give or take one, so that the draw favours none.
    """
    turns = np.array([rng.permutation(bags) for _ in range(models)]) + rng.random((models, 1))
    drawn = [np.flatnonzero(column) for column in (turns < inclusion * bags).T]
    return [bag for bag in drawn if len(bag)] or [np.arange(models)]


def _forward(
    best_first: np.ndarray, loss: BatchLoss, size: int, initial: int, out_of_time: Callable[[], bool]
) -> np.ndarray:
    """Return how often each model is picked by greedy forward selection, stopped at its lowest loss."""
    start = min(initial, size, len(best_first))
    counts = (np.arange(len(best_first)) < start).astype(float)
    total = best_first[:start].sum(axis=0)
    best_counts, best_loss = counts.copy(), loss(total[None] / start)[0]
    for members in range(start + 1, size + 1):
        candidates = best_first + total
        candidates /= members
        losses = np.nan_to_num(loss(candidates), nan=np.inf)
        chosen = int(losses.argmin())
        counts[chosen] += 1
        total += best_first[chosen]
        if losses[chosen] < best_loss:
            best_counts, best_loss = counts.copy(), losses[chosen]
        if out_of_time():
            break
    return best_counts
