"""The table kinds, options and actions that are combined. To add one, declare it here."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from automl.combinations import Trait
from benchmarks.combinations import actions, answers, estimates, promises, tables
from benchmarks.combinations.subject import Subject
from benchmarks.combinations.tables import DIRECTED, HORIZON_DAYS, LABELS, POSITIVE, SERIES, TIME, Step, Table

NUMBERS = "a numeric target"
CLASSES = "classes"
TASKS = {NUMBERS: Trait.NUMERIC_TARGET, CLASSES: Trait.CLASSES}


@dataclass(frozen=True, kw_only=True)
class Factor:
    """One thing that a test case can include: a kind of table, an estimator option or an action."""

    step: Step | None = None
    """A function that adds this factor's columns and effects to the generated table."""
    arguments: Callable[[Table], dict[str, Any]] | None = None
    """A function from the training table to the estimator arguments that this factor sets."""
    promise: Callable[[Subject], None] | None = None
    """An exact check of this factor's documented behaviour, which every model of the case has to pass."""
    measurement: Callable[[Subject], dict[str, estimates.Miss]] | None = None
    """A statistical check of this factor's documented behaviour, which returns shortfalls in standard errors.
    """
    traits: tuple[Trait, ...] = ()
    """The traits under which `automl.combinations` lists this factor.

    Only conflicts listed there may be refused.
    """
    needs: tuple[str, ...] = ()
    excludes: tuple[str, ...] = ()
    """The factors or tasks that cannot be combined with this one at all.

    For example, a matrix cannot hold text.
    """
    masks: bool = False
    """Whether this factor could hide faults of other factors. If so, their pairs are also tried without it."""
    rows: int | None = None
    """The number of distinct training rows that this factor needs, or None for the usual number."""
    held_out_share: float = 1.0
    is_paired: bool = True
    """Whether this factor is tried with every other.

    One that is too slow appears only in `design.EXTRA_CASES`.
    """


@dataclass(frozen=True, kw_only=True)
class Action(Factor):
    perform: Callable[[Subject], Subject]
    stage: int = 2
    """When the action runs: 0 in place of the fit, 1 right after the fit, and 2 later in any order."""
    makes_model: bool = False
    """Whether the action produces a new model, which is checked in turn and passed to later actions."""


_NOT_IN_A_MATRIX = ("categories", "crossed keys", "text", "dates")

KINDS = {
    "numbers": Factor(step=tables.numbers),
    "categories": Factor(step=tables.categories),
    "crossed keys": Factor(step=tables.crossed_keys, rows=2400),
    "text": Factor(step=tables.text),
    "dates": Factor(step=tables.dates),
    "series": Factor(
        step=tables.series,
        arguments=lambda table: {"series": [table.name(SERIES)], "horizon": HORIZON_DAYS},
        traits=(Trait.SERIES, Trait.ASKS_FOR_FORECAST),
        needs=("time",),
    ),
    "sparse": Factor(step=tables.sparse_matrix, excludes=_NOT_IN_A_MATRIX),
    "wide sparse": Factor(
        step=tables.wide_sparse_matrix,
        traits=(Trait.CONDENSED_MATRIX,),
        # With these options a matrix is not condensed but read column by column, which "sparse" covers.
        excludes=(*_NOT_IN_A_MATRIX, "sparse", "time", "monotone", "chunks", "template", "formula"),
    ),
    "copies": Factor(step=tables.copies),
    "almost perfect": Factor(step=tables.almost_perfect, masks=True),
    "three classes": Factor(step=tables.three_classes, traits=(Trait.OVER_TWO_CLASSES,), excludes=(NUMBERS,)),
    "noise": Factor(
        step=tables.pure_noise,
        arguments=lambda table: {"metric": "roc_auc", "max_trials": 120, "cv": None},
        rows=120,
        is_paired=False,
    ),
}

OPTIONS = {
    "weights": Factor(step=tables.weights, measurement=estimates.weight_misses),
    "groups": Factor(step=tables.groups),
    "time": Factor(
        step=tables.time_order, arguments=lambda table: {"time_column": table.key(TIME)}, masks=True
    ),
    # It comes before "mase", whose metric then holds.
    "exposure": Factor(
        step=tables.exposure,
        arguments=lambda table: {
            "exposure": table.key(tables.EXPOSURE),
            "metric": "tweedie",
            "tweedie_power": 1.3,
        },
        promise=promises.check_exposure,
        traits=(Trait.EXPOSURE,),
        excludes=("wide sparse",),  # With an exposure, a matrix is not condensed.
    ),
    "mase": Factor(
        arguments=lambda table: {"metric": "mase"},
        traits=(Trait.MASE,),
        needs=("series", "time"),
        excludes=(CLASSES,),
    ),
    "related": Factor(
        step=tables.related, traits=(Trait.RELATED,), excludes=("sparse", "wide sparse"), held_out_share=0.25
    ),
    "monotone": Factor(
        arguments=lambda table: {"monotone": {table.key(DIRECTED): 1}},
        promise=promises.check_monotone,
        traits=(Trait.MONOTONE,),
    ),
    "costs": Factor(
        arguments=lambda table: {"costs": {(POSITIVE, LABELS[0]): 3.0}},
        promise=promises.check_costs,
        traits=(Trait.COSTS,),
    ),
    "quantiles": Factor(
        arguments=lambda table: {"quantiles": [0.9, 0.2]},
        promise=promises.check_quantiles,
        traits=(Trait.QUANTILES,),
    ),
    "chunks": Factor(
        arguments=lambda table: {"chunks": 3}, traits=(Trait.CHUNKS,), rows=900, held_out_share=0.1
    ),
    "vote": Factor(arguments=lambda table: {"vote": "hard"}, traits=(Trait.HARD_VOTE,), needs=("chunks",)),
    "latency limit": Factor(arguments=lambda table: {"max_latency_us": 200}),
    "for SQL": Factor(
        arguments=lambda table: {"exportable": "sql"}, promise=answers.check_sql, excludes=("wide sparse",)
    ),
    "template": Factor(
        arguments=lambda table: {"template": "GBM(leaves=6, rate=0.15, rounds=60)"},
        traits=(Trait.TEMPLATE,),
        masks=True,
    ),
    "formula": Factor(
        arguments=lambda table: {"search": "formula", "max_size": 25},
        promise=promises.check_formula,
        traits=(Trait.FORMULA, Trait.FORMULA_SEARCH),
        masks=True,
    ),
    "scorecard": Factor(
        arguments=lambda table: {"search": "scorecard", "max_size": 25},
        promise=promises.check_formula,
        traits=(Trait.FORMULA, Trait.FORMULA_SEARCH, Trait.SCORECARD),
        excludes=("formula", "wide sparse"),
        masks=True,
    ),
}

ACTIONS = {
    "interruption": Action(perform=actions.interrupted_fit, stage=0, makes_model=True, masks=True),
    "resume": Action(perform=actions.resume, stage=1, makes_model=True),
    "save and load": Action(perform=actions.save_and_load, makes_model=True),
    "refit": Action(perform=actions.refit, makes_model=True),
    "distill": Action(perform=actions.distill, makes_model=True, traits=(Trait.DISTILL,)),
    "export": Action(perform=actions.export, traits=(Trait.EXPORT,)),
    "serve": Action(perform=actions.serve, traits=(Trait.SERVE,)),
    "report": Action(perform=actions.report),
    "reasons": Action(perform=actions.reasons),
}

FACTORS: dict[str, Factor] = {**KINDS, **OPTIONS, **ACTIONS}
