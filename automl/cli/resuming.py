"""The command `automl resume`, which continues a search from its run folder."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from automl.archive import too_new
from automl.cli.fitting import counted_from, finish, fit_file
from automl.cli.running import check_output
from automl.fitting.fit import fit
from automl.progress import progress_display
from automl.runs.journal import Journal, opened_journal
from automl.runs.request import JOURNAL, REQUEST, VERSION, Request, stored_request
from automl.runs.table import TABLE
from automl.settings import Settings
from game.errors import InputError

_LEAST_SECONDS = 3.0


def resume_run(
    folder: Path,
    out: Path,
    seconds: float | None,
    jobs: int | None,
    start: float,
    quiet: bool,
    details: bool = False,
) -> None:
    if not any((folder / name).is_file() for name in (REQUEST, JOURNAL)):
        raise InputError(f"{folder} holds no run; give the --run-dir of an earlier fit.")
    check_output(out, *folder.iterdir())
    with opened_journal(folder) as journal:
        limits = {"time_budget": seconds, "max_trials": None} if seconds is not None else _rest_of(journal)
        stored = journal.facts.get("settings")
    changes = limits | {"run_dir": str(folder)} | ({} if jobs is None else {"n_jobs": jobs})
    if (folder / REQUEST).is_file():
        fit_file(_requested(folder, changes), out, None, start, quiet, details)
        return
    if not (stored and (folder / TABLE).is_file()):
        raise InputError(f"{folder} has no copy of its table or its metric; call fit again with this run_dir.")
    settings = Settings(**stored | changes)
    with progress_display(not quiet) as report:
        model = fit(None, settings, None, counted_from(start, settings), report)
    finish(model, out, details)


def _rest_of(journal: Journal) -> dict[str, Any]:
    """Return the `time_budget` and `max_trials` with which a resumed run uses up its original limits.

    A finished run gets no further trials, so only its ensemble is selected again.
    """
    if not (journal.trial_count or journal.facts.get("formula_attempts")):
        return {}
    if journal.facts.get("finished"):
        return {"time_budget": None, "max_trials": journal.trial_count or journal.facts["formula_trials"]}
    limits = {"max_trials": journal.facts["max_trials"], "time_budget": None}
    left = journal.facts["seconds_left"]
    if left is not None:
        limits["time_budget"] = max(left, _LEAST_SECONDS)
    return limits


def _requested(folder: Path, changes: dict[str, Any]) -> Request:
    version, request = stored_request(folder)
    if version > VERSION:
        raise too_new(folder, version, VERSION)
    if request is None:
        raise InputError(f"{folder / REQUEST} is damaged; run automl fit again with this --run-dir.")
    return replace(request, settings=replace(request.settings, **changes))
