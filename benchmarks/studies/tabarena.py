"""The engine beside TabArena's published results, on three folds of each table."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from automl.knowledge.index import listed_tables
from benchmarks.left_out import fold_of, knowledge_file_for
from benchmarks.markdown import markdown
from benchmarks.study import Study, chosen_among, compared, frame_of
from benchmarks.tables import Table

_TASKS = {"roc_auc": "binary", "log_loss": "multiclass", "rmse": "regression"}
_PUBLISHED = ("prep_lightgbm_default", "prep_lightgbm_tuned", "prep_tabpfn_tuned")


def table_of(row: Any, root: Path) -> Table:
    """Return the table for a row of tabarena.csv, with the same columns and target as in TabArena."""
    path = root / row.table
    has_index = (path.parent / "index.csv").exists()
    families = {each.name: each.family for each in listed_tables(path.parent)} if has_index else {}
    dropped = row.change.removeprefix("drop ").split(", ") if row.change.startswith("drop ") else []
    table = Table(path.stem, _TASKS[row.metric], row.target, path, families.get(path.stem, path.stem))
    return replace(table, dropped=tuple(dropped), logs_target="natural log" in row.change)


def _listing(study: Study) -> tuple[pd.DataFrame, Path]:
    if study.data:
        return pd.read_csv(study.data / "tabarena.csv", keep_default_na=False), study.data.resolve().parent
    # With no published results at hand, the loss of a uniform prediction stands in for them.
    row = {"table": "wine.parquet", "target": "target", "change": "", "metric": "log_loss"}
    return pd.DataFrame([row | dict.fromkeys(_PUBLISHED, np.log(3))]), study.folder


def run(study: Study) -> str:
    listing, root = _listing(study)
    listed = {(table := table_of(row, root)).name: (table, row) for row in listing.itertuples()}
    budget = study.seconds or (0.3 if study.quick else 30.0)
    found = []
    for table, row in map(listed.__getitem__, chosen_among(study.table_names, listed, "table")):
        knowledge = knowledge_file_for(table.family, study.out)
        folds = [replace(table, name=f"{table.name} {fold}", fold=fold) for fold in range(3)]
        runs = frame_of([study.measured(each, "engine", budget, knowledge=knowledge) for each in folds])
        found.append(
            {"table": table.name, "developed on": fold_of(table.family) is not None}
            | {"engine": runs["loss"].mean(skipna=False), "most seconds": runs["seconds"].max()}
            | {name: getattr(row, name) for name in _PUBLISHED}
        )
    losses = pd.DataFrame(found)
    groups = {
        "all": losses,
        "developed on": losses[losses["developed on"]],
        "others": losses[~losses["developed on"]],
    }
    verdicts = [
        {"tables": group, "against": name, **compared(own["engine"], own[name])}
        | {"without clipping": np.exp(np.log(own["engine"] / own[name]).mean())}
        for group, own in groups.items()
        if len(own)
        for name in _PUBLISHED
    ]
    title = f"# TabArena\n\nThe mean test loss of three folds at {budget:g} s. Theirs is over other folds.\n"
    return "\n".join([title, markdown(pd.DataFrame(verdicts), 3), markdown(losses, 4)])
