"""Measures the gain from evolved features: on real tables, planted formulas and noise, and for LightGBM."""

import random
import time
import warnings
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.stats import spearmanr, wilcoxon

from automl import AutoMLClassifier, AutoMLRegressor, FeatureEvolver
from automl.cores import one_thread
from benchmarks.left_out import knowledge_file_for
from benchmarks.markdown import markdown
from benchmarks.peers.measure import constant_loss, loss_of
from benchmarks.peers.runner import METRICS, as_lightgbm_needs
from benchmarks.planted import noise, planted
from benchmarks.study import Study, chosen_among, compared
from benchmarks.tables import Table
from evolution.features.grammar import Grammar
from evolution.features.inventory import inventory_of
from game.context import FitContext
from game.dataset import Column, Dataset
from game.evaluation.errors import Residuals
from game.evaluation.evaluator import Evaluator
from game.evaluation.screening import Screen

SEARCHES = ("evolution", "portfolio", "random")
_DRAW = 17
"""The seed with which the sample of corpus tables is drawn."""
_DRAWN = 30
"""The number of corpus tables in the study's random sample."""
_FIRST_PLANTED_SEED = 1000
_EVOLVER_TABLES = (
    *("401k-eligible", "bank-churn", "banknote", "eeg-eye-state", "magic"),
    *("wall-robot", "elevators", "kin8nm", "space-ga", "west-roxbury"),
)


def _seconds(study: Study, usual: float = 30) -> float:
    return study.seconds or (0.5 if study.quick else usual)


def _fitted(task: str, train: pd.DataFrame, target: str, groups: str | None = None, **options: Any) -> Any:
    kind = AutoMLRegressor if task == "regression" else AutoMLClassifier
    with warnings.catch_warnings(action="ignore"):
        return kind(metric=METRICS[task], **options).fit(train, target=target, groups=groups)


def _outputs(model: Any, task: str, rows: pd.DataFrame) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):
        return np.asarray(model.predict(rows) if task == "regression" else model.predict_proba(rows))


def _on_table(study: Study, table: Table, search: str, seed: int) -> dict[str, Any]:
    train, test = table.split()
    knowledge = knowledge_file_for(table.family, study.out)
    options = {"search": search, "knowledge": knowledge, "time_column": table.time_column, "random_state": seed}
    start = time.perf_counter()
    model = _fitted(table.task, train, table.target, table.group_column, time_budget=_seconds(study), **options)
    seconds = time.perf_counter() - start
    truth = test[table.target]
    outputs = _outputs(model, table.task, test)
    # Every run draws the same test rows, so that differences have paired standard errors.
    draws = np.random.RandomState(0).randint(len(truth), size=(30, len(truth)))
    return {
        "loss": loss_of(table.task, truth, outputs),
        "resampled": [float(f"{loss_of(table.task, truth.iloc[rows], outputs[rows]):.5g}") for rows in draws],
        "seconds": seconds,
        "estimate": model.estimated_loss_,
        "error": model.estimated_loss_error_,
        "features": len(model.features()),
    }


def tables_of(study: Study) -> list[Table]:
    """Return the tables named by --table, or else a fixed sample of the corpus and all working tables."""
    if study.data is None:
        return study.tables("corpus")
    if study.table_names:
        return study.named_tables(dict.fromkeys(study.table_names))
    corpus = study.tables("corpus")
    drawn = np.random.default_rng(_DRAW).choice(len(corpus), min(_DRAWN, len(corpus)), replace=False)
    return [corpus[each] for each in np.sort(drawn)] + list(study.working.values())


def _tables(study: Study) -> str:
    tables = tables_of(study)
    searches = chosen_among(study.systems, SEARCHES, "system")
    rows = pd.DataFrame(
        study.remembered(
            {"part": "tables", "table": table.name, "search": search, "seed": seed, "budget": _seconds(study)},
            partial(_on_table, study, table, search, seed),
        )
        for seed, table, search in product(range(study.seeds), tables, searches)
    )
    losses = rows.pivot_table("loss", "table", "search", sort=False)
    resampled = rows.groupby(["search", "table"])["resampled"].apply(lambda runs: np.mean(list(runs), axis=0))
    verdicts = []
    for other in searches[1:]:
        ours = losses[searches[0]]
        theirs = losses[other]
        errors = (resampled[searches[0]] - resampled[other]).map(np.std).reindex(losses.index)
        log_ratios = np.log((ours + 1e-12) / (theirs + 1e-12))
        figures = {
            "median": np.exp(log_ratios.median()),
            "p": wilcoxon(log_ratios).pvalue if log_ratios.any() else 1,
        }
        worse = ", ".join(losses.index[ours - theirs > 2 * errors])
        verdicts.append({"against": other, **compared(ours, theirs), **figures, "worse by two errors": worse})
    misses = (rows["loss"] - rows["estimate"]) / np.hypot(rows["error"], rows["resampled"].map(np.std))
    truth = misses.groupby(rows["search"]).agg(median="median", spread=lambda own: np.std(own.to_numpy()))
    truth = truth.add_prefix("test less estimate, in errors: ")
    truth["most seconds"] = rows.groupby("search")["seconds"].max()
    frames = (pd.DataFrame(verdicts), truth.reset_index(), losses.reset_index())
    return "\n".join(markdown(frame) for frame in frames if len(frame))


