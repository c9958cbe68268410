"""Whether `fit` returns in time, with a model that beats a constant."""

import pandas as pd

from benchmarks.markdown import markdown
from benchmarks.study import Study, frame_of


def run(study: Study) -> str:
    default_budgets = [1.0] if study.quick else [2.0, 10.0, 30.0]
    budgets = [study.seconds] if study.seconds else default_budgets
    tables = study.tables("bench")
    rows = frame_of([study.measured(table, "engine", budget) for budget in budgets for table in tables])
    rows["allowed"] = 1.05 * rows["budget"] + 0.5
    summary = pd.DataFrame(
        {
            "budget": budget,
            "allowed seconds": runs["allowed"].max(),
            "most seconds": round(runs["seconds"].max(), 2),
            "in time": f"{(runs['seconds'] <= runs['allowed']).sum()} of {len(runs)}",
            "better than a constant": f"{(runs['loss'] < runs['constant_loss']).sum()} of {len(runs)}",
        }
        for budget, runs in rows.groupby("budget")
    )
    return f"# The deadline\n\nEach fit runs in a new process, so workers start cold.\n\n{markdown(summary)}"
