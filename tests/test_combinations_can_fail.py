"""Each invariant is shown to fail on a model or a file that is broken on purpose."""

import json
import warnings
from copy import copy
from dataclasses import replace
from unittest import mock

import numpy as np
import onnx
import pytest

from automl import AutoMLRegressor
from automl.archive import write_archive
from automl.combinations import CONFLICTS, Trait
from automl.notes import SearchFaultWarning
from automl.progress import Progress
from automl.serving.app import application
from benchmarks.combinations import actions, answers, contents, estimates, promises, running
from benchmarks.combinations.design import Case
from benchmarks.combinations.factors import CLASSES, NUMBERS
from benchmarks.combinations.privacy import check_private
from benchmarks.combinations.subject import BrokenInvariant
from game.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::automl.AutoMLWarning")


def fitted(folder, task, *factors):
    return actions.fit(running.subject_of(Case.of(task, "template", *factors), 0, folder))


@pytest.fixture(scope="module")
def regressor(tmp_path_factory):
    return fitted(tmp_path_factory.mktemp("numbers"), NUMBERS, "weights", "groups", "quantiles")


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    return fitted(tmp_path_factory.mktemp("classes"), CLASSES, "numbers", "costs")


def broken(subject, **attributes):
    """Return the subject with these attributes or methods of its estimator replaced."""
    estimator = copy(subject.estimator)
    vars(estimator).update(attributes)
    return replace(subject, estimator=estimator)


def confirmed(misses):
    """Name what would be a fault if the other seeds missed by as much."""
    seeds = 1 + estimates.REPEATS
    return {name for name, miss in misses.items() if estimates.is_confirmed([miss.errors] * seeds)}


@pytest.mark.parametrize(("factor", "expected"), [(1, set()), (0.8, {"too low"}), (1.6, {"too high"})])
@pytest.mark.parametrize("model", ["regressor", "classifier"])
def test_a_false_estimate_is_found(request, model, factor, expected):
    subject = request.getfixturevalue(model)
    subject = broken(subject, estimated_loss_=factor * subject.estimator.estimated_loss_)
    assert confirmed(estimates.estimate_misses(subject)) == expected


def test_a_huge_standard_error_excuses_no_estimate(regressor):
    subject = broken(regressor, estimated_loss_=0.5 * regressor.estimator.estimated_loss_)
    assert confirmed(estimates.estimate_misses(broken(subject, estimated_loss_error_=1e9))) == {"too low"}


def test_an_estimate_that_is_no_number_is_found(regressor):
    assert "too low" in confirmed(estimates.estimate_misses(broken(regressor, estimated_loss_=np.nan)))


@pytest.mark.parametrize(
    ("misses", "is_fault"), [([2.3, 2.3, 2.3, 2.3], True), ([8, -1, -1, 0], True), ([3.2, 0.4, 1, -0.5], False)]
)
def test_a_steady_or_a_gross_miss_is_a_fault_and_one_unlucky_seed_is_not(misses, is_fault):
    assert estimates.is_confirmed(misses) == is_fault


def test_narrow_intervals_and_shifted_quantiles_are_found(regressor):
    model = regressor.estimator
    subject = broken(
        regressor,
        predict_interval=lambda X, level: model.predict_interval(X, 0.75),
        predict_quantiles=lambda X: model.predict_quantiles(X) + np.array([-150, 150]),
    )
    assert confirmed(estimates.coverage_misses(regressor)) == set()
    expected = {"intervals", "quantile 0.9 too low", "quantile 0.2 too high"}
    assert confirmed(estimates.coverage_misses(subject)) == expected


def test_small_sets_are_found(classifier):
    subject = broken(classifier, predict_set=lambda X, level: classifier.estimator.predict_set(X, 0.77))
    assert confirmed(estimates.coverage_misses(subject)) == {"sets"}


def test_a_single_row_that_differs_is_found(regressor):
    subject = broken(regressor, predict=lambda X: regressor.estimator.predict(X) + 0.1 * isinstance(X, dict))
    with pytest.raises(BrokenInvariant, match="a single row differs"):
        answers.check_single_rows(subject)


