"""Fits with `related=`, and everything that is done with their models."""

import json
import pickle
import signal
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest
from generated_shop import START, WINDOW, churn, orders_between, shop, write_folder
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import KFold, cross_val_score

from automl import (
    AutoMLClassifier,
    AutoMLRegressor,
    AutoMLWarning,
    Database,
    FeatureEvolver,
    TemplateClassifier,
    compare,
    load,
)
from automl.fitting import aggregate_search, joining
from automl.related.matching import label_window, matched_keys
from automl.related.opening import Join
from automl.serving.openapi import description
from automl.serving.related import with_aggregates
from automl.serving.scoring import answer
from evolution.aggregates.search import FoundAggregates
from game.expressions.notation import parse_related
from game.related.schema import TableSchema

TABLES = shop()
DB = Database(TABLES)
X, Y = churn(TABLES)
LATER, LATER_Y = churn(TABLES, [11])
COUNT = "count(orders[84D])"
NAMED = f"Features({COUNT}, mean(orders[all].amount)){{GLM}}"
QUICK = {"max_trials": 2, "cv": 3, "n_jobs": 1, "random_state": 0, "nodes": ["GLM", "GBM"]}


@pytest.fixture(scope="module")
def searched():
    with warnings.catch_warnings(action="error", category=AutoMLWarning):
        return AutoMLClassifier(**QUICK).fit(X, Y, related=DB)


@pytest.fixture(scope="module")
def named():
    return TemplateClassifier(NAMED, n_jobs=1).fit(X, Y, related=DB)


@pytest.fixture
def finds(monkeypatch):
    """Replace the search by one that finds the given aggregates, having seen the first half of the rows."""

    def set_result(*texts):
        def search(schema, tables, examples, y, loss, **others):
            return FoundAggregates(parse_related(", ".join(texts)), np.arange(len(y)) < len(y) / 2)

        monkeypatch.setattr(aggregate_search, "search_aggregates", search)

    return set_result


def test_a_key_and_a_cut_off_are_enough_to_learn_from(searched):
    # By chance, the AUC of these 150 rows would be 0.5, give or take 0.05.
    assert roc_auc_score(LATER_Y, searched.predict_proba(LATER, related=DB)[:, 1]) > 0.63


def test_the_estimator_shows_only_the_users_own_columns(searched):
    assert searched.feature_names_in_.tolist() == ["customer_id", "cutoff"]


def test_the_label_window_is_the_spacing_of_the_cut_offs(searched):
    assert searched._model.training_rows.data.label_window == 28


def test_examples_in_time_order_are_no_series():
    model = AutoMLRegressor(**QUICK | {"template": NAMED}).fit(X, Y.astype(float), related=DB)
    assert model._model.schema.timeline is None


def test_later_rows_raise_no_alarm_of_drift(searched):
    with warnings.catch_warnings(action="error", category=AutoMLWarning):
        searched.predict(LATER, related=DB)


def test_named_aggregates_have_the_values_of_a_plain_loop(named):
    values = named.feature_values(X, related=DB)
    np.testing.assert_array_equal(values[COUNT], orders_between(TABLES, X, -3 * WINDOW, 0 * WINDOW))


def test_the_aggregate_that_matters_is_listed_first(named):
    assert named.features()["expression"].tolist() == [COUNT, "mean(orders[all].amount)"]


def test_rows_from_the_cut_off_on_change_no_prediction(searched):
    cutoff = LATER["cutoff"][0]
    orders = TABLES["orders"]
    added = orders[:300].assign(order_id=lambda rows: "N" + rows["order_id"], placed=cutoff, amount=1e4)
    other_future = TABLES | {"orders": pd.concat([orders[orders["placed"] < cutoff], added])}
    np.testing.assert_array_equal(
        searched.predict_proba(LATER, related=Database(other_future)), searched.predict_proba(LATER, related=DB)
    )


def test_a_model_file_holds_no_key_and_no_event(searched, tmp_path):
    searched.save(tmp_path / "m.automl")
    with zipfile.ZipFile(tmp_path / "m.automl") as archive:
        content = b"".join(archive.read(name) for name in archive.namelist())
    customers, orders = TABLES["customers"], TABLES["orders"]
    moments = orders["placed"].dt.strftime("%H:%M:%S")
    secrets = [*customers["customer_id"], *customers["email"], *orders["order_id"], *moments]
    assert [secret for secret in secrets if secret.encode() in content] == []


