"""A run's journal. docs/runs.md describes the folder; every version that was ever released has to open."""

import io
import json
import re
import sqlite3
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from automl.archive import DAMAGE, opened_format, too_new, write_format
from automl.execution.fit_task import FitResult
from automl.execution.store import Store
from automl.runs.migrations import migrate, migrated_template, warn_of_older_rules
from automl.runs.request import JOURNAL, SPLITS, TABLE_VERSION, VERSION
from automl.saving import reporting_full_disk
from evolution.schedule import Schedule
from evolution.trial import Trial, TrialResult
from game.errors import InputError
from game.shape import Shape

_TRIAL_FIELDS = ("number", "origin", "seconds", "cost", "first_stage")
_FOLD_MODEL = re.compile(r"(\d+)-\d+\.zip|\.\d+-\d+\.zip\.\w+\.tmp")


class Journal:
    """The SQLite record of a run's facts, trials and held-out predictions, from which the run can resume."""

    def __init__(self, folder: Path, database: sqlite3.Connection, seconds_left: Callable[[], float]) -> None:
        self.folder = folder
        self._seconds_left = seconds_left
        self.store = Store(folder.absolute() / "fold-models", durable=True)
        self._database = database
        database.row_factory = sqlite3.Row
        self.facts: dict[str, Any] = {
            name: json.loads(value) for name, value in database.execute("SELECT * FROM facts")
        }
        self.trial_count: int = database.execute("SELECT count(*) FROM trials").fetchone()[0]

    def note(self, **facts: Any) -> None:
        """Store named facts about the run as JSON, replacing earlier values."""
        self.facts |= facts
        with self._database as database:
            rows = [(name, json.dumps(value)) for name, value in facts.items()]
            database.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?)", rows)

    def require_same(self, identity: Mapping[str, Any]) -> None:
        """Raise an `InputError` if the data or the settings differ from those that the run began with."""
        for name, value in self.facts.get("identity", {}).items():
            if identity.get(name) != value:
                what = "is of other data" if name == "data" else f"has another {name}"
                raise InputError(f"The run in {self.folder} {what}; give the same, or another run folder.")

    def schedule(self) -> Schedule | None:
        """Return the run's folds, which are stored since another release might draw others from its seed."""
        if "identity" not in self.facts:
            return None
        warn_of_older_rules(self.facts)
        with opened_format(self.folder / SPLITS, "splits", VERSION) as (manifest, array_named):
            splits = [
                (array_named(f"train{each}"), array_named(f"judged{each}")) for each in range(manifest["count"])
            ]
            return Schedule(tuple(splits), manifest["samples"])

    def begin(self, identity: Mapping[str, Any], schedule: Schedule, seed: int) -> None:
        arrays = {
            f"{part}{number}": rows.astype(np.int32)
            for number, split in enumerate(schedule.splits)
            for part, rows in zip(("train", "judged"), split, strict=True)
        }
        manifest = {"count": len(schedule.splits), "samples": schedule.samples}
        write_format(self.folder / SPLITS, "splits", VERSION, manifest, arrays, compress=False)
        self.note(identity=identity, seed=seed, table_version=TABLE_VERSION)

    def record_fit(self, trial: Trial, split: int, fit: FitResult) -> None:
        """Record a finished fit of a live trial."""
        with self._database as database:
            row = (trial.number, split, fit.size, _packed(fit.predictions))
            database.execute("INSERT OR REPLACE INTO predictions VALUES (?, ?, ?, ?)", row)
            self._record(trial, trial.pruner.name if trial.pruner else None)

    def record_end(self, trial: Trial, kept: Collection[Trial]) -> None:
        """Record that a trial has ended, and forget the predictions of those that are neither live nor kept."""
        with self._database as database:
            database.execute(
                "DELETE FROM predictions WHERE trial NOT IN (SELECT value FROM json_each(?))"
                " AND trial NOT IN (SELECT number FROM trials WHERE pruner IS NOT NULL AND number != ?)",
                [json.dumps([each.number for each in kept]), trial.number],
            )
            self._record(trial, None)

    def _record(self, trial: Trial, pruner: str | None) -> None:
        row = {name: getattr(trial, name) for name in _TRIAL_FIELDS} | asdict(trial.result)
        row |= {"template": str(trial.template), "stage_losses": json.dumps(trial.result.stage_losses)}
        row |= {"pruner": pruner, "parent": trial.parent.number if trial.parent else None}
        self._database.execute(
            f"INSERT OR REPLACE INTO trials ({', '.join(row)}) VALUES (:{', :'.join(row)})", row
        )
        left = self._seconds_left()
        self.note(seconds_left=left if np.isfinite(left) else None)

    def trials(self, shape: Shape) -> list[tuple[Trial, dict[int, FitResult], str | None]]:
        """Return each trial with its fits and, if it has not ended, its pruner's name.

        Fold models that no trial uses are deleted.
        """
        fits: dict[int, dict[int, FitResult]] = {}
        trials: dict[int, tuple[Trial, dict[int, FitResult], str | None]] = {}
        try:
            for number, split, size, npy in self._database.execute("SELECT * FROM predictions ORDER BY split"):
                fits.setdefault(number, {})[split] = FitResult(
                    np.load(io.BytesIO(npy), allow_pickle=False), size
                )
            for row in self._database.execute("SELECT * FROM trials ORDER BY turn"):
                parent = trials[row["parent"]][0] if row["parent"] in trials else None
                trials[row["number"]] = _trial(row, shape, parent), fits.get(row["number"], {}), row["pruner"]
        except InputError:
            raise
        except DAMAGE as error:
            raise sqlite3.DatabaseError(error) from error
        with reporting_full_disk(self.folder):
            self.store.folder.mkdir(exist_ok=True)
        for file in self.store.folder.iterdir():
            ours = _FOLD_MODEL.fullmatch(file.name)
            if ours and int(ours[1] or 0) not in fits:
                file.unlink(missing_ok=True)
        return list(trials.values())


