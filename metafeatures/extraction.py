"""Computing a table's meta-features: those of the ADS paper's Table 1, statistics of a numeric target, and
landmarks.
"""

import numpy as np

from game.dataset import Dataset
from metafeatures.landmarks import landmarks

STATISTICS = ("sum", "mean", "sd", "min", "max", "kurtosis", "skewness")
_MOST_ROWS = 3000
_MOST_CELLS = 300_000
_LEAST_ROWS = 200
_MOST_MODELLED_COLUMNS = 150
_HUGE = 1e30


def metafeatures(data: Dataset) -> dict[str, float]:
    """Return the table's meta-features by name, all finite. A large table's counts and sums are scaled up from
    a sample.

    The simplest come first, because the correlation filter keeps the earlier of two correlated meta-features.
    """
    rng = np.random.default_rng(0)
    size = min(len(data), int(np.clip(_MOST_CELLS // max(1, len(data.columns)), _LEAST_ROWS, _MOST_ROWS)))
    sample = data.take(rng.choice(len(data), size, replace=False))
    values = np.clip(sample.values, -_HUGE, _HUGE)
    scale = len(data) / size
    modelled = np.sort(rng.permutation(len(data.columns))[:_MOST_MODELLED_COLUMNS])
    narrow = Dataset(
        values[:, modelled],
        tuple(data.columns[column] for column in modelled),
        np.clip(sample.target.astype(float), -_HUGE, _HUGE).astype(sample.target.dtype),
        data.classes,
    )
    by_column = statistics(values[:, data.levels == 0])
    by_column[0] *= scale
    found = _simple(data, np.isnan(values), scale) | _of_target(data, narrow.target)
    with np.errstate(all="ignore"):
        found |= landmarks(narrow) | _of_components(narrow.encoded("plain", levels=8)[1])
    # One code of each category is kept for values that are rare or new.
    found |= _named("levels", data.levels[data.levels > 0] - 1.0)
    for name, per_column in zip(STATISTICS, by_column, strict=True):
        found |= _named(name, per_column)
    return {name: float(np.clip(np.nan_to_num(value), -_HUGE, _HUGE)) for name, value in found.items()}


def statistics(columns: np.ndarray) -> np.ndarray:
    """Return the sum, mean, standard deviation, minimum, maximum, excess kurtosis and skewness of each column.

    Missing values are ignored, and a statistic that is undefined is 0.
    """
    present = ~np.isnan(columns)
    counts, filled = np.maximum(present.sum(axis=0), 1), np.where(present, columns, 0)
    total = filled.sum(axis=0)
    lowest, highest = (np.nan_to_num(each.reduce(columns, initial=np.nan)) for each in (np.fmin, np.fmax))
    deviations = (filled - total / counts) * (present & (lowest < highest))
    spread = np.sqrt(np.square(deviations).sum(axis=0) / counts)
    scores = deviations / np.where(spread > 0, spread, 1)
    squares = np.square(scores)
    kurtosis = np.square(squares).sum(axis=0) / counts - 3 * (spread > 0)
    return np.array(
        [total, total / counts, spread, lowest, highest, kurtosis, (squares * scores).sum(axis=0) / counts]
    )


def _named(of: str, values: np.ndarray) -> dict[str, float]:
    return {
        f"{name}_of_{of}": value
        for name, value in zip(STATISTICS, statistics(values[:, None])[:, 0], strict=True)
    }


def _simple(data: Dataset, missing: np.ndarray, scale: float) -> dict[str, float]:
    shape, columns, rows = data.shape, missing.any(axis=0), missing.any(axis=1)
    return {
        "rows": shape.rows,
        "log_rows": np.log(shape.rows),
        "columns": shape.columns,
        "log_columns": np.log(max(1, shape.columns)),
        "numeric_columns": shape.numbers,
        "categorical_columns": shape.categories,
        "share_of_columns_with_missing": columns.sum() / max(1, shape.columns),
        "columns_with_missing": columns.sum(),
        "share_of_rows_with_missing": rows.mean(),
        "rows_with_missing": rows.sum() * scale,
        "missing_values": missing.sum() * scale,
        "log_missing_values": np.log1p(missing.sum() * scale),
    }


def _of_target(data: Dataset, sampled: np.ndarray) -> dict[str, float]:
    """Return the target's meta-features. Class statistics are 0 for regression, and numeric ones for
    classification.
    """
    shares = np.zeros(1)
    distinct_share = kurtosis = skewness = 0.0
    if data.classes:
        shares = np.bincount(data.target, minlength=data.classes) / len(data)
    else:
        distinct_share = len(np.unique(sampled)) / len(sampled)
        *_, kurtosis, skewness = statistics(sampled[:, None].astype(float))[:, 0]
    return {
        "classes": data.classes,
        "class_entropy": shares[shares > 0] @ np.log2(1 / shares[shares > 0]),
        "min_class_probability": shares.min(),
        "max_class_probability": shares.max(),
        "mean_class_probability": shares.mean(),
        "sd_class_probability": shares.std(),
        "target_distinct_share": distinct_share,
        "target_kurtosis": kurtosis,
        "target_skewness": skewness,
    }


def _of_components(matrix: np.ndarray) -> dict[str, float]:
    """Return PCA meta-features: the share of components that explain 95% of the variance, and the first one's
    shape.
    """
    centred = matrix[:, : 2 * _MOST_MODELLED_COLUMNS].astype(float)
    centred -= centred.mean(axis=0)
    variances, directions = np.linalg.eigh(centred.T @ centred)
    needed = 1 + np.count_nonzero(np.cumsum(variances[::-1]) < 0.95 * variances.sum())
    *_, kurtosis, skewness = statistics(centred @ directions[:, -1:])[:, 0]
    return {
        "share_of_components_for_95": needed / len(variances),
        "first_component_kurtosis": kurtosis,
        "first_component_skewness": abs(skewness),  # A component's sign is arbitrary.
    }
