"""The search for formulas as a whole, on generated tables."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import isotonic_regression
from simulated import Simulated

from automl.interrupts import Stop
from automl.search.formulas import run_formula_search
from automl.search.run import Runtime
from evolution.formulas.front import Front, Member
from evolution.formulas.sample import Sample
from evolution.formulas.search import FormulaSearch, Limits, search_formulas
from evolution.formulas.smoothing import falling
from evolution.formulas.validation import out_of_fold
from game.dataset import Column, Dataset
from game.expressions.expression import column, constant
from game.fitted.equation import operation
from game.losses import AbsoluteError, TweedieDeviance

COLUMNS = tuple(map(Column, "abc"))
BRIEF = Limits(max_size=16, effort=0.04)


def cells(rows, seed=0):
    return np.random.default_rng(seed).uniform(1, 5, (rows, 3))


def noise(rows, seed=1):
    return np.random.default_rng(seed).normal(size=rows)


def value_of(expression, values):
    if not expression.operands:
        is_column = expression.name == "column"
        return values[:, "abc".index(expression.value)] if is_column else np.full(len(values), expression.value)
    return operation(expression.name)(*(value_of(each, values) for each in expression.operands))


def texts(front):
    return [each.scores[0].text for each in front.members]


@pytest.mark.parametrize("rows", [30, 50_000])
def test_a_law_is_recovered_and_extrapolates(rows):
    def law(x):
        return 2.5 * x[:, 0] * x[:, 1] / x[:, 2] ** 2

    x = cells(rows)
    limits = replace(BRIEF, effort=0.1)
    chosen = search_formulas(Dataset(x, COLUMNS, law(x) + 0.01 * noise(rows)), limits).chosen
    assert chosen.size == 10  # Nine parts, and the number for rows where it is undefined.
    np.testing.assert_allclose(value_of(chosen.scores[0], 10 * x), law(10 * x), rtol=0.01)


@pytest.mark.parametrize(("rows", "classes"), [(60, 0), (400, 0), (400, 2)])
def test_noise_gives_a_constant(rows, classes):
    target = (noise(rows) > 0).astype(int) if classes else noise(rows)
    assert search_formulas(Dataset(cells(rows), COLUMNS, target, classes), BRIEF).chosen.size == 1


def test_the_holdout_takes_no_part_in_breeding():
    x = cells(2000)
    data = Dataset(x, COLUMNS, x[:, 0] + 0.1 * noise(2000), times=np.arange(2000.0))
    later = search_formulas(data, BRIEF).held_out_rows
    assert later.min() == 2000 - len(later)
    changed = data.target.copy()
    changed[later] += 5 * x[later, 1]
    front = search_formulas(replace(data, target=changed), BRIEF)
    assert front.members[-1].loss > 100


def test_a_target_that_only_groups_explain_gives_a_constant():
    groups = np.repeat(np.arange(20), 9)
    data = Dataset(cells(20)[groups], COLUMNS, noise(20)[groups], groups=groups)
    assert search_formulas(data, BRIEF).chosen.size == 1


def test_categories_and_missing_values():
    x = cells(600)
    x[:, 2] = np.arange(600) % 3
    target = 2 * x[:, 0] + 3 * (x[:, 2] == 1) + 0.05 * noise(600)
    x[x[:, 0] > 4.8, 0] = np.nan
    columns = (*COLUMNS[:2], Column("c", 4, labels=("red", "green", "blue")))
    chosen = search_formulas(Dataset(x, columns, target), BRIEF).chosen
    assert np.std(value_of(chosen.scores[0], x) - target) < 0.15


def test_counts_are_learned_as_a_rate():
    x = cells(3000)
    counts = np.random.default_rng(2).poisson(x[:, 2] * np.exp(0.5 * x[:, 0])).astype(float)
    columns = (*COLUMNS[:2], Column("c", is_exposure=True))
    chosen = search_formulas(Dataset(x, columns, counts, objective=TweedieDeviance(1)), BRIEF).chosen
    assert chosen.link == "log"
    np.testing.assert_allclose(value_of(chosen.scores[0], x), 0.5 * x[:, 0], atol=0.08)


def test_absolute_error_follows_the_median():
    x = cells(500)
    target = 2 * x[:, 0] + 0.1 * noise(500) + 30 * (np.arange(500) % 10 == 0)
    chosen = search_formulas(Dataset(x, COLUMNS, target, objective=AbsoluteError()), BRIEF).chosen
    np.testing.assert_allclose(value_of(chosen.scores[0], x), 2 * x[:, 0], atol=0.4)


def test_three_classes_have_a_score_each():
    x = cells(600)
    target = np.argmax(3 * x + np.random.default_rng(2).gumbel(size=x.shape), axis=1)
    best = search_formulas(Dataset(x, COLUMNS, target, 3), Limits(24, 0.08)).members[-1]
    predicted = np.argmax([value_of(each, x) for each in best.scores], axis=0)
    assert np.mean(predicted == x.argmax(axis=1)) > 0.9


def test_a_monotone_constraint_holds_against_the_data():
    x = cells(400)
    columns = (Column("a", direction=1), *COLUMNS[1:])
    front = search_formulas(Dataset(x, columns, x[:, 1] - (x[:, 0] - 4) ** 2 + 0.1 * noise(400)), BRIEF)
    sweep = np.column_stack([np.linspace(-20, 20, 200), np.full((200, 2), 3.0)])
    assert "a" in front.chosen.scores[0].columns
    assert min(np.diff(value_of(each.scores[0], sweep)).min() for each in front.members) >= 0


@pytest.mark.parametrize(("rows", "max_size"), [(3, 40), (12, 40), (100, 1)])
def test_tiny_tables_and_limits(rows, max_size):
    x = cells(rows)
    front = search_formulas(Dataset(x, COLUMNS, 2 * x[:, 0] + 1), Limits(max_size, 0.02))
    assert front.chosen.size <= max_size


def test_drawing_at_random_finds_a_sum_of_columns():
    x = cells(400)
    data = Dataset(x, COLUMNS, 2 * x[:, 0] - 3 * x[:, 1] + 0.1 * noise(400))
    assert search_formulas(data, replace(BRIEF, breeds=False)).chosen.loss < 0.015


def test_the_number_of_cores_changes_nothing_without_a_time_limit():
    x = cells(300)
    data = Dataset(x, COLUMNS, np.sin(x[:, 0]) * x[:, 1] + noise(300))
    one, three = (
        run_formula_search(data, BRIEF, 0, Runtime(Simulated(cores), Stop()), math.inf) for cores in (1, 3)
    )
    assert len(one.members) > 1
    assert texts(one) == texts(three)


def test_the_smallest_formula_within_one_standard_error_is_chosen():
    target, errors = noise(400), noise(400, seed=5)
    data = Dataset(cells(400), COLUMNS, target)

    def member(score, size, predictions):
        return Member((score,), "identity", size, math.nan, math.nan, predictions[:, None])

    candidates = [
        member(constant(0), 1, np.zeros(400)),
        member(column("a"), 5, target + 0.501 * errors[::-1]),
        member(column("b"), 7, target + 0.6 * errors),
        member(column("c"), 9, target + 0.5 * errors),
    ]
    front = Front.of(candidates, np.arange(400), data)
    assert [each.size for each in front.members] == [1, 5, 9]
    assert front.chosen.size == 5


def test_cross_validation_keeps_an_unlucky_size_and_drops_a_clearly_worse_one():
    target, errors = noise(400), noise(400, seed=5)
    by_size = {5: 0.5 * errors, 7: 0.501 * errors[::-1], 9: 0.6 * errors}
    candidates = [Member((constant(0),), "identity", 1, math.nan, math.nan, np.zeros((400, 1)))]
    for size, error in by_size.items():
        candidates.append(
            Member((column("a"),), "identity", size, math.nan, math.nan, (target + error)[:, None])
        )
    front = Front.of(candidates, np.arange(400), Dataset(cells(400), COLUMNS, target), is_cross_validated=True)
    assert [each.size for each in front.members] == [1, 5, 7]
    assert front.members[-1].loss > np.mean(by_size[5] ** 2)
    assert front.chosen.size == 5


def test_smoothed_losses_lie_between_isotonic_regression_and_sorting():
    losses = np.linspace(3, 1, 30) + noise(30)
    expected = (isotonic_regression(losses, increasing=False).x + sorted(losses, reverse=True)) / 2
    np.testing.assert_allclose(falling(losses.tolist()), expected)


def test_a_formula_stands_on_the_folds_formulas_of_about_its_size():
    folds = [{3: np.array([[3.0]]), 6: np.array([[6.0]]), 8: np.array([[8.0]])}, {9: np.array([[9.0]])}]
    assert out_of_fold(folds, [np.zeros((1, 1))] * 2, size=5, next_size=9).tolist() == [[6.0], [0.0]]


def test_the_folds_of_a_lost_island_take_no_part_in_the_loss():
    x = cells(200)
    data = Dataset(x, COLUMNS, 3 * x[:, 0] + 0.1 * noise(200))
    search = FormulaSearch(data, BRIEF, seed=0)
    (survivor, _), _ = search.next_wave(2, math.inf)
    search.take([survivor.run(data)])
    assert search.front().chosen.loss == pytest.approx(0.01, rel=0.4)


def test_a_blow_up_on_the_final_rows_is_not_taken_for_noise(monkeypatch):
    def blow_up(sample, formula, scores):
        return 1e6 if formula.columns and len(sample) == 2000 else 0.0  # Breeding sees only 1,600 rows.

    monkeypatch.setattr(Sample, "blow_up", blow_up)
    x = cells(2000)
    assert search_formulas(Dataset(x, COLUMNS, x[:, 0] + noise(2000)), BRIEF).chosen.reads_columns
