"""Measures how much each variation operator improves a portfolio's ensemble, against merely reseeding."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import joblib
import numpy as np
import pandas as pd

from automl.cores import one_thread
from automl.ensemble.selection import Selection, blend, surrogate_weights
from automl.knowledge.starting import start_of
from automl.tables.inputs import FitInputs
from automl.tables.target_inference import target_for
from automl.validation.scorer import Scorer
from benchmarks.left_out import fold_of, knowledge_without
from benchmarks.markdown import markdown
from benchmarks.study import Study
from benchmarks.tables import Table
from evolution.space import Space, chosen_nodes, pick
from evolution.variation import Variation, reseeded
from game.context import FitContext
from game.dataset import Dataset
from game.errors import InputError
from game.metrics import metric_named
from game.template import Template
from game.templates.concrete import concrete, modelled_cost
from metafeatures.extraction import metafeatures

TABLES = (
    *(
        "dengue",
        "ebay-auctions",
        "flight-delays-dc",
        "hmda",
        "cmc",
        "orange-juice",
        "tayko",
        "weather-insurance",
    ),
    *(
        "car-acceleration",
        "concrete",
        "insurance-charges",
        "socmob",
        "wine-quality-red",
        "stock",
        "yeast",
        "tokyo1",
    ),
)
_CHILDREN = 4
"""How many children each variation operator makes on each table."""
_ENTRIES = 14
_MOST_SECONDS = 0.4
"""The highest modelled cost of fitting, in seconds, at which a template is still used in this study."""
_SHARES = np.array([0, 0.1, 0.25, 0.5, 1])
"""The blend weights that are tried for a child that is added to the ensemble."""


class _Bench:
    """A table's folds and test rows, with the ensemble of a portfolio's cheaper entries."""

    def __init__(self, table: Table, entries: int) -> None:
        given = FitInputs(table.path, target=table.target, target_for=target_for(table.task))
        data = given.whole().prepared(given.target_for).data
        rng = np.random.default_rng(0)
        self.train, self.test = map(data.take, data.folds(3, rng)[0])
        self.folds = self.train.folds(3, rng)
        self.metric = metric_named(None, data.shape.task)
        self.space = Space(self.train.shape, chosen_nodes(None, self.train.shape))
        listed = start_of(
            knowledge_without(fold_of(table.family)), metafeatures(self.train), self.space
        ).portfolio
        self.entries = list(filter(self.affords, listed))[:entries]
        held_out, tested, _ = zip(*map(self.fitted, self.entries), strict=True)
        self.weights = surrogate_weights(
            Scorer.on(self.train, self.metric), list(held_out), Selection(), 0, bool
        )
        self.ensemble = blend(list(held_out), self.weights), blend(list(tested), self.weights)

    def affords(self, template: Template) -> bool:
        return modelled_cost(template, self.train.shape) < _MOST_SECONDS

    def loss(self, rows: Dataset, predictions: np.ndarray) -> float:
        return Scorer.on(rows, self.metric).surrogate_loss(predictions)

    def fitted(self, template: Template) -> tuple[np.ndarray, np.ndarray, float]:
        """Return the out-of-fold predictions, those for the test rows, and the seconds."""
        start = time.process_time()
        held_out = np.empty(self.train.target_matrix.shape)
        tested = []
        for train, scored in self.folds:
            eval_set = self.train.take(scored)
            rows = replace(self.train.take(train), eval_set=eval_set)
            model = FitContext(keep_rows=False).fit_child(template, rows)
            held_out[scored] = model.predict(eval_set.values)
            tested.append(model.predict(self.test.values))
        return held_out, np.mean(tested, axis=0), time.process_time() - start

    def added(self, child: Template) -> dict[str, float]:
        """Return the relative gain in test loss from blending `child` into the ensemble, and its CPU seconds.

        The child's blend weight is chosen out of fold.
        """
        child_held_out, child_tested, seconds = self.fitted(child)
        held_out, tested = self.ensemble
        share = min(
            _SHARES, key=lambda each: self.loss(self.train, held_out + each * (child_held_out - held_out))
        )
        gain = 1 - self.loss(self.test, tested + share * (child_tested - tested)) / self.loss(self.test, tested)
        return {"gain": gain, "seconds": seconds}


def _children(bench: _Bench, rng: np.random.Generator) -> Iterator[tuple[str, dict[str, float]]]:
    """Apply each variation operator to an ensemble member, and yield its name and the child's results."""
    space = bench.space
    shape = bench.space.shape
    parent, mate = (bench.entries[each] for each in rng.choice(len(bench.entries), 2, p=bench.weights))
    variation = Variation(space, rng)
    ways = {
        name: change
        for name, (probability, change) in variation.operators(parent, mate, shape, 3).items()
        if probability
    }
    ways["reseed (the control)"] = lambda: reseeded(parent, rng)
    ways["a newcomer"] = lambda: space.random_tree(shape, 2, rng)
    ways["parameters of any entry"] = lambda: variation.operators(pick(bench.entries, rng), mate, shape, 3)[
        "parameters"
    ][1]()
    for name, change in ways.items():
        try:
            child = concrete(change(), shape, rng)
        except InputError:
            continue
        if child not in bench.entries and bench.affords(child):
            yield name, bench.added(child)


def _measured(table: Table, quick: bool) -> dict[str, Any]:
    with one_thread():
        bench = _Bench(table, 2 if quick else _ENTRIES)
        rng = np.random.default_rng(1)
        children = [
            {"operator": name, **own}
            for _ in range(1 if quick else _CHILDREN)
            for name, own in _children(bench, rng)
        ]
    return {"table": table.name, "children": children}


def run(study: Study) -> str:
    tables = study.tables("corpus", TABLES)
    new = [table for table in tables if not study.journal.find({"table": table.name})]
    for row in study.in_parallel(joblib.delayed(_measured)(table, study.quick) for table in new):
        study.journal.add(row)
    rows = pd.DataFrame([child for row in study.journal.rows for child in row["children"]])
    gains = (100 * rows["gain"].clip(-0.05, 0.05)).groupby(rows["operator"])
    found = pd.DataFrame(
        {"children": gains.size(), "gain, %": gains.mean(), "error": gains.sem(ddof=int(not study.quick))}
    )
    found["gain a second"] = found["gain, %"] / rows.groupby("operator")["seconds"].mean()
    title = "# Operators\n\nThe share of the ensemble's test loss that one child takes away, cut at 5%.\n"
    return "\n".join([title, markdown(found.sort_values("gain a second", ascending=False).reset_index(), 2)])
