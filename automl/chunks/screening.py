"""Identifiers and copies in a table on disk, of which only a block of rows is in memory at a time."""

import shutil
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from automl.chunks.shards import Shards, write_shards
from automl.validation.copies import merged_groups, warn_of_copies
from automl.validation.screening import Screen, without
from game.chunks import BUCKETS, buckets_of

_BLOCK_CELLS, _PROBE_ROWS = 2_000_000, 10_000
_SORT_KEYS = 6


def screened_shards(shards: Shards, rows: int, screen: Screen, seed: int) -> tuple[Shards, list[str]]:
    """Return the shards with each row's copies in its bucket and no identifiers, and the names of those."""
    block = max(1000, _BLOCK_CELLS // max(1, len(shards.schema.columns)))
    probe = min(block, _PROBE_ROWS)
    buckets = range(BUCKETS)[: BUCKETS * probe // rows]
    if not len(sample := shards.between(buckets)):
        return shards, []
    names = screen.identifiers(shards.schema, sample, rows)
    shards = replace(shards, schema=without(shards.schema, sample, names)[0])
    # Sorting brings copies together, unless it begins with the column in which they differ.
    keys = [field.name for field in shards.schema.fields if field.kind != "date"]
    for order in [keys[:_SORT_KEYS], keys[::-1][:_SORT_KEYS]][: 1 + (rows > probe)]:
        first = shards.first(order, probe, rows)
        if len(first) and screen.findings(shards.schema, first, rows)[1] is not None:
            shards = _partitioned_again(shards, _copies(shards, order, block, rows, screen), seed)
            sample = shards.between(buckets)
            repeated = screen.findings(shards.schema, sample, rows)[0] if len(sample) else []
            return replace(shards, schema=without(shards.schema, sample, repeated)[0]), names + repeated
    return shards, names


def _copies(shards: Shards, order: list[str], block: int, rows: int, screen: Screen) -> pd.Series:
    """Return the group of each row, by its place in the table."""
    places, firsts, families = [], [], []
    for frame in _blocks(shards.frames(order=order), block):
        data, own = shards.encoded(frame)
        originals = screen.findings(shards.schema, data, rows)[1] if len(data) else None
        places.append(own)
        firsts.append(own if originals is None else own[originals])
        families += [] if data.groups is None else [data.groups]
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


def _partitioned_again(shards: Shards, groups: pd.Series, seed: int) -> Shards:
    def regrouped(frame: pd.DataFrame) -> pd.DataFrame:
        family = groups.reindex(frame["place"], fill_value=-1).to_numpy()
        return frame.assign(family=family, bucket=buckets_of(family, seed))

    write_shards(map(regrouped, shards.frames()), folder := shards.folder / "grouped")
    for shard in list(shards.folder.glob("shard=*")):
        shutil.rmtree(shard)
    return replace(shards, folder=folder)