def test_a_loaded_model_predicts_the_same_from_files(searched, tmp_path):
    searched.save(tmp_path / "m.automl")
    LATER.assign(cutoff=LATER["cutoff"].dt.strftime("%d %b %Y")).to_csv(tmp_path / "new.csv", index=False)
    folder = write_folder(TABLES, tmp_path / "shop")
    found = load(tmp_path / "m.automl").predict_proba(tmp_path / "new.csv", related=folder)
    np.testing.assert_allclose(found, searched.predict_proba(LATER, related=DB), atol=1e-9)


def test_rows_that_hold_the_aggregates_need_no_database(searched):
    values = searched.feature_values(LATER, related=DB)
    np.testing.assert_array_equal(searched.predict_proba(values), searched.predict_proba(LATER, related=DB))


def test_the_best_template_computes_its_aggregates_again(searched):
    again = TemplateClassifier(searched.best_template_, n_jobs=1).fit(X, Y, related=DB)
    assert set(again._model.schema.aggregates) == set(searched._model.schema.aggregates)


def test_a_loaded_estimator_has_the_template_that_named_its_aggregates(named, tmp_path):
    named.save(tmp_path / "m.automl")
    assert COUNT in load(tmp_path / "m.automl").template


@pytest.mark.parametrize("has_database", [True, False])
def test_a_refit_on_the_same_rows_gives_the_same_model(named, has_database):
    rows = X if has_database else X.join(named.feature_values(X, related=DB))
    again = named.refit(rows, Y, related=DB if has_database else None)
    np.testing.assert_allclose(again.predict_proba(LATER, related=DB), named.predict_proba(LATER, related=DB))


def test_reasons_name_aggregates_with_their_values(named):
    found = named.reasons(LATER, n=1, related=DB)
    is_count = (found["reason_1"] == COUNT).to_numpy()
    counts = orders_between(TABLES, LATER, -3 * WINDOW, 0 * WINDOW)
    assert is_count.any()
    assert found["value_1"][is_count].tolist() == counts[is_count].tolist()


def test_score_and_importance_take_the_database(named):
    assert named.score(LATER, LATER_Y, related=DB) == np.mean(named.predict(LATER, related=DB) == LATER_Y)
    assert named.importance(X, Y, related=DB).index[0] == COUNT


def test_onnx_takes_the_aggregates_as_inputs(named):
    assert set(named.onnx_inputs(LATER, related=DB)) == {COUNT, "mean(orders[all].amount)"}


@pytest.mark.parametrize(
    ("rows", "tables", "message"),
    [
        (LATER, None, "related tables .*give the database as related="),
        (LATER[["cutoff"]], TABLES, "lacks 'customer_id', the key of 'customers'"),
        (LATER[["customer_id"]], TABLES, "lacks 'cutoff', the cut-off"),
        (LATER.assign(cutoff=pd.NaT), TABLES, "cut-off 'cutoff' is empty"),
        (LATER, {"customers": TABLES["customers"]}, "'orders'"),
        (LATER, TABLES | {"orders": TABLES["orders"].drop(columns="amount")}, "'amount'"),
    ],
)
def test_what_a_prediction_lacks_is_named(named, rows, tables, message):
    with pytest.raises(ValueError, match=message):
        named.predict(rows, related=tables)


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        (X[["customer_id"]], {}, "needs a cut-off.*add a column"),
        (X.rename(columns={"cutoff": "left_on"}), {}, "needs a cut-off.*one of 'left_on'"),
        (X.assign(cutoff=np.arange(len(X))), {"time_column": "cutoff"}, "has to hold dates"),
        (X.rename(columns={"customer_id": "client"}), {}, "no key.*'customers.customer_id'"),
        (X, {"chunks": 2}, "not fitted in chunks"),
    ],
)
def test_a_fit_that_could_leak_or_cannot_join_is_refused(rows, arguments, message):
    with pytest.raises(ValueError, match=message):
        TemplateClassifier(NAMED, **arguments).fit(rows, Y, related=DB)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (LATER.assign(customer_id="old-" + LATER["customer_id"]), "keys in 'customer_id' of X do not occur"),
        (LATER.assign(cutoff=START + 13 * WINDOW), "up to 28 days after the last row"),
    ],
)
def test_rows_that_the_tables_do_not_cover_get_a_warning(named, rows, message):
    with pytest.warns(AutoMLWarning, match=message):
        named.predict(rows, related=DB)


def test_the_key_and_the_cut_off_may_be_the_index(named):
    indexed = TemplateClassifier(NAMED, n_jobs=1).fit(X.set_index(["customer_id", "cutoff"]), Y, related=DB)
    found = indexed.predict_proba(LATER.set_index("customer_id"), related=DB)
    np.testing.assert_allclose(found, named.predict_proba(LATER, related=DB))


