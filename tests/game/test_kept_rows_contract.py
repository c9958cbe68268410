"""What every registered node has to do when it may keep no row."""

import json
from dataclasses import fields, replace

import numpy as np
import pytest
from generated import dataset, fitted, numeric
from scipy.spatial.distance import cdist

from game.centres import clusters_of
from game.dataset import Column, Dataset
from game.fitted.base import parts_within
from game.fitted.bayes import Bayes
from game.fitted.curve import FORMULAS, Curve
from game.fitted.encoder import Encoder
from game.fitted.forest import Forest
from game.fitted.packing import pack
from game.fitted.pooling import pooled
from game.fitted.steps import Lookup, Projection
from game.losses import Pinball
from game.metrics import metric_named
from game.registry import all_nodes

MEMBERS = {"leaf": "", "ensemble": "{NaiveBayes, KNN(k=1)}", "feature": "{KNN(k=1)}", "adapter": "{KNN}"}
QUICK = {"generations": 1, "trials": 2, "trees": 5, "epochs": 10, "rounds": 20}


def text_of(node, task):
    settings = ", ".join(f"{name}={value}" for name, value in QUICK.items() if name in node.writable)
    members = MEMBERS[node.kind].replace("NaiveBayes", "GLM" if task == "regression" else "NaiveBayes")
    return f"{node.name}({settings}){members}", task


CASES = [
    *(
        text_of(node, task)
        for node in all_nodes()
        for task in ("regression", "classification")
        if task in node.tasks
        and node.name not in ("Constant", "Naive", "Smoothing", "Seasons", "Theta", "Intermittent")
    ),
    ("ExtraTrees(min_leaf=1, trees=5)", "regression"),
    ("SVM(distance=mixed)", "regression"),
    ("SVM(loss=hinge, landmarks=20)", "classification"),
]


def people(task, copies=1):
    """The first row is far from the others, and alone in its class."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(60, 6))
    values[0] = 6
    target, classes = values[:, 0] + rng.normal(size=60), 0
    if task == "classification":
        target, classes = np.append(2, target[1:] > 0), 3
    return numeric(values, target, classes).take(np.arange(60).repeat(copies))


def readable(model, data):
    """Tell whether some stored vector is a training row, raw or encoded, or some leaf is one row's target."""
    parts = list(parts_within(model))
    steps = [each for each in parts if isinstance(each, Encoder | Projection)]
    spaces = [data.values]
    spaces += [each.transform(data.values) for each in steps if getattr(each, "encoder", each).width == 6]
    stored = [getattr(each, field.name) for each in parts for field in fields(each)]
    stored += [
        each.coefficients[None, :6]
        for each in parts
        if isinstance(each, Curve) and len(each.coefficients) > 6 and FORMULAS[each.formula].has_centre
    ]
    leaves = [each.centre + each.spread * each.leaves for each in parts if isinstance(each, Forest)]
    return any(
        cdist(array, rows, "chebyshev").min() < 0.01
        for array in stored
        for rows in spaces
        if isinstance(array, np.ndarray)
        and array.size
        and array.shape[1:] == rows.shape[1:]
        and rows.shape[1] > 3
    ) or any(not data.classes and np.abs(each - data.target).min() < 1e-6 for each in leaves)


def says_so(model):
    return any(getattr(each, "holds_rows", False) for each in parts_within(model))


@pytest.mark.parametrize(("text", "task"), CASES)
def test_no_node_holds_a_row_or_its_copies(text, task):
    data = people(task, copies=5)
    model = fitted(text, data, keep_rows=False)
    assert not readable(model, data) and not says_so(model)
    assert np.isfinite(model.predict(data.values)).all()


@pytest.mark.parametrize(
    "text",
    [
        "KNN",
        "SVM",
        "LocalPolynomial",
        "AreaSpecialization{2x GLM}",
        "Divide{3x GLM}",
        "ExtraTrees(min_leaf=1, trees=3)",
        "GLM",
        "RandomForest(trees=3)",
    ],
)
def test_a_model_says_so_exactly_when_it_holds_rows(text):
    model = fitted(text, data := people("regression"))
    assert says_so(model) == readable(model, data) == (text not in ("GLM", "RandomForest(trees=3)"))


