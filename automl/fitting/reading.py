"""Reading and checking the training table, either whole into memory or partitioned into chunks."""

import math
from dataclasses import asdict, dataclass, replace

from automl.chunks.holdout import MOST_HOLDOUT_ROWS, HoldoutSplit, held, held_beside
from automl.chunks.panel import PanelChunks
from automl.chunks.partitioning import Partitioned, partitioned
from automl.chunks.sizing import cells_that_fit, chunk_count
from automl.chunks.training import Chunks
from automl.combinations import Trait, refuse_conflicts, traits_of
from automl.cores import cores_for
from automl.execution.memory import release_freed_memory
from automl.fitting.large_panels import large_panel
from automl.fitting.long_tables import LongTable, file_sample, long_table, with_rows_in_memory
from automl.fitting.recipe import Recipe, holds_out, is_searched
from automl.fitting.run import Run
from automl.fitting.series import with_frequency, with_hidden_keys, with_series, with_tested_time
from automl.model.monotone import directed_columns
from automl.model.setup import Roles
from automl.runs.request import TABLE_VERSION
from automl.runs.table import kept_table
from automl.settings import Settings
from automl.tables.examples import Examples
from automl.tables.files.sampling import WHOLE, Sample
from automl.tables.inputs import FitInputs
from automl.tables.schema import Schema
from automl.tables.target import Target
from automl.tables.text.tfidf import counting_once
from automl.tables.versions import TABLE_VERSIONS
from automl.temporary import remove_if_killed, temporary_folder
from automl.validation.checks import warn_of_leaks
from automl.validation.folds import SplitTable, validation_rows, with_given_folds, without_validation_copies
from automl.validation.preparing import checked_rows
from automl.validation.related_checks import with_label_windows
from automl.validation.sparse_scores import with_sparse_scores
from automl.validation.text_scores import with_text_scores
from game.chunks import BUCKETS, PartitionedRows, chunk_buckets
from game.dataset import Column, Dataset
from game.errors import InputError
from game.losses import Loss
from game.shape import Shape
from game.splitting import Split

_READING_SHARE = 0.5
"""The fraction of the remaining time that reading a table in chunks may take."""
_TEXT_SHARE = 0.15
"""The fraction of the time limit for reading text columns. Training text models may take as long again."""
_LARGE_BYTES = 8_000_000
"""Reading a smaller table frees too little memory to be worth returning, only to ask for it again."""
_ENDLESS = 1e9
"""A finite number of seconds that stands for no time limit in the run's journal."""
_MOST_SEARCHED_ROWS = 50_000
"""In a fit in chunks, the most rows in the sample on which the search runs."""
_MOST_SAMPLE_CELLS = 500_000
"""In a fit in chunks without a search, the size in cells of the sample that describes the table."""


@dataclass(frozen=True, eq=False)
class TrainingTable:
    schema: Schema
    target: Target
    roles: Roles
    shape: Shape
    """The dimensions of the whole training table, even if `data` is only a sample of it."""
    target_range: tuple[float, float]
    data: Dataset
    """The table's rows, with any validation rows last. For a table in chunks, this is only a sample."""
    whole: SplitTable | None = None
    chunks: Chunks | None = None
    """The table's chunks if it is fitted in chunks. Exactly one of `whole` and `chunks` is set."""
    is_runs_copy: bool = False
    panel: PanelChunks | None = None
    """All series of a large panel, if `whole` has only a sample of them."""
    is_long: bool = False
    """Whether the best templates are scaled up to learn from many chunks at once, and not from each apart."""

    @property
    def rows(self) -> int:
        """The rows of the user's table that are learned from, or whose history is."""
        return int(self.panel.sizes.sum()) if self.panel else self.shape.rows

    @property
    def folds(self) -> list[Split] | None:
        """The cross-validation splits that the user supplied, or None if the engine is to make its own."""
        return self.whole.folds if self.whole else None

    @property
    def scored(self) -> Dataset:
        """The rows on which the final model is scored: the holdout of a fit in chunks, and otherwise `data`."""
        if self.chunks and self.chunks.holdout:
            return self.chunks.holdout
        return self.data

    def with_loss(self, loss: Loss) -> "TrainingTable":
        """Return a copy of the table whose training objective is `loss`."""
        data = self.data.with_loss(loss)
        shape = replace(self.shape, objective=loss)
        chunks = self.chunks.with_loss(loss) if self.chunks else None
        return replace(self, data=data, shape=shape, chunks=chunks)

    def with_columns(self, columns: tuple[Column, ...]) -> "TrainingTable":
        """Return the table with `columns`, which are its own columns with monotonic constraints added."""
        if not any(each.direction for each in columns):
            return self
        data = replace(self.data, columns=columns)
        shape = replace(self.shape, is_monotone=True)
        chunks = replace(self.chunks, columns=columns) if self.chunks else None
        return replace(self, data=data, shape=shape, chunks=chunks)


