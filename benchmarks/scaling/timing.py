"""Times one fit in a separate process, so that the peak memory belongs to that fit alone."""

import hashlib
import json
import resource
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn import metrics

import automl


@dataclass(frozen=True)
class Fit:
    """The description of a fit to be timed. `train` and `test` are paths of Parquet files with the target y."""

    estimator: str
    train: str
    test: str
    arguments: dict[str, Any] = field(default_factory=dict)
    streams: bool = False
    """Whether `fit` gets the file's path, and not a frame."""
    repeats: int = 1
    """How often the fit is run. The median time is reported, so with several runs the imports do not count."""
    loses_worker: bool = False


def timed(fit: Fit) -> dict[str, Any]:
    command = [sys.executable, "-m", __name__, json.dumps(asdict(fit))]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def command_seconds(*arguments: object) -> float:
    """Return the wall-clock seconds of an `automl` command, including Python's start-up."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "automl", *map(str, arguments)], capture_output=True, check=True)
    return time.perf_counter() - start


def figures_of(fit: Fit) -> dict[str, Any]:
    kind = LGBMClassifier if fit.estimator == "LGBMClassifier" else getattr(automl, fit.estimator)
    model = kind(random_state=0, **fit.arguments)
    seconds = []
    X = fit.train if fit.streams else pd.read_parquet(fit.train)
    answers = {"target": "y"} if isinstance(X, str) else {"y": X.pop("y")}
    with ExitStack() as stack:
        killed = []
        if fit.loses_worker:
            from benchmarks.scaling.loopback import killing_a_busy_worker, loopback_cluster

            client = stack.enter_context(loopback_cluster())
            killed = stack.enter_context(killing_a_busy_worker(client))
            model.set_params(cluster=client.scheduler.address)
        for _ in range(fit.repeats):
            start = time.perf_counter()
            model.fit(X, **answers)
            seconds.append(time.perf_counter() - start)
    test = pd.read_parquet(fit.test)
    truth = test.pop("y")
    shares = np.asarray(model.predict_proba(test))
    return {
        "seconds": statistics.median(seconds),
        "accuracy": metrics.accuracy_score(truth, shares.argmax(axis=1)),
        "loss": metrics.log_loss(truth, shares),
        "predictions": hashlib.sha256(np.ascontiguousarray(shares).tobytes()).hexdigest()[:8],
        "process_mb": _largest_process_bytes() / 1e6,
        "workers_killed": len(killed),
    }


def _largest_process_bytes() -> int:
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return peak * (1 if sys.platform == "darwin" else 1024)


if __name__ == "__main__":
    print(json.dumps(figures_of(Fit(**json.loads(sys.argv[1])))))
