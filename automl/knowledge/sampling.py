"""Drawing a random sample of a table for the knowledge base, and preparing it as a search would."""

import hashlib
import warnings
from dataclasses import dataclass, replace

import numpy as np

from automl.knowledge.index import ListedTable
from automl.tables.inputs import FitInputs
from automl.tables.target_inference import target_for
from automl.validation.folds import SplitTable
from automl.validation.table_checks import checked_table
from automl.validation.text_scores import with_text_scores
from evolution.portfolio import core_cost
from game.context import derived_seed
from game.dataset import Dataset
from game.errors import InputError
from game.shape import MANY_LEVELS

LEAST_ROWS = 30
_TEXT_SECONDS = 10.0


@dataclass(frozen=True)
class Caps:
    """The range from which the maximum number of rows in a table's sample is drawn.

    The draw is seeded by the table's name. Sample sizes then vary independently of where the tables come from,
    so that the knowledge base can learn the effect of size.
    """

    least: int
    most: int
    skew: float
    """An exponent that skews the random sample size: the higher it is, the rarer large samples are."""
    core_seconds: float
    """A time limit in seconds: a sample is halved until one learner of each main kind would fit within it."""
    with_many_levels: int = 0
    """The least sample size, in rows, for a table with a high-cardinality categorical column.

    Pairs of levels repeat only among many rows.
    """


FOR_TUNING = Caps(least=500, most=20_000, skew=1.5, core_seconds=8.0)
FOR_THE_POOL = Caps(least=6000, most=24_000, skew=1.3, core_seconds=16.0, with_many_levels=40_000)


def digest_of(table: ListedTable, caps: Caps) -> str:
    """Return the cache key of a table's sample: a hash of its bytes and of how it is read and sampled."""
    digest = hashlib.sha256(repr((table.name, table.target, table.task, caps)).encode())
    digest.update(repr((table.time_column, table.group_column, table.dropped)).encode())
    for path in sorted(table.path.rglob("*")) if table.path.is_dir() else [table.path]:
        digest.update(path.read_bytes() if path.is_file() else b"")
    return digest.hexdigest()


def capped_sample(table: ListedTable, caps: Caps = FOR_TUNING) -> Dataset:
    """Return a random sample of the table, of a size drawn from `caps`, prepared as for a search."""
    given = FitInputs(table.path, target=table.target, groups=table.group_column, time_column=table.time_column)
    examples = given.whole()
    examples = replace(examples, frame=examples.frame.drop(columns=list(table.dropped), errors="ignore"))
    rng = np.random.default_rng(derived_seed(table.name))
    with warnings.catch_warnings(action="ignore"):
        whole = examples.prepared(target_for(table.task))
        if len(whole.data) < LEAST_ROWS:
            raise InputError(
                f"{table.path} has under {LEAST_ROWS} rows with a target; leave it out of the index."
            )
        cap = min(len(whole.data), round(caps.least * (caps.most / caps.least) ** rng.random() ** caps.skew))
        while cap >= 1000 and core_cost(replace(whole.data.shape, rows=cap)) > caps.core_seconds:
            cap //= 2
        if whole.data.shape.most_levels > MANY_LEVELS:
            cap = max(cap, min(len(whole.data), caps.with_many_levels))
        rows = np.flatnonzero(whole.kept)[np.sort(whole.data.subsample(cap, rng))]
        parts = {name: getattr(examples, name) for name in ("frame", "answers", "groups", "times")}
        sample = replace(examples, **{name: own.iloc[rows] for name, own in parts.items() if own is not None})
        prepared, _ = checked_table(sample, sample.prepared(lambda answers: whole.target), None)
        return with_text_scores(SplitTable(prepared), sample, None, _TEXT_SECONDS).prepared.data
