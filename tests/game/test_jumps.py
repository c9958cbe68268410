"""A level that has jumped shortly before the end of a series."""

import numpy as np
import pytest
from generated import fitted

from game.dataset import Column, Dataset
from game.history.calendar import Calendar
from game.history.jumps import levelled
from game.history.panel import Panel

DAYS = np.arange(134.0)
USUAL = 100 + np.array([0, 9, 3, -6, 15, -12, -9])[DAYS.astype(int) % 7] + 0.03 * DAYS
NOISE = np.random.default_rng(0).normal(size=len(DAYS))
END = 120


def panel_of(target):
    return Panel.of(np.zeros(END, int), DAYS[:END], target[:END], np.ones(END), count=1)


@pytest.mark.parametrize(
    "text", ["Smoothing", "Theta", "Windows(examples=900){GLM}", "Ratios(examples=900){GLM}"]
)
@pytest.mark.parametrize(("days", "factor", "term"), [(2, 1, 30), (5, 0.5, 0), (12, 1, -40)])
def test_a_forecast_goes_on_from_the_new_level(text, days, factor, term):
    """The old level is 30 or more away."""
    mean = np.where(np.arange(len(DAYS)) >= END - days, factor * USUAL + term, USUAL)
    columns = (Column("day", calendar=Calendar("day", horizon=14)),)
    model = fitted(text, Dataset(DAYS[:END, None], columns, (mean + NOISE)[:END], times=DAYS[:END]))
    assert np.abs(model.predict(DAYS[END:, None])[:, 0] - mean[END:]).mean() < 5


@pytest.mark.parametrize(
    "change",
    [
        40 * (DAYS == END - 1),
        40 * ((DAYS >= END - 5) & (DAYS < END - 1)),
        6 * np.maximum(DAYS - END + 7, 0),
        40 * (DAYS % 60 >= 57),
    ],
    ids=["an outlier", "a peak that is over", "a ramp", "a peak that has come before"],
)
def test_what_is_no_lone_jump_is_left_as_it_is(change):
    panel = panel_of(USUAL + NOISE + change)
    assert levelled(panel, 7) is panel


def test_a_jump_that_an_input_explains_is_left_as_it_is():
    is_on_offer = np.arange(len(DAYS)) >= END - 4
    panel = panel_of(USUAL + NOISE + 40 * is_on_offer)
    np.testing.assert_array_equal(levelled(panel, 7, is_on_offer[:END, None]).target, panel.target)
