"""Reading a database from its many sources, its examples, and aggregates in blocks."""

import pickle
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from automl import AutoMLWarning, Database
from automl.cli.main import app
from automl.related import aggregating, blocks, questions, sources, storage
from automl.related.aggregating import aggregate_values, example_table, search_sample
from automl.related.database import database_like
from automl.related.keys import Dictionary, keys_in
from game.related.schema import Schema, TableSchema

pytestmark = pytest.mark.filterwarnings("error::automl.AutoMLWarning", "ignore:.*row of totals")
START, DAY = pd.Timestamp("2023-01-01"), pd.Timedelta(days=1)
CHURN, ACTIVE = "count(orders[next 28D]) == 0", "count(orders[60D]) > 0"
TEXTS = [
    "count(orders[30D])",
    "sum(orders[all, channel == 'web'].amount) / count(orders[all])",
    "last(orders[all].channel)",
    "recency(orders[all])",
    "customers.country",
    "mean(lines[90D].products.price)",
]
LEAVING_THE_BLOCK = [
    "mean(lines[all].count(products.lines[30D]))",
    "count(last(lines[all].product_id).lines[all])",
    "count(customers.referred_by.orders[all])",
    "count(customers[all])",
    "count(orders[all, amount > example.customers.limit])",
]


def shop():
    random = np.random.default_rng(0)
    joined = START + random.integers(0, 150, 40) * DAY
    buyers = random.integers(0, 36, 500)
    placed = joined[buyers] + pd.to_timedelta(random.integers(1, 200 * 1440, 500), "min")
    customers = {"customer_id": np.arange(1001, 1041), "joined": joined, "limit": random.integers(5, 900, 40)}
    customers |= {"country": random.choice(["DE", "FR"], 40), "referred_by": random.integers(1001, 1010, 40)}
    orders = {"order_id": np.arange(500), "customer_id": 1001 + buyers, "placed": placed}
    orders |= {"amount": random.lognormal(6, 1, 500).round(2), "channel": random.choice(["web", "shop"], 500)}
    products = [f"P{number}" for number in range(12)]
    tables = {
        "customers": customers,
        "lines": {"order_id": random.integers(0, 500, 900), "product_id": random.choice(products, 900)},
        "orders": orders,
        "products": {"product_id": products, "price": random.random(12).round(3)},
    }
    return {name: pd.DataFrame(columns) for name, columns in tables.items()}


def opened(tables, **declared):
    return Database(tables, verbose=False, **declared)


def rows(keys=range(1000, 1041), cutoffs=("2023-05-01", "2023-09-10 12:00")):
    pairs = [(key, pd.Timestamp(cutoff)) for cutoff in cutoffs for key in keys]
    return pd.DataFrame(pairs, columns=["customer_id", "cutoff"])


def schema_of(database):
    own = TableSchema(
        {"customer_id": "category", "cutoff": "date"}, None, "cutoff", {"customer_id": "customers"}
    )
    return Schema(database.structure, own)


def values(database, texts=TEXTS, examples=None, **options):
    return aggregate_values(
        database, schema_of(database), texts, rows() if examples is None else examples, **options
    )


@pytest.fixture(scope="module")
def clean():
    return opened(shop())


def as_csv(tables, folder, **options):
    for name, frame in tables.items():
        frame.to_csv(folder / f"{name}.csv", index=False, **options)
    return folder


def as_european_csv(tables, folder):
    return as_csv(tables, folder, sep=";", decimal=",", date_format="%d/%m/%Y %H:%M", encoding="utf-8-sig")


def as_csv_with_totals_and_a_second_header(tables, folder):
    lines = (as_csv(tables, folder) / "orders.csv").read_text().splitlines()
    total = f"Total,,,{tables['orders'].amount.sum():.2f},"
    (folder / "orders.csv").write_text("\n".join([*lines[:90], lines[0], *lines[90:], total]))
    return folder


def as_partitioned_parquet(tables, folder):
    tables.pop("orders").to_parquet(folder / "orders", partition_cols=["channel"])
    for name, frame in tables.items():
        frame.to_parquet(folder / f"{name}.parquet")
    return folder


