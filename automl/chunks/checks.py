"""Finding identifier columns and duplicate rows in a table on disk, one block of rows at a time."""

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

_BLOCK_CELLS = 2_000_000
"""The approximate size, in cells, of a block of rows that is searched for duplicates at once."""
_PROBE_ROWS = 3000
"""The most rows in the sample that decides whether a table has identifier columns or duplicate rows."""
_PROBE_CELLS = 100_000
"""The sample that is checked for identifiers and duplicates is cut to this many cells, or to 1,000 rows."""
_SORT_KEYS = 6
_PASSES = 3
"""The estimated time for sorting and rewriting a table to group its duplicates, as a multiple of reading it."""


def checked_shards(
    shards: Shards, rows: int, checks: TableChecks, seed: int, reading_seconds: float, until: float
) -> tuple[Shards, int, list[str]]:
    """Drop identifier columns from an on-disk table, and move duplicate rows into the same hash bucket.

    Returns the new shards, their number of rows, and the names of the identifier columns. If not all rows can
    be checked for duplicates by the clock reading `until`, only a sample of the rows is kept.
    """
    width = max(1, len(shards.schema.columns))
    block = max(1000, _BLOCK_CELLS // width)
    probe = min(_PROBE_ROWS, max(1000, _PROBE_CELLS // width))
    sample = shards.between(range(BUCKETS)[: BUCKETS * probe // rows])
    if not len(sample):
        return shards, rows, []
    names = checks.identifiers(shards.schema, sample, rows)
    shards = replace(shards, schema=without(shards.schema, sample, names)[0])
    # Sorting brings copies together, unless it begins with the column in which they differ.
    keys = [field.name for field in shards.schema.fields if field.kind != "date"]
    orders = [keys[:_SORT_KEYS]]
    if rows > probe:
        orders.append(keys[::-1][:_SORT_KEYS])
    for order in orders:
        first = shards.first(order, probe, rows)
        start = time.monotonic()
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
    """Return a group number for each row checked by `until`, such that duplicate rows share a group.

    The result is indexed by the rows' positions in the table. Groups that the user gave are merged in.
    """
    places, firsts, families = [], [], []
    for frame in blocks:
        data, own = shards.encoded(frame)
        originals = checks.findings(shards.schema, data, rows)[1] if len(data) else None
        places.append(own)
        firsts.append(own if originals is None else own[originals])
        if data.groups is not None:
            families.append(data.groups)
        if time.monotonic() > until:
            break
    all_places = np.concatenate(places)
    in_order = np.argsort(all_places)
    originals = np.searchsorted(all_places[in_order], np.concatenate(firsts)[in_order])
    warn_of_copies(originals)
    groups = merged_groups(np.concatenate(families)[in_order] if families else None, originals)
    return pd.Series(groups, all_places[in_order])


def _blocks(frames: Iterator[pd.DataFrame], rows: int) -> Iterator[pd.DataFrame]:
    """Concatenate the frames into blocks of at least `rows` rows, and yield them.

    A short last frame is joined to the block before it.
    """
    waiting: list[pd.DataFrame] = []
    for frame in frames:
        if sum(map(len, waiting)) >= rows and len(frame) >= len(waiting[-1]):
            yield pd.concat(waiting, ignore_index=True)
            waiting = []
        waiting.append(frame)
    yield pd.concat(waiting, ignore_index=True)


def _partitioned_again(shards: Shards, share: float, groups: pd.Series, seed: int) -> Shards:
    """Rewrite the shards with buckets hashed from `groups`, and drop the rows that have no group there."""

    def regrouped(frame: pd.DataFrame) -> pd.DataFrame:
        found = groups.index.get_indexer(pd.Index(frame["place"]))
        family = groups.to_numpy()[found]
        return frame.assign(family=family, bucket=buckets_of(family, seed))[found >= 0]

    folder = shards.folder / "grouped"
    write_shards(map(regrouped, shards.frames(share)), folder, shards.threads)
    for shard in list(shards.folder.glob("shard=*")):
        shutil.rmtree(shard)
    return replace(shards, folder=folder)
