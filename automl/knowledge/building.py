"""Building a knowledge base for meta-learning from a folder of tables."""

import warnings
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

import joblib

from automl.knowledge.cache import Cache
from automl.knowledge.index import ListedTable, listed_tables
from automl.knowledge.measuring import experience_of
from automl.knowledge.panels import panel_experience_of
from game.errors import InputError, advice
from metafeatures.experience import Experience
from metafeatures.knowledge import Knowledge
from metafeatures.panels import FORECAST_POOL, PanelExperience
from metafeatures.pool import POOL


def corpus_tables(folder: Path, skipped: Collection[str] = ()) -> list[ListedTable]:
    """Return the tables to learn from: those with the role "corpus" in index.csv, less `skipped`."""
    listed = {table.name: table for table in listed_tables(folder)}
    if unknown := [name for name in skipped if name not in listed]:
        raise InputError(f"{folder / 'index.csv'} lists no table {unknown[0]!r}; {advice(unknown[0], listed)}")
    tables = [table for name, table in listed.items() if table.role == "corpus" and name not in skipped]
    if not tables:
        raise InputError(f"{folder / 'index.csv'} lists no table to learn from; add one with the role corpus.")
    if absent := [table for table in tables if not table.path.exists()]:
        raise InputError(
            f"{absent[0].path} does not exist, nor a .csv of that name; add it, or mend index.csv."
        )
    return tables


def learn(
    tables: list[ListedTable],
    base: Knowledge | None,
    trials: int,
    cache: Path,
    cores: int,
    tell: Callable[[Experience | PanelExperience], None],
) -> Knowledge:
    """Measure the tables in parallel, and return a knowledge base of them and of the tables in `base`.

    A new table replaces a table of the same name in `base`. `tell` is called with each table's results.
    """
    if base is None and all(table.is_panel for table in tables):
        raise InputError("Panels of series alone make no knowledge file; add --extend, or some other tables.")
    cache.mkdir(parents=True, exist_ok=True)
    pool = base.pool if base else POOL
    known = {table.name: table for table in base.tables} if base else {}
    panels = {panel.name: panel for panel in base.panels} if base else {}
    # Panels that stay were measured on the base's pool, and the new ones have to match them.
    keeps_panels = bool(panels.keys() - {table.name for table in tables if table.is_panel})
    forecast_pool = base.forecast_pool if base and keeps_panels else FORECAST_POOL
    jobs = (
        joblib.delayed(_experience)(table, forecast_pool if table.is_panel else pool, trials, Cache(cache))
        for table in tables
    )
    with warnings.catch_warnings():
        # joblib replaces a worker that has grown between two jobs, which loses nothing.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
        for experience in joblib.Parallel(cores, return_as="generator", batch_size=1)(jobs):
            if isinstance(experience, PanelExperience):
                panels[experience.name] = experience
            else:
                known[experience.name] = experience
            tell(experience)
    if base is None or not all(table.is_panel for table in tables):
        base = Knowledge.learned(list(known.values()), pool)
    return replace(base, panels=tuple(panels.values()), forecast_pool=forecast_pool if panels else ())


def _experience(
    table: ListedTable, pool: tuple[str, ...], trials: int, cache: Cache
) -> Experience | PanelExperience:
    try:
        if table.is_panel:
            return panel_experience_of(table, pool, cache)
        return experience_of(table, pool, trials, cache)
    except InputError as error:
        raise InputError(f"In the table {table.name!r}: {error}") from None