def as_workbook(tables, folder):
    with pd.ExcelWriter(folder / "shop.xlsx") as book:
        for name, frame in tables.items():
            frame.to_excel(book, sheet_name=name, index=False)
    return folder / "shop.xlsx"


def as_sqlite(tables, folder):
    with closing(sqlite3.connect(folder / "a shop?.db")) as connection:
        for name, frame in tables.items():
            frame.to_sql(name, connection, index=False)
    return folder / "a shop?.db"


def as_duckdb(tables, folder):
    with duckdb.connect(folder / "o'shop.db") as connection:
        for name, frame in tables.items():
            connection.from_df(frame).create(name)
    return folder / "o'shop.db"


def as_other_frames(tables, folder):
    tables["customers"] = tables["customers"].set_index("customer_id")
    return tables | {"orders": polars.from_pandas(tables["orders"]), "lines": pyarrow.table(tables["lines"])}


def with_other_types_of_keys(tables, folder):
    tables["customers"] = tables["customers"].astype({"customer_id": str, "referred_by": "category"})
    return tables | {"orders": tables["orders"].astype({"customer_id": float})}


def with_unix_times(tables, folder):
    orders = tables["orders"]
    orders["created_at"] = (orders.pop("placed") - pd.Timestamp(0)) // pd.Timedelta(seconds=1)
    return tables


def with_serial_numbers(tables, folder):
    orders = tables["orders"]
    orders["date"] = (orders.pop("placed") - pd.Timestamp("1899-12-30")) / DAY
    return tables


FORMS = [as_csv, as_european_csv, as_csv_with_totals_and_a_second_header, as_partitioned_parquet, as_workbook]
FORMS += [as_sqlite, as_duckdb, as_other_frames, with_other_types_of_keys, with_unix_times, with_serial_numbers]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_tables_gives_the_same_aggregates(form, clean, tmp_path):
    pd.testing.assert_frame_equal(values(opened(form(shop(), tmp_path))), values(clean))


@pytest.mark.parametrize("connect", [sqlite3.connect, duckdb.connect])
def test_the_keys_that_a_file_declares_are_used(connect, tmp_path):
    with closing(connect(str(tmp_path / "x.db"))) as connection:
        connection.execute("CREATE TABLE a (x INTEGER, y INTEGER PRIMARY KEY)")
        connection.execute("CREATE TABLE b (z INTEGER REFERENCES a (y))")
        connection.execute("INSERT INTO a VALUES (1, 2), (2, 1)")
        connection.commit()
    database = opened(tmp_path / "x.db")
    assert (database.keys, database.links) == ({"a": "y", "b": None}, {"b.z": "a"})


@pytest.mark.parametrize("form", [as_european_csv, as_partitioned_parquet, as_sqlite])
def test_a_saved_schema_opens_the_same_database(form, tmp_path):
    (tmp_path / "data").mkdir()
    declared = {"ignore": ["products", "orders.amount"], "times": {"customers": None}}
    database = opened(form(shop(), tmp_path / "data"), known_ahead=["customers.joined"], **declared)
    database.save(tmp_path / "shop.yaml")
    again = opened(tmp_path / "shop.yaml")
    assert again.structure == database.structure
    assert not again.findings.has_guesses


def test_the_line_that_a_question_suggests_answers_it(tmp_path):
    tables = shop()
    tables["orders"]["on"] = tables["orders"].placed - DAY
    with pytest.raises(ValueError, match="has the dates 'placed' and 'on'") as question:
        opened(as_csv(tables, tmp_path))
    (tmp_path / "schema.yaml").write_text(str(question.value).rpartition("folder: ")[2])
    assert opened(tmp_path).times == {"customers": "joined", "lines": None, "orders": "on", "products": None}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time: {orders: placed}", "did you mean 'times'"),
        ("tables: {orders: {kee: order_id}}", "did you mean 'key'"),
        ("tables: {order: {key: order_id}}", "did you mean 'orders'"),
        ("times: [orders]", "times cannot be"),
        ("times: {", "cannot be read"),
    ],
)
def test_a_faulty_schema_file_is_refused(text, message, tmp_path):
    (as_csv(shop(), tmp_path) / "schema.yaml").write_text(text)
    with pytest.raises(ValueError, match=message):
        opened(tmp_path)


