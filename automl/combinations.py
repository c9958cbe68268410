"""What cannot be combined. Every pair that is not listed here has to work, and is tested.

A trait is a fact about a fit: an option that it uses, the kind of its target, or what is done with its model.
Each step that learns new traits calls `refuse_conflicts`, so a fit is refused before any model is trained.
"""

from collections.abc import Iterable
from enum import Enum, auto
from numbers import Integral

from automl.settings import Settings
from game.errors import InputError


class Trait(Enum):
    NUMERIC_TARGET = auto()
    CLASSES = auto()
    OVER_TWO_CLASSES = auto()
    CONDENSED_MATRIX = auto()
    """The table is a wide sparse matrix, which a search has condensed."""

    ONE_TEMPLATE = auto()
    """One template is fitted on all rows, so that none is held out."""
    CHUNKS = auto()
    HARD_VOTE = auto()
    """The chunks' models vote on a class. Without chunks, `vote` has no effect."""
    COSTS = auto()
    MONOTONE = auto()
    QUANTILES = auto()
    SERIES = auto()
    CV = auto()
    SPLITTER = auto()
    VALIDATION_DATA = auto()
    THRESHOLD_METRIC = auto()
    """The metric tunes a threshold of its own, as `f1` does."""

    EXPORT = auto()
    SERVE = auto()


CONFLICTS: dict[tuple[Trait, Trait], str] = {
    (Trait.COSTS, Trait.NUMERIC_TARGET): (
        "costs need classes, but this is regression; leave them out, or give quantiles."
    ),
    (Trait.COSTS, Trait.THRESHOLD_METRIC): "Both costs and the metric would set the decision; keep one.",
    (Trait.COSTS, Trait.HARD_VOTE): (
        "costs need probabilities, which a hard vote of chunks does not give; leave out vote (--vote)."
    ),
    (Trait.MONOTONE, Trait.OVER_TWO_CLASSES): (
        "monotone needs a number or two classes, but the target has more classes; leave it out."
    ),
    (Trait.QUANTILES, Trait.CLASSES): "quantiles need a numeric target, but this has classes; leave them out.",
    (Trait.QUANTILES, Trait.ONE_TEMPLATE): "quantiles need held-out rows; use an AutoML estimator.",
    (Trait.VALIDATION_DATA, Trait.ONE_TEMPLATE): (
        "One template on all rows has no use for validation_data; use an AutoML estimator."
    ),
    (Trait.VALIDATION_DATA, Trait.CV): (
        "Both cv (--folds) and validation data (--validation) are given; keep one."
    ),
    (Trait.CHUNKS, Trait.SPLITTER): (
        "A splitter cannot divide a table that is fitted in chunks; give cv a number."
    ),
    (Trait.CHUNKS, Trait.SERIES): (
        "A table that is fitted in chunks cannot have series or a horizon; give chunks=1, or fewer rows."
    ),
    (Trait.CONDENSED_MATRIX, Trait.EXPORT): (
        "A model of a wide sparse matrix cannot be exported; fit with exportable=True (--exportable)."
    ),
    (Trait.CONDENSED_MATRIX, Trait.SERVE): (
        "A model of a wide sparse matrix has no columns to send; call it from Python."
    ),
}
"""For each pair that is refused, the one sentence that the user is told."""


def traits_of(settings: Settings) -> set[Trait]:
    """Return the traits that follow from the settings alone."""
    holds = {
        Trait.COSTS: bool(settings.costs),
        Trait.MONOTONE: bool(settings.monotone),
        Trait.QUANTILES: bool(settings.quantiles),
        Trait.SERIES: bool(settings.series or settings.horizon),
        Trait.CV: settings.cv is not None,
        Trait.SPLITTER: not isinstance(settings.cv, Integral | None),
    }
    return {trait for trait, is_so in holds.items() if is_so}


def refuse_conflicts(traits: Iterable[Trait]) -> None:
    present = set(traits)
    for pair, sentence in CONFLICTS.items():
        if present.issuperset(pair):
            raise InputError(sentence)
