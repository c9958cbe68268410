"""Whether the user's settings make sense."""

import os
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from automl.chunks.sizing import MOST_CHUNKS, bytes_in
from automl.knowledge.file import knowledge_named
from automl.knowledge.inspection import check_level
from automl.settings import Settings
from evolution.schemata import FITNESSES
from evolution.tuning.acquisition import ACQUISITIONS
from evolution.tuning.named import SAMPLERS
from game.chunks import VOTES
from game.errors import InputError, advice
from game.template import Template
from game.templates.fake_xml import MAX_XML_CHARACTERS
from game.templates.reading import parse

SEARCHES = ("evolution", "portfolio", "ads", "random", *SAMPLERS, "hyperband")
_NAMED = {"search": SEARCHES, "schema_fitness": FITNESSES, "vote": VOTES, "acquisition": tuple(ACQUISITIONS)}
_WHOLE_NUMBERS = {
    "max_trials": ("--max-trials", 1, 10**9),
    "ensemble_size": ("--ensemble-size", 1, 10_000),
    "ensemble_initial": ("--ensemble-initial", 1, 10_000),
    "ensemble_bags": ("--ensemble-bags", 1, 10_000),
}


def checked(settings: Settings) -> Settings:
    """Refuse what makes no sense, and return the settings with their files read and their values plain."""
    _check(settings)
    numbers = {name: value.item() for name, value in vars(settings).items() if isinstance(value, np.generic)}
    nodes = [settings.nodes] if isinstance(settings.nodes, str) else settings.nodes or []
    is_file = settings.knowledge not in (None, "default")
    return replace(
        settings,
        **numbers,
        nodes=[name for entry in nodes for name in str(entry).replace(",", " ").split()] or None,
        template=parsed_template(settings.template),
        knowledge=knowledge_named(settings.knowledge) if is_file else settings.knowledge,
    )


def parsed_template(given: str | Path | Template | None) -> Template | None:
    if given is None:
        return None
    # Unlike Path.is_file, this takes a template too long to be a name for no file.
    if not isinstance(given, Template) and os.path.isfile(given):  # noqa: PTH113
        with Path(given).open(encoding="utf-8-sig", errors="replace") as file:
            return parse(file.read(MAX_XML_CHARACTERS + 1))
    if isinstance(given, Path) or str(given).endswith((".txt", ".template", ".xml")):
        raise InputError(f"{given} does not exist; give a template's text or the path of a file with it.")
    return parse(str(given))


def _check(settings: Settings) -> None:
    if settings.time_budget is not None and not (
        _is(settings.time_budget, Real) and 0 < settings.time_budget < 1e9
    ):
        raise _wrong("time_budget (--time)", settings.time_budget, "a positive number of seconds")
    if settings.max_latency_us is not None and not (
        _is(settings.max_latency_us, Real) and 0 < settings.max_latency_us < 1e9
    ):
        raise _wrong("max_latency_us (--max-latency-us)", settings.max_latency_us, "a positive number")
    for name, (flag, least, most) in _WHOLE_NUMBERS.items():
        value = getattr(settings, name)
        if not (_is(value, Integral) and least <= value <= most) and (name, value) != ("max_trials", None):
            raise _wrong(f"{name} ({flag})", value, f"a whole number from {least} to {most:,}")
    if not (_is(settings.ensemble_inclusion, Real) and 0 < settings.ensemble_inclusion <= 1):
        raise _wrong("ensemble_inclusion", settings.ensemble_inclusion, "a share above 0 and up to 1")
    for name, known in _NAMED.items():
        if (value := getattr(settings, name)) not in known:
            raise InputError(f"There is no {name} {value!r}; {advice(value, known)}")
    if settings.chunks not in (None, "auto") and not (
        _is(settings.chunks, Integral) and 1 <= int(settings.chunks) <= MOST_CHUNKS
    ):
        raise _wrong("chunks (--chunks)", settings.chunks, f"auto, or a whole number from 1 to {MOST_CHUNKS:,}")
    if settings.memory_limit is not None:
        bytes_in(settings.memory_limit)
    if not isinstance(settings.knowledge, str | Path | None):
        raise _wrong("knowledge", settings.knowledge, '"default", the path of a knowledge file, or None')
    if not isinstance(settings.run_dir, str | Path | None):
        raise _wrong("run_dir", settings.run_dir, "the path of a folder")
    check_level(settings.interval_level)
    if settings.n_jobs is not None and not (_is(settings.n_jobs, Integral) and settings.n_jobs):
        raise _wrong("n_jobs (--jobs)", settings.n_jobs, "a number of cores, or -1 for all")
    if _is(settings.cv, Real) and not (_is(settings.cv, Integral) and settings.cv >= 2):
        raise _wrong("cv (--folds)", settings.cv, "a whole number of 2 or more")
    generators = (type(None), np.random.RandomState, np.random.Generator)
    if not (
        isinstance(settings.random_state, generators)
        or (_is(settings.random_state, Integral) and settings.random_state >= 0)
    ):
        raise _wrong("random_state (--seed)", settings.random_state, "a whole number of 0 or more")


def _is(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _wrong(name: str, value: Any, wanted: str) -> InputError:
    return InputError(f"{name} cannot be {value!r}; give {wanted}.")
