"""The estimated loss on working tables in time order, and their test loss against an earlier checkout."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.left_out import fold_of, knowledge_file_for
from benchmarks.markdown import markdown
from benchmarks.studies.paired import PairedErrors
from benchmarks.study import Study, chosen_among
from benchmarks.tables import Table
from game.errors import InputError

_SECONDS = 20.0
_QUICK_SECONDS = 0.5
_LEAST_HELD = 0.9
_MOST_RELATIVE_ERROR = 0.2


def run(study: Study) -> str:
    """Fit each table on its first two thirds, and score the rest. `--system` is a checkout's folder."""
    earlier = Path(study.systems[0]).resolve() if study.systems else None
    if earlier and not (earlier / "automl").is_dir():
        raise InputError("Give the folder of an earlier checkout as --system.")
    seconds = study.seconds or (_QUICK_SECONDS if study.quick else _SECONDS)
    errors = PairedErrors(study)
    rows = [
        _measured(study, table, seconds, seed, earlier, errors)
        for seed in range(study.seeds)
        for table in _tables(study)
    ]
    method = (
        f"At {seconds:g} s. The loss is 1 - AUC or RMSE. `miss` is the test loss less the estimate, in the "
        "estimate's standard errors."
    )
    if earlier:
        method += f" `worse by` is our test loss less that of `{earlier.name}`, in paired standard errors."
    found = pd.DataFrame(rows)
    return f"# Tables in time order\n\n{method}\n\n{markdown(found, 4)}\n{markdown(_verdicts(found))}"


def _tables(study: Study) -> list[Table]:
    if study.data is None:
        path = study.generated("days", "regression", _generated).path
        return [Table("days", "regression", "y", path, time_column="day")]
    tables = {name: table for name, table in study.working.items() if table.time_column}
    if not tables:
        raise InputError("The study needs a folder `working` beside --data, with tables in time order.")
    return [tables[name] for name in chosen_among(study.table_names, tables, "table")]


def _generated() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    return pd.DataFrame({"day": np.arange(600) // 10, "x": x, "y": 2 * x + rng.normal(size=600)})


def _measured(
    study: Study, table: Table, seconds: float, seed: int, earlier: Path | None, errors: PairedErrors
) -> dict[str, Any]:
    is_known = fold_of(table.family) is not None
    options: dict[str, Any] = {"knowledge": knowledge_file_for(table.family, study.out)} if is_known else {}
    ours = study.measured(table, "engine", seconds, "this", seed, **options)
    loss, estimate, error = (
        ours.get(name, np.nan) for name in ("loss", "estimated_loss", "estimated_loss_error")
    )
    figures = {"table": table.name, "seed": seed, "estimate": estimate, "standard error": error}
    figures |= {"test loss": loss, "miss": (loss - estimate) / error}
    if earlier:
        # An earlier checkout cannot read today's knowledge files, so it has its own, with no table left out.
        theirs = study.measured(table, "engine", seconds, earlier.name, seed, earlier)
        difference = (
            errors.of_difference(table, [ours], [theirs]) if "loss" in ours and "loss" in theirs else None
        )
        figures["earlier loss"] = theirs.get("loss", np.nan)
        figures["worse by"] = (loss - figures["earlier loss"]) / difference if difference else np.nan
    return figures


def _verdicts(found: pd.DataFrame) -> pd.DataFrame:
    held = found["miss"].abs() <= 2
    relative_error = (found["standard error"] / found["estimate"]).median()
    verdicts = [
        ("within two standard errors", f"{held.sum()} of {len(held)}", "9 of 10", held.mean() >= _LEAST_HELD),
        (
            "median standard error over estimate",
            f"{relative_error:.3f}",
            f"under {_MOST_RELATIVE_ERROR}",
            relative_error < _MOST_RELATIVE_ERROR,
        ),
    ]
    if "worse by" in found:
        is_worse = ~(found["worse by"] <= 2)  # If either fit failed, the target is not shown to be met.
        worse = ", ".join(found["table"][is_worse].unique()) or "none"
        verdicts.append(("worse by two standard errors, or failed", worse, "none", not is_worse.any()))
    return pd.DataFrame(verdicts, columns=["what", "figure", "target", "met"])
