"""Tables with far more columns than rows, and the shortcuts in reading that they and quick fits need."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from generated import numeric

import automl
from automl import AutoMLRegressor, TemplateRegressor
from automl.fitting.stand_in import split_of, training_rows_of
from automl.notes import AutoMLWarning
from automl.tables.fields import field_of
from automl.tables.schema import infer_schema, schema_of
from automl.tables.spelling.styles import Spelling
from evolution.formulas.search import Limits, linear_front
from evolution.offers import wide_offers
from evolution.portfolio import adapted_to, core_cost
from evolution.space import Space, chosen_nodes
from game.losses import Pinball
from game.shape import Shape

search = partial(AutoMLRegressor, cv=3, n_jobs=1, random_state=0)


def space_of(rows, columns):
    shape = Shape(rows, columns, 0, 0, 0, 0.0)
    return Space(shape, chosen_nodes(None, shape))


@pytest.mark.parametrize(("rows", "columns"), [(20, 60), (300, 280), (720, 856), (100_000, 3000)])
def test_an_ordinary_table_gets_no_template_and_no_node_for_wide_ones(rows, columns):
    space = space_of(rows, columns)
    assert wide_offers(space.shape) == []
    assert {node.name for node in space.nodes}.isdisjoint({"Screen", "SpikeSlab", "DualRidge", "RelaxedLasso"})


@pytest.mark.parametrize(("columns", "root"), [(800, "GBM"), (20_000, "Screen")])
def test_only_a_very_wide_table_puts_the_portfolio_behind_a_screen(columns, root):
    assert [each.name for each in adapted_to(["GBM", "DualRidge"], space_of(200, columns))] == [
        root,
        "DualRidge",
    ]


def test_the_search_for_quantiles_of_a_very_wide_table_has_a_cost_to_plan_by():
    assert core_cost(replace(space_of(200, 20_000).shape, objective=Pinball((0.1, 0.9)))) > 0


def test_a_search_finds_a_curved_signal_among_thousands_of_columns(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(250, 2000))
    target = 2 * values[:, 5] + values[:, 900] ** 2 + rng.normal(0, 0.3, 250)
    search(max_trials=3).fit(values[:120], target[:120]).save(tmp_path / "wide.automl")
    errors = automl.load(tmp_path / "wide.automl").predict(values[120:]) - target[120:]
    assert errors.std() < 1  # No linear model gets below 1.4.


def test_pure_noise_is_estimated_at_the_loss_of_a_constant():
    rng = np.random.default_rng(0)
    values, target = rng.normal(size=(100, 2000)), rng.normal(size=100)
    with pytest.warns(AutoMLWarning, match="Nothing beats a constant"):
        model = search(max_trials=8).fit(values, target)
    assert model.estimated_loss_ == pytest.approx(target.std(), rel=0.03)


def test_numbers_that_are_read_at_once_are_what_they_are_one_by_one():
    frame = pd.DataFrame(
        {
            "share": np.array([0.1, 0.5, np.nan, 1], np.float32),
            "word": ["a", "b", "a", "b"],
            "count": np.array([1, 2, 3, 200], np.uint8),
            "flag": [True, False, True, True],
            "constant": 3.0,
            "constant or missing": [3, np.nan, 3, 3],
            "empty": np.nan,
            "wild": [1, np.inf, -1e200, 5],
            "long code": [10**17 + 1, 10**17 + 2] * 2,
            "nullable": pd.array([1, None, 3, 4], "Int64"),
        }
    )
    schema, values = infer_schema(frame, True, {}, Spelling())
    columns = [(column, None) for _, column in frame.items()]
    expected, parts = schema_of(columns, True, {}, Spelling(), (), field_of)
    assert schema == expected
    np.testing.assert_array_equal(values, np.column_stack(parts))
    np.testing.assert_array_equal(schema.encode(frame), values)


def doubled_rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=100), "b": rng.normal(size=100), "c": rng.integers(5, size=100)})
    frame["y"] = frame["a"] + rng.normal(size=100)
    return pd.concat([frame, frame])


@pytest.mark.parametrize(
    ("template", "looks"),
    [("GLM", False), ("Sigmoid", False), ("Sigmoid(validation=0.2)", True), ("GBM(rounds=5)", True)],
)
def test_duplicates_are_looked_for_only_if_the_template_may_split_its_rows(template, looks):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        TemplateRegressor(template).fit(doubled_rows(), target="y")
    assert any("duplicates" in str(each.message) for each in caught) == looks


def test_a_simple_template_still_drops_an_identifier_that_duplicates_repeat():
    frame = doubled_rows()
    with pytest.warns(AutoMLWarning) as caught:
        TemplateRegressor("GLM").fit(frame.assign(id=frame.index), target="y")
    assert any("'id' looks like an identifier" in str(each.message) for each in caught)


def test_distilling_a_simple_template_holds_out_no_duplicate_of_a_training_row():
    rows = training_rows_of(TemplateRegressor("GLM").fit(doubled_rows(), target="y")._model, given=None)
    train, held_out = split_of(rows)
    assert not np.isin(rows.data.target[held_out], rows.data.target[train]).any()


def test_a_simple_template_looks_for_duplicates_if_it_has_a_text_to_score():
    frame, rng = doubled_rows(), np.random.default_rng(0)
    words = ["good", "bad", "late", "cheap", "broken", "quick", "kind", "parcel", "again", "never"]
    notes = [" ".join(rng.choice(words, 12)) for _ in range(200)]
    with pytest.warns(AutoMLWarning, match="duplicates"):
        TemplateRegressor("GLM").fit(frame.assign(note=notes), target="y")


def test_a_formula_finds_its_few_columns_among_thousands():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(120, 4000))
    target = values[:, [7, 1500, 3900]].sum(axis=1) + rng.normal(0, 0.1, 120)
    front = linear_front(numeric(values, target), Limits(), seed=0)
    assert min(member.loss for member in front.members) < 0.2 * front.members[0].loss
