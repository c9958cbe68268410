"""What studies share: their tables, a journal of measurements, and tables of findings."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from benchmarks.journal import Journal
from benchmarks.peers.environments import python_for
from benchmarks.peers.measure import measure
from benchmarks.tables import DEVELOPMENT_TABLES, Table, bundled_tables, chosen_tables

RATIO_LIMITS = (0.8, 1.25)
"""So that a loss near zero cannot decide a mean of ratios."""


@dataclass(frozen=True)
class Study:
    out: Path
    data: Path | None
    quick: bool
    table_names: list[str]
    systems: list[str]
    seconds: float | None
    parts: list[str]

    @cached_property
    def journal(self) -> Journal:
        return Journal(self.out / "results.jsonl")

    @cached_property
    def folder(self) -> Path:
        return self.data or bundled_tables(self.out / "tables")

    def tables(self, role: str, names: Sequence[str] = ()) -> list[Table]:
        if self.data is None:
            return chosen_tables(self.folder, "bench", self.table_names)
        return chosen_tables(self.data, role, self.table_names or list(names))

    def bench_and_corpus(self) -> dict[str, list[Table]]:
        if self.data is None or self.table_names:
            return {"chosen": self.tables("bench")}
        return {"corpus": self.tables("corpus", DEVELOPMENT_TABLES), "bench": self.tables("bench")}

    def predictions_file(self, table: Table, system: str, budget: float | None) -> Path:
        return self.out / "predictions" / quote(f"{table.name}-{system}-{budget or 0:g}-0.npy", safe="")

    def remembered(self, key: dict[str, Any], measure: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """From the journal if it is there."""
        if not (row := self.journal.find(key)):
            self.journal.add(row := key | measure())
            print(", ".join(f"{name} {value}" for name, value in row.items()), file=sys.stderr)
        return row

    def measured(
        self, table: Table, system: str, budget: float | None, variant: str = "", **options: Any
    ) -> dict[str, Any]:
        """From the journal if it is there. `variant` names the options."""
        key: dict[str, Any] = {"table": table.name, "system": variant or system, "budget": budget, "seed": 0}
        key |= {"options": options} if options else {}
        if row := self.journal.find(key):
            return row
        python = python_for(system, self.out / "environments")
        figures, predictions = measure(python, system, table, budget, options=options)
        if predictions is not None:
            (self.out / "predictions").mkdir(exist_ok=True)
            np.save(self.predictions_file(table, variant or system, budget), predictions)
        self.journal.add(key | figures)
        outcome = figures.get("error") or f"loss {figures['loss']:.5g} in {figures['seconds']:.1f} s"
        print(f"{table.name}, {variant or system}: {outcome}", file=sys.stderr)
        return key | figures


def frame_of(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """With every figure's column, though each run may have failed."""
    figures = ["loss", "constant_loss", "seconds", "error", "accuracy", "evolved_weight", "model_mb"]
    return pd.DataFrame([dict.fromkeys(figures, np.nan) | row for row in rows])


def compared(ours: pd.Series, theirs: pd.Series) -> dict[str, Any]:
    """Losses by table. A failure loses to any result, at the worst ratio."""
    ours, theirs = (losses.astype(float).fillna(1e300) + 1e-300 for losses in (ours, theirs))
    log_ratios = (np.log(ours) - np.log(theirs)).clip(*np.log(RATIO_LIMITS))
    return {"lower loss on": f"{(ours < theirs).sum()} of {len(ours)}", "loss ratio": np.exp(log_ratios.mean())}


def markdown(frame: pd.DataFrame) -> str:
    def cell(value: Any) -> str:
        if isinstance(value, float):
            return "failed" if np.isnan(value) else f"{value:.5g}"
        return "".join(f"\\{mark}" if mark in "\\|<[*`" else mark for mark in " ".join(str(value).split()))

    rows = [list(frame.columns), ["---"] * frame.shape[1], *frame.itertuples(index=False)]
    return "".join(f"| {' | '.join(map(cell, row))} |\n" for row in rows)