def _trial(row: sqlite3.Row, shape: Shape, parent: Trial | None) -> Trial:
    template = migrated_template(row["template"], shape)
    losses = {name: np.nan if row[name] is None else row[name] for name in ("loss", "first_loss", "gain")}
    result = TrialResult(row["status"], row["cause"], tuple(json.loads(row["stage_losses"])), **losses)
    return Trial(template, parent=parent, result=result, **{name: row[name] for name in _TRIAL_FIELDS})


def _packed(predictions: np.ndarray | None) -> bytes:
    file = io.BytesIO()
    np.save(file, np.asarray(predictions), allow_pickle=False)
    return file.getvalue()


@contextmanager
def opened_journal(folder: Path, seconds_left: Callable[[], float] = lambda: np.inf) -> Iterator[Journal]:
    """Lock a run folder, and yield its journal, created or migrated to the newest version as needed."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"The run folder {folder} cannot be made ({error.strerror}); give another.") from None
    try:
        # The lock is a file of its own, so that others can read the journal meanwhile. A kill releases it.
        with (
            closing(sqlite3.connect(folder / "lock", timeout=0)) as lock,
            closing(sqlite3.connect(folder / JOURNAL)) as database,
        ):
            lock.execute("BEGIN EXCLUSIVE")
            version = database.execute("PRAGMA user_version").fetchone()[0]
            if version > VERSION:
                raise too_new(folder, version, VERSION)
            # A write-ahead log would need shared memory, which network file systems lack.
            database.executescript("PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = NORMAL;")
            migrate(database, version)
            yield Journal(folder, database, seconds_left)
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise InputError(f"Another run is using {folder}; wait for it, or give another folder.") from None
        if getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE):
            raise InputError(
                f"The disk of {folder} is full, or its journal has reached a limit on the size of a file; "
                "make room, and resume the run."
            ) from None
        raise InputError(
            f"The journal in {folder} cannot be used ({error}); give another run folder."
        ) from error
