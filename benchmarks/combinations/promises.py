"""Whether each option does what it says, and whether the order of the rows is without effect."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from benchmarks.combinations.subject import BrokenInvariant, Subject, fit_arguments
from benchmarks.combinations.tables import DIRECTED, EXPOSURE

_DOSES = np.concatenate([[-1e200, -1e6, -10], np.linspace(-2.5, 2.5, 41), [10, 1e6, 1e200]])
_ROUNDING = 1e-9


def check_arguments_are_kept(subject: Subject) -> None:
    kept = subject.estimator.get_params()
    for name, given in subject.arguments.items():
        if _comparable(kept[name]) != _comparable(given) and name != "template":
            raise BrokenInvariant(f"the argument {name} was {given!r}, and is now {kept[name]!r}")


def _comparable(argument: Any) -> Any:
    """Return an argument with its keys or items as text, which is how a model file stores column positions."""
    if isinstance(argument, dict):
        return {str(key): value for key, value in argument.items()}
    if isinstance(argument, list):
        return list(map(str, argument))
    return argument


def check_no_trial_failed(subject: Subject) -> None:
    board = subject.estimator.leaderboard()
    for trial in board[board["status"] == "failed"].itertuples():
        raise BrokenInvariant(f"a trial failed with {trial.cause}: {trial.template}")


def check_formula(subject: Subject) -> None:
    """Check that the model is its listed formula, and that `with_size` gives models of the other sizes."""
    estimator = subject.estimator
    if subject.is_student:
        return
    front = estimator.formulas()
    [chosen] = front[front["chosen"]].itertuples()
    equations, _, _fallbacks = chosen.formula.partition("  # else ")
    if not estimator.formula().replace("\n", "; ").startswith(equations):
        raise BrokenInvariant(f"the model is not its chosen formula, {chosen.formula}")
    smallest = subject.holding(estimator.with_size(int(front["size"].min())))
    if not np.isfinite(smallest.outputs(subject.probe)).all():
        raise BrokenInvariant("the smallest formula has no value for some rows")


def check_monotone(subject: Subject) -> None:
    """Check that predictions and quantiles never fall as the constrained column rises, even to extremes."""
    count = len(subject.probe)
    table = subject.probe.take(np.arange(count).repeat(len(_DOSES)))
    table = replace(table, frame=table.frame.assign(**{DIRECTED: np.tile(_DOSES, count)}))
    curves = {"prediction": subject.score_in(subject.outputs(table))}
    if levels := subject.arguments.get("quantiles"):
        quantiles = subject.estimator.predict_quantiles(table.X, **table.given).T
        curves |= {f"quantile {level}": own for level, own in zip(levels, quantiles, strict=True)}
    for name, curve in curves.items():
        falls = -np.diff(curve.reshape(count, len(_DOSES)), axis=1)
        if not falls.max() <= _ROUNDING * np.abs(curve).max():
            step = falls.max(axis=0).argmax()
            raise BrokenInvariant(
                f"the {name} falls by {falls.max():.3g} from a dose of {_DOSES[step]:g} to {_DOSES[step + 1]:g}"
            )


def check_exposure(subject: Subject) -> None:
    """Check that predictions are proportional to the exposure, from zero to far beyond its training range."""
    probe = subject.probe
    usual = subject.outputs(probe)
    for factor in (0, 0.001, 1000):
        scaled = replace(probe, frame=probe.frame.assign(**{EXPOSURE: factor * probe.frame[EXPOSURE]}))
        if not np.allclose(subject.outputs(scaled), factor * usual, rtol=_ROUNDING, atol=0):
            raise BrokenInvariant(f"{factor} times the exposure does not give {factor} times the prediction")


def check_costs(subject: Subject) -> None:
    """Check that each decision has the least expected cost, and that together they beat a constant one."""
    fresh = subject.fresh
    classes = list(subject.estimator.classes_)
    given = subject.arguments["costs"]
    costs = np.array([[given.get((true, said), float(true != said)) for said in classes] for true in classes])
    decisions = np.array([classes.index(label) for label in subject.estimator.predict(fresh.X, **fresh.given)])
    by_decision = costs[[classes.index(label) for label in fresh.target]]
    cost = np.average(by_decision[np.arange(len(fresh)), decisions], weights=fresh.weights)
    constant = np.average(by_decision, axis=0, weights=fresh.weights).min()
    if not cost < constant:
        raise BrokenInvariant(f"the decisions cost {cost:.3g} a row, and the best constant one {constant:.3g}")
    expected = subject.fresh_outputs @ costs
    costs_more = expected[np.arange(len(fresh)), decisions] > expected.min(axis=1) + _ROUNDING
    if costs_more.any():
        raise BrokenInvariant(f"{costs_more.mean():.1%} of the decisions are not those of least expected cost")


def check_quantiles(subject: Subject) -> None:
    levels = subject.arguments["quantiles"]
    quantiles = subject.estimator.predict_quantiles(subject.fresh.X, **subject.fresh.given)[
        :, np.argsort(levels)
    ]
    if (np.diff(quantiles, axis=1) < 0).any():
        raise BrokenInvariant("the quantiles cross")
    spread = quantiles.std(axis=0).min()
    mean_spread = subject.fresh_outputs.std()
    if not spread >= 0.5 * mean_spread:
        raise BrokenInvariant(
            f"a quantile hardly depends on the row: it varies by {spread:.3g}, the mean by {mean_spread:.3g}"
        )


def check_row_order(subject: Subject) -> None:
    """Check that sorting the training rows changes no column's inferred kind and leaves no column out.

    The table is sorted by the target, and by each column of whole numbers or dates.
    """
    table = subject.training
    keys = {"the target": table.target, **dict(table.inputs.select_dtypes(["integer", "datetime"]).items())}
    reader = clone(subject.estimator).set_params(max_trials=1, run_dir=None, quantiles=None)
    if reader.template is None and reader.search not in ("formula", "scorecard"):
        reader.set_params(nodes=["Constant", "GLM"], knowledge=None)
    expected = _kinds(subject.estimator)
    for name, key in keys.items():
        found = _kinds(reader.fit(**fit_arguments(table.take(np.argsort(np.asarray(key), kind="stable")))))
        for column in sorted(expected.keys() | found.keys()):
            before, after = expected.get(column, "left out"), found.get(column, "left out")
            if before != after:
                raise BrokenInvariant(f"sorted by {name}, the column {column} is {after}, and not {before}")


def _kinds(estimator: Any) -> dict[str, str]:
    """Return the kind of each of the table's own columns. Which aggregates are found is up to a search."""
    schema = estimator._model.schema
    return {field.name: field.kind for field in schema.fields if field.name not in schema.aggregates}
