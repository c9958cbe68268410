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
"""The range to which loss ratios are clipped, so that a loss near zero cannot dominate their mean."""


@dataclass(frozen=True)
class Study:
    """The command-line options of one benchmark study, with access to its tables and its journal."""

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
        """Run the chosen parts of a study, and join their Markdown findings under one title."""
        chosen = chosen_among(self.parts, parts, "part")
        return "\n".join([f"# {title}\n", *(f"## {name}\n\n{parts[name](self)}" for name in chosen)])

    @cached_property
    def journal(self) -> Journal:
        return Journal(self.out / "results.jsonl")

    @cached_property
    def folder(self) -> Path:
        return self.data or bundled_tables(self.out / "tables")

    def tables(self, role: str, names: Sequence[str] = ()) -> list[Table]:
        """Return the tables named by --table, or else by `names`, or else all that have the role."""
        if self.data is None:
            return chosen_tables(self.folder, "bench", self.table_names)
        return chosen_tables(self.data, role, self.table_names or list(names))

    @cached_property
    def working(self) -> dict[str, Table]:
        """The working tables (with text, time or groups) by name, from the folder `working` beside the data."""
        if self.data is None or not (folder := self.data.with_name("working")).exists():
            return {}
        return {table.name: table for table in working_tables(folder)}

    def named_tables(self, names: Iterable[str]) -> list[Table]:
        """Return the tables with these names, from the working tables or else from the data folder."""
        return [self.working.get(name) or chosen_tables(self.folder, "corpus", [name])[0] for name in names]

    def bench_and_corpus(self) -> dict[str, list[Table]]:
        if self.data is None or self.table_names:
            return {"chosen": self.tables("bench")}
        return {"corpus": self.tables("corpus", DEVELOPMENT_TABLES), "bench": self.tables("bench")}

    def generated(self, name: str, task: str, frame: Callable[[], pd.DataFrame]) -> Table:
        """Return a generated table with the target y, calling `frame` only if its file does not exist yet."""
        folder = self.out / "generated"
        folder.mkdir(exist_ok=True)
        path = folder / f"{name}.parquet"
        if not path.exists():
            frame().to_parquet(path)
        return Table(name, task, "y", path)

    def predictions_file(self, table: Table, system: str, budget: float | None, seed: int = 0) -> Path:
        return self.out / "predictions" / quote(f"{table.name}-{system}-{budget or 0:g}-{seed}.npy", safe="")

    def remembered(self, key: dict[str, Any], measure: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """Return the journal's row for `key`. If there is none, call `measure` and record its result first."""
        row = self.journal.find(key)
        if not row:
            row = _row_of(key, measure)
            self._record(row)
        return row

    def all_remembered(
        self, jobs: Sequence[tuple[dict[str, Any], Callable[[], dict[str, Any]]]]
    ) -> list[dict[str, Any]]:
        """Return the journal's row for each (key, measure) job.

        Missing rows are measured in parallel and recorded.
        """
        missing = [joblib.delayed(_row_of)(key, measure) for key, measure in jobs if not self.journal.find(key)]
        for row in self.in_parallel(missing):
            self._record(row)
        return [self.remembered(key, measure) for key, measure in jobs]

    def _record(self, row: dict[str, Any]) -> None:
        self.journal.add(row)
        print(", ".join(f"{name} {value}" for name, value in row.items()), file=sys.stderr)

    def in_parallel(self, jobs: Iterable[Any]) -> Iterator[Any]:
        """Run joblib's delayed calls, and yield their results as they finish.

        The calls compete for cores, so do not use this for wall-clock timings.
        """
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
        """Return the test loss, time and memory of one system on one table.

        The system runs only if the journal has no such result yet. `variant` replaces the system's name in the
        journal, to label a run with other `options` or with the engine of the checkout in the folder `source`.
        """
        key: dict[str, Any] = {"table": table.name, "system": variant or system, "budget": budget, "seed": seed}
        if options:  # A file goes by its name, so that the study's folder can move.
            key["options"] = {
                name: each.name if isinstance(each, Path) else each for name, each in options.items()
            }
        if row := self.journal.find(key):
            return row
        python = python_for(system, self.out / "environments")
        kept = self.predictions_file(table, variant or system, budget, seed)
        kept.parent.mkdir(exist_ok=True)
        figures = measure(python, system, table, budget, seed, options, kept, source)
        self.journal.add(key | figures)
        outcome = figures.get("error") or f"loss {figures['loss']:.5g} in {figures['seconds']:.1f} s"
        print(f"{table.name}, {variant or system}: {outcome}", file=sys.stderr)
        return key | figures


def _row_of(key: dict[str, Any], measure: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    return key | measure()


def chosen_among(asked: Sequence[str], known: Collection[str], what: str) -> list[str]:
    """Return the names asked for, or all known names if none is asked for. An unknown name is an error."""
    if unknown := [name for name in asked if name not in known]:
        raise InputError(f"There is no {what} {unknown[0]!r}; {advice(unknown[0], known)}")
    return list(dict.fromkeys(asked or known))


def frame_of(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Return journal rows as a frame that has the usual result columns, even if every run failed."""
    figures = ["loss", "constant_loss", "seconds", "error", "accuracy", "model_mb"]
    figures += ["evolved_weight", "learner_seconds", "feature_seconds", "busy"]
    return pd.DataFrame([dict.fromkeys(figures, np.nan) | row for row in rows])


def compared(ours: pd.Series, theirs: pd.Series) -> dict[str, Any]:
    """Compare two systems' losses by table: the count of our wins, and the geometric mean loss ratio.

    Ratios are clipped to `RATIO_LIMITS`. A missing loss is a failure, which loses to any result at the worst
    ratio.
    """
    ours, theirs = (losses.astype(float).fillna(1e300) + 1e-300 for losses in (ours, theirs))
    log_ratios = (np.log(ours) - np.log(theirs)).clip(*np.log(RATIO_LIMITS))
    return {"lower loss on": f"{(ours < theirs).sum()} of {len(ours)}", "loss ratio": np.exp(log_ratios.mean())}
