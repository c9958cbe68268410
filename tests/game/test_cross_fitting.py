"""The two ways of applying the cross-fitting rule agree with each other, and with a loop over the rows."""

import numpy as np
import pytest
from generated import fitted

from game.cross_fitting import CrossFitting, SourceTotals
from game.dataset import Column, Dataset

RNG, ROWS = np.random.default_rng(0), 80
CODES, UNITS, PERIODS, VALUES = *(RNG.integers(size, size=ROWS) for size in (4, 5, 6)), RNG.normal(size=ROWS)


def may_learn(row, other, units, periods):
    is_of_another_unit = other != row if units is None else units[other] != units[row]
    return is_of_another_unit and (periods is None or periods[other] < periods[row])


@pytest.mark.parametrize("units", [None, UNITS], ids=["rows", "units"])
@pytest.mark.parametrize("periods", [None, PERIODS], ids=["any order", "time order"])
def test_a_row_learns_from_other_units_and_earlier_periods(units, periods):
    allowed = np.array(
        [[may_learn(row, other, units, periods) for other in range(ROWS)] for row in range(ROWS)]
    )
    rule = CrossFitting(units, periods)
    expected = (allowed & (CODES[:, None] == CODES)) @ VALUES
    np.testing.assert_allclose(SourceTotals(rule, CODES, 4).of(VALUES), expected, atol=1e-12)
    if units is not None or periods is not None:
        np.testing.assert_array_equal(
            [rule.sources(*pair) for pair in zip(UNITS, PERIODS, strict=True)], allowed
        )


def test_target_encode_is_the_feature_target_of_each_category():
    values = np.column_stack([CODES, UNITS]).astype(float)
    data = Dataset(values, (Column("a", 5), Column("b", 6)), CODES - UNITS + VALUES)
    short, spelled = (
        fitted(text, data).predict(values)
        for text in ("TargetEncode(keep=true, smoothing=5){GLM}", "Features(target(a), target(b)){GLM}")
    )
    np.testing.assert_allclose(short, spelled)