def test_a_file_or_a_server_that_differs_is_found(regressor, tmp_path):
    model = regressor.estimator
    model.save(tmp_path / "model.automl")
    model.export_onnx(tmp_path / "model.onnx")
    subject = broken(regressor, predict_quantiles=lambda X: model.predict_quantiles(X) + 0.1)
    with pytest.raises(BrokenInvariant, match="the loaded model differs"):
        actions.save_and_load(subject)
    with pytest.raises(BrokenInvariant, match="the command differs"):
        answers.check_command(subject, tmp_path / "model.automl")
    with pytest.raises(BrokenInvariant, match="ONNX differs"):
        answers.check_onnx(subject, tmp_path / "model.onnx")
    with pytest.raises(BrokenInvariant, match="the server differs"):
        answers.check_server(subject, application(model._model, 1e6))


def test_a_column_that_sorting_drops_is_found(classifier):
    real_fit = type(classifier.estimator).fit

    def fit_without_sorted_column(self, X, **others):
        return real_fit(self, X.drop(columns="sqft") if X["sqft"].is_monotonic_increasing else X, **others)

    with (
        mock.patch.object(type(classifier.estimator), "fit", fit_without_sorted_column),
        pytest.raises(BrokenInvariant, match="sorted by sqft, the column sqft is left out"),
    ):
        promises.check_row_order(classifier)


def model_file(folder, manifest=None, **arrays):
    write_archive(folder / "file", manifest or {}, arrays, compress=True)
    return contents.of_model_file(folder / "file")


@pytest.mark.parametrize("form", ["single precision", "double precision", "JSON", "a booster's text"])
@pytest.mark.parametrize("secret", ["targets", "weights", "out-of-fold predictions"])
def test_a_few_stored_secrets_are_found(regressor, tmp_path, form, secret):
    values = {
        "targets": regressor.training.target,
        "weights": regressor.training.weights,
        "out-of-fold predictions": regressor.estimator.oof_predictions_,
    }[secret][:15]
    stored = {
        "single precision": {"leaves": values.astype(np.float32)},
        "double precision": {"leaves": values},
        "JSON": {"manifest": {"slices": [{"name": "a", "mean": value} for value in values]}},
        "a booster's text": {"booster": np.frombuffer(f"leaf_value={values.tolist()}".encode(), np.uint8)},
    }[form]
    with pytest.raises(BrokenInvariant, match=rf"holds \d+ of \d+ {secret}"):
        check_private(regressor, "the file", model_file(tmp_path, **stored))


def test_one_target_in_double_precision_is_found(regressor, tmp_path):
    median = np.quantile(regressor.training.target, 0.5, method="inverted_cdf")
    with pytest.raises(BrokenInvariant, match=r"holds 1 of \d+ targets"):
        check_private(regressor, "the file", model_file(tmp_path, {"centre": median}))


def test_chance_and_the_extremes_are_no_leak(regressor, tmp_path):
    target = regressor.training.target
    alike = np.random.default_rng(0).normal(target.mean(), target.std(), 300_000)
    assert np.isin(target.astype(np.float32), alike.astype(np.float32)).sum() > 20
    check_private(regressor, "the file", model_file(tmp_path, {"ends": [target.min(), target.max()]}, a=alike))


def test_targets_that_two_arrays_give_together_are_found(regressor, tmp_path):
    guesses = np.random.default_rng(0).normal(5000, 100, 50)
    stored = model_file(tmp_path, guesses=guesses, residuals=regressor.training.target[:50] - guesses)
    with pytest.raises(BrokenInvariant, match="targets when two arrays are joined"):
        check_private(regressor, "the file", stored)


def test_classes_stored_by_row_are_found(classifier, tmp_path):
    codes = np.unique(classifier.training.target, return_inverse=True)[1]
    with pytest.raises(BrokenInvariant, match="a value for each row"):
        check_private(classifier, "the file", model_file(tmp_path, codes=codes))


