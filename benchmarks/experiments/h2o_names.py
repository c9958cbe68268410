"""Translates H2O's model classes and parameters into our templates, starting from H2O's own defaults."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from game import Template, parse
from game.errors import InputError, advice

SUPER_LEARNER = "h2o.ensemble"
Counterpart = Callable[[Any, int], dict[str, Any] | None]
"""A function from an H2O parameter's value and the row count to our parameters, or to None if we have none."""
_NEARLY = 0.82
"""The difflib similarity from which an unknown parameter name is reported as a misspelling of a known one."""


def _named(name: str) -> Counterpart:
    return lambda value, rows: {name: value}


def _among(name: str, values: Mapping[str, str], usual: tuple[str, ...] = ()) -> Counterpart:
    """Return a translator for an H2O parameter that takes one of several words.

    Words in `values` set our parameter `name`, words in `usual` need no setting, and other words have no
    counterpart.
    """

    def counterpart(value: Any, rows: int) -> dict[str, Any] | None:
        word = str(value).lower()
        if word in values:
            return {name: values[word]}
        return {} if word in usual else None

    return counterpart


_BY_TARGET = ("auto", "bernoulli", "binomial", "multinomial", "gaussian")
_FAMILIES = {name: name for name in ("poisson", "gamma", "tweedie")}
_TREES = {"min_rows": lambda value, rows: {"min_leaf": max(1, round(value))}}


@dataclass(frozen=True)
class _Leaf:
    default: str
    parameters: Mapping[str, Counterpart]


_LEAVES = {
    "H2OGradientBoostingEstimator": _Leaf(
        "GBM(rounds=50, leaves=32, rate=0.1, min_leaf=10, columns=1, rows=1)",
        {
            "ntrees": _named("rounds"),
            "max_depth": lambda value, rows: {"leaves": 2 ** min(value or 12, 12)},
            "learn_rate": _named("rate"),
            "sample_rate": _named("rows"),
            "col_sample_rate": lambda value, rows: {} if value == 1 else {"columns": value},
            "col_sample_rate_per_tree": lambda value, rows: {} if value == 1 else {"columns": value},
            "distribution": _among(
                "loss", {"poisson": "poisson", "laplace": "absolute", "huber": "huber"}, _BY_TARGET
            ),
            **_TREES,
        },
    ),
    "H2ORandomForestEstimator": _Leaf(
        "RandomForest(trees=50, min_leaf=1)", {"ntrees": _named("trees"), **_TREES}
    ),
    "H2ODeepLearningEstimator": _Leaf(
        "NN(width=200, layers=2, epochs=10, activation=relu, dropout=0, scaling=plain)",
        {
            "hidden": lambda value, rows: {"width": max(value), "layers": len(value)},
            "epochs": lambda value, rows: {"epochs": max(1, round(value))},
            "hidden_dropout_ratios": lambda value, rows: {"dropout": max(value)},
            "activation": _among("activation", {"rectifier": "relu", "rectifierwithdropout": "relu"}),
            "distribution": _among("", {}, _BY_TARGET),
        },
    ),
    "H2OGeneralizedLinearEstimator": _Leaf(
        "GLM",
        {
            "family": _among("family", _FAMILIES, _BY_TARGET),
            "alpha": _named("l1"),
            # H2O weighs its penalty against the mean loss, and we against the sum.
            **dict.fromkeys(("lambda_", "lambda", "Lambda"), lambda value, rows: {"alpha": value * rows}),
        },
    ),
    "H2ONaiveBayesEstimator": _Leaf("NaiveBayes", {"laplace": lambda value, rows: {"alpha": max(value, 1e-9)}}),
}
_FAKE_GAME = "H2OFakeGameEstimator"
_LEARNERS = {
    "glm": "H2OGeneralizedLinearEstimator",
    "randomForest": "H2ORandomForestEstimator",
    "gbm": "H2OGradientBoostingEstimator",
    "deeplearning": "H2ODeepLearningEstimator",
}


def is_h2o(base_model: str) -> bool:
    return base_model.startswith(("h2o.", "H2O"))


def class_of(base_model: str) -> str:
    name = base_model if base_model == SUPER_LEARNER else base_model.rsplit(".", 1)[-1]
    if name not in (known := (*_LEAVES, _FAKE_GAME, SUPER_LEARNER)):
        raise InputError(f"There is no H2O model {name!r}; {advice(name, known)}")
    return name


def h2o_template(base_model: str, params: Mapping[str, Any], rows: int) -> tuple[Template, set[str]]:
    """Return the template for an H2O model, and the names of its settings that have no counterpart here."""
    name = class_of(base_model)
    if name == _FAKE_GAME:
        return _fake_game(params)
    try:
        template, ignored = _ensemble(params) if name == SUPER_LEARNER else _leaf(_LEAVES[name], params, rows)
    except (TypeError, AttributeError, OverflowError):
        raise InputError(f"{name} cannot take {dict(params)!r}; give values as H2O wants them.") from None
    return parse(str(template)), ignored


def _unknown(params: Mapping[str, Any], known: tuple[str, ...]) -> set[str]:
    """Return the parameter names that are not known, raising if one looks like a misspelling."""
    for name in (unknown := set(params) - set(known)):
        as_long = [each for each in known if abs(len(each) - len(name)) < 2]
        if meant := get_close_matches(name, as_long, 1, _NEARLY):
            raise InputError(f"The model has no parameter {name!r}; did you mean {meant[0]!r}?")
    return unknown


def _leaf(leaf: _Leaf, params: Mapping[str, Any], rows: int) -> tuple[Template, set[str]]:
    template = parse(leaf.default)
    ignored = _unknown(params, tuple(leaf.parameters))
    for name in [name for name in params if name not in ignored]:
        if (ours := leaf.parameters[name](params[name], rows)) is None:
            ignored.add(name)
        template = template.with_parameters(**ours or {})
    return template, ignored


def _ensemble(params: Mapping[str, Any]) -> tuple[Template, set[str]]:
    members = []
    for learner in params.get("learner", [f"h2o.{name}" for name in _LEARNERS]):
        if (kind := learner.removeprefix("h2o.").split(".")[0]) not in _LEARNERS:
            raise InputError(f"There is no learner {learner!r}; {advice(kind, _LEARNERS)}")
        members.append(parse(_LEAVES[_LEARNERS[kind]].default))
    folds = params.get("cvControl", {}).get("V", 5)
    ignored = _unknown(params, ("learner", "cvControl", "family"))
    return Template("SuperLearner", (("folds", folds),), tuple(members)), ignored


def _fake_game(params: Mapping[str, Any]) -> tuple[Template, set[str]]:
    ignored = _unknown(params, ("model_config",))
    if "model_config" not in params:
        return Template("SigmoidNorm"), ignored
    with warnings.catch_warnings(record=True, action="always") as caught:
        template = parse(str(params["model_config"]))
    lists = [str(each.message).rstrip(".").rsplit(": ", 1)[-1] for each in caught or ()]
    return template, ignored | {name for listed in lists for name in listed.split(", ")}
