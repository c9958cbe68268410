"""The keys, links and times that a database infers, on schemas in the styles that people use."""

import re

import numpy as np
import pandas as pd
import pytest

from automl import AutoMLWarning, Database
from automl.related import profiles

pytestmark = pytest.mark.filterwarnings("error::automl.AutoMLWarning")
START = pd.Timestamp("2023-01-01")


class Draws:
    def __init__(self):
        self.random = np.random.default_rng(0)

    def of(self, values, size=300):
        return self.random.choice(np.asarray(values), size)

    def times(self, size=300, first_day=100, last_day=400):
        return START + pd.to_timedelta(self.random.integers(first_day * 1440, last_day * 1440, size), "min")


def ids(count):
    return np.arange(1, count + 1)


def opened(tables, **declared):
    return Database({name: pd.DataFrame(table) for name, table in tables.items()}, verbose=False, **declared)


def rails(draw):
    tables = {
        "users": {"id": ids(60), "created_at": draw.times(60, 0, 100), "age": draw.of(range(18, 60), 60)},
        "categories": {"id": ids(12), "parent_id": draw.of([1, 2, 3, np.nan], 12), "sort_order": ids(12)},
        "posts": {"id": ids(300), "author_id": draw.of(ids(60)), "category_id": draw.of(ids(12))}
        | {"created_at": draw.times(), "status_id": draw.of(ids(4)), "n_users": draw.of(ids(60))},
        "follows": {"follower_id": draw.of(ids(60)), "followee_id": draw.of(ids(60)), "since": draw.times()},
    }
    links = {
        "categories.parent_id": "categories",
        "posts.author_id": "users",
        "posts.category_id": "categories",
    }
    links |= {"follows.follower_id": "users", "follows.followee_id": "users"}
    times = {"users": "created_at", "posts": "created_at", "follows": "since"}
    return tables, {"users": "id", "categories": "id", "posts": "id"}, times, links


def northwind(draw):
    codes = [f"AL{letter}KI" for letter in "ABCDEFGHIJ"]
    tables = {
        "Customers": {"CustomerID": codes, "Country": draw.of(["DE", "NA", "FR"], 10)},
        "Employees": {"EmployeeID": ids(9), "ReportsTo": draw.of([2, 5], 9), "HireDate": draw.times(9, 0, 90)}
        | {"BirthDate": draw.times(9, -15000, -9000)},
        "Orders": {"OrderID": 10247 + ids(300), "CustomerID": draw.of(codes), "EmployeeID": draw.of(ids(9))}
        | {"OrderDate": draw.times()},
        "Order Details": {"OrderID": draw.of(10247 + ids(300)), "Quantity": draw.of(ids(9))},
    }
    links = {"Employees.ReportsTo": "Employees", "Orders.CustomerID": "Customers"}
    links |= {"Orders.EmployeeID": "Employees", "Order Details.OrderID": "Orders"}
    keys = {"Customers": "CustomerID", "Employees": "EmployeeID", "Orders": "OrderID"}
    return tables, keys, {"Employees": "HireDate", "Orders": "OrderDate"}, links


def prefixed(draw):
    tables = {
        "nation": {"n_nationkey": ids(25), "n_name": [f"land {each}" for each in ids(25)]},
        "customer": {"c_custkey": ids(80), "c_nationkey": draw.of(ids(25), 80)},
        "orders": {"o_orderkey": ids(300), "o_custkey": draw.of(ids(80)), "o_orderdate": draw.times()},
        "lineitem": {"l_orderkey": draw.of(ids(300)), "l_linenumber": draw.of(ids(7))},
    }
    links = {"customer.c_nationkey": "nation", "orders.o_custkey": "customer", "lineitem.l_orderkey": "orders"}
    keys = {"nation": "n_nationkey", "customer": "c_custkey", "orders": "o_orderkey"}
    return tables, keys, {"orders": "o_orderdate"}, links


def flights(draw):
    airports, planes = ["JFK", "LGA", "EWR", "ORD", "LAX", "SFO"], [f"N{each}UA" for each in range(100, 140)]
    tables = {
        "airports": {"faa": airports, "altitude": [13, 22, 18, 668, 126, 13]},
        "planes": {"tailnum": planes, "seats": draw.of([55, 182], 40)},
        "flights": {"year": 2023, "month": draw.of(ids(12)), "tailnum": draw.of(planes)}
        | {"origin": draw.of(airports[:3]), "dest": draw.of(airports), "time_hour": draw.times()},
    }
    links = {"flights.tailnum": "planes", "flights.origin": "airports", "flights.dest": "airports"}
    return tables, {"airports": "faa", "planes": "tailnum"}, {"flights": "time_hour"}, links


