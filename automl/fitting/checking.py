"""Validation and normalisation of the user's settings."""

import math
import os
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from automl.chunks.sizing import MOST_CHUNKS, bytes_in
from automl.demands import MOST_QUANTILES, plain_costs, plain_monotone, plain_quantiles
from automl.fitting.search_node import provide_search_node
from automl.knowledge.file import knowledge_named
from automl.knowledge.inspection import check_level
from automl.settings import Settings
from automl.tables.horizon import plain_horizon, span_in
from evolution.schemata import FITNESSES
from evolution.tuning.acquisition import ACQUISITIONS
from evolution.tuning.named import SAMPLERS
from game.chunks import VOTES
from game.errors import InputError, advice
from game.template import Template
from game.templates.fake_xml import MAX_XML_CHARACTERS
from game.templates.reading import parse

SEARCHES = ("evolution", "portfolio", "ads", "random", "formula", "scorecard", *SAMPLERS, "hyperband")
_NAMED = {"search": SEARCHES, "schema_fitness": FITNESSES, "vote": VOTES, "acquisition": tuple(ACQUISITIONS)}
_MOST_SIZE = 300
_GENERATORS = (np.random.RandomState, np.random.Generator)


def _whole(value: Any, least: int, most: float = math.inf) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most


def _positive(value: Any, most: float = 1e9) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) <= most


_COUNT_TEXT = "a whole number from 1 to 10,000"
_COUNT = _COUNT_TEXT, lambda value: _whole(value, 1, 10_000)
_RULES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "time_budget (--time)": ("a positive number of seconds", _positive),
    "max_latency_us (--max-latency-us)": ("a positive number", _positive),
    "max_trials (--max-trials)": (
        "a whole number from 1 to 1,000,000,000",
        lambda value: _whole(value, 1, 1e9),
    ),
    **{f"ensemble_{name} (--ensemble-{name})": _COUNT for name in ("size", "initial", "bags")},
    "max_size (--max-size)": (
        f"a whole number from 1 to {_MOST_SIZE}",
        lambda value: _whole(value, 1, _MOST_SIZE),
    ),
    "ensemble_inclusion": ("a share above 0 and up to 1", lambda value: _positive(value, 1)),
    "chunks (--chunks)": (
        f"auto, or {_COUNT_TEXT}",
        lambda value: value == "auto" or _whole(value, 1, MOST_CHUNKS),
    ),
    "knowledge": (
        '"default", the path of a knowledge file, or None',
        lambda value: isinstance(value, str | Path),
    ),
    "horizon (--horizon)": (
        'a positive number, or a span such as "28D" or "6 months"',
        lambda value: _positive(plain_horizon(value), 1e300) or bool(span_in(plain_horizon(value))),
    ),
    "monotone (--monotone)": (
        "a dict of column to 1, which rises, or -1, which falls",
        lambda value: plain_monotone(value) is not None,
    ),
    "costs (--cost)": (
        'a dict of (true, predicted) pairs to numbers, such as {("bad", "good"): 10}',
        lambda value: plain_costs(value) is not None,
    ),
    "quantiles (--quantile)": (
        f"up to {MOST_QUANTILES} different shares between 0 and 1, such as [0.1, 0.9]",
        lambda value: plain_quantiles(value) is not None,
    ),
    "exposure (--exposure)": (
        "the name or the position of a column of X",
        lambda value: isinstance(value, str) or _whole(value, 0),
    ),
    "tweedie_power (--tweedie-power)": (
        "a number from 1, which is Poisson, to 2, which is gamma",
        lambda value: _positive(value, 2) and value >= 1,
    ),
    "exportable (--exportable-to)": (
        '"onnx" or "sql"',
        lambda value: isinstance(value, Integral | np.bool_) or value in ("onnx", "sql"),
    ),
    "run_dir": ("the path of a folder", lambda value: isinstance(value, str | Path)),
    "n_jobs (--jobs)": (
        "a number of cores, or -1 for all",
        lambda value: _whole(value, -(10**9)) and value != 0,
    ),
    "cv (--folds)": (
        "a whole number of 2 or more",
        lambda value: not isinstance(value, Real) or _whole(value, 2),
    ),
    "random_state (--seed)": (
        "a whole number of 0 or more",
        lambda value: isinstance(value, _GENERATORS) or _whole(value, 0),
    ),
}
"""The validation rule of each setting: a description of its valid values, and a function that tests one."""


def checked(settings: Settings, infers_time: bool = False) -> Settings:
    """Validate the settings, and return a normalised copy of them, or raise an InputError.

    In the copy, NumPy scalars are Python numbers, the template is parsed, and any knowledge file is loaded.
    `infers_time` says that the fit may yet find a time column, as it does the cut-off for related tables.
    """
    _check(settings)
    if not infers_time:
        require_time_column(settings)
    numbers = {name: value.item() for name, value in vars(settings).items() if isinstance(value, np.generic)}
    nodes = [settings.nodes] if isinstance(settings.nodes, str) else settings.nodes or []
    is_file = settings.knowledge not in (None, "default")
    series = [settings.series] if isinstance(settings.series, str | Integral) else settings.series
    return replace(
        replace(settings, **numbers),
        series=None if series is None else list(map(str, series)),
        horizon=plain_horizon(settings.horizon),
        monotone=plain_monotone(settings.monotone) or None,
        costs=plain_costs(settings.costs) or None,
        quantiles=plain_quantiles(settings.quantiles) or None,
        nodes=[name for entry in nodes for name in str(entry).replace(",", " ").split()] or None,
        template=parsed_template(settings.template),
        template_is_saved=_is_file(settings.template),
        knowledge=knowledge_named(settings.knowledge) if is_file else settings.knowledge,
    )


def require_time_column(settings: Settings) -> None:
    if settings.time_column is None and not (settings.series is None and settings.horizon is None):
        raise InputError("Series and a horizon need a time column; give time_column (--time-column).")


def _is_file(template: Any) -> bool:
    # Unlike Path.is_file, this does not raise for a template's text that is too long to be a file name.
    return isinstance(template, str | Path) and os.path.isfile(template)  # noqa: PTH113


def parsed_template(given: str | Path | Template | None) -> Template | None:
    provide_search_node()
    if given is None:
        return None
    if _is_file(given):
        with Path(str(given)).open(encoding="utf-8-sig", errors="replace") as file:
            return parse(file.read(MAX_XML_CHARACTERS + 1))
    if isinstance(given, Path) or str(given).endswith((".txt", ".template", ".xml")):
        raise InputError(f"{given} does not exist; give a template's text or the path of a file with it.")
    return parse(str(given))


def _check(settings: Settings) -> None:
    for label, (wanted, is_right) in _RULES.items():
        name = label.split()[0]
        value = getattr(settings, name)
        if not (
            is_right(value) or (value is None and not name.startswith(("ensemble", "tweedie", "max_size")))
        ):
            raise InputError(f"{label} cannot be {value!r}; give {wanted}.")
    for name, known in _NAMED.items():
        value = getattr(settings, name)
        if value not in known:
            raise InputError(f"There is no {name} {value!r}; {advice(value, known)}")
    if settings.memory_limit is not None:
        bytes_in(settings.memory_limit)
    check_level(settings.interval_level)
