"""A model with one combination of its grid, checked and ready to be fitted."""

import json
import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from automl import AutoMLClassifier, AutoMLRegressor, TemplateClassifier, TemplateRegressor
from automl.fitting.search_node import provide_search_node
from automl.settings import Settings
from benchmarks.documents import at
from benchmarks.experiments.h2o_names import class_of, h2o_template, is_h2o
from benchmarks.experiments.spec import MOST_FITS, ModelConfig
from evolution.space import Space, chosen_nodes
from game import Template, parse, register_estimator
from game.errors import InputError, advice
from game.registry import node_named
from game.shape import Shape

_SEARCHES = ("automl", "AutoMLClassifier", "AutoMLRegressor")
_SKLEARN = "sklearn."
_NOT_FROM_A_FILE = ("cluster", "run_dir")


@dataclass(frozen=True)
class Candidate:
    name: str
    base_model: str
    params: Mapping[str, Any] = field(default_factory=dict)

    @property
    def params_text(self) -> str:
        return json.dumps(self.params, sort_keys=True, default=repr, ensure_ascii=False)

    @property
    def is_search(self) -> bool:
        return self.base_model.removeprefix("automl.") in _SEARCHES

    def template(self, rows: int) -> Template | None:
        """Return the template with its parameters set, or None for a search or a scikit-learn model."""
        if self.is_search or self.base_model.startswith(_SKLEARN):
            return None
        if is_h2o(self.base_model):
            return h2o_template(self.base_model, self.params, rows)[0]
        provide_search_node()
        return _with_grid(parse(self.base_model), self.params)

    def estimator(self, rows: int, classes: int, seed: int, threads: int) -> Any:
        shared: dict[str, Any] = {"n_jobs": threads, "random_state": seed}
        if self.is_search:
            return (AutoMLClassifier if classes else AutoMLRegressor)(**shared | dict(self.params))
        if (template := self.template(rows)) is None:
            register_estimator("Wrapped", _sklearn_class(self.base_model)(**self.params))
        return (TemplateClassifier if classes else TemplateRegressor)(template or "Wrapped", **shared)


def _with_grid(template: Template, params: Mapping[str, Any]) -> Template:
    """Return the template with `params` set.

    A plain name sets a parameter of the root node, and `Node.name` sets it on every node of that type.
    """
    for key, value in params.items():
        owner, _, name = key.rpartition(".")
        owner = node_named(owner or template.name).name
        if owner not in (used := {part.name for part in template.walk()}):
            raise InputError(f"The template has no node {owner!r}; {advice(owner, used)}")
        if name not in (known := node_named(owner).writable):
            raise InputError(f"{owner} has no parameter {name!r}; {advice(name, known)}")
        value = _number(value)
        if value != "?" and not (isinstance(value, bool | int | float | str) and known[name].accepts(value)):
            raise InputError(f"{owner}'s {name} cannot be {value!r}; give {known[name].allowed()}.")
        for position, part in enumerate(list(template.walk())):
            if part.name == owner and (position == 0 or "." in key):
                current = list(template.walk())[position]
                template = template.with_subtree(position, current.with_parameters(**{name: value}))
    return template


def _number(value: Any) -> Any:
    """Convert text such as "1e-3", which YAML does not read as a number, to a float. Other values are kept."""
    try:
        return float(value) if isinstance(value, str) and "e" in value.lower() else value
    except ValueError:
        return value


@cache
def _sklearn_class(base_model: str) -> type:
    from sklearn.utils import all_estimators

    known = dict(all_estimators(["classifier", "regressor"]))
    name = base_model.rsplit(".", 1)[-1]
    if name not in known:
        raise InputError(f"scikit-learn has no classifier or regressor {name!r}; {advice(name, known)}")
    return known[name]


def candidates_of(configs: list[ModelConfig], shape: Shape) -> list[Candidate]:
    """Return a candidate for each point of each model's grid, raising on any mistake before training starts."""
    candidates: dict[tuple[str, str], Candidate] = {}
    ignored: set[str] = set()
    for config in configs:
        with at(config._source, "base_model"):
            _check(Candidate(config.name, config.base_model), shape, bare=True)
        with at(config._source, "params_grid"):
            grid = _grid(config)
        for name, values in grid.items():
            for value in values:
                with at(config.params_grid, name):
                    ignored |= _check(Candidate(config.name, config.base_model, {name: value}), shape)
        for chosen in product(*grid.values()):
            candidate = Candidate(config.name, config.base_model, dict(zip(grid, chosen, strict=True)))
            with at(config._source, "name"):
                _check(candidate, shape)
                if candidates.setdefault((config.name, candidate.params_text), candidate) != candidate:
                    raise InputError(f"Two models are called {config.name!r}; give each its own name.")
    if ignored:
        listed = ", ".join(sorted(ignored))
        warnings.warn(f"These settings have no counterpart here and are ignored: {listed}.", stacklevel=3)
    return list(candidates.values())


def _grid(config: ModelConfig) -> dict[str, list[Any]]:
    """Return a model's parameter grid with a list for each parameter. A single value becomes a list of one."""
    if not isinstance(config.params_grid, Mapping):
        raise InputError("params_grid needs a list for each parameter; write it like `{leaves: [7, 31]}`.")
    grid = {
        name: list(map(_number, values if isinstance(values, list | tuple) else [values]))
        for name, values in config.params_grid.items()
    }
    if not 0 < math.prod(map(len, grid.values())) <= MOST_FITS:
        raise InputError(
            f"The grid of {config.name!r} needs 1 to {MOST_FITS:,} combinations; change its lists."
        )
    return grid


def _check(candidate: Candidate, shape: Shape, bare: bool = False) -> set[str]:
    """Validate a candidate, and return the names of its H2O settings that will be ignored.

    With `bare`, an H2O model has only its class name checked.
    """
    base = candidate.base_model
    params = candidate.params
    if candidate.is_search:
        _require_known(
            params, [name for name in AutoMLClassifier().get_params() if name not in _NOT_FROM_A_FILE]
        )
        Settings(**{name: value for name, value in params.items() if name != "verbose"})
    elif base.startswith(_SKLEARN):
        _check_sklearn(base, params, shape)
    elif bare and is_h2o(base):
        class_of(base)
    elif template := candidate.template(shape.rows):
        Space(shape, chosen_nodes(None, shape), template).any_template(np.random.default_rng(0))
    return h2o_template(base, params, shape.rows)[1] if is_h2o(base) else set()


def _check_sklearn(base: str, params: Mapping[str, Any], shape: Shape) -> None:
    from sklearn.base import is_classifier

    try:
        estimator = _sklearn_class(base)()
    except TypeError:
        raise InputError(f"{base} is made of other estimators; write that as a template.") from None
    if is_classifier(estimator) and not shape.classes:
        raise InputError(f"{base} predicts classes, but y holds numbers; choose a regressor, or give the task.")
    _require_known(params, list(estimator.get_params(deep=False)))


def _require_known(params: Mapping[str, Any], known: list[str]) -> None:
    if unknown := [name for name in params if name not in known]:
        raise InputError(f"The model has no parameter {unknown[0]!r}; {advice(unknown[0], known)}")
