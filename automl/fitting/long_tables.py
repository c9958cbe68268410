"""Decides whether a table is long, and if so how many of its rows are read, searched on and held out.

A long table has far more rows than a search could try its templates on. So the search runs on a sample, and the
rest of the time goes to a few long fits (automl/chunks/long_fits.py).
"""

import math
from dataclasses import asdict, dataclass, replace

import numpy as np
from scipy import sparse

from automl.chunks.sizing import cells_that_fit
from automl.fitting.recipe import Recipe
from automl.fitting.run import Run
from automl.notes import warn
from automl.runs.request import REQUEST
from automl.settings import Settings
from automl.tables.files.sampling import WHOLE, Sample
from automl.tables.inputs import FitInputs
from automl.tables.thinning import rows_of_a_share
from game.dataset import Dataset

_FEWEST_ROWS, _FEWEST_CELLS = 150_000, 3_500_000
_LEAST_MULTIPLE = 1.5
"""A table that fits in memory is long only if it has this many times the rows that a search has time for."""
_MOST_SEARCHED_SHARE = 1 / 3
_LEAST_SECONDS = 15
"""With less time than this, a table is long only if it also has more rows than can be read."""
_SEARCHED_CELLS_A_CORE_SECOND = 25_000
_SEARCHED_CELLS = (1_000_000, 8_000_000)
_FEWEST_SEARCHED_ROWS = 10_000
_FEWEST_COLUMNS = 12
"""A row of a narrower table costs as much as one with this many columns."""
_HOLDOUT_ROWS = (30_000, 100_000)
_FEWEST_EVENTS = 1500
_MOST_RARITY_FACTOR = 6
"""Where a class or a claim is rare, the sample and the holdout grow by up to this factor, to have enough."""
_READ_CELLS_A_SECOND = 570_000
"""The cells that are read for each second of the limit on one core. No learner could pass over many more."""
_MOST_CORES_THAT_COUNT = 4
"""Reading takes one core. So with more cores than this, more rows would leave them idle for too long."""
_FEWEST_READ_CELLS = 7_000_000
_WORTH_SAMPLING = 1.25
_MOST_CELLS_IN_MEMORY = 60_000_000
_WORTH_DISK = 2
"""Rows on disk are slower, so they are used only if that allows this many times the rows that memory does."""
_OPENED_MULTIPLE = 3
"""Of a Parquet file, row groups with this many times the wanted rows are opened to draw the sample."""


@dataclass(frozen=True)
class LongTable:
    """The sizes for a fit on a long table. A run folder stores them, so a resumed run has the same rows."""

    read_share: float
    """The share of the table's rows that is read."""
    is_on_disk: bool
    """Whether the rows of a file are kept in temporary files, and not in memory."""
    searched_rows: int

    def searched_and_held_out(self, some: Dataset, rows: int) -> tuple[int, int]:
        """Return the rows of the search's sample and of the holdout, given `some` of the table's `rows`."""
        event_share = 1 - some.prior.max() if some.classes else 1 / some.rows_per_event
        needed = _FEWEST_EVENTS / max(float(event_share), 1e-9)
        usual = self.searched_rows, int(np.clip(self.searched_rows, *_HOLDOUT_ROWS))
        searched, held_out = (int(np.clip(needed, each, _MOST_RARITY_FACTOR * each)) for each in usual)
        return min(searched, int(_MOST_SEARCHED_SHARE * rows)), held_out


def long_table(
    given: FitInputs, settings: Settings, recipe: Recipe | None, run: Run, needs_chunks: bool
) -> LongTable | None:
    """Return the sizes for a fit on a long table, or None if the table is to be fitted in another way."""
    journal = run.journal
    if journal and "identity" in journal.facts:
        return LongTable(**journal.facts["long_table"]) if journal.facts.get("long_table") else None
    found = _sizes(given, settings, run, needs_chunks) if _may_scale_up(given, settings, recipe) else None
    if journal:
        journal.note(long_table=asdict(found) if found else None)
    return found


