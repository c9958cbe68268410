"""Small tables with a known rule, for tests."""

import numpy as np
import pandas as pd

from game.context import FitContext
from game.dataset import Column, Dataset
from game.templates.concrete import concrete
from game.templates.notation import parse

CLASS_COUNTS = {"regression": 0, "binary": 2, "multiclass": 3}


def dataset(task, rows=300, seed=0, missing=True):
    """Two numbers and a category that matter, and a number that does not."""
    rng = np.random.default_rng(seed)
    values = np.column_stack([rng.normal(size=(rows, 3)), rng.integers(4, size=rows)])
    score = 2 * values[:, 0] - values[:, 1] + (values[:, 3] == 2) + rng.normal(0, 0.3, rows)
    if missing:
        values[rng.random(values.shape) < 0.02] = np.nan
    classes = CLASS_COUNTS[task]
    target = np.digitize(score, [0] if classes == 2 else [-1, 1]) if classes else score
    return Dataset(values, (*map(Column, "abc"), Column("d", 4)), target, classes)


def numeric(values, target, classes=0, **more):
    return Dataset(values, tuple(Column(str(each)) for each in range(values.shape[1])), target, classes, **more)


def fitted(text, data, seed=0, **context):
    template = concrete(parse(text), data.shape, np.random.default_rng(seed))
    return FitContext(seed, **context).fit_child(template, data)


def customers(rows=300, seed=0):
    """A frame with every kind of column, and the targets `spend`, `churn` and `tier`."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 80, rows).astype(float),
            "balance": rng.normal(0, 100, rows).round(2),
            "region": rng.choice(["EU", "NA", "APAC"], rows),
            "member": rng.random(rows) < 0.4,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), unit="D"),
        }
    )
    score = frame["balance"] / 50 + 2 * (frame["region"] == "NA") - frame["member"] + rng.normal(0, 0.3, rows)
    frame.loc[rng.random(rows) < 0.05, "age"] = np.nan
    targets = {
        "spend": score.round(3),
        "churn": np.where(score > 0.3, "yes", "no"),
        "tier": np.digitize(score, [-1, 1]) * 10,
    }
    return frame, pd.DataFrame(targets)
