"""Each ensemble, on data made for it, against its own member, for which @ stands."""

import numpy as np
import pytest
from generated import fitted, numeric

from game.registry import all_nodes
from game.templates.concrete import concrete
from game.templates.notation import parse


def noisy(x, rng):
    return x[:, 0] + rng.normal(0, 0.5, len(x))


def fold(x, rng):
    return np.abs(x[:, 0])


def product(x, rng):
    return (x[:, 0] + x[:, 1]) ** 2


def bent(x, rng):
    return (x[:, 0] + x[:, 1] + 1.5) ** 2


def wave(x, rng):
    return 3 + np.sin(2 * x[:, 0]) + x[:, 1]


def slope_and_step(x, rng):
    return x[:, 0] + x[:, 1] + 2 * (np.abs(x[:, 0]) < 1)


def diagonal(x, rng):
    return x[:, 0] + x[:, 1] > 0


def corner(x, rng):
    return (x[:, 0] > -0.8) & (x[:, 1] > -0.8)


def two_ends(x, rng):
    return np.abs(x[:, 0] - 0.5) > 1


STUMP, BUSH = "DecisionTree(depth=1)", "DecisionTree(depth=2)"
CASES = [
    ("Bagging{15x @}", "DecisionTree(depth=20, min_leaf=1)", noisy, 2),
    ("Boosting{30x @}", STUMP, diagonal, 2),
    ("BoostingR2{15x @}", "DecisionTree(depth=4)", wave, 2),
    ("BoostingRT{15x @}", "DecisionTree(depth=4)", wave, 2),
    ("Stacking{@, Polynomial}", "Linear", bent, 2),
    ("Stacking{Inputs(mask=10){@}, Inputs(mask=01){@}, GLM}", STUMP, corner, 2),
    ("StackingProb{Inputs(mask=10){@}, Inputs(mask=01){@}, GLM}", BUSH, diagonal, 2),
    ("CascadeGen{4x @}", BUSH, diagonal, 2),
    ("CascadeGenProb{4x @}", BUSH, diagonal, 2),
    ("Residual{GLM, @}", BUSH, slope_and_step, 2),
    ("SuperLearner{@, GLM}", BUSH, slope_and_step, 2),
    ("Delegating(threshold=0.9){4x @}", STUMP, corner, 2),
    ("Cascading(threshold=0.9){4x @}", STUMP, corner, 2),
    ("Arbitrating{@, DecisionTree, @, DecisionTree}", "SigmoidNorm", two_ends, 2),
    ("Divide{6x @}", "Linear", fold, 2),
    ("AreaSpecialization{5x @}", "Linear", fold, 2),
    ("EvolvableEnsemble(generations=6){6x @}", "KNN", product, 8),
    (
        "GAME(generations=6){8x @}",
        "Polynomial",
        lambda x, rng: (x[:, 0] + x[:, 1]) ** 2 + 3 * (x[:, 0] + x[:, 1]),
        3,
    ),
    ("TwoPart{@, @}", STUMP, lambda x, rng: (x[:, 0] > 0) * np.exp(x[:, 1]), 2),
    ("Inputs(mask=11000000){@}", "KNN", product, 8),
]


def drawn(rule, columns, rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (rows, columns))
    y = rule(x, rng)
    return numeric(x, y.astype(int), 2) if y.dtype == bool else numeric(x, y)


@pytest.mark.parametrize(("text", "member", "rule", "columns"), CASES, ids=[case[0] for case in CASES])
def test_it_beats_its_member(text, member, rule, columns):
    train, test = drawn(rule, columns, 600, 0), drawn(rule, columns, 2000, 1)

    def error(template):
        guess = fitted(template, train).predict(test.values)
        return np.mean(
            guess.argmax(axis=1) != test.target if test.classes else (guess[:, 0] - test.target) ** 2
        )

    assert error(text.replace("@", member)) < 0.8 * error(member)


def test_every_ensemble_has_a_case():
    tested = {parse(text.replace("@", "GLM")).name for text, *_ in CASES}
    assert {node.name for node in all_nodes() if node.kind == "ensemble"} <= tested


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("predefined", {("KNN", "GLM")}),
        ("uniform", {("KNN",) * 3}),
        ("uniform_random", {("KNN",) * 3, ("GLM",) * 3}),
        ("random", {(a, b, c) for a in ("KNN", "GLM") for b in ("KNN", "GLM") for c in ("KNN", "GLM")}),
    ],
)
def test_a_rule_decides_the_members(rule, expected):
    template, shape = parse(f"Bagging(rule={rule}){{3x KNN, GLM}}"), drawn(fold, 2, 10, 0).shape
    draws = (concrete(template, shape, np.random.default_rng(seed)) for seed in range(60))
    assert {tuple(member.name for member in draw.members) for draw in draws} == expected


def test_boosting_gives_a_member_the_say_of_a_worked_example():
    """A stump gets 2 of 10 rows wrong: β = 1/9. The next gets 3 right rows wrong: e = 3/26 and β = 3/49."""
    data = numeric(np.arange(10.0)[:, None], np.array([0, 0, 0, 0, 0, 1, 1, 1, 0, 0])[::-1].copy(), 2)
    model = fitted("Boosting{2x DecisionTree(depth=1, min_leaf=1)}", data)
    first, second = (member.predict(data.values).argmax(axis=1) != data.target for member in model.members)
    assert (first.sum(), (second & ~first).sum(), (second & first).sum()) == (2, 3, 0)
    says = np.log([9, 49 / 3])
    np.testing.assert_allclose(model.weights, says / says.sum())


def test_a_cap_limits_rows_and_inputs():
    model = fitted("Cap(rows=50, inputs=3){KNN}", drawn(fold, 8, 600, 0))
    assert model.model.model.rows.shape == (50, 3)


@pytest.mark.parametrize("rule", [fold, corner])
def test_any_ensemble_nests_in_any_other(rule):
    data = drawn(rule, 2, 60, 0)
    heads = [
        node.name + "(generations=1)" * ("generations" in node.writable)
        for node in all_nodes()
        if node.kind == "ensemble" and data.shape.task in node.tasks
    ]
    for outer in heads:
        for inner in heads:
            predictions = fitted(f"{outer}{{2x {inner}{{2x Linear}}}}", data).predict(data.values)
            assert np.isfinite(predictions).all(), (outer, inner)


def test_boosted_curves_are_as_sure_as_they_are_right():
    train, test = (drawn(lambda x, rng: x[:, 0] > rng.logistic(size=len(x)), 2, 3000, seed) for seed in (0, 1))
    shares = fitted("Boosting{5x SigmoidNorm}", train).predict(test.values)
    assert shares.max(axis=1).mean() == pytest.approx(np.mean(shares.argmax(axis=1) == test.target), abs=0.03)