def warehouse(draw):
    skus, accounts = [f"P-{each:03}" for each in ids(30)], draw.random.choice(10**7, 50, replace=False)
    tables = {
        "acme_dim_product": {"id": ids(30), "sku": skus, "rating": draw.of(ids(5), 30)},
        "acme_dim_account": {"account_no": accounts, "region": draw.of(["north", "south"], 50)},
        "acme_account_scores": {"account_no": accounts[:40], "score": draw.random.random(40)},
        "acme_fact_sales": {"sku": draw.of(skus), "bill_to": draw.of(accounts), "units": draw.of(ids(30))}
        | {"ts": draw.times().astype("datetime64[ms]").astype("int64")},
    }
    links = {"acme_fact_sales.sku": "acme_dim_product", "acme_fact_sales.bill_to": "acme_dim_account"}
    links["acme_account_scores.account_no"] = "acme_dim_account"
    return (
        tables,
        {"acme_dim_product": "sku", "acme_dim_account": "account_no"},
        {"acme_fact_sales": "ts"},
        links,
    )


def clinic(draw):
    tables = {
        "patients": {"id_patient": ids(70), "date_of_birth": draw.times(70, -30000, -3000)},
        "doctors": {"doctorid": ids(8), "grade": draw.of(ids(3), 8)},
        "visits": {"id_visit": ids(300), "id_patient": draw.of(ids(70)), "doctorid": draw.of(ids(8))}
        | {"referring_doctor_id": draw.of(ids(8)), "paid": draw.of([0, 1])}
        | {"visit_date": draw.times().strftime("%Y%m%d").astype(int)},
    }
    links = {"visits.id_patient": "patients", "visits.doctorid": "doctors"}
    links["visits.referring_doctor_id"] = "doctors"
    keys = {"patients": "id_patient", "doctors": "doctorid", "visits": "id_visit"}
    return tables, keys, {"visits": "visit_date"}, links


def given(roles):
    return {table: column for table, column in roles.items() if column}


@pytest.mark.parametrize("sample_rows", [100_000, 150])
@pytest.mark.parametrize("style", [rails, northwind, prefixed, flights, warehouse, clinic])
def test_keys_times_and_links_are_inferred(style, sample_rows, monkeypatch):
    monkeypatch.setattr(profiles, "SAMPLE_ROWS", sample_rows)
    tables, *expected = style(Draws())
    database = opened(tables)
    assert [given(database.keys), given(database.times), database.links] == expected


def shop(customers=None, orders=None):
    draw = Draws()
    usual = {"order_id": ids(300), "customer_id": draw.of(ids(40)), "placed": draw.times()}
    own = {name: values for name, values in (usual | (orders or {})).items() if values is not None}
    return {"customers": {"customer_id": ids(40)} | (customers or {}), "orders": own}


LATE, EARLY = Draws().times(40, 300, 400), Draws().times(40, 0, 90)
DOUBTS = {
    "two dates": (shop(orders={"shipped": Draws().times() + pd.Timedelta(days=2)}), "{'orders': 'placed'}"),
    "created and updated": (shop({"updated_at": LATE, "created_at": EARLY}), "{'customers': 'created_at'}"),
    "only updated": (shop({"updated_at": LATE}), "{'customers': None}"),
    "an ending": (shop({"cancelled_on": LATE}), "{'customers': None}"),
    "later than its children": (shop({"upgraded": LATE}), "{'customers': None}"),
    "often empty": (shop({"verified": EARLY.where(ids(40) > 20)}), "{'customers': None}"),
    "planned": (shop(orders={"placed": None, "due": Draws().times()}), "{'orders': 'due'}"),
    "in parts": (shop(orders={"placed": None, "year": 2024, "month": Draws().of(ids(12))}), "join them"),
    "beside a date": (shop(orders={"dep_time": Draws().of(ids(2300))}), "{'orders': 'placed'}"),
    "an entity's year": (shop({"year": 1980 + ids(40)}), "{'customers': None}"),
    "numbered days": (shop(orders={"placed": None, "day": Draws().of(ids(90))}), "{'orders': 'day'}"),
    "months": (shop(orders={"placed": Draws().times().to_period("M").to_timestamp()}), "{'orders': 'placed'}"),
    "weeks": (
        shop(orders={"placed": None, "week": Draws().times().to_period("W").to_timestamp()}),
        "week's end",
    ),
    "serial numbers": (shop(orders={"placed": 45000 + Draws().of(ids(300))}), "{'orders': 'placed'}"),
    "unix times": (shop(orders={"placed": 1.7e9 + 9000 * Draws().of(ids(300))}), "{'orders': 'placed'}"),
    "French": (shop(orders={"placed": [f"{1 + day % 9} mai 2024" for day in range(300)]}), "read as dates"),
    "unread": (shop(orders={"placed": None, "order_date": Draws().of(["1 mars", "2 mai", "3 juin"])}), "dates"),
}