def read_table(given: FitInputs | None, settings: Settings, recipe: Recipe | None, run: Run) -> TrainingTable:
    """Read and check the training table, in memory or in chunks.

    With `given` None, use the run folder's copy. Identifier columns are dropped, and duplicate rows are grouped
    so that no split separates them. A run that began in an earlier release reads its table by that release's
    rules.
    """
    if given is None:
        assert run.journal
        table = _in_memory(with_frequency(kept_table(run.journal.folder)), Roles(**run.journal.facts["roles"]))
        return _keeping_order(replace(table, is_runs_copy=True), settings)
    table_version = run.journal.facts.get("table_version", TABLE_VERSION) if run.journal else TABLE_VERSION
    version = TABLE_VERSIONS[table_version]
    given = replace(given, version=version, series=settings.series, horizon=settings.horizon)
    if given.is_forecast and given.forecast_target_for and version.reads_series:
        given = replace(given, target_for=given.forecast_target_for)
    weight, group = (
        each if isinstance(each, str) else each is not None for each in (given.weights, given.groups)
    )
    roles = Roles(weight, group, tuple(given.ignore), given.validation is not None)
    needs_chunks = _needs_chunks(given, settings, recipe, run)
    if panel := large_panel(given, settings, recipe, run, needs_chunks):
        table = _of_a_panel(*panel, given, roles, settings, run)
    elif (long := long_table(given, settings, recipe, run, needs_chunks)) or needs_chunks:
        table = _in_chunks(given, roles, settings, recipe, run, long)
    else:
        with counting_once():
            whole = _divided(given, settings, _text_seconds(run))
        if is_searched(settings, recipe) and version.reads_series:
            whole = with_tested_time(whole, settings.seconds)
        table = _in_memory(whole, roles)
    if table.chunks or table.panel or table.data.values.nbytes > _LARGE_BYTES:
        release_freed_memory()
    if holds_out(recipe):
        warn_of_leaks(table.data, table.schema, table.target.name)
    table = replace(table, roles=replace(roles, time_order=table.data.times is not None))
    return _keeping_order(table, settings)


def _keeping_order(table: TrainingTable, settings: Settings) -> TrainingTable:
    """Return the table with `keeps_order` set on the columns that have a monotonic constraint.

    When such a column is encoded for prediction, an extremely large value must keep its place in the order.
    """
    if not settings.monotone:
        return table
    schema = table.schema
    columns = directed_columns(schema, table.target, settings.monotone, positive=1)
    fields = tuple(
        replace(field, keeps_order=bool(columns[schema.places[field.name].start].direction))
        for field in schema.fields
    )
    return replace(table, schema=replace(schema, fields=fields))


def _needs_chunks(given: FitInputs, settings: Settings, recipe: Recipe | None, run: Run) -> bool:
    """Return whether the table is to be fitted in chunks, as the user asked or because memory is short.

    A single template on all rows is chunked only on request, since chunking would give a different model.
    """
    if given.condenses or given.joined:
        return False
    if not holds_out(recipe):
        return settings.chunks is not None or settings.cluster is not None
    if run.journal and "in_chunks" in run.journal.facts:
        return bool(run.journal.facts["in_chunks"])
    if settings.chunks is None:
        return given.cells > cells_that_fit(settings.memory_limit, 1)
    return settings.chunks != 1


def _text_seconds(run: Run) -> float:
    """Return the seconds allowed for reading text columns, and separately for training the text models.

    The allowance decides which rows are used, so a resumed run takes it from its journal.
    """
    seconds = min(_ENDLESS, _TEXT_SHARE * round(run.deadline - run.start, 3))
    if run.journal:
        seconds = run.journal.facts.get("text_seconds", seconds)
        run.journal.note(text_seconds=seconds)
    return seconds


def _divided(
    given: FitInputs, settings: Settings, text_seconds: float, panel: PanelChunks | None = None
) -> SplitTable:
    """Read the whole table into memory, run the table checks, and add the text and sparse models' columns."""
    examples, prepared, originals = checked_rows(given, text_seconds, finds_series=True)
    held_out = given.held_out(prepared.schema, examples.condensed[0] if examples.condensed else None)
    if held_out and panel:
        held_out = panel.of_sampled_series(held_out)
    table = with_given_folds(examples, prepared, originals, settings.cv, held_out)
    if not given.version.checks_and_scores:
        return table
    if given.joined:
        table = with_label_windows(table, examples, held_out)
    else:
        table = without_validation_copies(table, given.version.earlier_cells_and_checks)
    table = with_text_scores(table, examples, held_out, text_seconds)
    table = with_sparse_scores(table, examples, held_out, text_seconds, given.version.always_scores_sparse)
    return with_series(table, examples, given) if given.may_have_series else table


