"""A template that is accepted for a table can be fitted on it, whatever its nodes do to the target."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from generated import dataset, fitted

from game.context import FitContext
from game.dataset import Column
from game.errors import InputError
from game.history.calendar import Calendar
from game.registry import all_nodes, node_named

POISSON = "GBM(loss=poisson, rounds=5)"
CASES = (
    ("small amounts", "GLM(family=gamma)"),
    ("series", POISSON),
    ("two claims", POISSON),
    ("two rows of a class", "GBM(rounds=5)"),
)
QUICK = {"GAME": "(generations=1, layers=2)", "EvolvableEnsemble": "(generations=1)"}


def around(node, member):
    members = f"{member}, {member}" if node.kind == "ensemble" else member
    return f"{node.name}{QUICK.get(node.name, '')}{{{members}}}"


def table(kind):
    data = dataset("regression", 120)
    is_rare = np.arange(len(data)) < 2
    if kind == "two rows of a class":
        return replace(data, target=is_rare.astype(int), classes=2)
    if kind == "two claims":
        return replace(data, target=3.0 * is_rare)
    data = replace(data, target=np.exp(data.target / 3) / 10)  # Its logarithm is negative.
    if kind == "series":
        times = np.arange(len(data), dtype=float)
        columns = (*data.columns, Column("time", calendar=Calendar(horizon=5)))
        return replace(data, values=np.column_stack([data.values, times]), columns=columns, times=times)
    return data


@pytest.fixture
def unsuited(monkeypatch):
    """The parameters that members were fitted with, though they do not suit the rows that those were given."""
    found, fit_child = [], FitContext.fit_child

    def checking(context, template, data, *rest, **more):
        declared = node_named(template.name).parameters_for(data.shape.task)
        found.extend(each.name for each in declared if not each.suits(template[each.name], data.shape))
        return fit_child(context, template, data, *rest, **more)

    monkeypatch.setattr(FitContext, "fit_child", checking)
    return found


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "node", [node for node in all_nodes() if node.kind != "leaf"], ids=lambda node: node.name
)
def test_every_member_can_fit_the_target_that_it_is_given_and_prints_nothing(node, unsuited, capfd):
    for kind, member in CASES:
        with ThreadPoolExecutor(1) as thread:  # LightGBM keeps its verbosity for each thread.
            error = thread.submit(fitted, around(node, member), table(kind)).exception()
        assert error is None or isinstance(error, InputError)
    assert unsuited == []
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
@pytest.mark.parametrize("member", ["GBM(loss=poisson)", "GLM(family=gamma)", "GLM"])
def test_the_logarithm_of_a_target_is_learned_in_any_unit(member, unit):
    train, test = dataset("regression", 400), dataset("regression", seed=1)
    model = fitted(f"LogTarget{{{member}}}", replace(train, target=unit * np.exp(train.target / 5)))
    truth = np.exp(test.target / 5)
    errors = model.predict(test.values)[:, 0] / unit - truth
    assert np.abs(errors).mean() < 0.4 * np.abs(truth - truth.mean()).mean()
