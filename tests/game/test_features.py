import numpy as np
import pytest
from generated import fitted, numeric
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from game.dataset import Column, Dataset
from game.fitted.steps import PRODUCT, RATIO, SUM, Combined


def errors(data, *texts):
    train, test = data.take(np.arange(len(data) // 2)), data.take(np.arange(len(data) // 2, len(data)))
    return [np.std(fitted(text, train).predict(test.values)[:, 0] - test.target) for text in texts]


def test_combined_columns_are_those_worked_out_by_hand():
    step = Combined.of([(RATIO, 0, 1, 1), (SUM, 0, 1, -2), (PRODUCT, 1, 0, 1)])
    added = step.added(np.array([[6, 2], [1, 0], [np.nan, 1], [1e150, 1e150]]))
    np.testing.assert_array_equal(added, [[2, 12, 3], [1, 0, np.nan], [np.nan] * 3, [-1e150, np.nan, 1]])


@pytest.mark.parametrize(
    "rule", [lambda x: x[0] / x[1], lambda x: x[2] > x[3], lambda x: np.sin(2 * (x[0] + x[1] + x[2]))]
)
def test_arithmetic_finds_what_trees_only_approach(rule):
    tables = [
        numeric(own, rule(own.T).astype(float))
        for own in np.random.default_rng(0).uniform(0.5, 3, (3, 1600, 6))
    ]
    plain, helped = np.mean([errors(each, "GBM", "Arithmetic{GBM}") for each in tables], axis=0)
    assert helped < 0.75 * plain


def categories(effect):
    rng = np.random.default_rng(0)
    codes = rng.integers(9, size=(3000, 4))
    target = effect * rng.normal(size=(9, 9))[codes[:, 1], codes[:, 3]] + rng.normal(0, 0.3, len(codes))
    return Dataset(codes.astype(float), tuple(Column(name, 9) for name in "abcd"), target)


def test_crosses_find_the_pair_that_matters():
    plain, helped = errors(categories(1), "GLM", "Crosses{GLM}")
    assert plain > 0.8 and helped < 0.4


def test_crosses_do_not_read_the_target_back():
    assert errors(categories(0), "Crosses(depth=3, smoothing=1){GLM}")[0] < 0.31


def test_a_log_target_makes_factors_linear_and_keeps_the_mean():
    rng = np.random.default_rng(0)
    values = rng.uniform(-1, 1, (4000, 3))
    data = numeric(values, np.exp(values.sum(axis=1) + rng.normal(0, 0.4, 4000)))
    predictions = fitted("LogTarget(shift=0){GLM}", data).predict(values)[:, 0]
    np.testing.assert_allclose(predictions, np.exp(values.sum(axis=1) + 0.4**2 / 2), rtol=0.06)


@pytest.mark.filterwarnings("error")
@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    arrays(float, (48, 3), elements=st.sampled_from([0, 1, -2.5, 1e-300, 1e100, np.nan])),
    st.sampled_from(["Arithmetic", "Crosses", "LogTarget"]),
)
def test_any_columns_give_finite_predictions(values, step):
    model = fitted(f"{step}{{GLM}}", numeric(values, np.arange(48.0) - 9))
    assert np.isfinite(model.predict(values)).all()
