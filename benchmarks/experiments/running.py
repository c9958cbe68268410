"""An experiment's loop: check everything, then take each measurement that the results lack."""

import sys
import time
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from automl.printing import printable
from benchmarks.documents import at
from benchmarks.experiments.candidates import Candidate, candidates_of
from benchmarks.experiments.fitting import Fitter
from benchmarks.experiments.results import Results, opened_results
from benchmarks.experiments.rows import ExperimentData, rows_of
from benchmarks.experiments.spec import MOST_FITS, Experiment
from benchmarks.experiments.tuning import check_tuner, tune
from game.errors import InputError
from game.shape import Shape
from game.template import Template


def run_experiment(experiment: Experiment, out: str | Path, *, verbose: bool = False) -> pd.DataFrame:
    """Take each of an experiment's measurements that a results folder lacks.

    Parameters
    ----------
    experiment : Experiment
        What to measure. All of it is checked before anything is fitted.
    out : str or Path
        The results folder, which is made if need be. A second run goes on where the first stopped.
    verbose : bool, default=False
        Whether to print a line for each fit on standard error.

    Returns
    -------
    DataFrame
        All the folder's results, with a row for each fit: its `model`, `params`, `subset`, `repeat` and
        `status`, times such as `trainTime`, and scores such as `accuracy_test` and `mse_validation`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from benchmarks import Experiment, ModelConfig, run_experiment
    >>> load_iris(as_frame=True).frame.to_csv("iris.csv", index=False)
    >>> experiment = Experiment("iris", "iris.csv", "target", [ModelConfig("neighbours", "KNN", {"k": [1, 9]})])
    >>> run_experiment(experiment, "results")["status"].tolist()
    ['ok', 'ok']
    """
    rows = rows_of(experiment)
    shape = _shape(experiment, rows)
    candidates = candidates_of(list(experiment.models), shape)
    _check_size(experiment, candidates)
    _check_tuning(experiment, candidates, shape)
    design = {"split": rows.cuts} | {f"base_model for {each.name!r}": each.base_model for each in candidates}
    with (
        opened_results(Path(out)) as results,
        closing(Fitter(rows, experiment.nthreads, experiment.timeout)) as fitter,
        threadpool_limits(1),
    ):
        results.begin(experiment.name, experiment.seed, rows.digest, design)
        run = _Run(experiment, results, fitter, verbose)
        for repeat, fraction, candidate in product(
            range(experiment.repeats), experiment.fractions(), candidates
        ):
            key = key_of(experiment, candidate, repeat, fraction)
            for tuner in experiment.tuners:
                run.tuned(key | {"tuner": tuner}, candidate, shape)
            if not experiment.tuners:
                run.measured(key, candidate)
        return results.finished()


def key_of(experiment: Experiment, candidate: Candidate, repeat: int, fraction: float) -> dict[str, Any]:
    key = {
        "name": experiment.name,
        "subset": fraction,
        "model": candidate.name,
        "params": candidate.params_text,
    }
    return key | {"repeat": repeat, "tuner": "", "trial": 0, "nthreads": experiment.nthreads}


@dataclass(frozen=True)
class _Run:
    experiment: Experiment
    results: Results
    fitter: Fitter
    verbose: bool

    def measured(self, key: dict[str, Any], candidate: Candidate, before: float = 0.0) -> dict[str, Any]:
        """Return a fit's row of results, running the fit unless it is stored already.

        `before` is the seconds that a tuner has used so far, which count towards the elapsed time.
        """
        if row := self.results.find(key):
            return row
        found = self.fitter.measured(candidate, self.experiment.seed + key["repeat"], key["subset"])
        row = self.results.add(
            key | found | {"elapsedTime": before + found.get("trainTime", found["totalTime"])}
        )
        if self.verbose:
            score = "accuracy" if row["accuracy_test"] is not None else "mse"
            outcome = row["cause"] or f"test {score} {row[f'{score}_test']:.4g} in {row['trainTime']:.3g} s"
            what = f"{key['model']} {key['tuner']} {row['template'] or key['params']}".replace("  ", " ")
            print(printable(f"{what[:110]}, subset {key['subset']:.3g}: {outcome}"), file=sys.stderr)
        return row

    def tuned(self, key: dict[str, Any], candidate: Candidate, shape: Shape) -> None:
        elapsed = 0.0
        since = time.perf_counter()

        def measure(template: Template, trial: int, share: float) -> tuple[float | None, float]:
            nonlocal elapsed, since
            own = key | {"trial": trial, "subset": float(f"{key['subset'] * share:.10g}")}
            concrete = replace(candidate, base_model=str(template), params={})
            row = self.measured(own, concrete, elapsed + time.perf_counter() - since)
            elapsed = row["elapsedTime"]
            since = time.perf_counter()
            return row["logloss_validation" if shape.classes else "mse_validation"], row["totalTime"]

        pattern = candidate.template(shape.rows)
        assert pattern
        tune(
            key["tuner"], pattern, shape, self.experiment.trials, self.experiment.seed + key["repeat"], measure
        )


def _shape(experiment: Experiment, rows: ExperimentData) -> Shape:
    parts = rows.parts(experiment.seed, 1)
    if empty := [name for name in ("train", "test") if not len(parts[name])]:
        raise InputError(f"The table has too few rows for a {empty[0]} part; give more, or change the ratios.")
    return Shape(len(parts["train"]), rows.inputs.shape[1], 0, 0, rows.classes, float(rows.target.min()))


def _check_size(experiment: Experiment, candidates: list[Candidate]) -> None:
    each = len(experiment.tuners) * experiment.trials or 1
    if (fits := len(candidates) * len(experiment.fractions()) * experiment.repeats * each) > MOST_FITS:
        raise InputError(f"The experiment has {fits:,} fits, and the limit is {MOST_FITS:,}; divide it.")


def _check_tuning(experiment: Experiment, candidates: list[Candidate], shape: Shape) -> None:
    for position, tuner in enumerate(experiment.tuners):
        with at(experiment.tuners, position):
            check_tuner(tuner)
    with at(experiment._source, "tuners"):
        if experiment.tuners and experiment.validation_ratio == experiment.train_ratio:
            raise InputError("Tuners need validation rows; make validation_ratio larger than train_ratio.")
        if experiment.tuners and len(experiment.fractions()) > 1:
            raise InputError("Tuners take one subset, which they divide further themselves; give one.")
        for candidate in candidates if experiment.tuners else ():
            if not ((template := candidate.template(shape.rows)) and template.has_wildcards):
                raise InputError(
                    f"{candidate.name!r} has nothing to tune; give a template such as GBM(leaves=?)."
                )
