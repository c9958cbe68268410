"""What the user may set, and whether it makes sense."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from automl.chunks.sizing import MOST_CHUNKS, bytes_in
from automl.cores import cores_for
from automl.knowledge.file import knowledge_named
from automl.knowledge.inspection import check_level
from automl.search.nested import provide_search_node
from automl.tables.given import Given
from automl.tables.reading import Reading
from automl.validation.selection import Selection
from evolution.schemata import FITNESSES
from evolution.tuning.acquisition import ACQUISITIONS
from evolution.tuning.named import SAMPLERS
from game.chunks import VOTES
from game.errors import InputError, advice
from game.templates.fake_xml import MAX_XML_CHARACTERS
from game.templates.reading import parse
from game.templates.tree import Template
from metafeatures.knowledge import DEFAULT_LEVEL, Knowledge

DEFAULT_SECONDS = 60.0
SEARCHES = ("evolution", "portfolio", "ads", "random", *SAMPLERS, "hyperband")
_NAMED = {"search": SEARCHES, "schema_fitness": FITNESSES, "vote": VOTES, "acquisition": tuple(ACQUISITIONS)}
_NOT_STORED = ("cluster", "run_dir", "read_options")
_WHOLE_NUMBERS = {
    "max_trials": ("--max-trials", 1, 10**9),
    "ensemble_size": ("--ensemble-size", 1, 10_000),
    "ensemble_initial": ("--ensemble-initial", 1, 10_000),
    "ensemble_bags": ("--ensemble-bags", 1, 10_000),
}


@dataclass(frozen=True)
class Settings:
    """The estimators' arguments, under the same names."""

    time_budget: float | None = None
    max_trials: int | None = None
    metric: Any = None
    pos_label: Any = None
    search: str = "evolution"
    template: str | Path | Template | None = None
    nodes: Sequence[str] | None = None
    knowledge: str | Path | None = "default"
    interval_level: float = DEFAULT_LEVEL
    acquisition: str = "expected_improvement"
    per_second: bool = False
    cv: Any = None
    time_column: str | int | None = None
    column_types: Mapping[Any, str] | None = None
    read_options: Mapping[str, Any] | None = None
    run_dir: str | Path | None = None
    ensemble_size: int = Selection.size
    ensemble_initial: int = Selection.initial
    ensemble_bags: int = Selection.bags
    ensemble_inclusion: float = Selection.inclusion
    schema_fitness: str = "mean"
    chunks: int | str | None = None
    vote: str = "soft"
    memory_limit: str | float | None = None
    cluster: Any = None
    n_jobs: int | None = -1
    random_state: Any = None
    max_latency_us: float | None = None
    exportable: bool = False
    keep_rows: bool = False

    def __post_init__(self) -> None:
        provide_search_node()
        if self.time_budget is not None and not (_is(self.time_budget, Real) and 0 < self.time_budget < 1e9):
            raise _wrong("time_budget (--time)", self.time_budget, "a positive number of seconds")
        if self.max_latency_us is not None and not (
            _is(self.max_latency_us, Real) and 0 < self.max_latency_us < 1e9
        ):
            raise _wrong("max_latency_us (--max-latency-us)", self.max_latency_us, "a positive number")
        for name, (flag, least, most) in _WHOLE_NUMBERS.items():
            value = getattr(self, name)
            if not (_is(value, Integral) and least <= value <= most) and (name, value) != ("max_trials", None):
                raise _wrong(f"{name} ({flag})", value, f"a whole number from {least} to {most:,}")
        if not (_is(self.ensemble_inclusion, Real) and 0 < self.ensemble_inclusion <= 1):
            raise _wrong("ensemble_inclusion", self.ensemble_inclusion, "a share above 0 and up to 1")
        for name, known in _NAMED.items():
            if (value := getattr(self, name)) not in known:
                raise InputError(f"There is no {name} {value!r}; {advice(value, known)}")
        if self.chunks not in (None, "auto") and not (
            _is(self.chunks, Integral) and 1 <= int(self.chunks) <= MOST_CHUNKS
        ):
            raise _wrong("chunks (--chunks)", self.chunks, f"auto, or a whole number from 1 to {MOST_CHUNKS:,}")
        if self.memory_limit is not None:
            bytes_in(self.memory_limit)
        if not isinstance(self.knowledge, str | Path | None):
            raise _wrong("knowledge", self.knowledge, '"default", the path of a knowledge file, or None')
        if not isinstance(self.run_dir, str | Path | None):
            raise _wrong("run_dir", self.run_dir, "the path of a folder")
        check_level(self.interval_level)
        if self.n_jobs is not None and not (_is(self.n_jobs, Integral) and self.n_jobs):
            raise _wrong("n_jobs (--jobs)", self.n_jobs, "a number of cores, or -1 for all")
        if _is(self.cv, Real) and not (_is(self.cv, Integral) and self.cv >= 2):
            raise _wrong("cv (--folds)", self.cv, "a whole number of 2 or more")
        generators = (type(None), np.random.RandomState, np.random.Generator)
        if not (
            isinstance(self.random_state, generators)
            or (_is(self.random_state, Integral) and self.random_state >= 0)
        ):
            raise _wrong("random_state (--seed)", self.random_state, "a whole number of 0 or more")

    @property
    def seconds(self) -> float:
        if self.time_budget is None:
            return DEFAULT_SECONDS if self.max_trials is None else math.inf
        return float(self.time_budget)

    @property
    def cores(self) -> int:
        return cores_for(self.n_jobs)

    @property
    def memory_bytes(self) -> float | None:
        return None if self.memory_limit is None else bytes_in(self.memory_limit)

    def given(self, table: Any, answers: Any = None, **others: Any) -> Given:
        reading = Reading.of(self.read_options, self.column_types)
        return Given(
            table, answers, time_column=self.time_column, reading=reading, exportable=self.exportable, **others
        )

    @property
    def selection(self) -> Selection:
        size, initial, bags = map(int, (self.ensemble_size, self.ensemble_initial, self.ensemble_bags))
        return Selection(size, initial, bags, float(self.ensemble_inclusion))

    @property
    def node_names(self) -> list[str]:
        given = [self.nodes] if isinstance(self.nodes, str) else self.nodes or []
        return [name for entry in given for name in str(entry).replace(",", " ").split()]

    def drawn_seed(self) -> int:
        if self.random_state is None:
            return int(np.random.randint(2**31 - 1))  # noqa: NPY002  As in scikit-learn, it follows np.random.seed.
        if _is(self.random_state, Integral):
            return int(self.random_state)
        return int.from_bytes(self.random_state.bytes(4))

    @cached_property
    def knowledge_base(self) -> Knowledge | None:
        return None if self.knowledge is None else knowledge_named(self.knowledge)

    @cached_property
    def parsed_template(self) -> Template | None:
        given = self.template
        if given is None:
            return None
        # Unlike Path.is_file, this takes a template too long to be a name for no file.
        if not isinstance(given, Template) and os.path.isfile(given):  # noqa: PTH113
            with Path(given).open(encoding="utf-8-sig", errors="replace") as file:
                return parse(file.read(MAX_XML_CHARACTERS + 1))
        if isinstance(given, Path) or str(given).endswith((".txt", ".template", ".xml")):
            raise InputError(f"{given} does not exist; give a template's text or the path of a file with it.")
        return parse(str(given))

    def plain(self) -> dict[str, Any]:
        """Those that JSON can hold, with the template's text, and with no path or address."""
        values = {
            field.name: getattr(self, field.name) for field in fields(self) if field.name not in _NOT_STORED
        }
        values["column_types"] = self.column_types and {
            str(name): kind for name, kind in self.column_types.items()
        }
        values |= {"template": self.template and str(self.parsed_template), "nodes": self.node_names or None}
        values["knowledge"] = self.knowledge and "default"
        values = {
            name: value.item() if isinstance(value, np.generic) else value for name, value in values.items()
        }
        return {
            name: value
            for name, value in values.items()
            if name in ("nodes", "column_types") or isinstance(value, str | int | float | None)
        }


def _is(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _wrong(name: str, value: Any, wanted: str) -> InputError:
    return InputError(f"{name} cannot be {value!r}; give {wanted}.")
