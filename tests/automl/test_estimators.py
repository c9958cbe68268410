import pickle

import numpy as np
import pandas as pd
import pytest
from generated import customers
from sklearn import metrics
from sklearn.model_selection import TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from automl import AutoMLClassifier, AutoMLRegressor, TemplateClassifier, TemplateRegressor
from game.errors import InputError

X, Y = customers()
X_NEW, Y_NEW = customers(seed=1)
QUICK = {"max_trials": 3, "cv": 3, "n_jobs": 1, "random_state": 0}


@pytest.mark.parametrize(
    ("kind", "target"), [(AutoMLClassifier, "churn"), (AutoMLClassifier, "tier"), (AutoMLRegressor, "spend")]
)
def test_a_search_learns_and_accounts_for_every_trial(kind, target):
    model = kind(**QUICK | {"max_trials": 36}).fit(X, Y[target])
    assert model.score(X_NEW, Y_NEW[target]) > 0.85
    board = model.leaderboard()
    assert list(board.columns[:7]) == ["template", "origin", "status", "rows", "loss", "seconds", "weight"]
    assert len(board) == 37 and board["template"].is_unique and set(board["status"]) == {"ok"}
    assert {"baseline", "portfolio", "evolved"} <= set(board["origin"])
    assert board["weight"].sum() == pytest.approx(1) and board["rows"].min() < board["rows"].max() == len(X)
    loss = metrics.root_mean_squared_error if kind is AutoMLRegressor else metrics.log_loss
    assert model.estimated_loss_ > loss(Y[target], model.oof_predictions_)
    fresh = loss(Y_NEW[target], getattr(model, "predict_proba", model.predict)(X_NEW))
    assert abs(model.estimated_loss_ - fresh) < 3 * np.sqrt(2) * model.estimated_loss_error_


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        np.array([-1, 7], dtype=np.int8),
        np.array([0.5, 2.0]),
        np.array(["01", "NA"], dtype=object),
        np.array(["2020-01-01", "2021-01-01"], dtype="datetime64[s]"),
    ],
)
def test_labels_come_back_in_their_own_type(labels):
    y = labels[(Y["churn"] == "yes").astype(int)]
    predicted = TemplateClassifier("GLM").fit(X, y).predict(X)
    assert predicted.dtype == labels.dtype and (predicted == y).mean() > 0.9


def test_columns_are_matched_by_name_and_rows_by_position():
    model = TemplateRegressor("GLM").fit(X.set_axis(X.index[::-1]), Y["spend"])
    assert model.score(X_NEW, Y_NEW["spend"]) > 0.9
    np.testing.assert_array_equal(model.predict(X[X.columns[::-1]].assign(extra=1)), model.predict(X))
    with pytest.raises(InputError, match="lacks 'balance'"):
        model.predict(X.drop(columns="balance"))


def test_fit_and_predict_take_a_path(tmp_path):
    X.join(Y["churn"]).to_csv(tmp_path / "t.csv", index=False)
    from_file = AutoMLClassifier(**QUICK).fit(tmp_path / "t.csv", target="churn")
    from_frame = AutoMLClassifier(**QUICK).fit(X, Y["churn"])
    np.testing.assert_array_equal(from_file.predict_proba(tmp_path / "t.csv"), from_frame.predict_proba(X))


def test_a_class_with_one_row_keeps_its_column():
    with pytest.warns(UserWarning, match="'odd' has a single row"):
        model = AutoMLClassifier(**QUICK).fit(X, ["odd", *Y["churn"][1:]])
    assert model.predict_proba(X).shape == (len(X), 3)


def test_refit_keeps_templates_and_weights_and_learns_the_new_rows():
    model = AutoMLRegressor(**QUICK).fit(X, Y["spend"])
    refitted = model.refit(X_NEW, Y_NEW["spend"] + 100)

    def members(each):
        return each.leaderboard().query("weight > 0").set_index("template")["weight"].to_dict()

    assert members(refitted) == pytest.approx(members(model))
    assert (refitted.predict(X) - model.predict(X)).mean() == pytest.approx(100, abs=0.2)


