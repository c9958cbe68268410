"""The formula that an ordinary search tries: as a trial, and as a model of its own if it is close."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from simulated import Simulated

from automl import AutoMLRegressor, load
from automl.cli.formulas import show_formulas
from automl.cli.summary import show_model
from automl.fitting.fit import fit
from automl.settings import Settings
from automl.tables.inputs import FitInputs

pytestmark = pytest.mark.filterwarnings("ignore::automl.DriftWarning")


def bodies(rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(1, 5, (rows, 3)), columns=["mass", "speed", "other"])
    return frame, frame["mass"] * frame["speed"] ** 2 / 2 + rng.normal(0, 1, rows)


(X, Y), (NEW, TRUTH) = bodies(400, 0), bodies(2000, 1)


def searched(target, nodes=("GLM", "Formula")):
    settings = Settings(time_budget=4, cv=3, nodes=list(nodes), knowledge=None, random_state=0)
    return AutoMLRegressor()._holding(
        fit(FitInputs(X, target), settings, backend=Simulated(2, lambda task: 0.3))
    )


@pytest.fixture(scope="module")
def model():
    return searched(Y)


def rmse(model):
    return np.sqrt(np.mean((model.predict(NEW) - TRUTH) ** 2))


def test_a_law_joins_the_ensemble(model):
    assert sum(weight for text, weight in model._model.members.items() if text.startswith("Formula")) > 0.5


def test_its_estimate_rests_on_rows_that_the_formula_never_saw(model):
    assert len(model._model.held_out.target) == pytest.approx(len(X) / 3, abs=1)
    assert model.estimated_loss_ == pytest.approx(rmse(model), abs=3 * model.estimated_loss_error_)


def test_the_summary_names_the_formula_that_the_saved_model_gives(model, tmp_path, capsys):
    model.save(path := tmp_path / "m.automl")
    loaded = load(path)
    show_model(loaded._model, path)
    [size] = loaded.formulas()["size"]
    assert f"A formula of {size} parts is " in capsys.readouterr().out
    assert rmse(loaded.with_size(size)) < 1.1


@pytest.mark.parametrize(
    ("gap", "verdict"), [(0.011, "within 2% of"), (0.0, "as good as"), (-0.1, "as good as")]
)
def test_the_summary_rounds_the_gap_up(model, tmp_path, capsys, gap, verdict):
    model.save(path := tmp_path / "m.automl")
    show_model(replace(model._model, fit_history=replace(model._model.fit_history, formula_gap=gap)), path)
    assert f" parts is {verdict} this model." in capsys.readouterr().out


def test_the_command_lists_an_ensembles_formula_and_saves_it_as_a_model(model, tmp_path, capsys):
    model.save(path := tmp_path / "m.automl")
    [(size, formula)] = model.formulas()[["size", "formula"]].itertuples(index=False)
    options = {"notation": None, "header": None, "as_json": False, "trust": False}
    show_formulas(path, size=None, out=None, **options)
    assert "The model itself is an ensemble" in capsys.readouterr().out
    show_formulas(path, size=size, out=tmp_path / "small.automl", **options)
    assert load(tmp_path / "small.automl").formula().startswith(formula.split("  #")[0])


def test_a_formula_that_is_far_behind_is_not_offered():
    cells = np.random.default_rng(0).normal(size=(12, 12))
    model = searched(
        pd.Series(cells[0, (X["mass"] * 3 - 3).astype(int)] + cells[1, (X["speed"] * 3 - 3).astype(int)]),
        ["GBM", "Formula"],
    )
    assert model.leaderboard()["template"].str.startswith("Formula").any()
    assert model._model.front is None


def test_a_list_of_nodes_without_it_tries_no_formula():
    assert not searched(Y, ["GLM"]).leaderboard()["template"].str.startswith("Formula").any()
