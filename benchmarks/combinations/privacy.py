"""Whether a file or a response gives away a training row's target, weight or prediction."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.combinations.contents import Contents
from benchmarks.combinations.subject import BrokenInvariant, Subject
from benchmarks.combinations.tables import SERIES, TIME, WEIGHT

_DECOY_STEPS = (-23, -17, -11, -5, 5, 11, 17, 23)
"""The offsets, in float32 rounding steps, that turn private values into decoys.

A decoy can be in a file only by coincidence, so decoys measure the rate of coincidental matches.
"""
_FALSE_ALARM = 1e-6
_FEWEST_JOINED = 20
"""The fewest values that a stored column needs for its sums and differences with others to be checked."""
_MOST_JOINED = 30
"""The most equally long columns whose pairwise sums and differences are checked. Networks have more."""
_LEAST_CORRELATION = 0.4


def check_private(subject: Subject, what: str, contents: Contents) -> None:
    text = "\n".join(contents.texts)
    if named := [secret for secret in subject.training.secrets if secret in text]:
        raise BrokenInvariant(f"{what} holds {len(named)} names that only one group has, such as {named[0]}")
    columns = dict(_columns(contents))
    _check_row_order(subject, what, columns)
    joined = dict(_joined(columns))
    for name, secrets in _secrets(subject).items():
        _check_none_is_exact(secrets, contents.arrays, f"{what} holds {{}} {name}")
        _check_absent(secrets, contents.arrays, f"{what} holds {{}} {name}")
        _check_absent(secrets, joined, f"{what} gives {{}} {name} when two arrays are joined")


def _secrets(subject: Subject) -> dict[str, np.ndarray]:
    """Return the private values that would identify a training row: targets, weights and predictions."""
    table = subject.training
    secrets = {}
    if not subject.has_classes:
        is_exempt = (table.target == table.target.min()) | (table.target == table.target.max())
        if TIME in table.frame:
            is_exempt |= _is_latest(table.frame)
        secrets["targets"] = table.target[~is_exempt]
    if WEIGHT in table.frame:
        secrets["weights"] = table.weights
        secrets["weights, divided by their mean"] = table.weights / table.weights.mean()
    if subject.out_of_fold:
        own = [_unshared(predictions, table.copies) for predictions in subject.out_of_fold]
        secrets["out-of-fold predictions"] = np.concatenate(own)
    return secrets


def _is_latest(frame: pd.DataFrame) -> np.ndarray:
    """Return a mask of the rows of the last seven days, whose targets a seasonal forecast has to store."""
    if SERIES not in frame:
        return np.zeros(len(frame), dtype=bool)
    return (frame[TIME].rank(method="dense", ascending=False) <= 7).to_numpy()


def _unshared(predictions: np.ndarray, copies: int) -> np.ndarray:
    """Return the predictions that could identify a single row.

    Values that many rows share (a leaf's value) and round numbers (a probability of 1) are left out.
    """
    values, counts = np.unique(predictions[np.isfinite(predictions)].astype(np.float32), return_counts=True)
    return values[(counts <= copies) & (np.abs(values - values.round(2)) > 1e-5)]


def _codes(values: np.ndarray) -> np.ndarray:
    """Return the values' float32 bit patterns as integers, so that a value matches in either precision."""
    with np.errstate(over="ignore"):
        return values.astype(np.float32).ravel().view(np.int32)


def _check_none_is_exact(secrets: np.ndarray, arrays: dict[str, np.ndarray], message: str) -> None:
    """Fail if any private value is stored exactly in double precision, which cannot be a coincidence."""
    wanted = np.unique(secrets[secrets != secrets.astype(np.float32)])
    if not (len(wanted) and arrays):
        return
    stored = np.sort(np.concatenate([array.ravel() for array in arrays.values()]))
    if count := _count_among(wanted, stored):
        place = next(place for place, array in arrays.items() if np.isin(wanted, array).any())
        raise BrokenInvariant(f"{message.format(f'{count} of {len(wanted)}')} exactly, as in {place}")


def _check_absent(secrets: np.ndarray, arrays: dict[str, np.ndarray], message: str) -> None:
    """Fail if the arrays hold significantly more private values than decoys, by a binomial test."""
    if not arrays:
        return
    wanted = np.unique(_codes(secrets))
    stored = np.sort(np.concatenate([_codes(array) for array in arrays.values()]))
    count = _count_among(wanted, stored)
    decoys = sum(_count_among(np.setdiff1d(wanted + step, wanted), stored) for step in _DECOY_STEPS)
    # If chance alone is at work, a match is as likely to be among the secrets as in any one set of decoys.
    if stats.binom.sf(count - 1, count + decoys, 1 / (1 + len(_DECOY_STEPS))) < _FALSE_ALARM:
        place = max(arrays, key=lambda place: np.isin(wanted, _codes(arrays[place])).sum())
        raise BrokenInvariant(f"{message.format(f'{count} of {len(wanted)}')}, most of them in {place}")


def _count_among(values: np.ndarray, ascending: np.ndarray) -> int:
    return int((np.searchsorted(ascending, values, "right") > np.searchsorted(ascending, values, "left")).sum())


def _columns(contents: Contents) -> Iterator[tuple[str, np.ndarray]]:
    for place, array in contents.arrays.items():
        if array.ndim == 1 and len(array) >= _FEWEST_JOINED:
            yield place, array
        elif array.ndim == 2 and len(array) >= _FEWEST_JOINED:
            yield from ((f"{place}[:, {position}]", column) for position, column in enumerate(array.T[:4]))


def _joined(columns: dict[str, np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the sums and differences of equally long columns, such as predictions and their residuals."""
    by_length = defaultdict(list)
    for place, column in columns.items():
        by_length[len(column)].append(place)
    for places in by_length.values():
        if len(places) > _MOST_JOINED:
            continue
        for first, second in combinations(places, 2):
            with np.errstate(all="ignore"):
                total = columns[first] + columns[second]
                difference = columns[first] - columns[second]
            yield f"{first} and {second}", np.concatenate([total, difference, -difference])


def _check_row_order(subject: Subject, what: str, columns: dict[str, np.ndarray]) -> None:
    """Fail if a stored column has one value per training row and correlates with the target.

    This finds leaked class labels, which cannot be recognised by their values alone.
    """
    table = subject.training
    targets = pd.get_dummies(table.target, dtype=float) if subject.has_classes else pd.DataFrame(table.target)
    for place, column in columns.items():
        if len(column) != len(table):
            continue
        with np.errstate(all="ignore"):
            correlation = targets.corrwith(pd.Series(column)).abs().max()
        if correlation > _LEAST_CORRELATION:
            raise BrokenInvariant(f"{what} has a value for each row that follows its target, in {place}")
