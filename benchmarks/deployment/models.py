"""The sixteen tables of the `decisions` and `service` studies, and the models fitted on them."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.left_out import fold_of, knowledge_file_for
from benchmarks.study import Study, chosen_among
from benchmarks.tables import Table

_CORPUS = (
    *("bank-churn", "credit-card-default", "electricity", "hr-left", "car", "page-blocks", "marketing-income"),
    *("bike-sharing", "cpu-act", "wine-quality-white"),
)
_WORKING = (
    "app-reviews",
    "employee-salaries",
    "amazon-access",
    "nyc-flights",
    "lab-turnaround",
    "motor-premium",
)
Measure = Callable[[Table], dict[str, Any]]


def budget_of(study: Study) -> float:
    return study.seconds or (1.0 if study.quick else 30.0)


def sixteen_tables(study: Study) -> list[Table]:
    """Return ten corpus tables, and six from the folder `working` beside the data if there is one."""
    if study.data is None:
        return study.tables("bench")
    known = [*_CORPUS, *filter(study.working.__contains__, _WORKING)]
    return study.named_tables(chosen_among(study.table_names, known, "table"))


def model_file(study: Study, table: Table, **options: Any) -> Path:
    """Return the file of the table's model, fitted with its family left out of the knowledge."""
    variant = " ".join(["engine", *options])
    budget = budget_of(study)
    if fold_of(table.family) is not None:
        options["knowledge"] = knowledge_file_for(table.family, study.out)
    study.measured(table, "engine", budget, variant, **options)
    return study.predictions_file(table, variant, budget).with_suffix(".automl")


def by_table(study: Study, what: str, tables: Sequence[Table], measure: Measure) -> pd.DataFrame:
    """Return a frame with one row of `measure`'s results per table, journalled under the name `what`."""

    def row(table: Table) -> dict[str, Any]:
        key = {"measure": what, "of": table.name, "after": budget_of(study)}
        found = study.remembered(key, partial(measure, table))
        return {"table": table.name} | {name: value for name, value in found.items() if name not in key}

    return pd.DataFrame(map(row, tables)).set_index("table")
