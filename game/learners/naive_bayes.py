"""Naive Bayes."""

import numpy as np

from game.anonymity import LEAST_ROWS, LEAST_SEEN
from game.context import FitContext
from game.dataset import Column, Dataset, number_columns
from game.fitted.base import Fitted
from game.fitted.bayes import Bayes
from game.fitted.composite import Piped
from game.fitted.encoder import Encoder
from game.fitted.steps import RATIO, Chain, Combined, Picked, Projection
from game.node import Node
from game.parameters import Real
from game.tasks import CLASSIFICATION
from game.template import Template


def _moments(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the variance of the values that are present in each column."""
    mass = weights @ ~np.isnan(values)
    mean = weights @ np.nan_to_num(values) / np.maximum(mass, 1e-300)
    return mean, weights @ np.nan_to_num(values - mean) ** 2 / np.maximum(mass, 1e-300)


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    encoder = data.encoder("plain", levels=1)
    if not encoder.sentinels:
        return _fit_densities(template, data, context)
    step, columns = _sentinels_as_missing(encoder, data.columns)
    return Piped(step, _fit_densities(template, data.through(step, columns), context))


def _sentinels_as_missing(encoder: Encoder, columns: tuple[Column, ...]) -> tuple[Chain, tuple[Column, ...]]:
    """Return a step that removes sentinel values (codes such as -999) from numbers, and its output columns.

    A sentinel that the encoder flags becomes a missing value, and a new binary column says where it was. A
    rarer sentinel is replaced by the nearest ordinary value.
    """
    positions = sorted({position for position, *_ in encoder.sentinels})
    coded = encoder.numbers[positions].tolist()
    flagged = sorted({column for column, _, _ in encoder.sentinel_tests})
    centre, axes = np.zeros(encoder.width), np.zeros((encoder.width, len(coded) + len(flagged)))
    axes[positions, range(len(coded))] = 1
    tests = list(enumerate(encoder.sentinel_tests, encoder.width - len(encoder.sentinel_tests)))
    tests.sort(key=lambda pair: -pair[1][1] * pair[1][2])  # A side's flags are nested; the innermost is last.
    for (column, _), flag in {(column, side): flag for flag, (column, side, _) in tests}.items():
        output = len(coded) + flagged.index(column)  # It is one less the column's flags.
        centre[flag], axes[flag, output] = not axes[:, output].any(), -1
    numbers = {column: len(columns) + place for place, column in enumerate(coded)}
    is_measured = len(columns) + len(coded) + np.arange(len(flagged))
    # A ratio over zero is missing.
    ratios = [
        (RATIO, numbers.pop(column), flag, 1.0)
        for column, flag in zip(flagged, is_measured.tolist(), strict=True)
    ]
    others = [column for column in range(len(columns)) if column not in coded]
    picked = Picked(np.array([*others, *numbers.values(), *(is_measured + len(flagged)), *is_measured]))
    projection = Projection(encoder, centre, axes, True)
    step = Chain((projection, Combined.of(ratios), picked) if ratios else (projection, picked))
    kept = tuple(columns[column] for column in others) + number_columns("measurement", len(coded))
    return step, kept + (Column("is measured", 2),) * len(flagged)


def _fit_densities(template: Template, data: Dataset, context: FitContext) -> Fitted:
    weights, values = context.stored_weights(data), np.clip(data.values, -1e100, 1e100)
    is_distinct = data.distinct_weights > 0
    least = LEAST_SEEN if context.keep_rows else LEAST_ROWS
    members = [data.target == code for code in range(data.classes)]
    # The mean of a class with too few rows would reveal their values, so it gets the mean of all rows.
    is_known = np.array([(~np.isnan(values[rows & is_distinct])).sum(axis=0) >= least for rows in members])
    mean, variance = _moments(values, weights)
    numbers = np.flatnonzero((data.levels == 0) & (variance > 1e-24 * mean**2 + 1e-200) & is_known.any(axis=0))
    is_counted = (np.bincount(data.target, is_distinct) >= least)[data.target]
    by_class = [_moments(values[np.ix_(rows, numbers)], weights[rows]) for rows in members]
    means, variances = map(np.array, zip(*by_class, strict=True))
    categories = np.flatnonzero(data.levels)

    def log_shares(column: int) -> np.ndarray:
        counts = np.full((data.levels[column] + 1, data.classes), template["alpha"])
        codes = np.nan_to_num(values[:, column] + 1).astype(int)
        is_shared = np.bincount(codes, is_distinct & is_counted)[codes] >= LEAST_SEEN
        np.add.at(counts, (codes, data.target), weights * (is_counted & is_shared))
        return np.log(counts / counts.sum(axis=0))

    return Bayes(
        log_prior=np.log(data.prior),
        numbers=numbers,
        means=np.where(is_known[:, numbers], means, mean[numbers]),
        variances=np.where(
            is_known[:, numbers], variances + template["smoothing"] * variance[numbers], variance[numbers]
        ),
        categories=categories,
        log_shares=tuple(map(log_shares, categories.tolist())),
    )


NAIVE_BAYES = Node(
    "NaiveBayes",
    "Independent columns: normal densities for numbers, and counts for categories.",
    _fit,
    tasks=(CLASSIFICATION,),
    parameters=(
        Real("smoothing", 0.01, 1e-4, 1, log=True, limits=(1e-12, 1e6)),
        Real("alpha", 1, 0.1, 10, log=True, limits=(1e-12, 1e6)),
    ),
    aliases=("NB", "RapidNaiveBayes"),
    simple=True,
)
