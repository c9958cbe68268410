"""Fits a large panel: a search on a sample of its series, whose model is then given the history of them all."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from typing import Any

import numpy as np

from automl.chunks.panel import PanelChunks
from automl.cores import one_thread
from automl.fitting.run import Run
from automl.model.error_sizes import LOG_SIZE
from automl.model.fit_history import FitHistory
from automl.model.model import Model
from automl.model.series_errors import ErrorSizes, SeriesErrors
from automl.tables.known_series import joined_series, known_series
from automl.tables.timeline import KnownSeries
from automl.tables.timeline_inference import without_stray_times
from game.fitted.base import parts_within
from game.fitted.merging import Holders, merged

_SECONDS_A_ROW = 5e-6
"""The time of one core for giving a row's history to an ensemble, and for saving what it keeps of that."""
_MOST_SHARE = 0.7
_POWERS = {"rmse": 2, "mae": 1}
"""The losses that are in the target's units, each with the power of the errors that it averages."""
_ROWS_AT_ONCE = 1_200_000
_HOLDERS = ("fitted", "outlook", "quantiles", "series_scales")
"""The fields of a model that may have parts with a `with_history`."""


def before_histories(run: Run, chunks: PanelChunks | None) -> Run:
    """Return the run with an earlier deadline for the search, which leaves time for the other series."""
    if chunks is None or math.isinf(run.deadline) or len(chunks.sampled) == len(chunks.filled):
        return run
    needed = _SECONDS_A_ROW * chunks.sizes.sum() / run.backend.cores
    return replace(run, deadline=max(run.deadline - needed, run.moment_at(1 - _MOST_SHARE)))


def with_all_series(model: Model, chunks: PanelChunks | None, run: Run) -> Model:
    """Return the model with what it needs to forecast every series of the panel. Nothing more is learned."""
    if chunks is None:
        return model
    if len(chunks.sampled) < len(chunks.filled):
        model = _with_histories(model, chunks, run.backend.cores)
    seconds = round(run.backend.clock() - run.start, 2)
    history = replace(model.fit_history or FitHistory(), rows=int(chunks.sizes.sum()), seconds=seconds)
    return replace(model, chunks=len(chunks.sizes), fit_history=history, out_of_fold=None)


def _with_histories(model: Model, chunks: PanelChunks, cores: int) -> Model:
    stored = tuple(getattr(model, name) for name in _HOLDERS)
    holders = Holders(stored)
    context = copy_context()  # The threads' warnings belong to this fit.

    def of_group(group: list[int]) -> tuple[list[Any], KnownSeries | None] | None:
        return context.copy().run(_of_chunks, model, holders.parts, chunks, group)

    groups = chunks.in_groups(_ROWS_AT_ONCE)
    with one_thread(), ThreadPoolExecutor(cores) as threads:
        found = list(threads.map(of_group, groups))
    results = [each for each in found if each]
    if isinstance(model.outlook, SeriesErrors):
        place = holders.parts.index(model.outlook.sizes)
        sizes = [
            (group[0] in chunks.sampled, each[0][place])
            for group, each in zip(groups, found, strict=True)
            if each
        ]
        model = _with_estimate_for_all(model, sizes)
    # Each part's pieces are freed as soon as they are merged.
    whole = [merged([pieces.pop(0) for pieces, _ in results]) for _ in holders.parts]
    timeline = model.schema.timeline
    assert timeline
    if timeline.known:
        timeline = replace(
            timeline, known=joined_series([known for _, known in results if known], model.schema)
        )
    changed: dict[str, Any] = dict(zip(_HOLDERS, holders.replaced_by(whole), strict=True))
    return replace(model, schema=replace(model.schema, timeline=timeline), **changed)


def _with_estimate_for_all(model: Model, sizes: list[tuple[bool, ErrorSizes]]) -> Model:
    """Return the model with its estimate scaled from the sample's series to all, by their expected errors.

    An error in the target's units depends much on the few largest series, which a sample may lack. `sizes` has
    the error sizes of each group of chunks, with whether it was in the sample.
    """
    power = _POWERS.get(model.loss_name)
    if power is None:
        return model

    def mean(chosen: list[ErrorSizes]) -> float:
        logs = np.concatenate([each.table[:-1, LOG_SIZE] for each in chosen]).astype(float)
        return float(np.mean(np.exp(power * logs)) ** (1 / power))

    factor = mean([each for _, each in sizes]) / mean([each for is_sampled, each in sizes if is_sampled])
    scaled: dict[str, Any] = {
        name: factor * getattr(model, name)
        for name in ("estimated_loss", "estimated_loss_error", "constant_loss")
    }
    return replace(model, **scaled)


def _of_chunks(
    model: Model, parts: list[Any], chunks: PanelChunks, group: list[int]
) -> tuple[list[Any], KnownSeries | None] | None:
    """Return the parts with the history of some chunks, and their series. None means no usable row."""
    schema, timeline = model.schema, model.schema.timeline
    assert timeline
    examples = chunks.rows_of(group)
    examples, _ = without_stray_times(examples, warns=group[0] not in chunks.sampled)
    kept = examples.usable(model.target)
    if not kept.any():
        return None
    data = examples.encoded(schema, model.target, kept)
    of_nodes = {id(part) for part in parts_within(model.fitted)}
    with np.errstate(all="ignore"):
        renewed = [part.with_history(data.per_exposure if id(part) in of_nodes else data) for part in parts]
    if timeline.known is None:
        return renewed, None
    keys = examples.frame[list(timeline.known.key_names)][kept]
    return renewed, known_series(schema, timeline, keys, data.values, timeline.known.names)