@pytest.mark.parametrize(("tables", "line"), DOUBTS.values(), ids=DOUBTS)
def test_a_doubtful_time_is_a_question_with_its_answer(tables, line):
    with pytest.raises(ValueError, match=re.escape(line)):
        opened(tables)


def test_an_entitys_only_date_is_its_time_if_its_events_follow_it():
    assert opened(shop({"acquired": EARLY})).times["customers"] == "acquired"


def test_a_date_that_is_known_ahead_is_no_candidate():
    assert opened(shop(orders={"due": Draws().times()}), known_ahead=["orders.due"]).times["orders"] == "placed"


def test_a_table_with_a_declared_link_gets_no_other():
    tables, *_ = rails(Draws())
    links = opened(tables, links={"posts.author_id": "users"}).links
    assert [link for link in links if link.startswith("posts")] == ["posts.author_id"]


def test_ruling_out_one_link_leaves_the_others():
    tables, *_ = rails(Draws())
    links = opened(tables, links={"posts.author_id": None}).links
    assert [link for link in links if link.startswith("posts")] == ["posts.category_id"]


def test_an_id_that_only_fits_by_its_range_is_remarked_on_and_not_linked():
    database = opened(shop(orders={"partner_id": Draws().of(ids(40))}))
    assert "orders.partner_id may link to customers" in str(database)
    assert "orders.partner_id" not in database.links


def test_a_table_of_memberships_that_is_named_like_their_subject_has_no_key():
    offers = {"campaigns": {"campaign_id": Draws().of(ids(9)), "customer_id": Draws().of(ids(40))}}
    database = opened(shop() | offers | {"campaign_descriptions": {"campaign_id": ids(9)}})
    assert database.links["campaigns.campaign_id"] == "campaign_descriptions"


def test_what_is_inferred_is_printed(capsys):
    Database({name: pd.DataFrame(table) for name, table in shop().items()})
    assert "customer_id -> customers" in capsys.readouterr().err


LINKS = Draws().of(ids(40))
REFUSED = {
    "duplicates": (shop({"customer_id": [7, *ids(39)]}), {}, "'customer_id' of the table 'customers' has dupl"),
    "declared duplicates": (
        shop(),
        {"keys": {"orders": "customer_id"}},
        "of the table 'orders' has duplicates",
    ),
    "no match": (shop(orders={"customer_id": LINKS + 500}), {}, "orders.customer_id matches no key"),
    "zeros": (shop({"customer_id": [f"{each:03}" for each in ids(40)]}), {}, "leading zeros"),
    "rounded": (shop({"customer_id": 2**60 + ids(40)}, {"customer_id": 2.0**60 + LINKS}), {}, "as floats"),
    "keyless parent": (
        shop(),
        {"keys": {"customers": None}, "links": {"orders.customer_id": "customers"}},
        "no key",
    ),
    "unknown table": (shop(), {"times": {"order": "placed"}}, "did you mean 'orders'"),
    "unknown column": (shop(), {"times": {"orders": "place"}}, "did you mean 'placed'"),
    "no dates": (
        shop(orders={"note": Draws().of(["a", "b"])}),
        {"times": {"orders": "note"}},
        "should hold dates",
    ),
    "two clocks": (shop({"day": ids(40)}), {"times": {"customers": "day"}}, "plain numbers"),
    "mixed zones": (shop({"joined": EARLY.tz_localize("UTC")}), {}, "zone: UTC"),
    "unknown zone": (shop(), {"zone": "Mars/Base"}, "no time zone 'Mars/Base'"),
    "key of two columns": (shop(), {"keys": {"orders": ["order_id", "placed"]}}, "one column"),
}


@pytest.mark.parametrize(("tables", "declared", "message"), REFUSED.values(), ids=REFUSED)
def test_a_faulty_database_is_refused_with_the_cause(tables, declared, message):
    with pytest.raises(ValueError, match=message):
        opened(tables, **declared)


def test_a_duplicate_key_outside_the_sample_is_found(monkeypatch):
    monkeypatch.setattr(profiles, "SAMPLE_ROWS", 5)
    with pytest.raises(ValueError, match="7 is in 2 rows"):
        opened(shop({"customer_id": [7, *ids(39)]}))


def test_a_link_that_misses_many_keys_is_warned_of():
    with pytest.warns(AutoMLWarning, match="matches no key of 'customers' in 50% of its rows"):
        opened(shop(orders={"customer_id": np.where(ids(300) % 2, LINKS, 99)}))
