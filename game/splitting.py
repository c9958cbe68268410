"""Cross-validation folds and subsamples that respect class shares, groups and time order."""

import numpy as np

Split = tuple[np.ndarray, np.ndarray]
_LEAST_LEARNED = 0.2
"""With folds of one horizon each, any fold but the latest must train on at least this share of the rows."""


def stratified_folds(
    target: np.ndarray, groups: np.ndarray | None, count: int, rng: np.random.Generator
) -> list[Split]:
    """Return stratified folds, as pairs of training and held-out row indices.

    Rows, or whole groups, are sorted by their target and dealt out to the folds in turn.
    """
    units = np.arange(len(target)) if groups is None else np.unique(groups, return_inverse=True)[1]
    mean_target = np.bincount(units, target) / np.bincount(units)
    shuffled = rng.permutation(len(mean_target))
    order = shuffled[np.argsort(mean_target[shuffled], kind="stable")]
    count = min(count, len(order))
    if count < 2:
        return []
    # A new order in each round, or the first fold would always get the lower target.
    rounds = rng.permuted(np.tile(np.arange(count), (len(order) // count + 1, 1)), axis=1)
    fold_of_unit = np.empty(len(order), dtype=int)
    fold_of_unit[order] = rounds.ravel()[: len(order)]
    fold_of_row = fold_of_unit[units]
    return [(np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold)) for fold in range(count)]


def ages_of(times: np.ndarray) -> np.ndarray:
    """Return for each row the share of the rows that are later."""
    return 1 - np.sort(times).searchsorted(times, side="right") / len(times)


def period_starts(times: np.ndarray, periods: int) -> np.ndarray:
    """Return the boundaries that split the times into up to `periods` periods of about equally many rows."""
    return np.unique(np.sort(times)[np.arange(1, periods) * len(times) // periods])


def label_ends(times: np.ndarray, label_window: float) -> np.ndarray:
    """Return the time at which each row's target is known.

    It is a trifle early, so that rounding cannot make a window overlap the one that starts where it ends.
    """
    return times + label_window * (1 - 1e-6)


def complete_periods(times: np.ndarray, periods: np.ndarray, label_window: float, at: np.ndarray) -> np.ndarray:
    """Return for each time in `at` how many of the first periods have all their targets known before it."""
    latest = np.full(periods.max() + 1, -np.inf)
    np.maximum.at(latest, periods, times)
    return label_ends(np.maximum.accumulate(latest), label_window).searchsorted(at)


def forward_folds(
    times: np.ndarray, groups: np.ndarray | None, count: int, horizon: float = 0, label_window: float = 0
) -> list[Split]:
    """Return forward-chaining folds, the latest first, as pairs of training and held-out row indices.

    Each fold holds out one block of time, and trains on the earlier rows that share no group with it. The
    blocks have equally many rows, or with a `horizon` each spans that much time. A training row is left out if
    its `label_window` reaches into the block, which is known as purging.
    """
    starts = period_starts(times, count + 1)
    if horizon:
        ordered = np.sort(times)
        # The small offset keeps rounding from deciding on a row that lies exactly one horizon back.
        firsts = ordered.searchsorted(ordered[-1] - horizon * (np.arange(1, count + 1) - 1e-6), side="right")
        starts = np.unique(ordered[firsts[(firsts >= _LEAST_LEARNED * len(times)) | (firsts == firsts[0])]])
    block = np.searchsorted(starts, times, side="right")
    folds = []
    for scored_block in range(len(starts), 0, -1):
        scored = block == scored_block
        earlier = label_ends(times, label_window) < starts[scored_block - 1]
        if groups is not None:
            if np.isin(groups[earlier], groups[scored]).sum() > earlier.sum() / 2:
                # Groups that last through time take turns, or none would be left to learn from.
                present, unit = np.unique(groups[scored], return_inverse=True)
                turns = min(len(present), max(3, count))
                scored[scored] = unit % turns == scored_block % turns
            earlier &= ~np.isin(groups, groups[scored])
        if earlier.any():
            folds.append((np.flatnonzero(earlier), np.flatnonzero(scored)))
    return folds


def nested_sample(
    strata: np.ndarray, groups: np.ndarray | None, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the sorted indices of a random sample of about `size` rows, stratified or in whole groups.

    The samples are nested: with the same state of `rng`, a larger sample contains a smaller one.
    """
    if size >= len(strata):
        return np.arange(len(strata))
    if groups is not None:
        units = np.unique(groups, return_inverse=True)[1]
        turn = rng.permutation(units.max() + 1)[units]
        return np.flatnonzero(turn <= np.partition(turn, size - 1)[size - 1])
    shuffled = rng.permutation(len(strata))
    order = shuffled[np.argsort(strata[shuffled], kind="stable")]
    counts = np.bincount(strata)
    rank = np.arange(len(order)) - (np.cumsum(counts) - counts)[strata[order]]
    return np.sort(order[np.argsort(rank / counts[strata[order]], kind="stable")[:size]])
