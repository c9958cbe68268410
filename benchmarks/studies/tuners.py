"""The tuners against random search, on two functions whose least values are known."""

from collections.abc import Callable
from functools import partial
from typing import Any

import joblib
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.functions import FUNCTIONS
from benchmarks.markdown import markdown
from benchmarks.study import Study
from evolution.tuning.axes import Axis, Box, History
from evolution.tuning.named import sampler_named

# Without folds to race over, ROAR is plain random search.
TUNERS = {"random": "roar", "tpe": "tpe", "gaussian_process": "gaussian_process", "smac": "smac"}


def least_found(
    function: Callable[[np.ndarray], float],
    inputs: int,
    tuner: str,
    trials: int,
    seed: int,
    acquisition: str = "expected_improvement",
) -> float:
    sampler = sampler_named(tuner, Box((Axis(),) * inputs), np.random.default_rng(seed), acquisition)
    points, losses = np.empty((0, inputs)), np.empty(0)
    with threadpool_limits(1):
        for _ in range(trials):
            point = next(sampler(History(points, losses, np.ones(len(losses)))))
            points = np.vstack([points, point])
            losses = np.append(losses, function(point))
    return float(losses.min())


def _median_gap(study: Study, jobs: list[Any], least: float) -> dict[str, float]:
    return {"loss": float(np.median(list(study.in_parallel(jobs))) - least)}


def run(study: Study) -> str:
    seeds, trials = (2, 14) if study.quick else (20, 50)
    rows = []
    for name, (function, inputs, least) in FUNCTIONS.items():
        for label, tuner in TUNERS.items():
            key = {"function": name, "tuner": label, "trials": trials, "seeds": seeds}
            jobs = [joblib.delayed(least_found)(function, inputs, tuner, trials, seed) for seed in range(seeds)]
            rows.append(study.remembered(key, partial(_median_gap, study, jobs, least)))
    medians = pd.DataFrame(rows).pivot(index="function", columns="tuner", values="loss")[list(TUNERS)]
    text = f"The best of {trials} trials, less the function's least value: the median of {seeds} seeds."
    return f"# Tuners\n\n{text}\n\n{markdown(medians.reset_index())}"
