"""The paper's Figure 3: ADS against grid search and TPE, single and ensembled, by ten-fold cross-validation."""

import time
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import joblib
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from automl.ensemble.selection import Selection, blend, surrogate_weights
from automl.execution.fit_task import Folds
from automl.knowledge.file import shipped_knowledge
from automl.tables.inputs import FitInputs
from automl.tables.target_inference import target_for
from automl.validation.scorer import Scorer
from benchmarks.comparing.figures import draw_comparison
from benchmarks.comparing.statistics import Comparison
from benchmarks.experiments.tuning import tune
from benchmarks.left_out import held_out_fifth
from benchmarks.study import Study
from benchmarks.tables import Table, chosen_tables
from evolution.portfolio import suited
from game import Dataset, FitContext, Template
from game.errors import InputError
from game.metrics import metric_named
from game.template import WILDCARD
from metafeatures.candidates import ADS_LIBRARY, across_intervals
from metafeatures.extraction import metafeatures
from metafeatures.knowledge import Knowledge
from metafeatures.predictors import TUNED, declared

_MOST_ROWS = 400
_GRID = (1 / 6, 1 / 2, 5 / 6)
"""The grid search's three values of each parameter, as shares of its range.

The R package that the ADS paper used also tries three.
"""
_TUNERS = ("grid", "TPE")


@dataclass(eq=False)
class _Library:
    """The predictions of several templates, each fitted on the inner folds of one outer fold."""

    folds: Folds
    test: Dataset
    inner: list[np.ndarray] = field(default_factory=list)
    outer: list[np.ndarray] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def scorer(self) -> Scorer:
        rows = np.concatenate([scored for _, scored in self.folds.splits])
        return Scorer.on(self.folds.data, metric_named(None, "classification")).of(rows)

    def add(self, template: Template) -> float:
        """Fit a template on each inner fold, keep its predictions, and return its out-of-fold loss."""
        start = time.process_time()
        parts = [self.folds.dataset(each) for each in range(len(self.folds.splits))]
        models = [FitContext().fit_child(template, part) for part in parts]
        pairs = zip(models, parts, strict=True)
        self.inner.append(
            np.vstack([model.predict(part.eval_set.values) for model, part in pairs if part.eval_set])
        )
        self.outer.append(np.mean([model.predict(self.test.values) for model in models], axis=0))
        self.seconds += time.process_time() - start
        return self.scorer.loss(self.inner[-1])

    def mistakes(self, how: Selection) -> int:
        """Select an ensemble out of fold, and return how many test rows it misclassifies."""
        shares = blend(self.outer, surrogate_weights(self.scorer, self.inner, how, 0, lambda: False))
        return int((shares.argmax(axis=1) != self.test.target).sum())


def _outer_fold(train: Dataset, test: Dataset, knowledge: Knowledge, trials: int) -> dict[str, Any]:
    """Return each method's count of test mistakes, and each ensemble's CPU seconds, on one outer fold."""
    folds = Folds(train, tuple(train.folds(3, np.random.default_rng(0))))

    def library_of(texts: Iterable[str]) -> _Library:
        library = _Library(folds, test)
        for template in suited(texts, train.shape):
            library.add(template)
        return library

    def on_grid(node: str) -> _Library:
        axes = [[(name, declared(node, name).at(place)) for place in _GRID] for name in TUNED[node]]
        return library_of(str(Template(node, values)) for values in product(*axes))

    def by_tpe(node: str) -> _Library:
        library = _Library(folds, test)
        pattern = Template(node, tuple((name, WILDCARD) for name in TUNED[node]))
        tune("tpe", pattern, train.shape, trials, 0, lambda template, *_: (library.add(template), 0.0))
        return library

    ensembles = {
        "ADS": library_of(
            across_intervals(list(knowledge.advice(metafeatures(train)).predictions), ADS_LIBRARY)
        )
    }
    singles: dict[str, _Library] = {}
    for tuner, search in zip(_TUNERS, (on_grid, by_tpe), strict=True):
        own = {f"{node}, {tuner}": search(node) for node in ADS_LIBRARY}
        ensembles[f"ensemble, {tuner}"] = _Library(
            folds,
            test,
            [outputs for each in own.values() for outputs in each.inner],
            [outputs for each in own.values() for outputs in each.outer],
            sum(each.seconds for each in own.values()),
        )
        singles |= own
    return {
        "mistakes": {name: each.mistakes(Selection()) for name, each in ensembles.items()}
        | {name: each.mistakes(Selection(1, 1, 1, 1)) for name, each in singles.items()},
        "seconds": {name: round(each.seconds, 2) for name, each in ensembles.items()},
    }


def _cross_validated(table: Table, knowledge: Knowledge, folds: int, trials: int) -> dict[str, Any]:
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        rng = np.random.default_rng(0)
        data = FitInputs(table.path, target=table.target).whole().prepared(target_for(table.task)).data
        data = data.take(data.subsample(_MOST_ROWS, rng))
        found = [
            _outer_fold(data.take(train), data.take(test), knowledge, trials)
            for train, test in data.folds(folds, rng)
        ]
    sums = {name: pd.DataFrame([each[name] for each in found]).sum() for name in ("mistakes", "seconds")}
    return {
        "ten folds of": table.name,
        "errors": (sums["mistakes"] / len(data)).to_dict(),
        "seconds": sums["seconds"].to_dict(),
    }


def tables_and_knowledge(study: Study) -> tuple[list[Table], Knowledge]:
    """Return the tables to test on, and a knowledge base that has not seen their families.

    The tables are those named on the command line, or else the held-out fifth of the binary tables. Without a
    data folder, two bundled tables and the shipped knowledge base are used.
    """
    if study.data is None:
        return chosen_tables(study.folder, "", ["breast_cancer", "wine"]), shipped_knowledge()
    held_out, knowledge = held_out_fifth()
    names = study.table_names or [each.name for each in held_out]
    tables = [table for table in study.tables("corpus") if table.name in names]
    if not tables:
        raise InputError(f"{study.data} has none of the held-out tables; name some with --table.")
    return tables, knowledge.without([table.family for table in tables]) if study.table_names else knowledge


def systems(study: Study) -> str:
    folds, trials = (2, 1) if study.quick else (10, 15)
    tables, knowledge = tables_and_knowledge(study)
    missing = [table for table in tables if not study.journal.find({"ten folds of": table.name})]
    for row in study.in_parallel(
        joblib.delayed(_cross_validated)(each, knowledge, folds, trials) for each in missing
    ):
        study.journal.add(row)
    rows = {table.name: study.journal.find({"ten folds of": table.name}) or {} for table in tables}
    errors, seconds = (
        pd.DataFrame({name: row[key] for name, row in rows.items()}).T for key in ("errors", "seconds")
    )
    long = errors.rename_axis("dataset").reset_index().melt("dataset", var_name="method", value_name="loss")
    long.to_csv(study.out / "errors.csv", index=False)
    parts = [f"Error rates over {folds} folds of up to {_MOST_ROWS} rows. TPE has {trials} trials a learner.\n"]
    for tuner in _TUNERS:
        comparison = Comparison(errors[["ADS", *(name for name in errors if name.endswith(tuner))]])
        pictures = draw_comparison(comparison, study.out, f"{tuner.lower()}-")
        share = seconds["ADS"].sum() / seconds[f"ensemble, {tuner}"].sum()
        parts += [f"### Against {tuner}\n\nADS takes {share:.0%} of its time. {comparison.as_text()}"]
        parts += [f"![{path.stem}]({path.name})\n" for path in pictures]
    return "\n".join(parts)