def test_a_template_with_aggregates_asks_for_the_database():
    with pytest.raises(ValueError, match="give them as related="):
        TemplateClassifier(NAMED).fit(X, Y)


def test_files_of_examples_among_the_tables_are_not_read(tmp_path):
    folder = write_folder(TABLES, tmp_path / "shop")
    X.join(Y).to_csv(folder / "train.csv", index=False)
    model = TemplateClassifier("Features(count(train[all])){GLM}")
    with pytest.raises(ValueError, match="'train'"):
        model.fit(folder / "train.csv", target="churn", related=folder)


def test_a_lone_log_needs_no_table_of_its_entities(named, tmp_path):
    log = {"orders": TABLES["orders"]}
    TemplateClassifier(NAMED, n_jobs=1).fit(X, Y, related=log).save(tmp_path / "m.automl")
    found = load(tmp_path / "m.automl").predict_proba(LATER, related=log)
    np.testing.assert_allclose(found, named.predict_proba(LATER, related=DB))


def test_the_targets_own_column_cannot_be_read():
    customers = TABLES["customers"].assign(churn=LATER_Y.to_numpy())
    model = TemplateClassifier("Features(customers.churn){GLM}")
    with pytest.raises(ValueError, match="'churn'"):
        model.fit(LATER, LATER_Y, related=TABLES | {"customers": customers})


def test_a_key_may_also_be_the_groups():
    model = AutoMLClassifier(**QUICK | {"template": NAMED}).fit(X, Y, groups="customer_id", related=DB)
    assert len(np.unique(model._model.training_rows.data.groups)) == len(TABLES["customers"])


def test_validation_rows_get_their_aggregates():
    model = AutoMLClassifier(template=NAMED, max_trials=1, n_jobs=1)
    model.fit(X, Y, related=DB, validation_data=(LATER, LATER_Y))
    loss = log_loss(LATER_Y, model.predict_proba(LATER, related=DB))
    assert model.estimated_loss_ == pytest.approx(loss, rel=0.02)


def test_a_model_can_be_monotone_in_an_aggregate():
    model = TemplateClassifier(f"Features({COUNT}){{GBM}}", monotone={COUNT: -1}, n_jobs=1)
    curve = model.fit(X, Y, related=DB).predict_proba(pd.DataFrame({COUNT: np.arange(30.0)}))[:, 1]
    assert (np.diff(curve) <= 0).all()


