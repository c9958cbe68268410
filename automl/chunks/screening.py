"""Identifiers and copies in a table on disk, of which only a block of rows is in memory at a time."""

import shutil
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from automl.chunks.shards import Shards, write_shards
from automl.notes import warn
from automl.validation.copies import merged_groups, warn_of_copies
from automl.validation.table_checks import TableChecks, without
from game.chunks import BUCKETS, buckets_of

_BLOCK_CELLS, _PROBE_ROWS, _PROBE_CELLS = 2_000_000, 3000, 100_000
_SORT_KEYS = 6
_PASSES = 3
"""Grouping a row's copies takes up to this many times as long as reading it did, beside the check itself."""


def screened_shards(
    shards: Shards, rows: int, checks: TableChecks, seed: int, reading_seconds: float, until: float
) -> tuple[Shards, int, list[str]]:
    """Return the shards with each row's copies in its bucket, their number of rows, and the identifiers.

    If the copies of all rows cannot be grouped by `until`, only a sample of them is kept.
    """
    width = max(1, len(shards.schema.columns))
    block, probe = max(1000, _BLOCK_CELLS // width), min(_PROBE_ROWS, max(1000, _PROBE_CELLS // width))
    if not len(sample := shards.between(range(BUCKETS)[: BUCKETS * probe // rows])):
        return shards, rows, []
    names = checks.identifiers(shards.schema, sample, rows)
    shards = replace(shards, schema=without(shards.schema, sample, names)[0])
    # Sorting brings copies together, unless it begins with the column in which they differ.
    keys = [field.name for field in shards.schema.fields if field.kind != "date"]
    for order in [keys[:_SORT_KEYS], keys[::-1][:_SORT_KEYS]][: 1 + (rows > probe)]:
        first, start = shards.first(order, probe, rows), time.monotonic()
        if len(first) and checks.findings(shards.schema, first, rows)[1] is not None:
            now = time.monotonic()
            seconds = _PASSES * reading_seconds + (now - start) * rows / len(first)
            share = float(np.clip((until - now) / seconds, min(1, _PROBE_ROWS / rows), 1))
            blocks = _blocks(shards.frames(share, order), block)
            groups = _copies(shards, blocks, rows, checks, now + 0.75 * (until - now))
            if len(groups) < rows:
                warn(f"Only {len(groups):,} of {rows:,} rows could be checked in time; give more for all.")
            shards = _partitioned_again(shards, share, groups, seed)
            sample = shards.between(range(BUCKETS)[: BUCKETS * probe // len(groups)])
            repeated = checks.findings(shards.schema, sample, rows)[0] if len(sample) else []
            shards = replace(shards, schema=without(shards.schema, sample, repeated)[0])
            return shards, len(groups), names + repeated
    return shards, rows, names


def _copies(
    shards: Shards, blocks: Iterator[pd.DataFrame], rows: int, checks: TableChecks, until: float
) -> pd.Series:
    """Return the group of each row that is reached in time, by its place in the table."""
    places, firsts, families = [], [], []
    for frame in blocks:
        data, own = shards.encoded(frame)
        originals = checks.findings(shards.schema, data, rows)[1] if len(data) else None
        places.append(own)
        firsts.append(own if originals is None else own[originals])
        families += [] if data.groups is None else [data.groups]
        if time.monotonic() > until:
            break
    in_order = np.argsort(all_places := np.concatenate(places))
    originals = np.searchsorted(all_places[in_order], np.concatenate(firsts)[in_order])
    warn_of_copies(originals)
    groups = merged_groups(np.concatenate(families)[in_order] if families else None, originals)
    return pd.Series(groups, all_places[in_order])


def _blocks(frames: Iterator[pd.DataFrame], rows: int) -> Iterator[pd.DataFrame]:
    """Yield the frames joined into blocks of at least so many rows. A short last frame joins the last block."""
    waiting: list[pd.DataFrame] = []
    for frame in frames:
        if sum(map(len, waiting)) >= rows and len(frame) >= len(waiting[-1]):
            yield pd.concat(waiting, ignore_index=True)
            waiting = []
        waiting.append(frame)
    yield pd.concat(waiting, ignore_index=True)


def _partitioned_again(shards: Shards, share: float, groups: pd.Series, seed: int) -> Shards:
    def regrouped(frame: pd.DataFrame) -> pd.DataFrame:
        found = groups.index.get_indexer(pd.Index(frame["place"]))
        family = groups.to_numpy()[found]
        return frame.assign(family=family, bucket=buckets_of(family, seed))[found >= 0]

    write_shards(map(regrouped, shards.frames(share)), folder := shards.folder / "grouped")
    for shard in list(shards.folder.glob("shard=*")):
        shutil.rmtree(shard)
    return replace(shards, folder=folder)
