"""The portfolio that is learned from panels, and searches that start from it."""

import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from automl import AutoMLRegressor, TemplateRegressor
from automl.knowledge.building import corpus_tables, learn
from automl.knowledge.file import load_knowledge, save_knowledge, shipped_knowledge
from automl.knowledge.starting import forecasts_for
from evolution.features.grammar import Grammar
from evolution.features.inventory import inventory_of
from evolution.space import Space, chosen_nodes
from game.context import FitContext
from game.dataset import Column, Dataset
from game.errors import InputError
from game.evaluation.evaluator import Evaluator
from game.history.calendar import Calendar
from metafeatures.panels import PanelTraits, forecast_portfolio

pytestmark = pytest.mark.filterwarnings("ignore:This table is unlike", "ignore:.*holds each series")
STEPS, SHOPS = (each.ravel() for each in np.mgrid[:120, :10])
NOISE = np.random.default_rng(0).normal(size=len(STEPS))
SALES = pd.DataFrame(
    {
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(STEPS, "D"),
        "shop": [f"shop {each}" for each in SHOPS],
        "y": 50 + 10 * SHOPS + 20 * (STEPS % 7 == 5) + NOISE,
    }
)
COLUMNS = Column("day", calendar=Calendar("day", horizon=7)), Column("shop", 10, names_series=True)
DATA = Dataset(np.c_[STEPS, SHOPS].astype(float), COLUMNS, SALES["y"].to_numpy(), times=STEPS.astype(float))


@pytest.fixture
def folder(tmp_path):
    SALES.to_csv(tmp_path / "sales.csv", index=False)
    (tmp_path / "index.csv").write_text("name,target,time_column,series,horizon\nsales,y,day,shop,7\n")
    return tmp_path


def test_a_learned_panel_puts_first_what_forecast_it_best(folder, monkeypatch):
    pool = ("Naive(level=last)", "Smoothing(season=none)", "Theta")
    monkeypatch.setattr("automl.knowledge.building.FORECAST_POOL", pool)
    base = replace(shipped_knowledge(), panels=())
    own = learn(corpus_tables(folder), base, 1, folder / "cache", 1, lambda experience: None)
    save_knowledge(
        replace(own, tables=own.tables[:20]).without([own.tables[0].family]), folder / "own.knowledge"
    )
    [panel] = load_knowledge(folder / "own.knowledge").panels
    evenly_timed = replace(panel, seconds=np.ones(3))
    assert forecast_portfolio([evenly_timed], pool, panel.traits, True, bool)[0] == "Theta"


def test_panels_alone_make_no_knowledge(folder):
    with pytest.raises(InputError, match="--extend"):
        learn(corpus_tables(folder), None, 1, folder / "cache", 1, lambda experience: None)


def test_a_family_of_panels_can_be_left_out():
    names = {each.name for each in shipped_knowledge().panels}
    left = {each.name for each in shipped_knowledge().without(["m3"]).panels}
    assert names - left == {"m3-monthly", "m3-yearly"}


def test_knowledge_without_panels_borrows_the_shipped_ones():
    space, traits = Space(DATA.shape, chosen_nodes(None, DATA.shape)), PanelTraits.of(DATA)
    borrowed = forecasts_for(replace(shipped_knowledge(), panels=(), forecast_pool=()), traits, space)
    assert borrowed == forecasts_for(shipped_knowledge(), traits, space) != []


def test_the_feature_search_draws_windows_of_the_past():
    grammar = Grammar(inventory_of(DATA), np.ones(2), Evaluator(DATA, FitContext()), random.Random(0))
    odds, draw = grammar.kinds["past"]
    names = {part.name for _ in range(50) for part in draw().walk()}
    assert odds > 0
    assert {"lag", "recent", "seasonal", "trend"} <= names


@pytest.mark.parametrize(("start", "slope"), [(1000, -8), (900, -8), (10, 8), (-10, -8)])
def test_a_searched_model_follows_a_straight_line_as_far_as_zero(start, slope):
    line = start + slope * np.arange(120) + 3 * NOISE[:120]
    table = pd.DataFrame({"day": pd.date_range("2023-01-01", periods=120), "y": line})
    model = AutoMLRegressor(max_trials=3, time_column="day", horizon=24, n_jobs=1, random_state=0)
    forecasts = model.fit(table[:96], target="y").predict(table[96:])
    expected = np.maximum(line[96:], 0) if start > 0 else line[96:]
    assert np.abs(forecasts - expected).max() < 25


@pytest.mark.parametrize("template", ["Smoothing", "Windows(examples=1000){GBM(rounds=10)}", "Naive(drift=1)"])
def test_onnx_forecasts_as_the_model_does(template, tmp_path):
    import onnxruntime

    model = TemplateRegressor(template, time_column="day", horizon=7, n_jobs=1).fit(
        SALES[STEPS < 100], target="y"
    )
    model.export_onnx(tmp_path / "model.onnx")
    rows = SALES[STEPS >= 90].drop(columns="y")
    [answers] = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, model.onnx_inputs(rows))
    np.testing.assert_allclose(answers.ravel(), model.predict(rows), rtol=1e-5)