def test_labelled_rows_in_the_folder_are_no_table(clean, tmp_path):
    examples = clean.examples("customers", CHURN)
    (tmp_path / "tasks").mkdir()
    examples.rename(columns={"target": "churn"}).to_csv(tmp_path / "tasks" / "churn.csv")
    assert set(opened(as_csv(shop() | {"examples": examples}, tmp_path)).structure) == set(shop())


def test_the_command_prints_and_saves_the_structure(tmp_path):
    arguments = ["tables", str(as_csv(shop(), tmp_path)), "--out", str(tmp_path / "schema.yaml")]
    assert "order_id -> orders" in CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
    assert not opened(tmp_path).findings.has_guesses


def test_a_model_reads_dates_as_at_training_and_only_the_tables_that_it_needs(tmp_path):
    structure = opened(as_european_csv(shop(), tmp_path)).structure
    later = {"Orders": pd.DataFrame({"Customer_ID": [1001], "placed": ["02/03/2023"]})}
    found = values(database_like(later, structure), ["recency(orders[all])"], rows([1001], ["2023-03-05"]))
    assert found.iloc[0, 0] == 3


@pytest.mark.parametrize(("table", "column"), [("products", None), ("orders", "channel")])
def test_a_missing_table_or_column_is_named(table, column, clean):
    tables = shop()
    if column:
        del tables[table][column]
    else:
        del tables[table]
    with pytest.raises(ValueError, match=f"lacks.*'{column or table}', which the model needs"):
        values(database_like(tables, clean.structure))


def test_a_filter_finds_its_text_in_another_letter_case(clean):
    tables = shop()
    tables["orders"]["channel"] = tables["orders"].channel.str.upper()
    texts = ["count(orders[all, channel == 'web'])", "sum(lines[all].(orders.channel != 'shop'))"]
    pd.testing.assert_frame_equal(values(database_like(tables, clean.structure), texts), values(clean, texts))


def test_tables_without_rows_give_no_history(clean, tmp_path):
    empty = as_csv({name: frame[:0] for name, frame in shop().items()}, tmp_path)
    assert not values(database_like(empty, clean.structure))["count(orders[30D])"].any()


def test_examples_whose_keys_have_gained_zeros_are_refused(clean):
    with pytest.raises(ValueError, match=r"'001001' where the table 'customers' has 1001"):
        values(clean, examples=rows(["001001"]))


def test_columns_that_are_read_later_line_up_with_a_file_that_has_changed(clean, tmp_path):
    database = opened(as_partitioned_parquet(shop(), tmp_path))
    values(database, ["count(lines[all])"])
    shop()["lines"][::-1].to_parquet(tmp_path / "lines.parquet", compression=None)
    pd.testing.assert_frame_equal(
        values(database, ["distinct(lines[all].product_id)"]),
        values(clean, ["distinct(lines[all].product_id)"]),
    )


def test_a_pickled_database_gives_the_same_aggregates(clean):
    expected = values(clean)
    pd.testing.assert_frame_equal(values(pickle.loads(pickle.dumps(clean))), expected)


def test_an_event_in_the_repeated_hour_of_autumn_does_not_precede_an_earlier_cutoff():
    moments = pd.to_datetime(["2023-10-29 00:10", "2023-10-29 01:10"], utc=True).tz_convert("Europe/Paris")
    orders = pd.DataFrame({"customer_id": 1, "placed": moments})
    database = opened({"customers": pd.DataFrame({"customer_id": [1]}), "orders": orders})
    assert values(database, ["count(orders[all])"], rows([1], ["2023-10-29 00:30Z"])).iloc[0, 0] == 1


