"""Evolution against random search, with no portfolio and the same number of trials."""

import pandas as pd

from benchmarks.markdown import markdown
from benchmarks.study import Study, compared, frame_of

# Corpus tables of 1,000 to 2,400 rows and few columns, on which 300 trials are quick.
TABLES = (
    *("dengue", "ebay-auctions", "flight-delays-dc", "hmda", "cmc"),
    *("car-acceleration", "concrete", "insurance-charges", "socmob", "wine-quality-red"),
)


def run(study: Study) -> str:
    trials = 4 if study.quick else 300
    rows = frame_of(
        [
            study.measured(
                table, "engine", None, search, search=search, knowledge=None, max_trials=trials, cv=3
            )
            for table in study.tables("corpus", TABLES)
            for search in ("evolution", "random")
        ]
    )
    losses = rows.pivot(index="table", columns="system", values="loss")
    verdict = pd.DataFrame([compared(losses["evolution"], losses["random"])])
    title = (
        f"# Evolution against random search\n\nTest loss after {trials} trials on 3 folds, with no portfolio.\n"
    )
    return "\n".join([title, markdown(losses.reset_index()), markdown(verdict)])
