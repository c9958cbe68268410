"""A table of losses, with a row per data set and a column per method. NaN is a failure."""

import warnings
from pathlib import Path

import pandas as pd

from automl.tables.cells import numbers_in
from automl.tables.files.reader import opened_table
from automl.tables.names import named_column
from automl.tables.reading import Reading
from benchmarks.experiments.results import DATABASE
from benchmarks.journal import Journal
from benchmarks.labels import labelled
from benchmarks.querying import queried
from game.errors import InputError

_NAMES = ("dataset", "method")


def losses_in(path: Path, column: str | None) -> pd.DataFrame:
    """Read a table of losses, with a row per data set and a column per method.

    `path` is a results folder or database, a study's folder, or a file with the columns dataset, method and
    loss.
    """
    if (path / "results.jsonl").is_file():
        rows = _of_study(pd.DataFrame(Journal(path / "results.jsonl").rows), path)
    elif path.is_dir() or path.suffix in (Path(DATABASE).suffix, ".db"):
        rows = _of_experiments(queried(path), column, path)
    else:
        with opened_table(path, Reading(kept=_NAMES)) as file:
            frame, spelling = file.whole()
        if "resId" in frame:
            rows = _of_experiments(frame.fillna({"tuner": ""}), column, path)
        else:
            names = {name: named_column(frame, name, str(path)).str.strip() for name in _NAMES}
            loss = numbers_in(named_column(spelling.plain(frame), column or "loss", str(path)))
            rows = pd.DataFrame(names | {"loss": loss})
    return pivoted(rows, str(path))


def pivoted(rows: pd.DataFrame, source: str) -> pd.DataFrame:
    """Pivot (dataset, method, loss) rows into a table of data sets by methods, averaging any repeats."""
    if rows[list(_NAMES)].isna().any(axis=None):
        raise InputError(f"{source} has a row with no dataset or no method; fill it in.")
    groups = rows.groupby(list(_NAMES))["loss"]
    losses, counts = groups.mean().unstack(), groups.size().unstack()
    if absent := [(name, method) for method in counts for name in counts.index[counts[method].isna()]]:
        name, method = absent[0]
        raise InputError(f"{source} has no loss for {method!r} on {name!r}; add it, empty for a failure.")
    if min(losses.shape) < 2:
        found = f"{losses.shape[1]} method(s) on {len(losses)} data set(s)"
        raise InputError(f"{source} has {found}; a comparison needs two of each or more.")
    if failures := int(losses.isna().to_numpy().sum()):
        warnings.warn(f"Results with no loss count as failures, and rank last: {failures}.", stacklevel=2)
    return losses


def _of_study(rows: pd.DataFrame, path: Path) -> pd.DataFrame:
    if not {"table", "system", "budget", "loss"} <= set(rows):
        raise InputError(f"The study in {path} has no losses by system; give that of `study peers`.")
    methods = rows["system"]
    if rows["budget"].nunique() > 1:
        methods = methods + rows["budget"].map(" {:g} s".format)
    return pd.DataFrame({"dataset": rows["table"], "method": methods, "loss": rows["loss"]})


def _of_experiments(rows: pd.DataFrame, column: str | None, path: Path) -> pd.DataFrame:
    """Turn experiment results into (dataset, method, loss) rows.

    Each experiment counts as a data set, at its largest subset. If there is only one experiment, its subsets
    and repeats count as data sets. A tuner is represented by its best trial on the validation rows.
    """
    rows = rows.assign(loss=_loss(rows, "test") if column is None else named_column(rows, column, str(path)))
    alone = rows["name"].nunique() == 1
    datasets = ["name"]
    if not alone or rows["trial"].any():
        rows = rows[rows["subset"] == rows.groupby("name")["subset"].transform("max")]
    best_first = rows.assign(merit=_loss(rows, "validation")).sort_values("merit", kind="stable")
    rows = best_first.drop_duplicates(["name", "subset", "model", "params", "tuner", "repeat"]).sort_index()
    if alone and len(rows[["subset", "repeat"]].drop_duplicates()) > 1:
        datasets = ["subset", "repeat"]
        warnings.warn(
            "One experiment's subsets and repeats stand for data sets; they share rows, so p is too small.",
            stacklevel=2,
        )
    names = {"dataset": labelled(rows, datasets), "method": labelled(rows, ["model", "params", "tuner"])}
    return pd.DataFrame(names | {"loss": pd.to_numeric(rows["loss"], errors="coerce")})


def _loss(rows: pd.DataFrame, part: str) -> pd.Series:
    error, mse = (pd.to_numeric(rows[f"{score}_{part}"], errors="coerce") for score in ("error", "mse"))
    return error.fillna(mse)
