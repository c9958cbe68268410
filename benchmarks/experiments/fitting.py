"""One fit, in a worker process that can be killed."""

import time
import warnings
from functools import partial
from typing import Any

import numpy as np

from automl.execution.additions import Additions
from automl.execution.tasks import DIED
from automl.execution.workers import ProcessWorker
from benchmarks.experiments.candidates import Candidate
from benchmarks.experiments.rows import ExperimentData
from benchmarks.experiments.scores import scores_of
from game.fitted.base import parts_within
from game.fitted.linear import Linear
from game.templates.concrete import brief


class Fitter:
    """Runs an experiment's fits in one worker process, which is replaced only when a fit hangs or dies."""

    def __init__(self, rows: ExperimentData, threads: int, timeout: float) -> None:
        self._rows = rows
        self._threads = threads
        self._timeout = timeout
        self._worker: ProcessWorker | None = None

    def measured(self, candidate: Candidate, seed: int, fraction: float) -> dict[str, Any]:
        if self._worker is None:
            self._worker = ProcessWorker(self._threads).loading(partial(_started, self._rows, Additions()))
            self._worker.ready.result()
        start = time.perf_counter()
        try:
            return self._worker.call(_measure, candidate, seed, fraction, self._threads).result(self._timeout)
        except TimeoutError:
            failure = {"status": "timeout", "cause": f"stopped after {self._timeout:g} s"}
        except (EOFError, ConnectionError):
            failure = {"status": "failed", "cause": DIED}
        self.close()
        return failure | {"totalTime": time.perf_counter() - start}

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None


def _started(rows: ExperimentData, additions: Additions) -> ExperimentData:
    warnings.simplefilter("ignore")
    import scipy.optimize  # noqa: F401
    import sklearn.tree  # noqa: F401  Or the first tree's time would hold this import.

    return rows


def _measure(
    rows: ExperimentData, candidate: Candidate, seed: int, fraction: float, threads: int
) -> dict[str, Any]:
    start = time.perf_counter()
    parts = rows.parts(seed, fraction)
    train = parts["train"]
    row: dict[str, Any] = {"rows": len(train), "status": "ok"}
    try:
        template = candidate.template(len(train))
        row["template"] = str(brief(template)) if template else None
        model = candidate.estimator(len(train), rows.classes, seed, threads)
        inputs = rows.inputs.iloc[train]
        ready = time.perf_counter()
        model.fit(inputs, rows.target[train])
        trained = time.perf_counter()
        outputs = {name: _outputs(model, rows, part) for name, part in parts.items() if len(part)}
        predicted = time.perf_counter()
        coefficients = _coefficients(model) if template and template.name == "GLM" else None
        row |= scored(rows, parts, outputs, coefficients)
        row |= {"initTime": ready - start, "trainTime": trained - ready, "predictTime": predicted - trained}
        row["metricsTime"] = time.perf_counter() - trained
    except Exception as error:
        row |= {"status": "failed", "cause": " ".join(f"{type(error).__name__}: {error}".split())}
    return row | {"totalTime": time.perf_counter() - start}


def scored(
    rows: ExperimentData,
    parts: dict[str, np.ndarray],
    outputs: dict[str, np.ndarray],
    coefficients: int | None = None,
) -> dict[str, float]:
    return {
        f"{score}_{name}": value
        for name, own in outputs.items()
        for score, value in scores_of(rows.target[parts[name]], own, coefficients).items()
    }


def _outputs(model: Any, rows: ExperimentData, part: np.ndarray) -> np.ndarray:
    if not rows.classes:
        return model.predict(rows.inputs.iloc[part])[:, None]
    shares = np.zeros((len(part), rows.classes))  # A small subset may lack a class.
    shares[:, model.classes_] = model.predict_proba(rows.inputs.iloc[part])
    return shares


def _coefficients(model: Any) -> int | None:
    """Return a linear model's number of non-zero coefficients, for the AIC.

    It is None under a log link, whose likelihood is not the one that our AIC assumes.
    """
    linear = [each for each in parts_within(model._model.fitted) if isinstance(each, Linear)]
    return next((int(np.count_nonzero(e.weights)) + e.bias.size for e in linear if e.link != "log"), None)
