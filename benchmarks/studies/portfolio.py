"""Compares portfolios learned on similar tables with simpler template orders, by replaying cached trials."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import joblib
import numpy as np
import pandas as pd

from automl.cores import one_thread
from automl.ensemble.selection import Selection
from automl.knowledge.cache import Cache
from automl.knowledge.file import shipped_knowledge
from automl.knowledge.index import ListedTable, listed_tables
from automl.knowledge.sampling import capped_sample
from automl.knowledge.trials import Trials
from benchmarks.markdown import markdown
from benchmarks.replay import Replay
from benchmarks.study import Study, compared
from metafeatures.extraction import metafeatures
from metafeatures.likeness import Alike
from metafeatures.pool import is_offered

_CORE_SECONDS = (2.0, 8.0, 30.0)
_LONG_CORE_SECONDS = 8.0
"""What one of five folds gets of 20 s on two cores. From then on, a fit offers the templates for long runs."""
_LEAST_ROWS = 330
"""The fewest rows that a table needs for this study. With fewer, the held-out loss is too noisy."""
_QUICK_POOL = 3


def run(study: Study) -> str:
    """Replay each portfolio order on each table, and return the findings as Markdown.

    Trials come from the folder `cache` in the output folder, which may be that of `automl learn`. Missing
    trials are fitted.
    """
    cache = study.out / "cache"
    cache.mkdir(exist_ok=True)
    known = [each.name for each in shipped_knowledge().tables if each.rows >= _LEAST_ROWS]
    tables = [each for each in listed_tables(study.folder) if each.name in (study.table_names or known)]
    if study.quick and not study.table_names:
        tables = listed_tables(study.folder)
    budgets = study.budgets or list(_CORE_SECONDS)
    most = _QUICK_POOL if study.quick else None
    jobs = (joblib.delayed(_replayed)(table, Cache(cache), budgets, most) for table in tables)
    losses = pd.DataFrame([row for own in study.in_parallel(jobs) for row in own])
    verdicts = [
        {"order": order, "core-seconds": budget} | compared(own["loss"], own["whole pool"])
        for (order, budget), own in losses.groupby(["order", "budget"], sort=False)
    ]
    return "\n".join(
        [
            "# Portfolios, replayed\n",
            "Held-out loss against an ensemble of the whole pool. Each table's family is left out.\n",
            markdown(pd.DataFrame(verdicts), 4),
        ]
    )


def _replayed(table: ListedTable, cache: Cache, budgets: list[float], most: int | None) -> list[dict[str, Any]]:
    knowledge = shipped_knowledge()
    replay = Replay(Trials(table, cache))
    answers = replay.trials.answers
    pool = knowledge.pool[:most]
    others = tuple(each for each in knowledge.tables if each.family != table.family)
    own = next((each.metafeatures for each in knowledge.tables if each.name == table.name), None)

    @lru_cache
    def orders(is_long: bool) -> dict[str, list[str]]:
        offered = [text for text in pool if is_offered(text, is_long) and replay.kept(text)]
        return {
            "learned on alike tables": alike.portfolio(lambda text: text in offered),
            "learned on all tables": evenly.portfolio(lambda text: text in offered),
            "drawn at random": np.random.default_rng(answers.rows).permutation(offered).tolist(),
        }

    with one_thread():
        features = own or metafeatures(capped_sample(table))
        alike = Alike.among(others, knowledge.pool, features, answers.rows, answers.has_codes)
        evenly = replace(alike, tables=others, similarity=np.full(len(others), 1 / len(others)))
        whole = replay.loss(replay.afforded(pool, np.inf), Selection())
        rows = []
        for budget in budgets:
            for name, texts in orders(budget >= _LONG_CORE_SECONDS).items():
                loss = replay.loss(replay.afforded(texts, budget), Selection())
                rows.append({"order": name, "budget": budget, "whole pool": whole, "loss": loss})
        return rows
