"""Identifiers and copies in a table on disk, of which only a block of rows is in memory at a time."""

import shutil
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from automl.chunks.piles import Piles, write_piles
from automl.validation.copies import merged_groups, warn_of_copies
from automl.validation.screening import Screen, without
from game.chunks import LOTS, lots_of

_BLOCK_CELLS, _PROBE_ROWS = 2_000_000, 10_000
_SORT_KEYS = 6


def screened_piles(piles: Piles, rows: int, screen: Screen, seed: int) -> tuple[Piles, list[str]]:
    """Return the piles with each row's copies in its lot and without identifiers, and the names of those."""
    block = max(1000, _BLOCK_CELLS // max(1, len(piles.schema.columns)))
    probe = min(block, _PROBE_ROWS)
    lots = range(LOTS)[: LOTS * probe // rows]
    if not len(sample := piles.between(lots)):
        return piles, []
    names = screen.identifiers(piles.schema, sample, rows)
    piles = replace(piles, schema=without(piles.schema, sample, names)[0])
    # Sorting brings copies together, unless it begins with the column in which they differ.
    keys = [field.name for field in piles.schema.fields if field.kind != "date"]
    for order in [keys[:_SORT_KEYS], keys[::-1][:_SORT_KEYS]][: 1 + (rows > probe)]:
        first = piles.first(order, probe, rows)
        if len(first) and screen.findings(piles.schema, first, rows)[1] is not None:
            piles = _dealt_again(piles, _copies(piles, order, block, rows, screen), seed)
            sample = piles.between(lots)
            repeated = screen.findings(piles.schema, sample, rows)[0] if len(sample) else []
            return replace(piles, schema=without(piles.schema, sample, repeated)[0]), names + repeated
    return piles, names


def _copies(piles: Piles, order: list[str], block: int, rows: int, screen: Screen) -> pd.Series:
    """Return the group of each row, by its place in the table."""
    places, firsts, families = [], [], []
    for frame in _blocks(piles.frames(order=order), block):
        data, own = piles.encoded(frame)
        originals = screen.findings(piles.schema, data, rows)[1] if len(data) else None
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


def _dealt_again(piles: Piles, groups: pd.Series, seed: int) -> Piles:
    def regrouped(frame: pd.DataFrame) -> pd.DataFrame:
        family = groups.reindex(frame["place"], fill_value=-1).to_numpy()
        return frame.assign(family=family, lot=lots_of(family, seed))

    write_piles(map(regrouped, piles.frames()), folder := piles.folder / "grouped")
    for pile in list(piles.folder.glob("pile=*")):
        shutil.rmtree(pile)
    return replace(piles, folder=folder)