def _may_scale_up(given: FitInputs, settings: Settings, recipe: Recipe | None) -> bool:
    """Return whether the fit is a timed search on a plain table, and the user has left its finish to us."""
    # A long fit changes a template's settings and features, which the user's own template may have fixed.
    is_timed_search = recipe is None and settings.template is None and settings.seconds < math.inf
    wants_chunk_models = settings.chunks not in (None, "auto") or settings.vote == "hard" or settings.cluster
    is_plain = not (given.joined or given.is_for_formula or sparse.issparse(given.table))
    return is_timed_search and is_plain and not wants_chunk_models and not settings.limits_model


def _sizes(given: FitInputs, settings: Settings, run: Run, needs_chunks: bool) -> LongTable | None:
    if given.cells < _FEWEST_CELLS or not (needs_chunks or _may_leave_memory(given, settings, run)):
        return None
    rows = given.rows
    if rows < _FEWEST_ROWS:
        return None
    seconds, cores = run.deadline - run.start, run.backend.cores
    columns = max(given.cells / rows, _FEWEST_COLUMNS)
    searched_cells = np.clip(_SEARCHED_CELLS_A_CORE_SECOND * seconds * cores, *_SEARCHED_CELLS)
    searched_rows = max(int(searched_cells / columns), _FEWEST_SEARCHED_ROWS)
    if rows < _LEAST_MULTIPLE * searched_rows and not needs_chunks:
        return None

    readable = _READ_CELLS_A_SECOND * seconds * min(cores, _MOST_CORES_THAT_COUNT) ** 0.5
    wanted = min(rows, max(max(readable, _FEWEST_READ_CELLS) / columns, _FEWEST_ROWS))
    if seconds < _LEAST_SECONDS and rows < _WORTH_SAMPLING * wanted and not needs_chunks:
        return None
    holdable = min(cells_that_fit(settings.memory_limit, 1), _MOST_CELLS_IN_MEMORY) * rows / given.cells
    is_on_disk = given.streams and (settings.chunks == "auto" or wanted > _WORTH_DISK * holdable)
    if given.streams and not is_on_disk:
        wanted = min(wanted, holdable)
    is_near_all = rows < _WORTH_SAMPLING * wanted and (is_on_disk or not needs_chunks)
    return LongTable(1.0 if is_near_all else wanted / rows, is_on_disk, searched_rows)


def _may_leave_memory(given: FitInputs, settings: Settings, run: Run) -> bool:
    """Return whether a table that fits in memory loses nothing that the user has asked for if it is long.

    Folds, a time order and the out-of-fold predictions of `keep_rows` exist only on a whole table. So does the
    copy from which `automl resume` goes on with a run that began in Python. Groups may be too few or too uneven
    for hashing them to give a holdout and a sample.
    """
    needs_a_copy = run.journal is not None and not (run.journal.folder / REQUEST).exists()
    needs_folds = settings.cv is not None or settings.keep_rows
    has_plain_rows = given.time_column is None and given.groups is None
    return has_plain_rows and not needs_folds and not needs_a_copy


def file_sample(given: FitInputs, long: LongTable) -> Sample:
    """Return the sample of a file's row groups and rows that gives the share of its rows that is to be read."""
    if long.read_share == 1:
        return WHOLE
    group_share = min(1.0, _OPENED_MULTIPLE * long.read_share)
    if group_share == 1:
        return Sample(1.0, long.read_share)
    with given.opened() as file:
        opened = file.files.rows_to_parse(Sample(group_share)) / file.files.rows_to_parse(WHOLE)
    return Sample(group_share, min(1.0, long.read_share / opened))


def with_rows_in_memory(given: FitInputs, long: LongTable) -> FitInputs:
    """Return the inputs with the rows that are to be read as their `sample`, with a warning if some are not."""
    if given.streams:
        examples = given.whole(file_sample(given, long))
    else:
        examples = given.whole()
        if long.read_share < 1:
            is_read = rows_of_a_share(long.read_share, examples, given.target_for)
            examples = examples.take(np.flatnonzero(is_read))
    if long.read_share < 1:
        warn(
            f"Only {len(examples.frame):,} rows, {long.read_share:.0%} of the table, are learned from, "
            "drawn from all of it; give more time for more."
        )
    return replace(given, sample=examples)
