import numpy as np
import pytest
from generated import customers, dataset, fitted
from simulated import Simulated

from automl import AutoMLClassifier, AutoMLRegressor, load
from automl.ensemble.latency import Latency
from automl.ensemble.library import Library
from automl.execution.fit_task import FitResult
from automl.execution.store import Store, archived
from automl.fitting.fit import fit
from automl.settings import Settings
from automl.tables.inputs import FitInputs
from ensemble_selection import affordable_models
from evolution.schedule import Schedule
from evolution.trial import Trial
from game import parse
from game.fitted.base import parts_within
from game.fitted.composite import Average
from game.fitted.encoder import Encoder
from game.fitted.linear import Constant
from game.fitted.lowering import Program
from game.metrics import metric_named
from game.program.graph import Graph, in_order
from game.program.tracing import Traced

(X, Y), (NEW, TRUTH) = customers(400), customers(1000, 1)


@pytest.fixture(scope="module")
def teacher():
    return AutoMLClassifier(template="Bagging{GLM, SVM, NN(width=16)}", cv=3, n_jobs=1, random_state=0).fit(
        X, Y["tier"]
    )


def test_a_program_changes_no_prediction_on_any_number_of_cores(teacher):
    model = teacher._model
    values = model.encoded(NEW)
    np.testing.assert_allclose(model.predicted(values), model.fitted.predict(values), atol=1e-7)
    np.testing.assert_array_equal(model.predicted(values, n_jobs=1), model.predicted(values, n_jobs=2))


def test_each_encoding_is_computed_once(teacher):
    model = teacher._model
    encoders = [each for each in parts_within(model.fitted) if isinstance(each, Encoder)]
    assert len(encoders) == 9
    rows = Traced.input(Graph(), "rows", len(model.schema.columns))
    nodes = set(in_order(model.fitted.predict(rows).node))
    encodings = {each.transform(rows).node for each in encoders}
    assert len(encodings) == 2
    assert encodings <= nodes


@pytest.mark.parametrize(("kind", "target"), [(AutoMLClassifier, "tier"), (AutoMLRegressor, "spend")])
def test_the_folds_forests_predict_the_same_in_a_program(kind, target):
    model = kind(template="ExtraTrees(trees=5)", cv=3, n_jobs=1).fit(X, Y[target])._model
    np.testing.assert_allclose(
        model.predicted(model.encoded(NEW)), model.fitted.predict(model.encoded(NEW)), atol=1e-6
    )


@pytest.mark.parametrize("target", ["tier", "spend"])
@pytest.mark.parametrize(
    "steps", ["Arithmetic{Crosses{GBM(rounds=9)}}", "TargetEncode(keep=true){GBM(rounds=9)}"]
)
def test_boosters_behind_steps_predict_the_same_in_a_program(steps, target):
    kind = AutoMLClassifier if target == "tier" else AutoMLRegressor
    model = kind(template=steps, cv=3, n_jobs=1).fit(X, Y[target])._model
    values = model.encoded(NEW)[:60]
    by_threes = np.vstack([model.predicted(rows) for rows in np.split(values, 20)])
    np.testing.assert_allclose(by_threes, model.fitted.predict(values), atol=1e-9)


def test_two_cheap_models_are_preferred_to_a_costly_better_one():
    errors = np.array([[1, 1], [1.25, -0.8], [-0.8, 1.25], [0, 0]])

    def chosen(budget):
        return affordable_models(
            errors, lambda each: (each**2).mean(axis=1), np.array([9, 4, 4, 20]), budget
        ).tolist()

    assert (chosen(10), chosen(20), chosen(1)) == ([1, 2], [3], [1])


def test_selection_keeps_to_the_latency():
    def by_size(model, values=None, enough=None):
        """In place of the clock."""
        return sum(
            {"linear": 1, "network": 3, "kernel": 50}.get(each.form_name, 0) for each in parts_within(model)
        )

    settings = Settings(max_trials=6, nodes=["GLM", "SVM", "NN"], max_latency_us=9, cv=5, random_state=0)
    model = fit(FitInputs(X, Y["spend"]), settings, backend=Simulated(timer=by_size))
    assert 3 < by_size(model.fitted) <= 6 and model.estimated_loss < 0.22 * Y["spend"].std()
    causes = [entry.cause for entry in model.leaderboard if entry.template.startswith("SVM")]
    assert causes and all(cause.startswith("too slow") for cause in causes)


def test_one_timing_scales_the_costs_of_all_of_a_trials_models(tmp_path):
    data, store, trial = dataset("binary"), Store(tmp_path), Trial(parse("GBM"), "user")
    schedule = Schedule(tuple(data.folds(2, np.random.default_rng(0))), samples=0)
    library = Library(data, schedule, metric_named(None, data.shape.task), store)
    store.put(trial.number, 0, archived(Constant(data.prior), {})[0])
    library.fits[trial] = {0: FitResult(row_us=2), 1: FitResult(row_us=6)}
    trial.close_stage(1, 1)
    assert Latency(library).row_us(trial, 1) == 6
    assert Latency(library, 100, timer=lambda model: 10).row_us(trial, 1) == 30


def test_a_template_that_cannot_keep_the_latency_says_so():
    with pytest.warns(UserWarning, match="microseconds a row"):
        AutoMLRegressor(template="KNN", max_latency_us=1e-6, cv=2, n_jobs=1).fit(X, Y["spend"])


def test_a_distilled_model_is_one_template_and_says_what_it_lost(teacher, tmp_path):
    teacher.distill().save(tmp_path / "m.automl")
    student = load(tmp_path / "m.automl")
    lost = student.distillation_
    assert list(student.leaderboard()["template"]) == [lost["template"]] and not hasattr(
        teacher, "distillation_"
    )
    gap = np.abs(student.predict_proba(NEW) - teacher.predict_proba(NEW)).sum(axis=1).mean() / 2
    assert gap < 0.06 and lost["gap"] == pytest.approx(gap, abs=0.02)
    assert lost["loss"] < 1.3 * lost["teacher_loss"] and student.predict_set(NEW).shape == (1000, 3)


@pytest.mark.filterwarnings("ignore:.*holds training rows")
def test_a_loaded_model_is_distilled_on_given_or_made_up_rows(teacher, tmp_path):
    teacher.save(tmp_path / "m.automl")
    assert "balance" in load(tmp_path / "m.automl").distill(NEW, template="GLM").formula()
    with pytest.warns(UserWarning, match="made-up rows"):
        assert load(tmp_path / "m.automl").distill(template="GLM").score(NEW, TRUTH["tier"]) > 0.85


def test_members_features_are_computed_in_one_program_as_each_would():
    data = dataset("multiclass")
    texts = [
        "Features(a / b, target(d), mean(a * c | d) + 2){GBM(rounds=5)}",
        "Features(a * c, count(d)){GLM}",
        "Features(a / b){RandomForest(trees=3)}",
        "GLM",
    ]
    folds = np.array_split(np.arange(len(data)), 2)
    model = Average.of([Average.of([fitted(text, data.take(rows)) for rows in folds]) for text in texts])
    for rows in (data.values, data.values[:1]):
        np.testing.assert_allclose(Program(model).predict(rows), model.predict(rows), atol=1e-9)
