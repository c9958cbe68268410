"""What each part of the engine contributes: the whole against the whole without that part."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon

from benchmarks.left_out import knowledge_file_for
from benchmarks.markdown import markdown
from benchmarks.studies.study import Study, chosen_among, compared, frame_of
from game.registry import all_nodes

_WHOLE = "engine"
_WITHOUT: dict[str, dict[str, Any]] = {
    "evolution": {"search": "random"},
    "search": {"search": "portfolio"},
    "meta-learning": {"knowledge": None},
    "racing": {"racing": False},
    "features": {"nodes": [f"-{node.name}" for node in all_nodes() if node.kind == "feature"]},
    "selection": {"ensemble_size": 1, "ensemble_bags": 1},
}


def run(study: Study) -> str:
    parts = chosen_among(study.parts or ["racing"] * study.quick, _WITHOUT, "part")
    tables = [table for own in study.bench_and_corpus().values() for table in own]
    findings = ["# Ablation\n\nA ratio under 1 means that the part helps. p is Wilcoxon's, two-sided.\n"]
    for budget in study.budgets or [1.0 if study.quick else 30.0]:
        rows = []
        for table, part, seed in product(tables, [_WHOLE, *parts], range(study.seeds)):
            options = {"knowledge": knowledge_file_for(table.family, study.out)} | _WITHOUT.get(part, {})
            rows.append(study.measured(table, "engine", budget, part, seed, **options))
        losses = frame_of(rows).groupby(["table", "system"])["loss"].mean().unstack()[[_WHOLE, *parts]]
        verdicts = [
            {"without": part, **compared(losses[_WHOLE], losses[part]), "p": _p(losses[_WHOLE], losses[part])}
            for part in parts
        ]
        findings += [f"## {budget:g} s\n", markdown(pd.DataFrame(verdicts), 3), markdown(losses.reset_index())]
    return "\n".join(findings)


def _p(whole: pd.Series, without: pd.Series) -> float:
    gaps = np.log((whole + 1e-12) / (without + 1e-12)).dropna()
    return float(wilcoxon(gaps).pvalue) if gaps.any() else 1.0
