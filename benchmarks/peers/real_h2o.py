"""Runs the real H2O on an experiment's splits, and scores it in the same way as our own models."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.experiments.candidates import Candidate
from benchmarks.experiments.fitting import scored
from benchmarks.experiments.results import opened_results
from benchmarks.experiments.rows import PARTS, rows_of
from benchmarks.experiments.running import key_of
from benchmarks.experiments.spec import Experiment
from benchmarks.peers import h2o_learners
from benchmarks.peers.environments import python_for
from benchmarks.peers.measure import last_words, run_watched
from game.errors import InputError

_LEARNERS = {
    "H2O GLM": "H2OGeneralizedLinearEstimator",
    "H2O naive Bayes": "H2ONaiveBayesEstimator",
    "H2O GBM": "H2OGradientBoostingEstimator",
    "H2O random forest": "H2ORandomForestEstimator",
    "H2O deep learning": "H2ODeepLearningEstimator",
}


def add_h2o_rows(experiment: Experiment, out: Path) -> None:
    """Fit each H2O learner with its defaults on an experiment's subsets, and add the results to `out`.

    One H2O server is started for the experiment, and stopped after it.
    """
    rows = rows_of(experiment)
    with opened_results(out) as results, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fractions = experiment.fractions()
        keys = [key_of(experiment, Candidate(model, ""), 0, each) for each in fractions for model in _LEARNERS]
        keys = [key for key in keys if not results.find(key)]
        if not keys:
            return
        parts = {each: rows.parts(experiment.seed, each) for each in fractions}
        named: dict[str, Any] = {f"{each} {part}": parts[each][part] for each in fractions for part in PARTS}
        np.savez(folder / "parts.npz", **named)
        rows.inputs.assign(y=rows.target).to_parquet(folder / "table.parquet")
        fits = [(_LEARNERS[key["model"]], key["subset"]) for key in keys]
        job = {"fits": fits, "parts": PARTS, "cores": experiment.nthreads, "seed": experiment.seed}
        (folder / "job.json").write_text(json.dumps(job))
        run_watched([str(python_for("h2o", out / "environments")), h2o_learners.__file__, name], folder, None)
        if not any(folder.glob("[0-9]*.npz")):
            raise InputError(f"H2O did not run ({last_words(folder)}); install Java, or give --system engine.")
        results.begin(experiment.name, experiment.seed, rows.digest, {"split": rows.cuts})
        for number, key in enumerate(keys):
            own = parts[key["subset"]]
            row = key | {"rows": len(own["train"]), "status": "failed", "cause": "H2O gave no model"}
            if (path := folder / f"{number}.npz").exists():
                outputs = dict(np.load(path))
                row |= dict.fromkeys(("trainTime", "elapsedTime"), float(outputs.pop("seconds")))
                row |= {"status": "ok", "cause": None} | scored(rows, own, outputs)
            results.add(row)