@pytest.mark.parametrize(
    "text", ["KNN", "SVM", "LocalPolynomial", "AreaSpecialization{2x GLM}", "Divide{2x GLM}", "NaiveBayes"]
)
@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_centres_learn_the_rule(text, task):
    task = "regression" if task == "binary" and text != "NaiveBayes" else task
    train, test = dataset(task), dataset(task, seed=1)
    loss = metric_named("accuracy" if train.classes else "rmse", train.shape.task).loss
    learned, constant = (
        loss(test.target, fitted(each, train, keep_rows=False).predict(test.values), test.row_weights)
        for each in (text, "Constant")
    )
    assert learned < 0.5 * constant


@pytest.mark.parametrize("kernel", ["rbf", "laplace"])
def test_a_kernel_machine_on_centres_is_nearly_as_good_as_the_exact_one(kernel):
    train, test = dataset("regression"), dataset("regression", seed=1)
    exact, on_centres = (
        np.std(fitted(f"SVM(kernel={kernel})", train, keep_rows=keep).predict(test.values)[:, 0] - test.target)
        for keep in (True, False)
    )
    assert on_centres < 1.1 * exact


@pytest.mark.parametrize("text", ["KNN", "SVM", "LocalPolynomial"])
def test_centres_follow_the_weights(text):
    data, test = dataset("regression", 600), dataset("regression", seed=1)
    misleading = np.arange(600) % 3 > 0
    data = replace(
        data, target=np.where(misleading, -1, 1) * data.target, weights=np.where(misleading, 1e-3, 1)
    )
    assert np.corrcoef(fitted(text, data, keep_rows=False).predict(test.values)[:, 0], test.target)[0, 1] > 0.7


@pytest.mark.parametrize(
    "text", ["KNN", "SVM", "LocalPolynomial", "AreaSpecialization{2x GLM}", "Divide{2x GLM}"]
)
def test_too_few_distinct_rows_give_no_centre(text):
    data = people("regression").take(np.arange(40) % 4)
    model = fitted(text, data, keep_rows=False)
    assert not readable(model, data) and np.isfinite(model.predict(data.values)).all()


@pytest.mark.parametrize("seed", range(8))
def test_clusters_are_disjoint_and_of_five_distinct_rows(seed):
    rng = np.random.default_rng(seed)
    points = rng.integers(4, size=(rng.integers(30, 300), 3)).astype(float)
    data = numeric(points, np.arange(len(points)) % 2, 2)
    clusters = clusters_of(points, data, rng, data.target)
    assert len(set(clusters.members)) == len(clusters.members)
    assert clusters.weights.sum() == pytest.approx(len(points))
    for members in np.split(clusters.members, clusters.starts[1:]):
        assert 5 <= len(np.unique(points[members], axis=0)) <= 9 and not np.ptp(data.target[members])


def test_near_copies_in_one_group_count_once():
    data = people("regression", copies=8)
    jittered = data.values + np.random.default_rng(0).normal(0, 0.003, data.values.shape)
    data = replace(data, values=jittered, groups=np.arange(60).repeat(8))
    assert not readable(fitted("KNN", data, keep_rows=False), data)


@pytest.mark.parametrize("text", ["Gauss", "GaussNorm", "GaussMulti"])
@pytest.mark.parametrize("deadline", [0, np.inf])
def test_no_bell_sits_on_a_row(text, deadline):
    data = replace(people("regression"), target=np.eye(60)[7])
    assert not readable(fitted(text, data, keep_rows=False, deadline=deadline), data)


@pytest.mark.parametrize(("copies", "keep_rows"), [(1, False), (3, False), (1, True)])
def test_a_lookup_has_no_key_that_one_row_has(copies, keep_rows):
    rng = np.random.default_rng(0)
    codes = np.append(np.arange(400) % 10, 100 + np.arange(20)).astype(float)
    data = numeric(codes[:, None], rng.normal(size=420)).take(np.arange(420).repeat(copies))
    model = fitted("TargetEncode(numbers=true){GLM}", data, keep_rows=keep_rows)
    [lookup] = [each for each in parts_within(model) if isinstance(each, Lookup)]
    assert lookup.keys[0].tolist() == list(range(10))


