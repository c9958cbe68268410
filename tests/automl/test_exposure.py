"""Counts and amounts: deviances, exposure, totals that balance, and their report."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, metrics
from typer.testing import CliRunner

from automl import AutoMLClassifier, AutoMLRegressor, FeatureEvolver, TemplateRegressor, load
from automl.cli.main import app
from automl.model.amounts import Outcomes
from automl.search.sizing import fold_count
from ensemble_selection.second_layer import fit_layer
from game.losses import TweedieDeviance
from tests.generated import numeric

pytestmark = pytest.mark.filterwarnings("ignore:Nothing beats a constant", "ignore:This table is unlike")
INPUTS = ["age", "zone", "fuel", "years"]
QUICK = {"cv": 3, "n_jobs": 1, "random_state": 0}


def policies(rows, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.uniform(18, 80, rows),
            "zone": rng.integers(1, 6, rows),
            "fuel": rng.choice(["petrol", "<b>diesel"], rows),
            "years": rng.uniform(0.05, 2, rows),
        }
    )
    frame["rate"] = (
        0.5 * np.exp(-0.04 * (frame["age"] - 18)) * np.array([1, 2, 0.5, 1.5, 0.7])[frame["zone"] - 1]
    )
    frame["claims"] = rng.poisson(frame["rate"] * frame["years"])
    frame["cost"] = rng.gamma(frame["claims"] * 0.8, 1000)
    return frame


TRAIN, NEW = policies(3000), policies(3000, seed=1)


@pytest.fixture(scope="module")
def frequency():
    return AutoMLRegressor(max_trials=4, exposure="years", **QUICK).fit(TRAIN[INPUTS], TRAIN["claims"])


@pytest.fixture(scope="module")
def premium():
    model = AutoMLRegressor(max_trials=5, exposure="years", tweedie_power=1.7, **QUICK)
    return model.fit(TRAIN[INPUTS], TRAIN["cost"])


def fitted_glm(frame=TRAIN, **arguments):
    model = TemplateRegressor("GLM(alpha=0.01)", **{"exposure": "years"} | arguments)
    return model.fit(frame[["age", "years"]], frame["claims"])


def test_an_exposure_is_the_offset_of_a_poisson_glm():
    theirs = linear_model.PoissonRegressor(alpha=0, solver="newton-cholesky")
    theirs.fit(TRAIN[["age"]], TRAIN["claims"] / TRAIN["years"], sample_weight=TRAIN["years"])
    np.testing.assert_allclose(
        fitted_glm().predict(NEW), NEW["years"] * theirs.predict(NEW[["age"]]), rtol=2e-3
    )


def test_the_default_metric_is_poisson_for_whole_numbers_and_otherwise_tweedie(frequency, premium):
    assert (frequency._model.loss_name, premium._model.loss_name) == ("poisson", "tweedie")


def test_the_estimate_is_scikit_learns_deviance_at_the_given_power(premium):
    held_out = metrics.mean_tweedie_deviance(TRAIN["cost"], premium.oof_predictions_, power=1.7)
    assert premium.estimated_loss_ == pytest.approx(held_out, rel=0.03)


def test_the_model_is_near_the_true_rates(frequency):
    best, constant, ours = (
        metrics.mean_poisson_deviance(NEW["claims"], each)
        for each in (NEW["rate"] * NEW["years"], NEW["rate"].mean() * NEW["years"], frequency.predict(NEW))
    )
    assert ours - best < 0.12 * (constant - best)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("factor", [0, 1e-6, 1000])
def test_predictions_are_proportional_to_any_exposure_without_a_drift_warning(premium, factor):
    scaled = premium.predict(NEW.assign(years=factor * NEW["years"]))
    np.testing.assert_allclose(scaled, factor * premium.predict(NEW), rtol=1e-9)


@pytest.mark.parametrize(
    "arguments", [{"metric": "rmse"}, {"metric": "mae"}, {"chunks": 2}, {"monotone": {"age": -1}}], ids=str
)
def test_proportion_holds_under_other_options(arguments):
    model = AutoMLRegressor(max_trials=2, exposure="years", **QUICK, **arguments)
    model.fit(TRAIN[INPUTS], TRAIN["claims"] + (arguments.get("metric") == "mae") * TRAIN["years"])
    np.testing.assert_allclose(model.predict(NEW.assign(years=50 * NEW["years"])), 50 * model.predict(NEW))


def test_totals_balance_out_of_fold_and_in_the_final_model(premium):
    assert premium.oof_predictions_.sum() == pytest.approx(TRAIN["cost"].sum(), rel=1e-6)
    assert premium.predict(TRAIN).sum() == pytest.approx(TRAIN["cost"].sum(), rel=0.02)


def test_a_refit_of_a_saved_model_balances_its_own_rows(premium, tmp_path):
    premium.save(tmp_path / "m.automl")
    again = load(tmp_path / "m.automl").refit(NEW[INPUTS], 2 * NEW["cost"])
    assert again.predict(NEW).sum() == pytest.approx(2 * NEW["cost"].sum(), rel=0.02)


def test_a_fit_in_chunks_balances_the_whole_table():
    model = AutoMLRegressor(max_trials=2, exposure="years", chunks=3, **QUICK).fit(TRAIN[INPUTS], TRAIN["cost"])
    assert model.predict(TRAIN).sum() == pytest.approx(TRAIN["cost"].sum(), rel=0.02)


def test_rare_claims_are_cross_validated_where_other_targets_get_a_holdout():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(50_000, 8))
    rare, common = (
        numeric(values, rng.poisson(mean, 50_000), objective=TweedieDeviance(1)) for mean in (0.05, 5)
    )
    assert (fold_count(rare, 10, 2), fold_count(common, 10, 2)) == (3, 1)


def test_a_student_keeps_the_total_and_the_proportion(frequency):
    student = frequency.distill(TRAIN[INPUTS], template="GBM(leaves=6, rounds=40, rate=0.2)")
    total = student.predict(TRAIN.assign(years=100 * TRAIN["years"])).sum()
    assert total == pytest.approx(100 * frequency.predict(TRAIN).sum(), rel=0.01)


def test_rows_without_exposure_change_nothing():
    padded = pd.concat([TRAIN, NEW.head(500).assign(years=0.0, claims=0)])
    np.testing.assert_array_equal(fitted_glm(padded).predict(NEW), fitted_glm().predict(NEW))


def test_an_exposure_that_never_varies_in_training_still_counts():
    model = fitted_glm(TRAIN.assign(years=1))
    np.testing.assert_allclose(model.predict(NEW.assign(years=3)), 3 * model.predict(NEW.assign(years=1)))


def test_an_array_has_its_exposure_by_position():
    model = TemplateRegressor("GLM(alpha=0.01)", exposure=1).fit(
        TRAIN[["age", "years"]].to_numpy(), TRAIN["claims"]
    )
    np.testing.assert_allclose(model.predict(NEW[["age", "years"]].to_numpy()), fitted_glm().predict(NEW))


@pytest.mark.parametrize("chunks", [None, 2])
@pytest.mark.parametrize(
    ("years", "message"), [(-1, "negative in 1 row.*row 8"), (np.nan, "missing in 1 row"), (0, "zero in row 8")]
)
def test_a_bad_exposure_is_refused_in_training(years, message, chunks, tmp_path):
    frame = TRAIN[["age", "years", "claims"]].head(200).copy()
    frame.loc[7, ["years", "claims"]] = years, 1
    frame.to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(ValueError, match=message):
        TemplateRegressor("GLM", exposure="years", chunks=chunks).fit(tmp_path / "rows.csv", target="claims")


@pytest.mark.parametrize("rows", [1, 5])
@pytest.mark.parametrize(("years", "message"), [(-1.0, "'years' is negative"), (np.nan, "'years' is missing")])
def test_a_bad_exposure_is_refused_in_rows_to_predict(frequency, years, message, rows):
    with pytest.raises(ValueError, match=message):
        frequency.predict(NEW[INPUTS].head(rows).assign(years=years))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (AutoMLRegressor(metric="gamma"), "needs a target above 0"),
        (AutoMLRegressor(metric="tweedie", tweedie_power=0.5), "tweedie_power"),
        (AutoMLRegressor(exposure="year"), "no column 'year'"),
        (AutoMLRegressor(exposure="years", time_column="years"), "one role"),
        (AutoMLClassifier(exposure="years"), "the target has classes"),
    ],
)
def test_settings_that_cannot_work_are_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.set_params(max_trials=1, n_jobs=1).fit(TRAIN[INPUTS], TRAIN["claims"].clip(upper=1))


def test_no_policy_is_priced_near_zero_under_the_default_metric():
    model = AutoMLRegressor(template="GLM", max_trials=1, **QUICK).fit(
        TRAIN[["age"]], TRAIN["cost"].where(TRAIN["age"] < 25, 0)
    )
    assert model.predict(NEW).min() > 0.005 * model.predict(TRAIN).mean()


def test_the_median_of_rare_claims_is_still_zero_under_mae():
    model = AutoMLRegressor(metric="mae", max_trials=3, **QUICK).fit(TRAIN[INPUTS], TRAIN["cost"])
    assert np.median(model.predict(NEW)) < 0.01 * TRAIN["cost"].mean()


def test_intervals_and_quantiles_vanish_with_the_exposure():
    model = AutoMLRegressor(max_trials=1, exposure="years", quantiles=[0.95], **QUICK)
    model.fit(TRAIN[INPUTS], TRAIN["cost"])
    unexposed = NEW.assign(years=0)
    assert np.mean(NEW["cost"] <= model.predict_quantiles(NEW)[:, 0]) == pytest.approx(0.95, abs=0.02)
    assert not model.predict_quantiles(unexposed).any()
    assert not model.predict_interval(unexposed).any()


def test_intervals_and_quantiles_widen_for_an_exposure_beyond_those_of_training():
    rng = np.random.default_rng(0)
    train, new = TRAIN[["age", "years"]], NEW[["age"]].assign(years=20)
    visits, later = (rng.poisson(each["years"] * each["age"]) for each in (train, new))
    model = AutoMLRegressor(max_trials=1, exposure="years", quantiles=[0.1, 0.9], **QUICK).fit(train, visits)
    low, high = model.predict_interval(new).T
    assert np.mean((low <= later) & (later <= high)) >= 0.9
    low, high = model.predict_quantiles(new).T
    assert np.mean((low <= later) & (later <= high)) >= 0.8
    assert model.to_sql(X=new.head(20))  # It is refused unless it agrees with the model.


def test_onnx_gives_no_price_for_an_exposure_that_predict_refuses(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    model = fitted_glm()
    model.export_onnx(tmp_path / "m.onnx")
    feed = model.onnx_inputs(NEW.head(4)) | {"years": np.array([[0], [-1], [np.nan], [np.inf]])}
    [found] = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, feed)
    np.testing.assert_array_equal(found, [0, np.nan, np.nan, np.nan])


@pytest.mark.parametrize("exposure", ["years", None])
def test_the_deviance_on_later_rows_is_estimated_when_amounts_drift(exposure):
    rng = np.random.default_rng(0)

    def rows(first, last):
        days = np.sort(rng.integers(first, last, 4000))
        frame = pd.DataFrame({"day": pd.to_datetime(days, unit="D"), "x": rng.normal(size=4000)})
        frame["years"] = rng.lognormal(0, 0.7, 4000)
        return frame, rng.gamma(3 * rng.poisson(frame["years"] * np.exp(frame["x"] + days / 400)), 10)

    model = AutoMLRegressor(template="GBM(rounds=60, leaves=8, rate=0.2)", metric="tweedie", **QUICK)
    with pytest.warns(UserWarning, match="drifts along 'day'"):
        model.set_params(exposure=exposure).fit(*rows(0, 1000))
    later, cost = rows(1000, 1250)
    truth = metrics.mean_tweedie_deviance(cost, model.predict(later), power=1.5)
    assert model._model.forward.loss == pytest.approx(truth, rel=0.5)


def test_a_layer_that_multiplies_is_left_out_for_predictions_below_zero():
    target = TRAIN["claims"].to_numpy(float)
    means = (TRAIN["rate"] * TRAIN["years"]).to_numpy()[:, None]
    library = [means - 0.1, means]
    shares, offered = np.array([1.0, 0]), np.ones(2, dtype=bool)
    assert fit_layer(library, shares, offered, target, np.ones(3000), np.zeros(2), TweedieDeviance(1)) is None


def test_a_tree_is_written_as_rules_of_rates_times_the_exposure(frequency):
    frame = TRAIN[["years", "zone", "age"]]
    own = TemplateRegressor("DecisionTree(depth=3)", exposure="years").fit(frame, TRAIN["claims"])
    for model in (own, frequency.distill(TRAIN[INPUTS], template="DecisionTree(depth=2)")):
        found = NEW[INPUTS].head(30).to_dict("records")
        for row in found:
            exec(model.formula(), {}, row)
        np.testing.assert_allclose([row["claims"] for row in found], model.predict(NEW.head(30)), rtol=1e-4)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_table_without_any_claim_is_fitted_and_reported(frequency, tmp_path):
    rows = TRAIN[INPUTS].head(200)
    model = AutoMLRegressor(max_trials=2, exposure="years", **QUICK).fit(rows, np.zeros(200))
    assert not model.predict(rows).any()
    frequency.report(tmp_path / "report.html", rows, np.zeros(200))
    assert "than a constant" not in (tmp_path / "report.html").read_text("utf-8")


def test_importance_is_finite_on_targets_that_the_deviance_does_not_allow(frequency):
    assert np.isfinite(frequency.importance(NEW[INPUTS], NEW["claims"] - 0.5)).all()


def test_no_stored_sum_or_difference_of_sums_is_a_single_claim(tmp_path):
    rng = np.random.default_rng(0)
    frame = TRAIN[INPUTS].assign(shop=rng.integers(12, size=3000), age=TRAIN["age"].mask(TRAIN.index == 0))
    cost = np.zeros(3000)
    # Each claim is from 1 to 1.4, so that a sum of one is told from a sum of none or of more.
    cost[[0, *rng.choice(3000, 30)]] = rng.uniform(1, 1.4, 31)
    model = AutoMLRegressor(template="GLM", exposure="years", **QUICK).fit(frame, cost)
    model.save(tmp_path / "m.automl")
    stored = load(tmp_path / "m.automl")._model.amounts
    assert stored.factors
    for sums in (stored.deciles, stored.ours.curve, stored.glm.curve, *(each.sums for each in stored.factors)):
        ends = np.r_[0, stored.actual, sums[1].cumsum()]
        if sums is stored.deciles:
            ends = np.append(ends, stored.ours.curve[1].cumsum())
        differences = np.abs(ends[:, None] - ends)
        assert not ((differences > 0.1) & (differences < 2.9)).any()


def test_evolved_features_explain_the_rate_and_do_not_read_the_exposure():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.lognormal(0, 0.5, (600, 3)), columns=["years", "power", "weight"])
    claims = rng.poisson(20 * frame["years"] * frame["power"] / frame["weight"])
    evolver = FeatureEvolver(max_features=1, exposure="years", random_state=0).fit(frame, claims)
    ranks = pd.Series(evolver.transform(frame.drop(columns="years"))[:, 0]).rank()
    assert abs(ranks.corr((frame["power"] / frame["weight"]).rank())) > 0.95


def test_the_gini_index_equals_a_count_over_pairs():
    rows = NEW.head(300)
    rates, years, claims = (
        rows["rate"].round(1).to_numpy() + 0.1,
        rows["years"].to_numpy(),
        rows["claims"].to_numpy(),
    )
    pairs = claims @ np.sign(rates[:, None] - rates) @ years / (claims.sum() * years.sum())
    assert Outcomes.of(claims, rates * years, years, None).gini == pytest.approx(pairs)


def command(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("claims")
    TRAIN[[*INPUTS, "claims"]].to_csv(folder / "train.csv", index=False)
    pd.concat([NEW, NEW.head(50).assign(years=0, claims=0)]).to_csv(folder / "new.csv", index=False)
    flags = "--target", "claims", "--exposure", "years", "--max-trials", 2, "--jobs", 1, "--quiet"
    command("fit", folder / "train.csv", *flags, "--out", folder / "m.automl")
    return folder


def test_evaluate_gives_the_deviance_and_the_totals(saved):
    scores = json.loads(command("evaluate", saved / "m.automl", saved / "new.csv", "--json"))
    predictions = load(saved / "m.automl").predict(NEW)
    constant = NEW["years"] * NEW["claims"].sum() / NEW["years"].sum()
    assert scores["deviance"] == pytest.approx(metrics.mean_poisson_deviance(NEW["claims"], predictions))
    assert scores["constant_deviance"] == pytest.approx(metrics.mean_poisson_deviance(NEW["claims"], constant))
    assert scores["predicted_over_actual"] == pytest.approx(predictions.sum() / NEW["claims"].sum())


@pytest.mark.parametrize("rows", [TRAIN, NEW], ids=["held out", "new"])
def test_the_report_compares_actual_with_expected_by_each_code(saved, rows):
    data = ("--data", saved / "new.csv") if rows is NEW else ()
    command("report", saved / "m.automl", "--out", saved / "report.html", *data)
    page = (saved / "report.html").read_text("utf-8")
    table = re.search(r"<b>zone</b></figcaption>\s*<table.*?</table>", page, re.S)[0]
    shown = [re.findall('"number">([^<]*)', line)[1] for line in table.split("<tr>")[2:]]
    totals = rows.groupby("zone")[["claims", "years"]].sum()
    np.testing.assert_allclose(np.array(shown, dtype=float), totals["claims"] / totals["years"], rtol=3e-3)
    assert "A GLM" in page
    assert "Lift by decile" in page
    assert 'aria-label="zone"' not in page, "A code is drawn on a number line."
    assert 'aria-label="age"' in page
    assert "<b>diesel" not in page


@pytest.mark.parametrize(
    ("others", "loss"),
    [(range(1, 41), "poisson"), ([1] * 40, "poisson"), ([*range(1, 21), *[100] * 20], "squared")],
)
def test_a_mostly_zero_target_is_learned_as_a_count_unless_it_often_reaches_a_ceiling(others, loss):
    frame = pd.DataFrame({"x": np.arange(100) // 10, "y": [0] * 60 + list(others)})
    model = AutoMLRegressor(template="GBM(rounds=20)", cv=2, n_jobs=1, random_state=0).fit(frame, target="y")
    assert f"loss={loss}" in model.best_template_
