"""One timed fit in a process of its own, so that its memory is its own too."""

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
    """`train` and `test` are Parquet files with the target y."""

    estimator: str
    train: str
    test: str
    arguments: dict[str, Any] = field(default_factory=dict)
    streams: bool = False
    """Whether `fit` gets the file's path, and not a frame."""
    repeats: int = 1
    """With more than one, the median counts, so imports do not."""
    loses_worker: bool = False


def timed(fit: Fit) -> dict[str, Any]:
    command = [sys.executable, "-m", __name__, json.dumps(asdict(fit))]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def command_seconds(*arguments: object) -> float:
    """Return the wall's time for an `automl` command, from starting Python to its end."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "automl", *map(str, arguments)], capture_output=True, check=True)
    return time.perf_counter() - start


def figures_of(fit: Fit) -> dict[str, Any]:
    kind = LGBMClassifier if fit.estimator == "LGBMClassifier" else getattr(automl, fit.estimator)
    model, seconds = kind(random_state=0, **fit.arguments), []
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
    truth, shares = test.pop("y"), np.asarray(model.predict_proba(test))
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
