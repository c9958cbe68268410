"""The ablation study: compares the whole engine with the engine without each of its parts."""

from itertools import chain, product
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon

from benchmarks.left_out import fold_of, knowledge_file_for
from benchmarks.markdown import markdown
from benchmarks.study import Study, chosen_among, compared, frame_of
from benchmarks.tables import Table
from game.registry import all_nodes

_WHOLE = "engine"
_WITHOUT: dict[str, dict[str, Any]] = {
    "evolution": {"search": "random"},
    "search": {"search": "portfolio"},
    "meta-learning": {"knowledge": None},
    "racing": {"racing": False},
    "features": {"nodes": [f"-{node.name}" for node in all_nodes() if node.kind == "feature"]},
    "selection": {"ensemble_size": 1, "ensemble_bags": 1},
    "privacy": {"keep_rows": True},
}


def run(study: Study) -> str:
    default_parts = ["racing"] if study.quick else list(_WITHOUT)
    parts = chosen_among(study.parts or default_parts, _WITHOUT, "part")
    groups = study.bench_and_corpus()
    budgets = study.budgets or [1.0 if study.quick else 30.0]
    tables = chain(*groups.values())
    for budget, table, part, seed in product(budgets, tables, [_WHOLE, *parts], range(study.seeds)):
        study.measured(table, "engine", budget, part, seed, **_options(study, table, part))
    return _findings(study, groups)


def _shares_runs_with_peers(table: Table) -> bool:
    """Return whether the `peers` study's runs on this table can be reused.

    That study leaves nothing out of the knowledge base, so only tables of unseen families qualify.
    """
    return fold_of(table.family) is None


def _options(study: Study, table: Table, part: str) -> dict[str, Any]:
    if part == _WHOLE and _shares_runs_with_peers(table):
        return {}
    return {"knowledge": knowledge_file_for(table.family, study.out)} | _WITHOUT.get(part, {})


def _findings(study: Study, groups: dict[str, list[Table]]) -> str:
    """Return the findings as Markdown, from all journalled runs on these tables, including earlier ones."""
    tables = list(chain(*groups.values()))
    groups = groups | ({"all": tables} if len(groups) > 1 else {})
    names = [table.name for table in tables]
    shared = [table.name for table in tables if _shares_runs_with_peers(table)]
    rows = frame_of(
        [row for row in study.journal.rows if row.get("table") in (names if "options" in row else shared)]
    )
    rows = rows[rows["system"].isin([_WHOLE, *_WITHOUT])]
    findings = ["# Ablation\n\nA ratio under 1 means that the part helps. p is Wilcoxon's, two-sided.\n"]
    for budget, own in rows.groupby("budget"):
        losses = {part: runs.groupby(["table", "seed"])["loss"].last() for part, runs in own.groupby("system")}
        parts = [part for part in _WITHOUT if part in losses]
        if not parts:
            continue
        verdicts = []
        for part, group in product(parts, groups):
            pairs = pd.concat([losses[_WHOLE], losses[part]], axis=1, join="inner", keys=[_WHOLE, part])
            means = pairs.groupby("table").mean().filter([table.name for table in groups[group]], axis=0)
            if len(means) == len(groups[group]):
                whole = means[_WHOLE]
                without = means[part]
                verdicts.append(
                    {"without": part, "tables": group, **compared(whole, without), "p": _p(whole, without)}
                )
        cells = {
            part: losses[part].groupby("table").mean().astype(object).fillna("failed")
            for part in [_WHOLE, *parts]
        }
        by_table = pd.DataFrame(cells).filter(names, axis=0).fillna("").rename_axis("table").reset_index()
        findings += [f"## {budget:g} s\n", markdown(pd.DataFrame(verdicts), 3), markdown(by_table)]
    return "\n".join(findings)


def _p(whole: pd.Series, without: pd.Series) -> float:
    log_ratios = np.log((whole + 1e-12) / (without + 1e-12)).dropna()
    return float(wilcoxon(log_ratios).pvalue) if log_ratios.any() else 1.0
