"""On a long table, a search on a sample is followed by long fits, which are planned from what it measured."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from automl import AutoMLRegressor
from automl.chunks.long_fits import LongFitTask, first_rows
from automl.chunks.partitioning import partitioned
from automl.chunks.scaling_up import Measured, Room, planned, ranked
from automl.chunks.training import Chunks
from automl.execution.fit_task import FitWorkspace
from automl.fitting import long_tables
from automl.fitting.fit import fit
from automl.search.learning_curves import LearningCurve
from automl.settings import Settings
from automl.tables.inputs import FitInputs
from game.chunks import BUCKETS, chunk_buckets
from game.shape import Shape
from game.templates.concrete import concrete, modelled_cost
from game.templates.notation import parse
from tests.simulated import Simulated

SHAPE = Shape(2_000_000, 20, 0, 0, 2, 0)
ROOM = Room(SHAPE, in_memory=300_000, binned=1_000_000)


def curve(text, losses=(0.55, 0.5), weight=0.0, slowness=1.0):
    template = concrete(parse(text), SHAPE, np.random.default_rng(0))
    seconds = slowness * modelled_cost(template, replace(SHAPE, rows=40_000))
    return LearningCurve(template, "portfolio", weight, (10_000, 40_000), losses, 40_000, seconds)


def names(curves):
    return [each.template.name for each in curves]


@pytest.mark.parametrize(("rows", "folds"), [(20_000, 5), (340_000, 1)])
def test_a_refit_after_a_holdout_takes_folds_only_if_its_rows_are_few(rows, folds):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 2))
    y = X @ [2, -1] + rng.normal(size=rows)
    model = AutoMLRegressor(template="GLM", max_trials=1, n_jobs=1, random_state=0)
    refitted = model.fit(X[:500], y[:500], validation_data=(X[500:900], y[500:900])).refit(X, y)
    assert refitted._model.folds == folds
    assert refitted.estimated_loss_ == pytest.approx(1, abs=0.03)


def test_a_curve_follows_an_inverse_square_root():
    losses = [0.4 + 10 / rows**0.5 for rows in (10_000, 40_000, 1_000_000)]
    assert curve("GBM", losses[:2]).loss_at(1_000_000) == pytest.approx(losses[2])


def test_more_time_buys_a_booster_more_rows_and_then_a_lower_rate():
    short, longer, long, longest = (planned(curve("GBM"), ROOM, seconds) for seconds in (1, 3, 20, 600))
    assert short.rows < longer.rows < long.rows == longest.rows == ROOM.binned
    assert longest.template["rate"] < long.template["rate"]


def test_a_learner_that_cannot_stream_gets_only_the_rows_that_memory_holds():
    assert planned(curve("GLM"), ROOM, 1e6).rows == ROOM.in_memory


def test_a_template_is_fitted_again_only_with_far_more_time():
    earlier = planned(curve("GBM"), ROOM, 2)
    assert planned(curve("GBM"), ROOM, 2.2, earlier) is None
    assert planned(curve("GBM"), ROOM, 6, earlier).rows > earlier.rows


@pytest.mark.parametrize(("losses", "expected"), [((0.66, 0.59), ["GBM", "NN"]), ((0.6, 0.59), ["GBM"])])
def test_a_learner_that_is_behind_gets_a_core_only_if_its_curve_is_steep(losses, expected):
    promising, _ = ranked(Measured([curve("NN", losses), curve("GBM", weight=1.0)], 0.69), ROOM, 30)
    assert names(promising) == expected


def test_a_template_that_was_measured_to_be_too_slow_is_left_out():
    promising, spare = ranked(Measured([curve("GBM", weight=1.0, slowness=1000)], 0.69), ROOM, 30)
    assert promising + spare == []


def test_features_that_no_trial_has_tried_reach_the_long_fits():
    features = parse("Features(a * b){GBM}").features
    [planned_curve], _ = ranked(Measured([curve("NN", weight=1.0)], 0.69, features), ROOM, 30)
    assert planned_curve.template.features == features


def shops(rows, seed=0):
    """Return a table whose many small effects need more rows than a sample has."""
    rng = np.random.default_rng(seed)
    x, shop = rng.normal(size=rows), rng.integers(100, size=rows)
    slopes = np.random.default_rng(9).normal(size=100)
    return pd.DataFrame({"x": x, "shop": [f"s{each}" for each in shop], "y": slopes[shop] * x})


def test_the_rows_in_memory_and_their_stream_are_each_training_row_once(tmp_path):
    frame = shops(3000).assign(y=np.arange(3000) + 0.5)
    table = partitioned(FitInputs(frame, target="y"), 0, tmp_path, np.inf)
    chunks = Chunks(table.rows, chunk_buckets(range(BUCKETS), 3), None, replace(table.shape, rows=1000))
    data = first_rows(chunks, 3000, 500)
    targets = np.concatenate([part.target for part in (data, *data.stream)])
    np.testing.assert_array_equal(np.sort(targets), frame["y"])
    assert len(data) == pytest.approx(500, rel=0.2)


@pytest.fixture
def short_is_long(monkeypatch):
    """Make a table of some thousand rows a long one, with a sample of 600 rows for the search."""
    sizes = {"_FEWEST_ROWS": 1000, "_FEWEST_CELLS": 1000, "_FEWEST_SEARCHED_ROWS": 600, "_FEWEST_READ_CELLS": 0}
    for name, size in (sizes | {"_SEARCHED_CELLS": (0, 0)}).items():
        monkeypatch.setattr(long_tables, name, size)


def fitted(table, groups=None, **settings):
    settings = Settings(time_budget=60, nodes=["GBM"], max_trials=1, random_state=0, **settings)
    backend = Simulated(cores=2, fate=lambda task: 40.0 if hasattr(task, "in_memory") else 0.05)
    return fit(FitInputs.of(settings, table, target="y", groups=groups), settings, backend=backend)


def written(frame, folder):
    frame.to_parquet(folder / "shops.parquet")
    return folder / "shops.parquet"


@pytest.mark.filterwarnings("error:Nothing beats a constant")
@pytest.mark.parametrize("chunks", [None, "auto"])
def test_one_model_learns_from_all_rows_of_a_long_table(short_is_long, tmp_path, chunks):
    model = fitted(written(shops(8000), tmp_path), chunks=chunks)
    best, *others = model.leaderboard
    assert best.rows == pytest.approx(7200, rel=0.02)
    assert best.weight > 0.9
    assert best.loss < 0.6 * min(each.loss for each in others)


@pytest.mark.parametrize("is_file", [False, True])
def test_a_sorted_table_that_is_too_long_for_the_time_is_sampled(short_is_long, monkeypatch, tmp_path, is_file):
    monkeypatch.setattr(long_tables, "_READ_CELLS_A_SECOND", 0)
    frame = shops(4000).sort_values("y")
    with pytest.warns(UserWarning, match="25% of the table"):
        model = fitted(written(frame, tmp_path) if is_file else frame)
    assert model.fit_history.rows == pytest.approx(1000, rel=0.1)
    assert model.constant_loss == pytest.approx(frame["y"].std(), rel=0.3)


def test_a_number_of_chunks_still_gives_a_model_for_each(short_is_long):
    causes = [entry.cause for entry in fitted(shops(3000), chunks=2).leaderboard]
    assert "across 2 of 2 chunks" in causes


def test_a_long_table_of_a_few_groups_is_fitted_whole(short_is_long):
    frame = shops(1500).assign(site=np.arange(1500) % 2, y=lambda rows: rows["x"])
    model = fitted(frame, groups="site")
    assert model.chunks == 0
    assert model.estimated_loss < 0.7 * model.constant_loss  # Each fold stops early on a single group.


def test_keep_rows_still_gives_out_of_fold_predictions(short_is_long):
    assert len(fitted(shops(2000), keep_rows=True).out_of_fold) == 2000


def test_the_settings_that_a_template_fixes_are_not_scaled_up(short_is_long):
    model = fitted(shops(2000), template="GBM(leaves=4, rounds=20, rate=?)")
    texts = [entry.template for entry in model.leaderboard]
    assert {parse(text)["leaves"] for text in texts if "GBM" in text} == {4}


def test_a_long_fit_that_is_stopped_is_out_of_time():
    task = LongFitTask(0, 0, parse("GBM"), 60, rows=1, in_memory=1)
    context = task.context(FitWorkspace(None, None, 0, False), np.inf).within(0.5)
    task.stop.requested = True
    assert context.out_of_time
