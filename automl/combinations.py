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
    """A fact about a fit that may conflict with another: an option, a kind of target, or a use of the model."""

    NUMERIC_TARGET = auto()
    CLASSES = auto()
    OVER_TWO_CLASSES = auto()
    NO_SERIES = auto()
    """The target is numeric, but the task is not to forecast it along a time column."""
    CONDENSED_MATRIX = auto()
    """The table is a wide sparse matrix, which was reduced to fewer dense columns for the search."""

    ONE_TEMPLATE = auto()
    """A single template is fitted on all rows without a search, so there are no held-out rows."""
    CHUNKS = auto()
    HARD_VOTE = auto()
    """The table is fitted in chunks, and the chunks' models predict a class by majority vote."""
    COSTS = auto()
    EXPOSURE = auto()
    MONOTONE = auto()
    QUANTILES = auto()
    MASE = auto()
    SERIES = auto()
    FORECAST = auto()
    """The model forecasts numbers from its series' history."""
    CV = auto()
    SPLITTER = auto()
    VALIDATION_DATA = auto()
    RELATED = auto()
    """The table's rows get aggregates of related tables."""
    FORMULA = auto()
    """The model is one formula."""
    FORMULA_SEARCH = auto()
    SCORECARD = auto()
    TEMPLATE = auto()
    """The user says which templates to fit or to search, by `template` or by `nodes`."""
    ASKS_FOR_FORECAST = auto()
    """The user names series, or a horizon that is no label window of related tables."""
    THRESHOLD_METRIC = auto()
    """The metric needs a tuned decision threshold, as `f1` does."""

    EXPORT = auto()
    SERVE = auto()
    DISTILL = auto()


CONFLICTS: dict[tuple[Trait, Trait], str] = {
    (Trait.COSTS, Trait.NUMERIC_TARGET): (
        "costs need classes, but this is regression; leave them out, or give quantiles."
    ),
    (Trait.COSTS, Trait.THRESHOLD_METRIC): "Both costs and the metric would set the decision; keep one.",
    (Trait.COSTS, Trait.HARD_VOTE): (
        "costs need probabilities, which a hard vote of chunks does not give; leave out vote (--vote)."
    ),
    (Trait.MASE, Trait.NO_SERIES): (
        "mase divides by the error of each series' naive forecast, but this table has no series; "
        "give time_column (--time-column), or choose mae."
    ),
    (Trait.EXPOSURE, Trait.CLASSES): (
        "exposure needs a count or an amount, but the target has classes; leave it out, or use regression."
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
        "In chunks, series and a horizon need a numeric target, and a search or a forecaster such as "
        "Windows{GBM} as the template; give those, or chunks=1."
    ),
    (Trait.CHUNKS, Trait.RELATED): (
        "Examples of related tables are not fitted in chunks; leave out chunks (--chunks). The tables need not "
        "fit in memory, and too many examples are sampled."
    ),
    (Trait.FORECAST, Trait.DISTILL): (
        "A forecast of series cannot be distilled, since a student would learn only their past; "
        "for a small model, fit with a template such as Smoothing (--template)."
    ),
    (Trait.FORMULA_SEARCH, Trait.TEMPLATE): (
        "The search for a formula has no use for a template or for nodes; leave them out, or leave out the "
        "search to fit a template such as Formula(1 + 2 * a)."
    ),
    (Trait.SCORECARD, Trait.NUMERIC_TARGET): (
        'A scorecard needs two classes, but this is regression; give search="formula" (--search formula).'
    ),
    (Trait.SCORECARD, Trait.OVER_TWO_CLASSES): (
        'A scorecard needs two classes, but there are more; give search="formula" (--search formula).'
    ),
    (Trait.FORMULA, Trait.QUANTILES): (
        "A formula gives one number, and no quantiles; leave them out, and use predict_interval (--interval)."
    ),
    (Trait.FORMULA, Trait.ASKS_FOR_FORECAST): (
        "A formula reads one row, not its series' past; leave out series and horizon (--series, --horizon). "
        "A time column alone has it judged on later rows."
    ),
    (Trait.FORMULA, Trait.MASE): "mase is for forecasts of series, which a formula does not make; choose mae.",
    (Trait.FORMULA, Trait.HARD_VOTE): "One formula has no chunks that could vote; leave out vote (--vote).",
    (Trait.CONDENSED_MATRIX, Trait.EXPORT): (
        "A model of a wide sparse matrix cannot be exported; fit with exportable=True (--exportable)."
    ),
    (Trait.CONDENSED_MATRIX, Trait.SERVE): (
        "A model of a wide sparse matrix has no columns to send; call it from Python."
    ),
}
"""The error message for each pair of traits that cannot be combined in one fit."""


def traits_of(settings: Settings) -> set[Trait]:
    """Return the facts about a fit, such as the use of costs, that its settings alone determine."""
    holds = {
        Trait.COSTS: bool(settings.costs),
        Trait.EXPOSURE: settings.exposure is not None,
        Trait.MONOTONE: bool(settings.monotone),
        Trait.QUANTILES: bool(settings.quantiles),
        Trait.MASE: settings.metric == "mase",
        Trait.SERIES: bool(settings.series or settings.horizon),
        Trait.FORMULA_SEARCH: settings.searches_formula,
        Trait.SCORECARD: settings.search == "scorecard",
        Trait.TEMPLATE: bool(settings.template or settings.nodes),
        Trait.CV: settings.cv is not None,
        Trait.SPLITTER: not isinstance(settings.cv, Integral | None),
    }
    return {trait for trait, is_so in holds.items() if is_so}


def refuse_conflicts(traits: Iterable[Trait]) -> None:
    """Raise an InputError if the traits include a pair that is listed in `CONFLICTS`."""
    present = set(traits)
    for pair, sentence in CONFLICTS.items():
        if present.issuperset(pair):
            raise InputError(sentence)
