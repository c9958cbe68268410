"""Evolution against random search, with no portfolio and the same number of trials."""

import pandas as pd

from benchmarks.studies.study import Study, compared, frame_of, markdown

# Corpus tables of 1,000 to 7,000 rows: four binary, three multiclass and three regression.
TABLES = (
    "compas",
    "hmda",
    "orange-juice",
    "wilt",
    "cmc",
    "mfeat-morphological",
    "yeast",
    "concrete",
    "insurance-charges",
    "wine-quality-white",
)


def run(study: Study) -> str:
    trials = 12 if study.quick else 300
    rows = frame_of(
        [
            study.measured(table, "engine", None, search, search=search, knowledge=None, max_trials=trials)
            for table in study.tables("corpus", TABLES)
            for search in ("evolution", "random")
        ]
    )
    losses = rows.pivot(index="table", columns="system", values="loss")
    verdict = pd.DataFrame([compared(losses["evolution"], losses["random"])])
    title = f"# Evolution against random search\n\nTest loss after {trials} trials, with no portfolio.\n"
    return "\n".join([title, markdown(losses.reset_index()), markdown(verdict)])
