"""The thesis's finding: a flight's delay is linear in the raw columns, and a search should find that."""

from dataclasses import replace

from benchmarks.markdown import markdown
from benchmarks.study import Study, frame_of
from benchmarks.thesis import AIRLINE_COLUMNS


def run(study: Study) -> str:
    budget = study.seconds or (1.0 if study.quick else 10.0)
    table = study.tables("bench", ["airlines"])[0]
    if table.name == "airlines":
        table = replace(table, task="binary", target="IsDepDelayed", columns=AIRLINE_COLUMNS)
    starts = {"with the portfolio": "default", "without": None}
    rows = frame_of(
        [
            study.measured(table, "engine", budget, name, knowledge=knowledge, metric=None)
            for name, knowledge in starts.items()
        ]
    )
    shown = rows[["system", "accuracy", "seconds"]].rename(columns={"system": "search"})
    return f"# {table.name} at {budget:g} s\n\nTest accuracy, under the default metric.\n\n{markdown(shown)}"
