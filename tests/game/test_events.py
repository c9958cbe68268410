"""The index of events, against exact sums and a naive loop."""

import math

import numpy as np
import pytest

from game.history.events import EventIndex, extremes

RNG = np.random.default_rng(0)
# One long history and many short ones, so that both ways to accumulate are used.
KEYS = np.concatenate([np.zeros(400, int), RNG.integers(-1, 150, 900)])
TIMES = RNG.integers(0, 50, len(KEYS)).astype(float)
VALUES = RNG.normal(size=len(KEYS)) * 10.0 ** RNG.integers(-3, 10, len(KEYS))
ASKED, CUTOFFS = RNG.integers(-1, 155, 2500), RNG.integers(0, 55, 2500).astype(float)
INDEX = EventIndex.of(KEYS, TIMES)


def visible(since):
    pairs = zip(ASKED, CUTOFFS, strict=True)
    return [(key == KEYS) & (key >= 0) & (cutoff > TIMES) & (cutoff - since <= TIMES) for key, cutoff in pairs]


@pytest.mark.parametrize("window", [None, 9])
def test_sums_over_spans_are_exact_to_rounding(window):
    span = INDEX.before(ASKED, CUTOFFS, window and CUTOFFS - window)
    expected = [math.fsum(VALUES[each]) for each in visible(window or np.inf)]
    np.testing.assert_allclose(INDEX.prefix_sums(VALUES[INDEX.rows]).over(span), expected, rtol=1e-12)


def test_other_keys_and_later_rows_change_no_bit_of_a_sum():
    def sums(kept):
        index = EventIndex.of(KEYS[kept], TIMES[kept])
        span = index.before(np.arange(5), 30.0, np.full(5, 10.0))
        return index.prefix_sums(VALUES[kept][index.rows]).over(span).tolist()

    assert sums((KEYS < 5) & (TIMES < 30)) == sums(slice(None))


@pytest.mark.parametrize("questions", [slice(20), slice(None)])
def test_extremes_of_few_spans_and_of_many(questions):
    found = extremes(np.maximum, VALUES[INDEX.rows], INDEX.before(ASKED, CUTOFFS).at(questions))
    np.testing.assert_equal(found, [max(VALUES[each], default=np.nan) for each in visible(np.inf)[questions]])


def test_decayed_sums_survive_thousands_of_half_lives():
    index = EventIndex.of(np.array([0, 0, 0, 1]), np.array([0.0, 5000.0, 5001.0, 5001.0]))
    assert index.decayed_sums(np.array([7.0, 4.0, 1.0, 3.0]), 1.0).tolist() == [7.0, 4.0, 3.0, 3.0]