@given(st.lists(st.lists(st.sampled_from([7, 7.0, "7", " 7", "007", "a", 2**62 + 1, 2**62, 2**70, None]))))
def test_a_dictionary_gives_one_code_to_each_key_in_any_batches(batches):
    dictionary = Dictionary()
    codes = [code for cells in batches for code in dictionary.encode(keys_in(pd.Series(cells, dtype=object)))]
    expected = [
        None if cell is None else str(cell).strip().removesuffix(".0") for cells in batches for cell in cells
    ]
    assert [None if code < 0 else str(dictionary.levels[code]) for code in codes] == expected
    assert len(dictionary) == len(set(expected) - {None})


@pytest.mark.parametrize(("block_rows", "threads"), [(20, 1), (300, 2)])
@pytest.mark.parametrize("texts", [TEXTS, *([text] for text in LEAVING_THE_BLOCK)])
def test_blocks_of_columns_on_disk_give_the_aggregates_of_whole_tables(
    texts, block_rows, threads, clean, monkeypatch
):
    expected = values(clean, texts)
    monkeypatch.setattr(blocks, "BLOCK_ROWS", block_rows // 2)
    monkeypatch.setattr(storage, "MOST_BYTES_IN_MEMORY", 1000)
    monkeypatch.setattr(storage, "CHUNK_ROWS", 170)
    monkeypatch.setattr(sources, "BATCH_ROWS", 400)
    found = values(database_like(shop(), clean.structure), texts, threads=threads)
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


def test_a_block_holds_only_a_part_of_the_log(clean, monkeypatch):
    sizes = []

    def evaluate(plans, schema, tables, examples, original=blocks.evaluate):
        sizes.append(sum(table.size for table in tables.values()))
        return original(plans, schema, tables, examples)

    monkeypatch.setattr(blocks, "BLOCK_ROWS", 200)
    monkeypatch.setattr(blocks, "evaluate", evaluate)
    values(database_like(shop(), clean.structure))
    assert 100 < max(sizes) <= 400


def test_the_search_gets_some_entities_with_their_whole_histories(clean, monkeypatch):
    monkeypatch.setattr(aggregating, "SEARCH_ROWS", 500)
    tables = {name: frame.drop(columns="referred_by", errors="ignore") for name, frame in shop().items()}
    database = opened(tables)
    schema = schema_of(database)
    places, _, sample = search_sample(database, schema, example_table(database, schema, rows()))
    drawn = rows().customer_id[places]
    orders = tables["orders"][tables["orders"].customer_id.isin(drawn)]
    assert 5 < drawn.nunique() < 25
    assert set(drawn.value_counts()) == {2}
    assert sample["orders"].columns["order_id"].decoded().tolist() == orders.order_id.tolist()
    assert sample["lines"].size == tables["lines"].order_id.isin(orders.order_id).sum()


def naive_examples(tables, cutoffs):
    found = []
    for cutoff in cutoffs:
        for customer in tables["customers"].itertuples():
            placed = tables["orders"].placed[tables["orders"].customer_id == customer.customer_id]
            if customer.joined + DAY <= cutoff and placed.between(cutoff - 60 * DAY, cutoff, "left").any():
                has_bought = placed.between(cutoff, cutoff + 28 * DAY, "left").any()
                found.append([customer.customer_id, cutoff, int(not has_bought)])
    return found


def test_examples_equal_those_of_a_naive_loop(clean):
    last = (shop()["orders"].placed.max() - 28 * DAY).floor("D")
    cutoffs = [last - 28 * DAY * back for back in (4, 3, 2, 1, 0)]
    assert clean.examples("customers", CHURN, ACTIVE, cutoffs=5).to_numpy().tolist() == naive_examples(
        shop(), cutoffs
    )


@pytest.mark.parametrize(("cutoffs", "days"), [(None, 28), ("7D", 7)])
def test_cutoffs_are_evenly_spaced(cutoffs, days, clean):
    spacings = clean.examples("customers", CHURN, cutoffs=cutoffs).cutoff.drop_duplicates().diff().dropna()
    assert set(spacings) == {days * DAY}


def test_examples_carry_their_question(clean):
    question = clean.examples("customers", CHURN, ACTIVE).attrs["question"]
    assert question == {"table": "customers", "target": CHURN, "where": ACTIVE, "horizon": 28}


def test_a_cutoff_with_an_incomplete_target_is_left_out(clean):
    with pytest.warns(AutoMLWarning, match="from 2023-12-01 on are left out"):
        examples = clean.examples("customers", CHURN, cutoffs=["2023-06-01", "2023-12-01"])
    assert set(examples.cutoff) == {pd.Timestamp("2023-06-01")}


@pytest.mark.parametrize("has_time", [True, False])
def test_an_entity_is_no_example_before_it_has_joined_or_else_been_seen(has_time):
    tables = shop()
    database = opened(tables, ignore=[] if has_time else ["customers.joined"])
    first_orders = tables["orders"].groupby("customer_id").placed.min()
    since = tables["customers"].set_index("customer_id").joined if has_time else first_orders
    examples = database.examples("customers", CHURN, cutoffs="2023-03-15")
    assert examples.customer_id.tolist() == since.index[since < "2023-03-15"].tolist()


def test_an_entity_with_an_empty_time_is_still_an_example_and_is_scored(clean):
    tables = shop()
    tables["customers"].loc[0, "joined"] = pd.NaT
    database = opened(tables)
    pd.testing.assert_frame_equal(
        database.examples("customers", CHURN, ACTIVE), clean.examples("customers", CHURN, ACTIVE)
    )
    assert len(database.current("customers")) == 40


def test_an_undated_entity_without_events_is_not_scored():
    with pytest.warns(AutoMLWarning, match="4 rows of 'customers' with no time and no related event"):
        current = opened(shop(), ignore=["customers.joined"]).current("customers")
    assert current.customer_id.tolist() == sorted(set(shop()["orders"].customer_id))


def test_an_undated_entity_is_first_seen_in_rows_that_take_their_parents_times():
    tables = shop()
    first = tables["lines"].merge(tables["orders"]).groupby("product_id").placed.min().sort_values()
    current = opened(tables).current("products", cutoff=first.iloc[6])
    assert set(current.product_id) == set(first.index[first < first.iloc[6]])


def test_an_undated_entity_is_first_seen_in_the_events_of_its_undated_children():
    tables = {
        "customers": pd.DataFrame({"customer_id": [1, 2]}),
        "accounts": pd.DataFrame({"account_id": [7, 8, 9], "customer_id": [1, 2, 1]}),
        "payments": pd.DataFrame({"account_id": [7, 8, 9], "date": ["2023-05-02", "2023-05-02", "2023-01-02"]}),
    }
    assert opened(tables).current("customers", cutoff="2023-03-01").customer_id.tolist() == [1]


@pytest.mark.parametrize(("own", "zone"), [("UTC", "Europe/Paris"), ("Pacific/Auckland", "UTC")])
def test_midnights_of_another_zone_are_whole_days(own, zone):
    tables = shop()
    orders = tables["orders"].assign(placed=tables["orders"].placed.dt.normalize())
    zoned = orders.assign(placed=orders.placed.dt.tz_localize(own))
    at_noon = rows(cutoffs=["2023-05-01 12:00", "2023-06-01 13:00"])
    pd.testing.assert_frame_equal(
        values(opened(tables | {"orders": zoned}, zone=zone), TEXTS, at_noon),
        values(opened(tables | {"orders": orders}), TEXTS, at_noon),
    )


def test_an_undated_entity_exists_from_its_parents_time():
    tables = shop()
    tables["cards"] = pd.DataFrame({"card_id": range(40), "customer_id": tables["customers"].customer_id})
    examples = opened(tables).examples("cards", "count(cards.customers.orders[next 28D])", cutoffs="2023-03-15")
    assert examples.card_id.tolist() == np.flatnonzero(tables["customers"].joined < "2023-03-15").tolist()


@pytest.mark.parametrize("stray", ["2026-06-01", "9999-12-31"])
def test_a_stray_date_moves_neither_the_cutoffs_nor_now(stray, clean):
    tables = shop()
    orders = tables["orders"].astype({"placed": "datetime64[s]"})
    extra = orders[:1].assign(order_id=9000, placed=np.datetime64(stray, "s"))
    database = opened(tables | {"orders": pd.concat([orders, extra])})
    assert database.now == orders.placed.max() + pd.Timedelta(seconds=1)
    pd.testing.assert_frame_equal(database.examples("customers", CHURN), clean.examples("customers", CHURN))


def test_a_schedule_that_runs_past_its_events_does_not_move_now():
    matches = pd.DataFrame({"match_id": [1, 2], "date": ["2022-05-01", "2022-11-20"]})
    goals = pd.DataFrame({"match_id": [1, 1, 1], "date": "2022-05-01"})
    assert opened({"matches": matches, "goals": goals}).now == pd.Timestamp("2022-05-02")


def test_a_table_that_no_link_joins_does_not_move_now(clean):
    holidays = pd.DataFrame({"date": pd.date_range("2023-01-06", "2024-12-31", freq="10D")})
    assert opened(shop() | {"holidays": holidays}).now == clean.now


def test_a_test_for_a_missing_value_is_a_condition(clean):
    assert clean.examples("customers", "max(orders[next 28D].amount) is null").target.dtype == np.int64


def test_current_rows_are_those_that_meet_the_condition_now(clean):
    orders = shop()["orders"]
    active = orders.customer_id[orders.placed >= clean.now - 60 * DAY]
    assert clean.current("customers", ACTIVE).customer_id.tolist() == sorted(set(active))


def test_times_that_are_plain_numbers_give_cutoffs_that_are():
    tables = {
        "students": pd.DataFrame({"student_id": [1, 2]}),
        "clicks": pd.DataFrame({"student_id": [1, 2, 1, 1], "day": [0, 3, 12, 19]}),
    }
    examples = opened(tables, times={"clicks": "day"}).examples("students", "count(clicks[next 10D])")
    assert examples.to_numpy().tolist() == [[1, 10, 2], [2, 10, 0]]


def test_years_beside_dates_count_from_their_end():
    tables = {
        "players": pd.DataFrame({"playerID": [1], "debut": ["2019-04-02"]}),
        "batting": pd.DataFrame({"playerID": 1, "yearID": [2019, 2020, 2021], "runs": [3, 5, 8]}),
    }
    database = opened(tables, times={"batting": "yearID"})
    examples = database.examples(
        "players", "sum(batting[next 366D].runs)", cutoffs=["2020-01-01", "2020-12-31"]
    )
    assert examples.target.tolist() == [5, 13]


@pytest.mark.parametrize("name", ["customers", "customer_id"])
def test_a_lone_log_is_asked_about_the_values_of_a_column(name):
    whole, lone = opened(shop(), ignore=["customers.joined"]), opened({"orders": shop()["orders"]})
    pd.testing.assert_frame_equal(lone.examples(name, CHURN), whole.examples("customers", CHURN))
    pd.testing.assert_frame_equal(lone.current(name, ACTIVE), whole.current("customers", ACTIVE))


def test_a_long_table_is_sampled_by_entity(clean, monkeypatch):
    everyone = clean.examples("customers", CHURN)
    monkeypatch.setattr(questions, "MOST_EXAMPLES", 100)
    with pytest.warns(AutoMLWarning, match="of a random"):
        some = clean.examples("customers", CHURN)
    assert len(some) < len(everyone) / 2
    assert some.to_numpy().tolist() == everyone[everyone.customer_id.isin(some.customer_id)].to_numpy().tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("lines", CHURN), "has no key"),
        (("customers", ACTIVE), "does not look past the cut-off"),
        (("customers", CHURN, CHURN), "reads the future"),
        (("customers", CHURN, "country"), "is no condition"),
        (("customers", CHURN, "count(orders[all]) > 999"), "There are no examples"),
        (("customers", "count(orders[next 900D])"), "no cut-off has a complete target"),
        (("customers", CHURN, None, 0), "cutoffs cannot be 0"),
        (("customers", CHURN, None, ["soon"]), "should hold dates"),
    ],
)
def test_a_faulty_question_is_refused(arguments, message, clean):
    with pytest.raises(ValueError, match=message):
        clean.examples(*arguments)
