"""Compares this checkout's engine with other checkouts.

Runs are interleaved, so machine load hits all alike.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import automl
from benchmarks.left_out import fold_of, knowledge_file_for
from benchmarks.markdown import markdown
from benchmarks.study import RATIO_LIMITS, Study, frame_of
from benchmarks.tables import DEVELOPMENT_TABLES, Table
from game.errors import InputError

THIS = "this"
_CORPUS = [name for place, name in enumerate(DEVELOPMENT_TABLES) if place % 3 != 2]
_SECONDS = 10.0
_QUICK_SECONDS = 0.5
_LATE = 1.02
"""A fit counts as late if it takes more than this multiple of its time budget."""
_SAME_RATIO = 1.005
"""A mean loss ratio under this counts as no worse than the baseline checkout."""
_WORSE_ON_A_TABLE = 1.03
"""A table is listed as worse if its loss ratio to the baseline checkout is above this."""


def run(study: Study) -> str:
    """Run every checkout on every table, and return the comparison as Markdown.

    `--system` gives the folder of each other checkout, and the first is the baseline.
    """
    own = Path(automl.__file__).parents[1]
    others = {path.name: path for path in (Path(each).resolve() for each in study.systems)}
    if not others and study.quick:
        others = {"itself": own}
    if not others or not all((path / "automl").is_dir() for path in others.values()):
        raise InputError("Give the folder of an earlier checkout as --system.")
    sources = others | {THIS: own}
    seconds = study.seconds or (_QUICK_SECONDS if study.quick else _SECONDS)
    rows = []
    # A table is run again because it did badly with seed 0, so that seed would bias its confirmation.
    first_seed = 1 if study.table_names and study.seeds > 1 else 0
    for seed in range(first_seed, first_seed + study.seeds):
        for place, table in enumerate(_tables(study)):
            # The order alternates, so that no checkout always runs second.
            for name in list(sources)[:: -1 if (place + seed) % 2 else 1]:
                options = _options(study, table)
                rows.append(study.measured(table, "engine", seconds, name, seed, sources[name], **options))
    return _findings(frame_of(rows), list(sources), seconds)


def _tables(study: Study) -> list[Table]:
    if study.data is None:
        return study.tables("bench")
    return study.named_tables(study.table_names or [*_CORPUS, *study.working])


def _options(study: Study, table: Table) -> dict[str, Any]:
    if fold_of(table.family) is None:
        return {}
    return {"knowledge": knowledge_file_for(table.family, study.out)}


def _findings(rows: pd.DataFrame, names: list[str], seconds: float) -> str:
    # A failure loses to any result.
    rows = rows.assign(log_loss=np.log(rows["loss"].astype(float).fillna(1e300) + 1e-300))
    logs = rows.pivot_table("log_loss", "table", "system", sort=False)[names]
    verdicts = []
    for name in names[1:]:
        differences = logs[name] - logs[names[0]]
        own = rows[rows["system"] == name]
        clipped = differences.clip(*np.log(RATIO_LIMITS))
        ratio, error = float(np.exp(clipped.mean())), float(clipped.sem())
        verdicts.append(
            {
                "checkout": name,
                "loss ratio": ratio,
                "standard error": error,
                "no worse": ratio < _SAME_RATIO or ratio - 1 < 2 * error,
                "lower on": f"{(differences < 0).sum()} of {len(differences)}",
                "3% worse on": ", ".join(differences.index[differences > np.log(_WORSE_ON_A_TABLE)]) or "none",
                "late": int((own["seconds"] > _LATE * seconds).sum()),
                "failed": int(own["loss"].isna().sum()),
            }
        )
    losses = np.exp(logs).assign(ratio=np.exp(logs[THIS] - logs[names[0]])).reset_index()
    method = (
        f"Against `{names[0]}`, at {seconds:g} s, with each table's family left out of the knowledge. "
        f"Seeds: {rows['seed'].nunique()}. In the mean, ratios are clipped to {RATIO_LIMITS}."
    )
    return f"# The paired run\n\n{method}\n\n{markdown(pd.DataFrame(verdicts), 4)}\n{markdown(losses, 4)}"