def test_secrets_in_onnx_a_page_and_a_response_are_found(regressor, tmp_path):
    targets = regressor.training.target[:15]
    node = onnx.helper.make_node("Constant", [], ["out"], value_floats=targets.tolist())
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph([node], "graph", [], [])), tmp_path / "a.onnx")
    (tmp_path / "page").write_text("".join(f"<td>{target}</td>" for target in targets))
    with pytest.raises(BrokenInvariant, match="targets"):
        check_private(regressor, "ONNX", contents.of_onnx_file(tmp_path / "a.onnx"))
    with pytest.raises(BrokenInvariant, match="targets"):
        check_private(regressor, "the page", contents.of_page(tmp_path / "page"))
    with pytest.raises(BrokenInvariant, match=r"person4@example\.org"):
        check_private(
            regressor, "the response", contents.of_json(json.dumps({"enum": ["person4@example.org"]}))
        )


def test_a_model_that_is_not_monotone_is_found(regressor):
    with pytest.raises(BrokenInvariant, match="the prediction falls"):
        promises.check_monotone(regressor)


def test_decisions_that_ignore_the_costs_are_found(classifier):
    model = classifier.estimator
    likeliest = broken(classifier, predict=lambda X: model.classes_[model.predict_proba(X).argmax(axis=1)])
    with pytest.raises(BrokenInvariant, match="least expected cost"):
        promises.check_costs(likeliest)
    with pytest.raises(BrokenInvariant, match="the best constant"):
        promises.check_costs(broken(classifier, predict=lambda X: np.full(len(X), "poor")))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [(np.fliplr, "cross"), (lambda quantiles: 0 * quantiles + quantiles.mean(axis=0), "hardly depends")],
)
def test_crossing_or_constant_quantiles_are_found(regressor, spoil, message):
    subject = broken(regressor, predict_quantiles=lambda X: spoil(regressor.estimator.predict_quantiles(X)))
    with pytest.raises(BrokenInvariant, match=message):
        promises.check_quantiles(subject)


def test_ignored_weights_are_found(regressor):
    table = regressor.training
    unweighted = AutoMLRegressor(template="GLM", max_trials=1, n_jobs=1).fit(table.inputs, table.target)
    assert confirmed(estimates.weight_misses(regressor)) == set()
    assert confirmed(estimates.weight_misses(regressor.holding(unweighted))) == {"ignored"}


def test_a_lost_argument_is_found(regressor):
    with pytest.raises(BrokenInvariant, match="the argument quantiles"):
        promises.check_arguments_are_kept(broken(regressor, quantiles=None))


def test_a_failed_trial_is_found(regressor):
    board = regressor.estimator.leaderboard().assign(status="failed", cause="LinAlgError")
    with pytest.raises(BrokenInvariant, match="LinAlgError"):
        promises.check_no_trial_failed(broken(regressor, leaderboard=lambda: board))


def refuse_after_a_trial(*arguments, **named):
    from automl.estimators.base import progress_display

    with progress_display(0) as report:
        report(Progress(1, 0.5, "rmse", 1, 0.5))
    raise InputError(CONFLICTS[Trait.COSTS, Trait.NUMERIC_TARGET])


@pytest.mark.parametrize(
    ("effect", "message"),
    [
        (OverflowError("math range error"), "OverflowError"),
        (InputError("That cannot be done."), "this refusal is not declared"),
        (refuse_after_a_trial, "refused after the search began"),
    ],
)
def test_a_crash_or_a_wrong_refusal_is_a_fault(effect, message):
    with mock.patch.object(AutoMLRegressor, "fit", side_effect=effect):
        outcome = running.run_case(Case.of(NUMBERS, "costs"), 0)
    assert message in outcome.faults[0].message


def test_a_search_that_survived_its_own_error_is_a_fault():
    outcome = running.Outcome()
    with running.recorded(outcome, "fit", "fit"):
        warnings.warn("A proposer failed.", SearchFaultWarning, stacklevel=1)
    assert [fault.invariant for fault in outcome.faults] == ["no stray warning"]


def test_a_false_estimate_is_a_fault_in_time_order_too(monkeypatch):
    monkeypatch.setattr(running, "MEASUREMENTS", {"estimate": lambda subject: {"low": estimates.Miss(5, "")}})
    outcome = running.run_case(Case.of(NUMBERS, "template", "time"), 0)
    assert [fault.invariant for fault in outcome.faults] == ["estimate"]
