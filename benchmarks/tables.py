"""The tables that studies run on, and their fixed split."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.model_selection import GroupShuffleSplit, KFold, StratifiedKFold, train_test_split

from automl.knowledge.index import listed_tables
from game.errors import InputError

DEVELOPMENT_TABLES = (
    *("bank-churn", "bank-marketing", "credit-card-default", "eeg-eye-state", "electricity", "hr-left"),
    *("iranian-churn", "kc1", "magic", "ozone-8hr", "spambase", "sylvine", "telco-churn"),
    *("car", "jungle-chess", "marketing-income", "page-blocks", "satimage", "splice", "wall-robot", "yeast"),
    *("bike-sharing", "concrete", "cpu-act", "elevators", "house-16h", "kin8nm", "space-ga", "west-roxbury"),
    "wine-quality-white",
)
"""The names of the corpus tables used in development.

Each has 1,000 rows or more and is from a different family of related tables.
"""


@dataclass(frozen=True)
class Table:
    name: str
    task: str
    target: str
    path: Path
    family: str = ""
    columns: tuple[str, ...] = ()
    """The names of the input columns to read. If it is empty, all columns are read."""
    dropped: tuple[str, ...] = ()
    time_column: str | None = None
    group_column: str | None = None
    fold: int | None = None
    """If set, the index of the fold of a three-fold split that serves as the test set."""
    logs_target: bool = False

    def split(self, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return a training frame with two thirds of the rows, and a test frame with the rest.

        The test rows are the chosen fold, the latest rows, whole groups, or else a random sample that is
        stratified by class.
        """
        frame = pd.read_parquet(self.path, columns=[*self.columns, self.target] if self.columns else None)
        frame = frame.drop(columns=list(self.dropped), errors="ignore")
        strata = None
        if self.task != "regression":
            # Codes, so that no system's handling of label types enters the comparison.
            frame[self.target] = pd.factorize(frame[self.target], sort=True)[0]
            if frame[self.target].value_counts().min() > 1:
                strata = frame[self.target]
        if self.logs_target:
            frame[self.target] = np.log(frame[self.target])
        if self.fold is not None:
            folds = (KFold if strata is None else StratifiedKFold)(3, shuffle=True, random_state=seed)
            train, test = (frame.iloc[rows] for rows in list(folds.split(frame, strata))[self.fold])
        elif self.time_column:
            times = frame[self.time_column]
            is_later = times >= times.sort_values().iloc[2 * len(frame) // 3]
            train = frame[~is_later]
            test = frame[is_later]
        elif self.group_column:
            splitter = GroupShuffleSplit(1, test_size=1 / 3, random_state=seed)
            train, test = (
                frame.iloc[rows] for rows in next(splitter.split(frame, None, frame[self.group_column]))
            )
        else:
            train, test = train_test_split(frame, test_size=1 / 3, random_state=seed, stratify=strata)
        return train.reset_index(drop=True), test.reset_index(drop=True)


def chosen_tables(folder: Path, role: str, names: list[str] | None = None) -> list[Table]:
    """Return the named tables of `folder/index.csv`, or all tables with the given role if none is named."""
    listed = {table.name: table for table in listed_tables(folder)}
    index = folder / "index.csv"
    if unknown := [name for name in names or [] if name not in listed]:
        raise InputError(f"{index} lists no table {unknown[0]!r}; check --table.")
    chosen = [listed[name] for name in names or listed if names or listed[name].role == role]
    if not chosen:
        raise InputError(f"{index} lists no table with the role {role!r}; name some with --table.")
    if untold := [table.name for table in chosen if table.task in (None, "classification")]:
        raise InputError(f"{index} has no task for {untold[0]!r}; give binary, multiclass or regression.")
    return [Table(each.name, str(each.task), each.target, each.path, each.family) for each in chosen]


def working_tables(folder: Path) -> list[Table]:
    """Return the tables listed in `folder/index.csv`, each with its time, group and dropped columns."""
    return [
        Table(
            *(each.name, str(each.task), each.target, each.path, each.family),
            dropped=each.dropped,
            time_column=each.time_column,
            group_column=each.group_column,
        )
        for each in listed_tables(folder)
    ]


def bundled_tables(folder: Path) -> Path:
    """Write one of scikit-learn's small tables per task, with an index."""
    folder.mkdir(parents=True, exist_ok=True)
    tasks = {"breast_cancer": "binary", "wine": "multiclass", "diabetes": "regression"}
    for name in tasks:
        getattr(datasets, f"load_{name}")(as_frame=True).frame.to_parquet(folder / f"{name}.parquet")
    index = pd.DataFrame(
        {"name": list(tasks), "role": "bench", "task": list(tasks.values()), "target": "target"}
    )
    index.to_csv(folder / "index.csv", index=False)
    return folder
