"""What five minutes buy on tables of over 10,000 rows: against 30 s, the portfolio alone and random search."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet

from benchmarks.left_out import fold_of, knowledge_file_for
from benchmarks.markdown import markdown
from benchmarks.studies.paired import PairedErrors
from benchmarks.study import RATIO_LIMITS, Study, chosen_among, compared
from benchmarks.tables import Table

_DRAW = 0
"""The seed of the draw of tables."""
_DRAWN = 10
_LEAST_ROWS = 10_000
_SECONDS, _QUICK_SECONDS = 300.0, 1.0
_LATE = 1.02
"""A fit counts as late if it takes more than this multiple of its time budget."""


@dataclass(frozen=True)
class _System:
    search: str
    share: float
    """Its share of the long budget."""
    target: float = 1.0
    """The highest ratio of the long default fit's loss to this system's that meets the target."""


LONG, SHORT = "long", "short"
_SYSTEMS = {
    LONG: _System("evolution", 1),
    SHORT: _System("evolution", 0.1, 0.96),
    "portfolio": _System("portfolio", 1, 0.96),
    "random": _System("random", 1, 0.98),
}
_MEDIAN_TARGET = 0.975
Runs = dict[tuple[str, str], list[dict[str, Any]]]
"""The journal's rows by table and system, with one for each seed."""


def drawn_tables(study: Study) -> list[Table]:
    """Return ten corpus and working tables of over 10,000 rows, each from another family.

    They are taken in the order of a hash of their names, so a new table displaces at most one of them.
    """
    tables = [*study.tables("corpus"), *study.working.values()]
    long = [each for each in tables if pyarrow.parquet.read_metadata(each.path).num_rows > _LEAST_ROWS]
    by_family: dict[str, Table] = {}
    for table in sorted(long, key=lambda each: hashlib.sha256(f"{_DRAW} {each.name}".encode()).digest()):
        by_family.setdefault(table.family, table)
    return list(by_family.values())[:_DRAWN]


def _tables(study: Study) -> list[Table]:
    if study.data is None:
        return study.tables("bench")
    return study.named_tables(study.table_names) if study.table_names else drawn_tables(study)


def _measured(study: Study, table: Table, name: str, seconds: float, seed: int) -> dict[str, Any]:
    system = _SYSTEMS[name]
    options: dict[str, Any] = {"search": system.search}
    if fold_of(table.family) is not None:
        options["knowledge"] = knowledge_file_for(table.family, study.out)
    return study.measured(table, "engine", system.share * seconds, name, seed, **options)


def run(study: Study) -> str:
    """Run the long default fit and each `--system` on every table, and return the findings as Markdown."""
    seconds = study.seconds or (_QUICK_SECONDS if study.quick else _SECONDS)
    chosen = chosen_among(study.systems, _SYSTEMS, "system")
    rivals = [name for name in _SYSTEMS if name in chosen and name != LONG]
    tables, errors = _tables(study), PairedErrors(study)
    runs: Runs = {}
    for seed in range(study.seeds):
        for table in tables:
            for name in (LONG, *rivals):
                row = _measured(study, table, name, seconds, seed)
                runs.setdefault((table.name, name), []).append(row)
                if "loss" in row:  # Now, since the predictions may have gone by the next run.
                    errors.resampled(table, row)
    losses = pd.DataFrame(
        {name: [_mean_loss(runs[table.name, name]) for table in tables] for name in (LONG, *rivals)},
        index=pd.Index([table.name for table in tables], name="table"),
    )
    verdicts = [_against(name, losses) for name in rivals]
    if SHORT in rivals:
        losses["long / short"] = losses[LONG] / losses[SHORT]
        losses["errors"] = [_errors_behind(errors, table, runs) for table in tables]
        median = float(losses["long / short"].fillna(np.inf).median())
        worse = ", ".join(losses.index[~(losses["errors"] <= 2)])
        verdicts[1:1] = [
            (
                "long against short, in the median",
                median,
                f"{_MEDIAN_TARGET} or less",
                median <= _MEDIAN_TARGET,
            ),
            ("worse than short by two standard errors", worse or "none", "none", not worse),
        ]
    late = sum(row.get("seconds", 0) > _LATE * row["budget"] for own in runs.values() for row in own)
    verdicts.append(("late fits", late, "none", not late))
    method = (
        f"`short` is a fit of {_SYSTEMS[SHORT].share * seconds:g} s, and the others have {seconds:g} s. "
        f"A table's family is left out of the knowledge. Seeds: {study.seeds}. The loss is 1 - AUC, log loss "
        f"or RMSE on the test rows. In a mean, ratios are clipped to {RATIO_LIMITS}. `errors` is the loss of "
        "`long` less that of `short`, in paired standard errors."
    )
    frames = pd.DataFrame(verdicts, columns=["what", "figure", "target", "met"]), losses.reset_index()
    return "\n".join(["# A long budget\n", f"{method}\n", *(markdown(frame, 4) for frame in frames)])


def _mean_loss(rows: list[dict[str, Any]]) -> float:
    """Return the mean test loss of some runs, or NaN if one has failed."""
    return float(np.mean([row.get("loss", np.nan) for row in rows]))


def _against(name: str, losses: pd.DataFrame) -> tuple[str, Any, str, bool]:
    verdict, target = compared(losses[LONG], losses[name]), _SYSTEMS[name].target
    what = f"long against {name} (lower on {verdict['lower loss on']})"
    return what, float(verdict["loss ratio"]), f"{target} or less", bool(verdict["loss ratio"] <= target)


def _errors_behind(errors: PairedErrors, table: Table, runs: Runs) -> float:
    """Return by how many standard errors the long fit is behind the short one, or NaN if either has failed."""
    long, short = runs[table.name, LONG], runs[table.name, SHORT]
    difference = _mean_loss(long) - _mean_loss(short)
    if np.isnan(difference):
        return difference
    return difference / (errors.of_difference(table, long, short) or np.inf)