def test_a_template_is_fitted_as_it_stands_or_searched_inside():
    def tried(template):
        board = AutoMLRegressor(template=template, **QUICK).fit(X, Y["spend"]).leaderboard()
        return board[board["origin"] != "baseline"]

    assert tried("KNN(k=3)")[["origin", "weight"]].to_numpy().tolist() == [["user", 1]]
    assert tried("KNN(k=?)")["template"].str.startswith("KNN(k=").tolist() == [True] * 3


@pytest.mark.parametrize(
    ("settings", "origins"),
    [
        ({"search": "portfolio"}, {"portfolio"}),
        ({"search": "random"}, {"portfolio", "random"}),
        ({"knowledge": None, "max_trials": 30}, {"random", "evolved"}),
    ],
)
def test_the_search_decides_where_templates_come_from(settings, origins):
    model = AutoMLRegressor(nodes=["GLM", "KNN"], **QUICK | {"max_trials": 8} | settings).fit(X, Y["spend"])
    assert set(model.leaderboard()["origin"]) - {"predicted", "tuned"} == origins | {"baseline"}


def test_a_scorer_is_the_loss():
    def recall(truth, guess):
        return np.mean(guess[truth == "no"] == "no")

    model = AutoMLClassifier(metric=metrics.make_scorer(recall), template="GLM", **QUICK).fit(X, Y["churn"])
    guess = model.classes_[model.oof_predictions_.argmax(axis=1)]
    assert model.leaderboard().set_index("origin").loc["user", "loss"] == pytest.approx(
        1 - recall(Y["churn"], guess)
    )
    assert recall(Y["churn"], model.predict(X)) == 1


def test_pos_label_says_which_class_f1_is_about():
    model = AutoMLClassifier(metric="f1", pos_label="no", template="GLM", **QUICK).fit(X, Y["churn"])
    guess = model.classes_[model.oof_predictions_.argmax(axis=1)]
    assert model.leaderboard()["loss"][0] == pytest.approx(
        1 - metrics.f1_score(Y["churn"], guess, pos_label="no")
    )


def test_a_splitter_decides_which_rows_are_held_out():
    model = AutoMLRegressor(**QUICK | {"cv": TimeSeriesSplit(2)}).fit(X, Y["spend"])
    assert np.isnan(model.oof_predictions_).tolist() == [True] * 100 + [False] * 200


@pytest.mark.filterwarnings("ignore:Nothing beats a constant")
def test_groups_keep_rows_of_one_source_from_flattering_the_loss():
    # The targets differ within a group, so its rows are no copies, and only the user knows of it.
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(60), 5)
    values = rng.normal(size=(60, 3))[groups] + rng.normal(0, 0.05, (300, 3))
    noise = rng.normal(size=60)[groups] + rng.normal(0, 0.1, 300)
    model = AutoMLRegressor(template="KNN(k=1)", **QUICK)
    assert model.fit(values, noise).estimated_loss_ < 0.5
    assert model.fit(values, noise, groups=groups).estimated_loss_ > 1


def test_they_work_in_pipelines_cross_validation_and_pickles():
    values, y = X[["balance", "member"]], Y["churn"]
    pipeline = make_pipeline(StandardScaler(), AutoMLClassifier(**QUICK))
    assert cross_val_score(pipeline, values, y, cv=2, scoring="roc_auc").min() > 0.8
    copy = pickle.loads(pickle.dumps(pipeline.fit(values, y)))
    np.testing.assert_array_equal(copy.predict_proba(values), pipeline.predict_proba(values))


def test_the_callers_data_is_not_changed():
    frame = X.join(Y["spend"])
    AutoMLRegressor(**QUICK).fit(frame, target="spend")
    pd.testing.assert_frame_equal(frame, X.join(Y["spend"]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"time_budget": -1}, "positive number of seconds"),
        ({"time_budget": float("nan")}, "positive number of seconds"),
        ({"metric": "rocauc"}, "did you mean 'roc_auc'"),
        ({"metric": "rmse"}, "no classification metric"),
        ({"search": "evolutoin"}, "did you mean 'evolution'"),
        ({"cv": 1}, "2 or more"),
        ({"cv": [([0, 1], [1, 2])]}, "share none"),
        ({"nodes": ["LGBM"]}, "did you mean 'GBM'"),
        ({"pos_label": "yess"}, "did you mean 'yes'"),
        ({"template": "GLM(family=poisson)"}, "does not suit"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        AutoMLClassifier(**QUICK | settings).fit(X, Y["churn"])
