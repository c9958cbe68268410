"""The tables that studies run on, and their fixed split."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from sklearn import datasets
from sklearn.model_selection import train_test_split

from game.errors import InputError


@dataclass(frozen=True)
class Table:
    name: str
    task: str
    target: str
    path: Path
    columns: tuple[str, ...] = ()
    """The inputs, if not all."""

    def split(self, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Two thirds for training and one for testing, with class shares kept."""
        frame = pd.read_parquet(self.path, columns=[*self.columns, self.target] if self.columns else None)
        strata = None
        if self.task != "regression":
            # Codes, so that no system's handling of label types enters the comparison.
            frame[self.target] = pd.factorize(frame[self.target], sort=True)[0]
            if frame[self.target].value_counts().min() > 1:
                strata = frame[self.target]
        train, test = train_test_split(frame, test_size=1 / 3, random_state=seed, stratify=strata)
        return train.reset_index(drop=True), test.reset_index(drop=True)


def listed_tables(folder: Path, role: str, names: list[str] | None = None) -> list[Table]:
    """The named tables of `folder/index.csv`, or else all that have the role."""
    index_path = folder / "index.csv"
    if not index_path.is_file():
        raise InputError(f"{index_path} does not exist; give --data a folder with an index.csv.")
    index = pd.read_csv(index_path, dtype=str).set_index("name")
    if unknown := [name for name in names or [] if name not in index.index]:
        raise InputError(f"{index_path} lists no table {unknown[0]!r}; check --table.")
    chosen = index.loc[names] if names else index[index["role"] == role]
    if chosen.empty:
        raise InputError(f"{index_path} lists no table with the role {role!r}; name some with --table.")
    return [
        Table(str(name), row["task"], row["target"], folder / f"{name}.parquet")
        for name, row in chosen.iterrows()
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
