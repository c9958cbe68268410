"""What a database can hold of the future although every row is dated: labels, and overwritten columns."""

import warnings

import numpy as np
import pandas as pd
import pytest
from generated_shop import START, WINDOW, churn, shop

from automl import AutoMLWarning, Database
from automl.related.aggregating import example_table, search_sample
from automl.related.training import read_anew
from automl.tables.inputs import FitInputs

pytestmark = pytest.mark.filterwarnings("ignore::automl.AutoMLWarning")
TABLES = shop(60)
X, Y = churn(TABLES, np.arange(4, 10, 0.25))  # The label windows overlap.
X = X.rename(columns={"cutoff": "day"})
TRAIN = X.join(Y)


def readable(tables, rows=X, target=Y, looks_ahead=False, **declared):
    """Return the columns that a fit may read, by table."""
    database = Database(tables, verbose=False, **declared)
    time = next((name for name in ("day", "placed") if name in rows), None)
    given = FitInputs(rows, np.asarray(target), time_column=time, related=database)
    schema = read_anew(given, looks_ahead=looks_ahead).related.schema
    return {name: set(table.columns) for name, table in schema.tables.items()}


LABEL_TABLES = {
    "the training file": TRAIN,
    "other names": TRAIN.set_axis(["customer_id", "seen_on", "gone"], axis=1),
    "further columns": TRAIN.assign(split="train", size=np.arange(len(X)) % 7),
    "other words for the classes": TRAIN.assign(churn=np.where(Y, "left", "stayed")),
    "another order": TRAIN.sample(frac=1, random_state=0),
    "earlier examples too": pd.concat([TRAIN.assign(day=X["day"] - 2 * WINDOW)[:480], TRAIN]),
    "the labels of another question": X.assign(spend=np.arange(len(X)) % 11),
}


@pytest.mark.parametrize("table", LABEL_TABLES.values(), ids=LABEL_TABLES)
def test_a_table_of_examples_is_recognised_by_its_rows(table):
    assert readable(TABLES | {"snapshots": table}).keys() == TABLES.keys()


def test_the_file_for_testing_goes_with_that_for_training():
    later = X[:60].assign(day=START + 11 * WINDOW)
    assert readable(TABLES | {"a": TRAIN, "b": later}).keys() == TABLES.keys()


def test_a_table_of_examples_is_recognised_if_it_is_said_to_have_no_time():
    assert readable(TABLES | {"snapshots": TRAIN}, times={"snapshots": None}).keys() == TABLES.keys()


def test_examples_with_cut_offs_of_their_own_are_recognised():
    rows = TRAIN.sample(200, random_state=0).reset_index(drop=True)
    rows["day"] += pd.to_timedelta(np.arange(200) * 37, "min")
    assert (
        readable(TABLES | {"cases": rows}, rows[["customer_id", "day"]], rows["churn"]).keys() == TABLES.keys()
    )


def test_labels_without_times_are_recognised_by_the_examples_other_columns():
    rows = pd.DataFrame({"customer_id": X["customer_id"], "size": np.arange(len(X))})
    tables = {"customers": TABLES["customers"], "cases": rows.assign(outcome=Y)}
    assert readable(tables, rows)["cases"] == {"customer_id", "size"}


@pytest.mark.parametrize("looks_ahead", [False, True])
def test_the_log_that_the_examples_come_from_stays_and_shows_their_target_unless_that_comes_later(looks_ahead):
    orders = TABLES["orders"].drop(columns="order_id")
    found = readable(
        TABLES | {"orders": orders}, orders[["customer_id", "placed"]], orders["amount"], looks_ahead
    )
    assert ("amount" in found["orders"]) != looks_ahead


def test_a_weekly_log_that_has_the_target_at_the_cut_offs_is_history():
    usage = churn(TABLES, np.arange(0, 12, 0.25))[0].rename(columns={"cutoff": "day"})
    usage["minutes"] = np.random.default_rng(0).gamma(2, 30, len(usage))
    rows = X.merge(usage)
    assert "minutes" in readable(TABLES | {"usage": usage}, X, rows["minutes"])["usage"]


def test_a_log_is_not_taken_for_labels_because_both_are_constant_for_an_entity():
    usage = churn(TABLES, np.arange(4, 12, 0.25))[0].rename(columns={"cutoff": "day"})
    usage["limit"] = np.arange(len(usage)) % 60
    assert "usage" in readable(TABLES | {"usage": usage}, X, np.arange(len(X)) % 2)