def test_the_estimate_uses_only_rows_that_the_search_of_aggregates_never_saw(finds):
    undated = Database(TABLES, times={"orders": None})
    rows = X[["customer_id"]].assign(clue=np.where(np.arange(len(X)) < len(X) / 2, Y, 0.5))
    finds("count(orders[all])")
    model = AutoMLClassifier(**QUICK | {"template": "GBM"}).fit(rows, Y, related=undated)
    unseen = slice(len(X) // 2, None)
    assert model.estimated_loss_ == pytest.approx(
        log_loss(Y[unseen], model.oof_predictions_[unseen, 1]), rel=0.02
    )


def test_a_refit_of_a_fixed_template_inherits_the_bias_of_its_searched_aggregates(finds):
    undated = Database(TABLES, times={"orders": None})
    rows = X[["customer_id"]].assign(clue=np.where(np.arange(len(X)) < len(X) / 2, Y, 0.5))
    finds("count(orders[all])")
    model = AutoMLClassifier(**QUICK | {"template": "GLM"}).fit(rows, Y, related=undated)
    assert model.refit(rows, Y, related=undated).estimated_loss_ == pytest.approx(
        model.estimated_loss_, rel=0.05
    )


def test_dropping_aggregates_leaves_the_backtest_a_period_for_each_fold(finds):
    finds("mean(orders[all].amount)", COUNT, "customers.country")
    model = AutoMLClassifier(**QUICK | {"template": "DecisionTree(depth=1)", "cv": 5}).fit(X, Y, related=DB)
    assert len(model._model.schema.aggregates) < 3
    assert len(model.backtest()) == 5


def test_times_that_are_plain_numbers_stay_numbers_however_large():
    def in_days(times):
        return (times - START) / pd.Timedelta(days=1) + 500_000

    orders = TABLES["orders"].assign(placed=lambda rows: in_days(rows["placed"]))
    numbered = Database(TABLES | {"orders": orders}, times={"orders": "placed"})
    rows = X.assign(cutoff=in_days(X["cutoff"]))
    model = AutoMLClassifier(**QUICK | {"template": NAMED}).fit(rows, Y, related=numbered)
    assert model.backtest()["end"].max() == rows["cutoff"].max()


def test_rows_with_a_cut_off_of_another_name_are_not_predicted_as_of_now():
    examples = DB.examples("customers", "count(orders[next 28D]) == 0")
    model = TemplateClassifier(NAMED, n_jobs=1).fit(examples, target="target", related=DB)
    with pytest.raises(ValueError, match="has 'as_of', but the model's cut-off is called 'cutoff'"):
        model.predict(LATER.rename(columns={"cutoff": "as_of"}), related=DB)


def test_a_frames_own_attribute_called_question_is_ignored():
    rows = X.copy()
    rows.attrs["question"] = "Who leaves?"
    assert TemplateClassifier(NAMED, n_jobs=1).fit(rows, Y, related=DB)._model.schema.related.question is None


def test_a_model_keeps_only_the_aggregates_that_it_reads(finds):
    finds("mean(orders[all].amount)", COUNT, "customers.country")
    stump = "DecisionTree(depth=1)"
    model = TemplateClassifier(stump, n_jobs=1).fit(X, Y, related=DB)
    alone = TemplateClassifier(f"Features({COUNT}){{{stump}}}", n_jobs=1).fit(X, Y, related=DB)
    assert model.features()["expression"].tolist() == [COUNT]
    np.testing.assert_allclose(model.predict_proba(LATER, related=DB), alone.predict_proba(LATER, related=DB))


@pytest.mark.filterwarnings("ignore:Nothing beats a constant")
def test_the_glm_to_compare_with_reads_the_aggregates_that_stay(finds):
    finds("mean(orders[all].amount)", COUNT, "customers.country")
    counts = orders_between(TABLES, X, 0 * WINDOW, WINDOW)
    settings = QUICK | {"metric": "poisson", "max_trials": 1}
    stump = "DecisionTree(depth=1)"
    pruned = AutoMLRegressor(**settings, template=stump).fit(X, counts, related=DB)._model
    alone = (
        AutoMLRegressor(**settings, template=f"Features({COUNT}){{{stump}}}").fit(X, counts, related=DB)._model
    )
    values = np.arange(9.0)[:, None]
    np.testing.assert_allclose(pruned.glm.predict(values), alone.glm.predict(values))


def test_models_are_compared_on_tables_whose_times_could_not_be_inferred(named):
    tables = TABLES | {"orders": TABLES["orders"].assign(shipped=lambda orders: orders["placed"] + WINDOW)}
    assert compare(named, named, LATER, LATER_Y, related=tables)["difference"] == 0


@pytest.mark.filterwarnings("ignore::automl.AutoMLWarning")
def test_on_noise_no_aggregate_is_listed():
    noise = np.random.default_rng(0).random(len(X)) < 0.5
    assert AutoMLClassifier(**QUICK).fit(X, noise, related=DB).features().empty


def test_a_resumed_run_keeps_its_aggregates_without_searching(finds, tmp_path):
    finds(COUNT)
    AutoMLClassifier(**QUICK, run_dir=tmp_path).fit(X, Y, related=DB)
    finds("count(orders[all])")
    resumed = AutoMLClassifier(**QUICK, run_dir=tmp_path).fit(X, Y, related=DB)
    assert resumed._model.schema.aggregates == (COUNT,)


def test_ctrl_c_in_the_search_of_aggregates_gives_a_model_of_those_found(monkeypatch):
    def interrupted(schema, tables, examples, y, loss, **others):
        signal.raise_signal(signal.SIGINT)
        return FoundAggregates(parse_related(COUNT), np.arange(len(y)) < len(y) / 2)

    monkeypatch.setattr(aggregate_search, "search_aggregates", interrupted)
    monkeypatch.setattr("automl.fitting.fit._SECONDS_AFTER_A_STOP", 600)
    with pytest.warns(AutoMLWarning, match="interrupted"):
        model = AutoMLClassifier(**QUICK).fit(X, Y, related=DB)
    assert model.features()["expression"].tolist() == [COUNT]


def test_too_many_examples_are_sampled_by_whole_entities(monkeypatch):
    monkeypatch.setattr(joining, "most_rows", lambda shape, seconds: 400)
    with pytest.warns(AutoMLWarning, match="of 900 examples"):
        model = AutoMLClassifier(**QUICK | {"template": NAMED}).fit(X, Y, related=DB)
    is_last = (X["cutoff"] == X["cutoff"].max()).to_numpy()
    assert (~np.isnan(model.oof_predictions_[is_last, 0])).sum() == model._model.fit_history.rows / 6


def test_an_exposure_stays_proportional():
    rows = X.assign(months=np.random.default_rng(0).uniform(1, 2, len(X)))
    counts = orders_between(TABLES, X, 0 * WINDOW, WINDOW)
    model = AutoMLRegressor(**QUICK, exposure="months").fit(rows, counts, related=DB)
    doubled = model.predict(rows.assign(months=2 * rows["months"]), related=DB)
    np.testing.assert_allclose(doubled, 2 * model.predict(rows, related=DB), rtol=1e-5)


def test_the_feature_evolver_gives_aggregates(finds):
    finds(COUNT)
    evolver = FeatureEvolver(max_features=1, random_state=0).fit(X, Y, related=DB)
    counts = orders_between(TABLES, LATER, -3 * WINDOW, 0 * WINDOW)
    assert evolver.get_feature_names_out().tolist() == [COUNT]
    assert evolver.transform(LATER, related=DB)[:, 0].tolist() == counts.tolist()


def served(estimator, records):
    model = estimator._model
    rows = with_aggregates(records, model.schema, Join.of(model.schema.related, DB))
    return answer(model, rows, {"probabilities": True})["probabilities"]


def test_a_request_has_a_key_and_an_optional_cut_off(searched):
    key = X["customer_id"][0]
    rows = pd.DataFrame({"customer_id": key, "cutoff": [START + 9 * WINDOW, DB.now]})
    records = [{"customer_id": key, "cutoff": str(rows["cutoff"][0].date())}, {"customer_id": key}]
    np.testing.assert_allclose(served(searched, records), searched.predict_proba(rows, related=DB), atol=1e-6)


@pytest.mark.parametrize(
    ("record", "message"),
    [({}, "Row 1 lacks 'customer_id'"), ({"customer_id": "K1", "cutoff": "soon"}, "Row 1: .*'cutoff'")],
)
def test_a_bad_request_is_named(searched, record, message):
    with pytest.raises(ValueError, match=message):
        served(searched, [record])


def test_openapi_asks_for_the_key_and_no_aggregate(searched):
    described = description(searched._model, 1e6, joins=True)
    assert described["components"]["schemas"]["Row"]["required"] == ["customer_id"]
    assert "orders[" not in json.dumps(described)


@pytest.mark.parametrize(
    ("columns", "keys"),
    [
        (["Customer_ID", "x"], {"Customer_ID": "customers"}),
        (["id", "customer_id"], {"customer_id": "customers"}),
        (["customer_id", "sku"], {"customer_id": "customers", "sku": "products"}),
    ],
)
def test_a_key_goes_by_its_own_name_or_by_that_of_a_link(columns, keys):
    tables = {
        "customers": TableSchema({}, key="id"),
        "products": TableSchema({}, key="sku"),
        "orders": TableSchema({}, links={"customer_id": "customers", "sku": "products"}),
    }
    assert matched_keys(columns, tables, "X") == keys


@pytest.mark.parametrize(
    ("horizon", "question", "cutoffs", "days"),
    [
        ("2W", {"horizon": 28}, [0, 7], 14),
        (None, {"horizon": 28}, [0, 7], 28),
        (None, None, [0, 31, 59, 90, 91], 28),
        (None, None, [5, 5], 0),
    ],
)
def test_the_label_window(horizon, question, cutoffs, days):
    assert label_window(horizon, question, np.array(cutoffs, dtype=float)) == days


def test_cross_validation_scores_with_the_tables_of_the_fit():
    model = TemplateClassifier(NAMED, n_jobs=1)
    scores = cross_val_score(model, X, Y, cv=KFold(2), params={"related": DB})
    train, test = next(KFold(2).split(X))
    model.fit(X.iloc[train], Y.iloc[train], related=DB)
    assert scores[0] == np.mean(model.predict(X.iloc[test], related=DB) == Y.iloc[test])


def test_a_pickle_does_not_hold_the_tables_of_the_fit(named):
    with pytest.raises(ValueError, match="give the database as related="):
        pickle.loads(pickle.dumps(named)).score(LATER, LATER_Y)


def test_a_report_without_rows_shows_the_entities_of_the_tables(tmp_path):
    examples = DB.examples("customers", "count(orders[next 28D]) == 0")
    model = TemplateClassifier(NAMED, n_jobs=1).fit(examples, target="target", related=DB)
    model.report(tmp_path / "implied.html", related=DB)
    model.report(tmp_path / "given.html", DB.current("customers"), related=DB)
    assert (tmp_path / "implied.html").read_text() == (tmp_path / "given.html").read_text()


def test_a_report_does_not_pass_over_tables_that_give_it_no_rows(named, tmp_path):
    with pytest.raises(ValueError, match="give those too"):
        named.report(tmp_path / "report.html", related=DB)
