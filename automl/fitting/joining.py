"""The step of a fit that joins related tables: it reads the examples, and gives them their aggregates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from automl.chunks.sizing import cells_that_fit
from automl.fitting.aggregate_search import searched_aggregates
from automl.fitting.checking import require_time_column
from automl.fitting.run import Run
from automl.model.aggregates import aggregates_in, without_aggregates
from automl.notes import remember, warn
from automl.related.database import Database
from automl.related.formats import PLAIN_DAYS, clock_of, times_in
from automl.related.matching import label_window
from automl.related.opening import Join
from automl.related.training import read_anew, read_like_before
from automl.search.sizing import most_rows
from automl.settings import Settings
from automl.tables.examples import Examples
from automl.tables.inputs import FitInputs
from automl.tables.joined import JoinedTable
from automl.tables.reading import Expected
from automl.tables.related import NUMBERS, RelatedInputs, with_columns
from automl.validation.related_checks import entities_of
from game.errors import InputError
from game.expressions.notation import is_aggregate
from game.related.reading import needed_columns
from game.related.schema import EXAMPLES
from game.related.tables import DAY
from game.shape import Shape

_USUAL_AGGREGATES = 50
"""The number of aggregates that is assumed in judging how many examples a fit has the time and memory for."""


def has_related(given: FitInputs | None) -> bool:
    """Return whether a fit is given related tables, or refits a model that was."""
    return bool(given and (given.related is not None or (given.like and given.like.related)))


def joined(given: FitInputs, settings: Settings, run: Run) -> tuple[FitInputs, Settings]:
    """Return the inputs with their table read and joined to its aggregates, and the settings that go with that.

    The aggregates are those of the model that is refitted, of the run that is resumed, or of the user's
    template. Otherwise they are searched for.
    """
    if given.like and not given.like.related:
        raise InputError(
            "The model was fitted without related tables, and a refit keeps its inputs; leave out related "
            "(--related), or fit a new model."
        )
    if given.like:
        read = read_like_before(given)
    else:
        looks_ahead = settings.horizon is not None and settings.series is None
        read = read_anew(given, settings.monotone or (), looks_ahead)
    if read.database:
        remember([*read.database.findings.warnings, *getattr(given.table, "attrs", {}).get("warnings", ())])
    examples = _with_dates_as_times(read.examples, read.related)
    time_column = None if examples.times is None else str(examples.times.name)
    settings = replace(settings, time_column=time_column)
    require_time_column(settings)
    related = _with_label_window(read.related, examples, settings)
    if examples.moments is not None and not np.ptp(examples.moments) and settings.series is None:
        examples = replace(examples, times=None)  # Rows of a single cut-off have no order to validate in.
    is_taken = _affordable_rows(examples, related, settings, run)
    if not is_taken.all():
        examples = examples.take(np.flatnonzero(is_taken))

    is_seen = None
    if not given.like:
        assert read.database
        aggregates = _prescribed(settings, run)
        if aggregates is None:
            aggregates, is_seen = searched_aggregates(read.database, related, examples, given, settings, run)
        constrained = [name for name in settings.monotone or () if is_aggregate(name)]
        related = _computing(related, [*aggregates, *constrained])
        if related.question:
            related = _with_hidden_columns(related, read.database)
        if run.journal:
            run.journal.note(aggregates=related.aggregates)

    join = None if read.database is None else Join.of(related, read.database, threads=run.backend.cores)
    extend = _Extension(related, join)
    table = JoinedTable(extend(examples), related, extend, is_taken, is_seen)
    template = settings.template and without_aggregates(settings.template)
    given = replace(read.given, joined=table, time_column=time_column)
    return given, replace(settings, template=template)


def _with_dates_as_times(examples: Examples, related: RelatedInputs) -> Examples:
    """Return the examples with cut-offs such as Unix times read as dates, since label windows are in days."""
    if examples.times is None or related.cutoff_format != NUMBERS:
        return examples
    clock = clock_of(related.schema.tables)
    seconds = times_in(examples.times, clock)
    # Plain numbers count days already, and may be too large for dates.
    times = seconds / DAY if clock.numeric_time == PLAIN_DAYS else pd.to_datetime(seconds, unit="s")
    return replace(examples, times=pd.Series(times, examples.times.index, name=examples.times.name))


def _with_label_window(related: RelatedInputs, examples: Examples, settings: Settings) -> RelatedInputs:
    if examples.moments is None or settings.series is not None:  # A series' horizon is that of its forecasts.
        return related
    return replace(related, label_window=label_window(settings.horizon, related.question, examples.moments))


def _affordable_rows(examples: Examples, related: RelatedInputs, settings: Settings, run: Run) -> np.ndarray:
    """Return a mask of the examples to learn from: all, or a sample of whole entities if they are too many."""
    rows = len(examples.frame)
    columns = examples.frame.shape[1] + (len(related.aggregates) or _USUAL_AGGREGATES)
    most = min(
        most_rows(Shape(rows, columns, 0, 0, 0, 0.0), run.deadline - run.start),
        int(cells_that_fit(settings.memory_limit, run.backend.cores) / columns),
    )
    if run.journal:  # Time and free memory differ from run to run, but a resumed run needs the same rows.
        most = run.journal.facts.get("most_examples", most)
        run.journal.note(most_examples=most)
    has_own_splits = not isinstance(settings.cv, int | None)
    if rows <= most or has_own_splits or settings.series is not None:
        return np.ones(rows, dtype=bool)
    entities = entities_of(examples, related)
    turns = pd.util.hash_array(examples.keys if entities is None else entities)
    is_taken = turns <= np.partition(turns, most)[most]
    warn(f"Only {is_taken.sum():,} of {rows:,} examples are learned from; give more time and memory for all.")
    return is_taken


def _prescribed(settings: Settings, run: Run) -> list[str] | None:
    """Return the aggregates of the run that is resumed or of the user's template, or None to search."""
    facts = run.journal.facts if run.journal else {}
    if "identity" in facts and "aggregates" in facts:
        return list(facts["aggregates"])
    named = aggregates_in(settings.template) if settings.template else []
    return named or None


