"""Decides whether a table is fitted as a large panel, and what a search on a sample of its series may use."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from automl.chunks.panel import PanelChunks, panel_chunks
from automl.chunks.sizing import MOST_CHUNKS, cells_that_fit
from automl.fitting.recipe import Recipe
from automl.fitting.run import Run
from automl.settings import Settings
from automl.tables.examples import Examples
from automl.tables.files.reader import is_stream
from automl.tables.inputs import FitInputs, is_path
from automl.temporary import remove_if_killed, temporary_folder
from game.registry import all_nodes, node_named
from game.template import WILDCARD, Template
from game.templates.notation import parse

_ROWS_A_SECOND = 3000
_FEWEST_ROWS = 100_000
_MOST_ROWS = 750_000
"""The sample has so many rows for each second of the time limit, within these bounds."""
_LARGE_ROWS = 1_500_000
"""A panel with more rows is searched on a sample even if it fits in memory, since more series add little."""
MOST_SAMPLE_CELLS = 10_000_000


def large_panel(
    given: FitInputs, settings: Settings, recipe: Recipe | None, run: Run, needs_chunks: bool
) -> tuple[PanelChunks, Examples] | None:
    """Return the table's chunks of whole series with a sample of them, or None if it is no large panel."""
    if not _may_be_panel(given, settings, recipe):
        return None
    facts = run.journal.facts if run.journal else {}
    if "identity" in facts and "panel_chunks" not in facts:
        return None
    is_optional = not needs_chunks and "panel_chunks" not in facts
    if is_optional and (given.cells < _LARGE_ROWS or settings.chunks == 1 or given.validation is not None):
        return None
    rows = _rows_of(given)
    if is_optional and (rows < _LARGE_ROWS or hasattr(settings.cv, "split")):
        return None
    cells = min(MOST_SAMPLE_CELLS, cells_that_fit(settings.memory_limit, run.backend.cores))
    usual_rows = np.clip(_ROWS_A_SECOND * (run.deadline - run.start), _FEWEST_ROWS, _MOST_ROWS)
    usual_rows = int(min(usual_rows, cells * rows / given.cells if given.cells else math.inf))
    asked = settings.chunks if isinstance(settings.chunks, int) else 1
    count = min(MOST_CHUNKS, max(asked, math.ceil(rows / usual_rows)))
    count, usual_rows = facts.get("panel_chunks", (count, usual_rows))

    folder = run.cleanup.enter_context(temporary_folder())
    remove_if_killed()
    found = panel_chunks(given, count, usual_rows, run.seed, folder, needs_keys=is_optional)
    if found and run.journal:
        run.journal.note(panel_chunks=[count, usual_rows])
    return found


def _may_be_panel(given: FitInputs, settings: Settings, recipe: Recipe | None) -> bool:
    if (
        not (given.may_have_series and given.version.reads_series)
        or given.joined
        or sparse.issparse(given.table)
    ):
        return False
    # A stream cannot be read again if it is no panel, and groups take the keys away from unnamed series.
    is_read_once = is_path(given.table) and is_stream(Path(given.table))
    if (is_read_once and not given.is_forecast) or (given.groups is not None and not given.series):
        return False
    earlier = recipe.earlier if recipe else None
    if earlier:
        templates = list(map(parse, earlier.members))
        # Its plain learners have been validated without the keys only if it was a large panel itself.
        was_panel = earlier.chunks and earlier.schema.timeline
        return bool(was_panel) or all(map(_takes_any_history, templates))
    return settings.template is None or _takes_any_history(settings.template)


def _takes_any_history(template: Template) -> bool:
    """Return whether a model of this template can be given other series in place of its own."""
    if template.name == WILDCARD or template.features:
        return False
    node = node_named(template.name)
    if node.changes_only_loss:
        return all(map(_takes_any_history, template.children))
    return node.reads_time


def _rows_of(given: FitInputs) -> float:
    """Estimate the table's rows. A stream cannot be looked at beforehand, and counts as large."""
    if not is_path(given.table):
        return np.shape(given.table)[0] if hasattr(given.table, "shape") else 0
    if is_stream(Path(given.table)):
        return 10 * _LARGE_ROWS
    with given.opened() as file:
        return file.files.sample()[1]


def for_a_sample_of_series(settings: Settings) -> Settings:
    """Return the settings without the nodes that would change the rows on their way to a forecaster.

    The other series' history is given to the forecasters directly. Evolved features are left out too, since
    they may store a statistic for each series of the sample.
    """
    left_out = [
        f"-{node.name}"
        for node in all_nodes()
        if not (node.kind == "leaf" or node.reads_time or node.changes_only_loss)
    ]
    return settings if settings.template else replace(settings, nodes=[*(settings.nodes or ()), *left_out])
