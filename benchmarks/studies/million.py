"""The engine beside its peers on a million generated rows, with categories, and with a date and a text."""

from functools import partial

from benchmarks.markdown import markdown
from benchmarks.peers.runner import SYSTEMS
from benchmarks.robustness.generated import interacting, with_date_and_text
from benchmarks.study import Study, chosen_among, frame_of

TABLES = {"million": interacting, "million-with-text": with_date_and_text}


def run(study: Study) -> str:
    usual = ["engine", "lightgbm"] if study.quick else ["engine", "flaml", "autogluon"]
    rows, budget = (2000, 1.0) if study.quick else (1_000_000, 60.0)
    found = []
    default_parts = ["million"] if study.quick else list(TABLES)
    for name in chosen_among(study.parts or default_parts, TABLES, "part"):
        table = study.generated(name, "binary", partial(TABLES[name], rows * 3 // 2))
        for system in chosen_among(study.systems or usual, SYSTEMS, "system"):
            found.append(study.measured(table, system, study.seconds or budget))
    figures = frame_of(found)[["table", "system", "loss", "seconds", "peak_mb", "error"]]
    figures["error"] = figures["error"].astype(object).fillna("")
    return f"# {rows:,} training rows\n\nThe loss is 1 - AUC.\n\n{markdown(figures)}"