def _on_planted(study: Study, seed: int, search: str) -> dict[str, Any]:
    """Search on a table with a planted formula, and return the feature that correlates best with it."""
    rows = 300 if study.quick else 3000
    frame, text, formula = planted(seed, 2 * rows)
    model = _fitted("regression", frame[:rows], "y", time_budget=_seconds(study), search=search, random_state=0)
    values = model.feature_values(frame[rows:])
    correlations = {
        name: spearmanr(own.fillna(own.median()), formula[rows:])[0] for name, own in values.items()
    }
    likeness = pd.Series(correlations, dtype=float).abs()
    best = likeness.idxmax() if len(likeness.dropna()) else ""
    return {"formula": text, "found": best, "correlation": float(likeness[best]) if best else 0.0}


def _planted(study: Study) -> str:
    seeds = range(_FIRST_PLANTED_SEED, _FIRST_PLANTED_SEED + (1 if study.quick else 20))
    rows = pd.DataFrame(
        study.remembered(
            {"part": "planted", "seed": seed, "search": search}, partial(_on_planted, study, seed, search)
        )
        for search, seed in product(chosen_among(study.systems, ("evolution", "random"), "system"), seeds)
    )
    found = (rows["correlation"] >= 0.99).groupby(rows["search"]).sum().rename("a rank correlation of 0.99")
    return "\n".join([markdown(found.reset_index()), markdown(rows.drop(columns="part"))])


def _on_noise(study: Study, seed: int) -> dict[str, Any]:
    frame = noise(seed, 300 if study.quick else 3000)
    task = "binary" if seed % 2 else "regression"
    model = _fitted(task, frame, "y", time_budget=_seconds(study), random_state=0)
    figures = {"estimate": model.estimated_loss_, "error": model.estimated_loss_error_}
    return figures | {
        "constant": constant_loss(task, frame["y"], frame["y"]),
        "features": len(model.features()),
    }


def _noise(study: Study) -> str:
    seeds = range(1 if study.quick else 10)
    rows = [
        study.remembered({"part": "noise", "seed": seed}, partial(_on_noise, study, seed)) for seed in seeds
    ]
    return markdown(pd.DataFrame(rows).drop(columns="part"))


def _screened(count: int) -> dict[str, Any]:
    frame = planted(0, 5000)[0]
    data = Dataset(frame.to_numpy()[:, :-1], tuple(map(Column, frame.columns[:-1])), frame["y"].to_numpy())
    grammar = Grammar(inventory_of(data), np.ones(30), Evaluator(data, FitContext()), random.Random(0))
    with one_thread(), np.errstate(all="ignore"):
        candidates = list({grammar.tree(2 + each % 4): 0 for each in range(count)})
        errors = Residuals.of(data, np.tile(data.prior, (len(data), 1)))
        start = time.process_time()
        Screen(Evaluator(data, FitContext()), errors, len(data), np.random.default_rng(0)).gains(candidates)
    return {"candidates a core-second": round(len(candidates) / (time.process_time() - start))}


def _screening(study: Study) -> str:
    row = study.remembered({"part": "screening"}, partial(_screened, 100 if study.quick else 20_000))
    return markdown(pd.DataFrame([row]).drop(columns="part"))


def _before_lightgbm(study: Study, table: Table) -> dict[str, Any]:
    train, test = table.split()
    y = train.pop(table.target)
    truth = test.pop(table.target)
    start = time.perf_counter()
    evolver = FeatureEvolver(_seconds(study, 10), random_state=0)
    own = evolver.fit_transform(train, y)
    seconds = time.perf_counter() - start
    new = evolver.transform(test)

    def loss(train: pd.DataFrame, test: pd.DataFrame) -> float:
        train, test = as_lightgbm_needs(train, test)
        model = (LGBMRegressor if table.task == "regression" else LGBMClassifier)(random_state=0, verbose=-1)
        return loss_of(table.task, truth, _outputs(model.fit(train, y), table.task, test))

    wider = (frame.join(pd.DataFrame(added).add_prefix("new ")) for frame, added in ((train, own), (test, new)))
    return {"without": loss(train, test), "with": loss(*wider), "features": own.shape[1], "seconds": seconds}


def _evolver(study: Study) -> str:
    rows = pd.DataFrame(
        study.remembered({"part": "evolver", "table": table.name}, partial(_before_lightgbm, study, table))
        for table in study.tables("corpus", _EVOLVER_TABLES)
    )
    verdict = pd.DataFrame([compared(rows["with"], rows["without"])])
    return "\n".join([markdown(verdict), markdown(rows.drop(columns="part"))])


def run(study: Study) -> str:
    parts = {
        "tables": _tables,
        "planted": _planted,
        "noise": _noise,
        "screening": _screening,
        "evolver": _evolver,
    }
    return study.findings_of("Features", parts)