@pytest.mark.parametrize("text", ["GLM", "NaiveBayes", "TargetEncode{GLM}"])
def test_a_level_seen_once_predicts_as_a_new_one(text):
    codes = np.append(np.arange(60) % 3, 3).astype(float)
    data = Dataset(codes[:, None], (Column("shop", 5),), (codes > 1).astype(int), 2)
    known, once, new = fitted(text, data, keep_rows=False).predict(np.array([[2.0], [3], [4]]))[:, 1]
    assert once == pytest.approx(new) and known > 0.8


def test_two_folds_means_do_not_give_the_row_between_them():
    def sums(data, keep_rows):
        model = fitted("NaiveBayes", data, keep_rows=keep_rows)
        assert isinstance(model, Bayes)
        [encoder] = [
            e for e in parts_within(fitted("GLM", data, keep_rows=keep_rows)) if isinstance(e, Encoder)
        ]
        return np.array([model.means[1] * np.sum(data.target == 1), encoder.centre * len(data)])

    data = people("classification")
    row = np.flatnonzero(data.target == 1)[0]
    rest = data.take(np.delete(np.arange(60), row))
    exact, blurred = (np.abs(sums(data, keep) - sums(rest, keep) - data.values[row]) for keep in (True, False))
    assert exact.max() < 1e-9 and blurred.mean(axis=1).min() > 0.5


@pytest.mark.parametrize("keeps", [(False, False), (True, False), (False, True)])
def test_pooled_folds_hold_rows_only_if_one_of_them_does(keeps):
    data = people("regression")
    folds = [replace(data, whole=data).take(np.flatnonzero(np.arange(60) % 2 == fold)) for fold in range(2)]
    model = pooled([fitted("KNN", fold, keep_rows=keep) for fold, keep in zip(folds, keeps, strict=True)])
    assert says_so(model) == readable(model, data) == any(keeps)


@pytest.mark.parametrize("text", ["TargetEncode(numbers=true){GLM}", 'Features(target("0")){GLM}', "Effects"])
def test_a_lookup_has_no_key_that_one_group_has(text):
    """A person's number is an input, and also what groups the rows. Only one number is two people's."""
    groups = np.arange(300) // 10
    numbers = 1000.0 + np.maximum(groups, 1)
    data = numeric(numbers[:, None], np.random.default_rng(0).normal(size=300), groups=groups)
    lookups = [each for each in parts_within(fitted(text, data, keep_rows=False)) if isinstance(each, Lookup)]
    assert {key for each in lookups for keys in each.keys for key in keys.tolist() if key > 1000} == {1001}


@pytest.mark.parametrize("text", ["Constant", "GBM(rounds=3)"])
def test_a_model_of_quantiles_starts_from_no_rows_target(text):
    target = np.random.default_rng(0).normal(size=200)
    data = numeric(np.arange(200.0)[:, None], target, objective=Pinball((0.1, 0.9)))
    arrays = {}
    stored = json.dumps(pack(fitted(text, data, keep_rows=False), arrays))
    assert not [each for each in target.tolist() if repr(each) in stored]
    np.testing.assert_allclose(data.prior, np.quantile(target, [0.1, 0.9]), atol=0.03)


@pytest.mark.parametrize("text", ["Linear", "Polynomial", "Sigmoid"])
def test_a_curve_stores_no_extreme_of_its_folds_target(text):
    x = np.random.default_rng(0).normal(size=200)
    target = 100 * x + 7
    [curve] = [
        each
        for each in parts_within(fitted(text, numeric(x[:, None], target), keep_rows=False))
        if isinstance(each, Curve)
    ]
    assert np.abs(target[:, None] - [curve.low, curve.low + curve.span]).min() > 1e-6
