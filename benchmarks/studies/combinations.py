"""Whether every pair of table kinds, options and actions keeps the engine's invariants."""

from dataclasses import asdict
from functools import partial
from typing import Any

import pandas as pd

from benchmarks.combinations.design import EXTRA_CASES, Case, design
from benchmarks.combinations.factors import FACTORS
from benchmarks.combinations.running import run_case
from benchmarks.markdown import markdown
from benchmarks.study import Study, chosen_among


def run(study: Study) -> str:
    wanted = set(chosen_among(study.parts, FACTORS, "kind, option or action")) if study.parts else set()
    cases = [
        (case, seed)
        for seed in range(study.seeds)
        for case in (*design(seed), *EXTRA_CASES)
        if wanted.issubset(case.factors)
    ]
    if study.quick:
        cases = sorted(cases, key=lambda each: len(each[0].factors))[:8]
    rows = study.all_remembered(
        [({"case": str(case), "seed": seed}, partial(_measured, case, seed)) for case, seed in cases]
    )
    accepted = [case for (case, _), row in zip(cases, rows, strict=True) if not row["refusal"]]
    pairs = {(case.task, pair) for case in accepted for pair in case.pairs}
    all_pairs = {(case.task, pair) for case in design(0) for pair in case.pairs}
    faults = pd.DataFrame(
        [{"case": row["case"], "seed": row["seed"]} | fault for row in rows for fault in row["faults"]],
        columns=["case", "seed", "after", "invariant", "message"],
    )
    summary = {
        "seeds": study.seeds,
        "pairs tried": f"{len(pairs & all_pairs)} of {len(all_pairs)}",
        "cases": len(rows),
        "refused": sum(bool(row["refusal"]) for row in rows),
        "broken invariants": len(faults),
        "CPU seconds": round(sum(row["cpu_seconds"] for row in rows)),
    }
    refusals = pd.DataFrame([row for row in rows if row["refusal"]], columns=["case", "refusal"])
    sections = {
        "Broken invariants": faults,
        "Refusals": refusals.drop_duplicates(),
    }
    parts = ["# Combinations\n", markdown(pd.DataFrame([summary]))]
    for title, frame in sections.items():
        parts += [f"## {title}\n", markdown(frame) if len(frame) else "None.\n"]
    return "\n".join(parts)


def _measured(case: Case, seed: int) -> dict[str, Any]:
    outcome = run_case(case, seed)
    return {
        "refusal": outcome.refusal,
        "faults": [asdict(fault) for fault in outcome.faults],
        "cpu_seconds": round(outcome.cpu_seconds, 1),
    }