def _computing(related: RelatedInputs, aggregates: Sequence[str]) -> RelatedInputs:
    """Return `related` with these aggregates, and with only those columns of the examples that they need."""
    related = replace(related, aggregates=tuple(dict.fromkeys(aggregates)))
    schema = related.schema
    needed = needed_columns(related.plans, schema).get(EXAMPLES, set()) | related.keys.keys()
    columns = {name: kind for name, kind in schema.examples.columns.items() if name in needed}
    schema = replace(schema, examples=replace(schema.examples, columns=columns))
    return replace(related, schema=schema)


def _with_hidden_columns(related: RelatedInputs, database: Database) -> RelatedInputs:
    """Return `related` with the columns that were hidden from its aggregates, which have been chosen by now.

    The model's question may read them when it is asked again, to predict or to refit, and so may `--keep`.
    """
    tables = {name: database.structure[name] for name in related.schema.tables}
    return replace(related, schema=replace(related.schema, tables=tables))


@dataclass(frozen=True, eq=False)
class _Extension:
    """Gives the training rows, or the validation rows, their aggregates as further input columns."""

    related: RelatedInputs
    join: Join | None

    def __call__(self, examples: Examples) -> Examples:
        related = self.related
        examples = _with_dates_as_times(examples, related)
        if not self.join:
            related.require_aggregates(examples.frame.columns, examples.source)
            return examples
        frame = with_columns(examples.frame, self.join(examples.frame, examples.source))
        # Each kind is stated, so that a count is not taken for a code, nor a label for a number.
        kinds = {
            text: Expected("number" if plan.kind == "date" else plan.kind)
            for text, plan in zip(related.aggregates, related.plans, strict=True)
        }
        return replace(examples, frame=frame, expected={**examples.expected, **kinds})
