"""The engine beside its peers on a million generated rows, with interactions and categories."""

from functools import partial

from benchmarks.markdown import markdown
from benchmarks.peers.runner import SYSTEMS
from benchmarks.robustness.generated import interacting
from benchmarks.study import Study, chosen_among, frame_of


def run(study: Study) -> str:
    usual = ["engine", "lightgbm"] if study.quick else ["engine", "flaml", "autogluon"]
    rows, budget = (2000, 1.0) if study.quick else (1_000_000, 60.0)
    table = study.generated("million", "binary", partial(interacting, rows * 3 // 2))
    found = [
        study.measured(table, system, study.seconds or budget)
        for system in chosen_among(study.systems or usual, SYSTEMS, "system")
    ]
    figures = frame_of(found)[["system", "loss", "seconds", "peak_mb", "error"]]
    figures["error"] = figures["error"].astype(object).fillna("")
    return f"# {rows:,} training rows\n\nThe loss is 1 - AUC.\n\n{markdown(figures)}"