def _in_memory(whole: SplitTable, roles: Roles) -> TrainingTable:
    prepared = whole.prepared
    data = prepared.data
    shape = replace(data.shape, rows=len(data) - whole.validation_rows)
    extremes = float(data.target.min()), float(data.target.max())
    return TrainingTable(prepared.schema, prepared.target, roles, shape, extremes, data, whole)


def _of_a_panel(
    panel: PanelChunks, sample: Examples, given: FitInputs, roles: Roles, settings: Settings, run: Run
) -> TrainingTable:
    """Return a sample of a large panel's series as the table, with the range of the target in all of them."""
    refuse_conflicts({*traits_of(settings), Trait.CHUNKS} - {Trait.SERIES})
    with counting_once():
        whole = _divided(replace(given, sample=sample), settings, _text_seconds(run), panel)
    table = _in_memory(with_hidden_keys(whole), roles)
    shape = replace(table.shape, lowest_target=panel.target_range[0])
    return replace(table, shape=shape, target_range=panel.target_range, panel=panel)


def _in_chunks(
    given: FitInputs, roles: Roles, settings: Settings, recipe: Recipe | None, run: Run, long: LongTable | None
) -> TrainingTable:
    """Partition the table into chunks and a holdout, and load a sample of its rows into memory."""
    refuse_conflicts({*traits_of(settings), Trait.CHUNKS})
    folder = run.cleanup.enter_context(temporary_folder())
    until = run.moment_at(_READING_SHARE)
    if long and not long.is_on_disk:
        with counting_once():
            table = partitioned(with_rows_in_memory(given, long), run.seed, folder, until, _text_seconds(run))
    else:
        remove_if_killed()
        # A cluster's cores are not this machine's.
        given = replace(given, threads=min(run.backend.cores, cores_for(settings.n_jobs)))
        most = file_sample(given, long) if long else WHOLE
        table = partitioned(given, run.seed, folder, until, _text_seconds(run), _earlier_sample(run), most)
    if run.journal:
        run.journal.note(file_sample=asdict(table.sample))
    shape = table.shape
    cells = cells_that_fit(settings.memory_limit, run.backend.cores)
    wanted = settings.chunks or ("auto" if holds_out(recipe) else 1)
    count = chunk_count(shape, cells) if wanted == "auto" else int(wanted)
    if count > shape.rows:
        raise InputError(f"{shape.rows:,} rows cannot fill {count:,} chunks; ask for fewer.")
    searched, held_out = _MOST_SEARCHED_ROWS, MOST_HOLDOUT_ROWS
    if long:
        searched, held_out = long.searched_and_held_out(_small_sample(table), shape.rows)
    size = min(searched, cells / max(1, shape.columns))
    if run.journal:  # Free memory differs from run to run, but a resumed run needs the same sample.
        size = run.journal.facts.get("sample_rows", size)
        run.journal.note(sample_rows=size)

    def sample(rows: PartitionedRows, buckets: range) -> Dataset:
        return rows.between(buckets[: round(BUCKETS * size / shape.rows)])

    examples = given.held_out(table.schema) if holds_out(recipe) else None
    if not holds_out(recipe):
        parts = HoldoutSplit(table.rows, range(BUCKETS), None)
    elif examples is None:
        parts = held(table, held_out)
    else:
        some = sample(table.rows, range(BUCKETS))
        holdout = validation_rows(examples, table.schema, table.target, some)
        if given.version.checks_and_scores:
            parts = held_beside(table, holdout, some, given.version.earlier_cells_and_checks)
        else:
            parts = HoldoutSplit(table.rows, range(BUCKETS), holdout)
    data = (
        sample(parts.rows, parts.buckets)
        if given.is_for_formula or (is_searched(settings, None) and not recipe)
        else _small_sample(table)
    )
    one = replace(shape, rows=max(1, shape.rows // count))
    chunks = Chunks(parts.rows, chunk_buckets(parts.buckets, count), parts.holdout, one)
    return TrainingTable(
        table.schema, table.target, roles, shape, table.target_range, data, chunks=chunks, is_long=bool(long)
    )


def _earlier_sample(run: Run) -> Sample | None:
    """Return the sample of the file's rows that a resumed run first read, or None if the run is new.

    A resumed run must read the same rows, however much time it has now.
    """
    if not run.journal or "identity" not in run.journal.facts:
        return None
    return Sample(**run.journal.facts.get("file_sample", {}))


def _small_sample(table: Partitioned) -> Dataset:
    share = _MOST_SAMPLE_CELLS / table.shape.rows / max(1, table.shape.columns)
    return table.rows.between(range(BUCKETS)[: math.ceil(BUCKETS * share)])
