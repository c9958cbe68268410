"""What studies share: their tables, a journal of measurements, and tables of findings."""

import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

import joblib
import numpy as np
import pandas as pd

from benchmarks.journal import Journal
from benchmarks.peers.environments import python_for
from benchmarks.peers.measure import measure
from benchmarks.tables import DEVELOPMENT_TABLES, Table, bundled_tables, chosen_tables, working_tables
from game.errors import InputError, advice

RATIO_LIMITS = (0.8, 1.25)
"""So that a loss near zero cannot decide a mean of ratios."""


@dataclass(frozen=True)
class Study:
    out: Path
    data: Path | None
    quick: bool
    table_names: list[str]
    systems: list[str]
    budgets: list[float]
    parts: list[str]
    seeds: int = 1

    @property
    def seconds(self) -> float | None:
        return self.budgets[-1] if self.budgets else None

    def findings_of(self, title: str, parts: Mapping[str, Callable[["Study"], str]]) -> str:
        chosen = chosen_among(self.parts, parts, "part")
        return "\n".join([f"# {title}\n", *(f"## {name}\n\n{parts[name](self)}" for name in chosen)])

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

    @cached_property
    def working(self) -> dict[str, Table]:
        """The tables of the folder `working` beside the data, if there is one."""
        if self.data is None or not (folder := self.data.with_name("working")).exists():
            return {}
        return {table.name: table for table in working_tables(folder)}

    def named_tables(self, names: Iterable[str]) -> list[Table]:
        """Each is a working table, or one that the data lists."""
        return [self.working.get(name) or chosen_tables(self.folder, "corpus", [name])[0] for name in names]

    def bench_and_corpus(self) -> dict[str, list[Table]]:
        if self.data is None or self.table_names:
            return {"chosen": self.tables("bench")}
        return {"corpus": self.tables("corpus", DEVELOPMENT_TABLES), "bench": self.tables("bench")}

    def generated(self, name: str, task: str, frame: Callable[[], pd.DataFrame]) -> Table:
        (folder := self.out / "generated").mkdir(exist_ok=True)
        if not (path := folder / f"{name}.parquet").exists():
            frame().to_parquet(path)
        return Table(name, task, "y", path)

    def predictions_file(self, table: Table, system: str, budget: float | None, seed: int = 0) -> Path:
        return self.out / "predictions" / quote(f"{table.name}-{system}-{budget or 0:g}-{seed}.npy", safe="")

    def remembered(self, key: dict[str, Any], measure: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """From the journal if it is there."""
        if not (row := self.journal.find(key)):
            self._record(row := _row_of(key, measure))
        return row

    def all_remembered(
        self, jobs: Sequence[tuple[dict[str, Any], Callable[[], dict[str, Any]]]]
    ) -> list[dict[str, Any]]:
        """Like `remembered` for each key and its measurement, with the missing ones taken on all cores."""
        missing = [joblib.delayed(_row_of)(key, measure) for key, measure in jobs if not self.journal.find(key)]
        for row in self.in_parallel(missing):
            self._record(row)
        return [self.remembered(key, measure) for key, measure in jobs]

    def _record(self, row: dict[str, Any]) -> None:
        self.journal.add(row)
        print(", ".join(f"{name} {value}" for name, value in row.items()), file=sys.stderr)

    def in_parallel(self, jobs: Iterable[Any]) -> Iterator[Any]:
        """The results of joblib's delayed calls, as they come. Not for work timed by the wall's clock."""
        return joblib.Parallel(1 if self.quick else -1, return_as="generator_unordered", batch_size=1)(jobs)

    def measured(
        self,
        table: Table,
        system: str,
        budget: float | None,
        variant: str = "",
        seed: int = 0,
        source: Path | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """From the journal if it is there. `variant` names the options, or the checkout at `source`."""
        key: dict[str, Any] = {"table": table.name, "system": variant or system, "budget": budget, "seed": seed}
        if options:  # A file goes by its name, so that the study's folder can move.
            key["options"] = {
                name: each.name if isinstance(each, Path) else each for name, each in options.items()
            }
        if row := self.journal.find(key):
            return row
        python = python_for(system, self.out / "environments")
        (kept := self.predictions_file(table, variant or system, budget, seed)).parent.mkdir(exist_ok=True)
        figures = measure(python, system, table, budget, seed, options, kept, source)
        self.journal.add(key | figures)
        outcome = figures.get("error") or f"loss {figures['loss']:.5g} in {figures['seconds']:.1f} s"
        print(f"{table.name}, {variant or system}: {outcome}", file=sys.stderr)
        return key | figures


def _row_of(key: dict[str, Any], measure: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    return key | measure()


def chosen_among(asked: Sequence[str], known: Collection[str], what: str) -> list[str]:
    if unknown := [name for name in asked if name not in known]:
        raise InputError(f"There is no {what} {unknown[0]!r}; {advice(unknown[0], known)}")
    return list(dict.fromkeys(asked or known))


def frame_of(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """With every figure's column, though each run may have failed."""
    figures = ["loss", "constant_loss", "seconds", "error", "accuracy", "model_mb"]
    figures += ["evolved_weight", "learner_seconds", "feature_seconds", "busy"]
    return pd.DataFrame([dict.fromkeys(figures, np.nan) | row for row in rows])


def compared(ours: pd.Series, theirs: pd.Series) -> dict[str, Any]:
    """Losses by table. A failure loses to any result, at the worst ratio."""
    ours, theirs = (losses.astype(float).fillna(1e300) + 1e-300 for losses in (ours, theirs))
    log_ratios = (np.log(ours) - np.log(theirs)).clip(*np.log(RATIO_LIMITS))
    return {"lower loss on": f"{(ours < theirs).sum()} of {len(ours)}", "loss ratio": np.exp(log_ratios.mean())}
