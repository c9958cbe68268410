"""What the study of formulas rests on: its count of a text's parts, its laws and its small lasso."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.formulas.draw import all_laws
from benchmarks.formulas.peers import logistic_predictions
from benchmarks.formulas.sizes import size_of


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("(0.85 + ((-1.5) * (X4 ^ 2)))", 7),
        ("a - 1", 3),
        ("-a", 2),
        ("2e-05 * `net - income` ** -1.5", 5),
        ("max(a, -3) * (city != 'a + b')", 7),
    ],
)
def test_a_size_counts_numbers_names_and_operators(text, size):
    assert size_of(text) == size


def test_a_law_has_one_percent_of_noise_and_is_judged_on_twice_its_range():
    law = next(each for each in all_laws() if each.name == "I.10.7")
    inputs, noisy = law.sample(4000)
    exact = inputs["m0"] / np.sqrt(1 - inputs["v"] ** 2 / inputs["c"] ** 2)
    assert (noisy - exact).std() == pytest.approx(0.01 * np.sqrt(np.mean(exact**2)), rel=0.05)
    assert law.beyond(4000)[0].max().to_dict() == pytest.approx({"m0": 9, "v": 3, "c": 17}, rel=0.01)


def test_the_lasso_has_no_more_terms_than_the_size_allows():
    rng = np.random.default_rng(0)
    inputs = pd.DataFrame(rng.normal(size=(300, 5)))
    labels = pd.Series(inputs @ [3, 2, 1, 1, 1] + rng.logistic(size=300) > 0).astype(int)
    at_zero, *moved = logistic_predictions(inputs, labels, pd.DataFrame(np.eye(6)[:, 1:]), size=9)
    assert np.flatnonzero(np.array(moved) != at_zero).tolist() == [0, 1]
