"""The paired run: this checkout against others, interleaved, so that slow spells hit all of them alike."""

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
_SECONDS, _QUICK_SECONDS = 10.0, 0.5
_LATE = 1.02
_SAME_RATIO, _WORSE_ON_A_TABLE = 1.005, 1.03


def run(study: Study) -> str:
    """`--system` names the folder of each other checkout. The first is the baseline."""
    own = Path(automl.__file__).parents[1]
    others = {path.name: path for path in (Path(each).resolve() for each in study.systems)}
    if not others and study.quick:
        others = {"itself": own}
    if not others or not all((path / "automl").is_dir() for path in others.values()):
        raise InputError("Give the folder of an earlier checkout as --system.")
    sources = others | {THIS: own}
    seconds = study.seconds or (_QUICK_SECONDS if study.quick else _SECONDS)
    rows = []
    for seed in range(study.seeds):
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
        differences, own = logs[name] - logs[names[0]], rows[rows["system"] == name]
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