def lives(seed=0, count=300):
    """Return customers with attributes that cause their orders, and with columns that follow from them."""
    rng = np.random.default_rng(seed)
    rate = rng.lognormal(-2, 0.8, count)
    plan = rng.choice(["trial", "monthly", "yearly"], count)
    joined = rng.uniform(0, 100, count)
    left = np.minimum(400, joined + 20 + rng.exponential(np.where(plan == "trial", 100, 500)))
    usual = rng.lognormal(3, 0.5, count)
    buyers = np.arange(count).repeat(1 + rng.poisson(rate * (left - joined)))
    days = rng.uniform(joined[buyers], left[buyers])
    orders = pd.DataFrame({"customer_id": buyers, "placed": START + pd.to_timedelta(days, "D").round("s")})
    orders["amount"] = usual[buyers] * rng.lognormal(0, 0.5, len(buyers))
    orders["channel"] = rng.choice(["web", "app", "store"], len(buyers))
    is_first = orders.groupby("customer_id")["placed"].rank(method="first") == 1
    fee = rng.lognormal(3, 0.5, count)
    orders["fee"] = np.where(is_first, 1, 2) * fee[buyers]
    own = orders.sort_values("placed").groupby("customer_id")
    causes = {"rate": rate, "plan": plan, "usual": usual, "is_large": rate > 0.3, "cohort": joined // 30}
    causes["fee"] = fee
    causes["card_ordered"] = START + pd.to_timedelta(joined + rng.uniform(0, 300, count), "D")
    effects = {
        "a": own.size(),
        "b": (1.2 * own["amount"].sum()).round(),
        "c": own["amount"].mean().round(2),
        "d": own["placed"].max().dt.normalize(),
        "e": own["channel"].last(),
        "f": (orders["placed"].max() - own["placed"].max()).dt.days,
        "g": own["placed"].max() > START + pd.Timedelta(days=340),
        "status": np.where(left < 400, "left", "active"),
        "total_spent": (orders["amount"] * rng.integers(1, 4, len(orders))).groupby(buyers).sum(),
        "updated_at": START + pd.to_timedelta(left, "D") + pd.Timedelta(days=9),
    }
    customers = pd.DataFrame({"customer_id": range(count), **causes, **effects})
    return {"customers": customers, "orders": orders}, set(effects)


def hidden_from_search(tables, days, table="customers"):
    """Return a table's columns, and the tables, that the search does not get."""
    database = Database(tables, times={"customers": None}, verbose=False)
    cutoffs = START + pd.to_timedelta(np.resize(days, len(tables["customers"])), "D")
    rows = tables["customers"][["customer_id"]].assign(cutoff=cutoffs)
    read = read_anew(FitInputs(rows, np.arange(len(rows)) % 2, related=database))
    schema = read.related.schema
    _, shown, _ = search_sample(database, schema, example_table(database, schema, read.examples.frame))
    hidden = schema[table].columns.keys() - shown[table].columns.keys()
    return hidden | (schema.tables.keys() - shown.tables.keys())


@pytest.mark.parametrize("seed", range(3))
def test_overwritten_columns_are_hidden_and_their_causes_are_not(seed):
    tables, overwritten = lives(seed)
    assert hidden_from_search(tables, [150, 250, 350]) == overwritten


def test_an_undated_table_that_grows_with_the_events_is_hidden():
    tables, overwritten = lives()
    rng, customers = np.random.default_rng(0), tables["customers"]
    buyers = tables["orders"]["customer_id"]
    tables["lines"] = pd.DataFrame({"customer_id": buyers.repeat(rng.integers(1, 5, len(buyers)))})
    tables["seats"] = pd.DataFrame(
        {"customer_id": customers.index.repeat((100 * customers["rate"]).astype(int))}
    )
    assert hidden_from_search(tables, [150, 250, 350]) == {*overwritten, "lines"}


def test_a_number_that_only_counts_the_weeks_is_not_aggregated():
    tables = lives()[0]
    placed = tables["orders"]["placed"]
    tables["orders"] = tables["orders"].assign(week=(placed - START).dt.days // 7, day=placed.dt.day_of_week)
    assert hidden_from_search(tables, [420], "orders") == {"week"}


def test_totals_show_no_future_to_cut_offs_after_the_last_event():
    with warnings.catch_warnings(action="error", category=AutoMLWarning):
        assert not hidden_from_search(lives()[0], [420])


def test_a_daily_log_stays_if_all_of_its_rows_are_examples():
    sales = X.assign(units=np.random.default_rng(0).gamma(2, 30, len(X)))
    tables = {"customers": TABLES["customers"], "sales": sales}
    assert "units" in readable(tables, X, sales["units"])["sales"]


def test_the_log_that_the_examples_come_from_stays_beside_a_longer_one():
    orders = TABLES["orders"][["customer_id", "placed", "amount"]]
    rated = orders.assign(stars=np.random.default_rng(0).integers(1, 6, len(orders)))[::2]
    found = readable(TABLES | {"rated": rated}, rated[["customer_id", "placed"]], rated["stars"])
    assert found["rated"] == {"customer_id", "placed", "amount"}


def subscriptions(count=300):
    """Return accounts with fixed attributes, and their monthly invoices, of which the first is prorated."""
    rng = np.random.default_rng(0)
    fee, size = rng.choice([10.0, 20.0, 50.0], count), rng.lognormal(3, 0.4, count)
    owners, months = np.arange(count).repeat(12), np.tile(np.arange(12), count)
    invoices = pd.DataFrame({"customer_id": owners, "placed": START + pd.to_timedelta(30 * months, "D")})
    invoices["charge"] = fee[owners] * np.where(months == 0, rng.random(len(owners)), 1)
    invoices["usage"] = size[owners] * rng.lognormal(0, 0.3, len(owners))
    invoices["is_first"] = (months == 0).astype(int)
    customers = pd.DataFrame({"customer_id": range(count), "fee": fee, "area": size})
    customers["is_vip"] = (rng.random(count) < 0.05).astype(int)
    return {"customers": customers, "orders": invoices}


def test_fixed_attributes_are_not_taken_for_what_invoices_overwrote():
    tables = subscriptions()
    tables["customers"]["used"] = tables["orders"].groupby("customer_id")["usage"].sum().round()
    assert hidden_from_search(tables, [150, 250]) == {"used"}


def test_a_count_of_something_that_is_not_logged_is_no_running_total():
    rng = np.random.default_rng(0)
    size = rng.lognormal(2, 0.6, 300)
    buyers = np.arange(300).repeat(rng.poisson(size))
    placed = START + pd.to_timedelta(rng.uniform(0, 400, len(buyers)), "D").round("s")
    customers = pd.DataFrame({"customer_id": range(300), "num_employees": (9 * size).round()})
    customers["annual_revenue"] = 1000 * size
    tables = {"customers": customers, "orders": pd.DataFrame({"customer_id": buyers, "placed": placed})}
    assert not hidden_from_search(tables, [150, 250])
