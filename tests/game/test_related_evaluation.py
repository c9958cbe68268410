"""Aggregates of related tables, against a naive loop in pandas and against changes to the future."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from game.errors import InputError
from game.expressions.notation import parse_related
from game.related import evaluation
from game.related.evaluation import evaluate
from game.related.planning import plan_of
from game.related.plans import label_window
from game.related.reading import needed_columns
from game.related.schema import EXAMPLES, Schema, TableSchema
from game.related.tables import DAY, Categories, Table

KEY, NUMBER, DATE = "category", "number", "date"
SCHEMA = Schema(
    {
        "customers": TableSchema(
            {"id": KEY, "joined": DATE, "country": KEY, "referrer": KEY},
            "id",
            "joined",
            {"referrer": "customers"},
        ),
        "products": TableSchema({"id": KEY, "launched": DATE, "price": NUMBER}, "id", "launched"),
        "orders": TableSchema(
            {"id": KEY, "customer": KEY, "placed": DATE, "shipped": DATE, "due": DATE}
            | {"amount": NUMBER, "channel": KEY},
            "id",
            "placed",
            {"customer": "customers"},
            known_ahead=("due",),
        ),
        "lines": TableSchema(
            {"order": KEY, "product": KEY, "units": NUMBER}, links={"order": "orders", "product": "products"}
        ),
        "calls": TableSchema(
            {"caller": KEY, "callee": KEY, "day": DATE, "topic": KEY, "minutes": NUMBER},
            time="day",
            links={"caller": "customers", "callee": "customers"},
            whole_days=("day",),
        ),
    },
    TableSchema(
        {"customer": KEY, "product": KEY, "cutoff": DATE},
        time="cutoff",
        links={"customer": "customers", "product": "products"},
    ),
)


def shop(seed):
    """Return frames whose times are in days. They are multiples of a half, so that many are tied."""
    rng = np.random.default_rng(seed)

    def days(size, latest=60):
        return rng.integers(0, 2 * latest, size) / 2

    def gappy(values):
        return pd.Series(values).where(rng.random(len(values)) > 0.15)

    people = np.array([f"c{number}" for number in range(7)], object)
    placed = days(90)
    customers = {"id": people[:6], "joined": days(6, 40), "country": rng.choice(["UK", "FR"], 6)}
    orders = {"id": rng.permutation(90), "customer": gappy(rng.choice(people, 90)), "placed": placed}
    orders |= {"shipped": gappy(placed + days(90, 9)), "due": placed + 7, "amount": gappy(rng.normal(9, 4, 90))}
    calls = {"caller": rng.choice(people, 120), "callee": rng.choice(people, 120), "day": days(120) // 2 * 2}
    lines = {"order": rng.integers(0, 93, 200), "product": rng.integers(0, 5, 200), "units": rng.random(200)}
    columns = {
        "customers": customers | {"referrer": gappy(rng.choice(people, 6))},
        "products": {"id": np.arange(5), "launched": days(5, 30), "price": rng.random(5)},
        "orders": orders | {"channel": gappy(rng.choice(["web", "shop", "phone"], 90))},
        "lines": lines,
        "calls": calls | {"topic": rng.choice(["bill", "fault", "sale"], 120), "minutes": rng.random(120)},
        EXAMPLES: {"customer": rng.choice(people, 14), "product": rng.integers(0, 5, 14), "cutoff": days(14)},
    }
    return {name: pd.DataFrame(own) for name, own in columns.items()}


def as_table(frame, own):
    columns = {}
    for name in frame:
        if own.columns[name] == KEY:
            codes, levels = pd.factorize(frame[name])
            columns[name] = Categories(codes, np.asarray(levels))
        else:
            columns[name] = frame[name].to_numpy(float) * (DAY if own.columns[name] == DATE else 1)
    return Table(len(frame), columns)


def computed(texts, frames, schema=SCHEMA):
    """Compute expressions from only the columns that they say they need."""
    plans = [plan_of(parse_related(text)[0], schema, is_label=True) for text in texts]
    needed = needed_columns(plans, schema)
    tables = {name: as_table(frames[name][sorted(columns)], schema[name]) for name, columns in needed.items()}
    results = evaluate(plans, schema, tables, tables.pop(EXAMPLES))
    return [each.decoded().tolist() if isinstance(each, Categories) else each for each in results]


class Known:
    """What one example knows, worked out the slow way."""

    def __init__(self, frames, example):
        self.frames, self.product, self.now = frames, example.product, example.cutoff
        customers, orders, products, calls = (
            frames[name] for name in ("customers", "orders", "products", "calls")
        )
        self.customer = customers[(customers.id == example.customer) & (customers.joined <= self.now)]
        self.referrer = customers[customers.id.isin(self.customer.referrer) & (customers.joined < self.now)]
        self.referred = customers[(customers.referrer == example.customer) & (customers.joined < self.now)]
        self.all_orders = orders[orders.placed < self.now].sort_values(["placed", "id"])
        self.orders = self.all_orders[self.all_orders.customer == example.customer]
        self.future = orders[(orders.customer == example.customer) & (orders.placed >= self.now)]
        lines = frames["lines"].merge(self.all_orders, left_on="order", right_on="id")
        lines = lines.merge(products[products.launched < self.now], left_on="product", right_on="id")
        self.all_lines = lines.assign(time=np.maximum(lines.placed, lines.launched))
        self.lines = self.all_lines[self.all_lines.customer == example.customer]
        self.all_calls = calls[calls.day + 1 <= self.now]
        self.calls = self.all_calls[self.all_calls.caller == example.customer]

    def recent(self, days):
        return self.orders[self.orders.placed >= self.now - days]

    def weights(self, orders):
        return 0.5 ** ((self.now - orders.placed) / 5)

    def lines_by_order(self):
        return self.orders.id.map(self.lines.groupby("order").units.sum()).fillna(0)


def latest(values):
    return values.dropna().iloc[-1] if values.notna().any() else None


def slope(orders):
    orders = orders.dropna(subset="amount")
    return np.polyfit(orders.placed, orders.amount, 1)[0] if orders.placed.nunique() > 1 else None


def decayed_mean(known):
    weights = known.weights(known.orders.dropna(subset="amount"))
    return (weights * known.orders.amount).sum() / weights.sum() if len(weights) else None


def on_day(calls, day):
    return calls[calls.day == day]


FEATURES = {
    "count(customers.orders[all])": lambda k: len(k.orders),
    "count(orders[all].amount)": lambda k: k.orders.amount.count(),
    "sum(orders[10D, channel == 'web'].amount)": lambda k: k.recent(10).query("channel == 'web'").amount.sum(),
    "count(orders[20D, skip 8D])": lambda k: len(k.recent(20)) - len(k.recent(8)),
    "mean(orders[last 3].amount)": lambda k: k.orders.tail(3).amount.mean(),
    "min(orders[last 2, amount >= 9].amount)": lambda k: k.orders.query("amount >= 9").tail(2).amount.min(),
    "max(orders[all].(amount * 2 - 1))": lambda k: (k.orders.amount * 2 - 1).max(),
    "std(orders[30D].amount)": lambda k: k.recent(30).amount.std(),
    "trend(orders[all].amount)": lambda k: slope(k.orders),
    "last(orders[all].channel)": lambda k: latest(k.orders.channel),
    "first(orders[15D].amount)": lambda k: latest(k.recent(15).amount[::-1]),
    "recency(orders[all])": lambda k: k.now - k.orders.placed.max(),
    "distinct(orders[12D].channel)": lambda k: k.recent(12).channel.nunique(),
    "max(pauses(orders[20D]))": lambda k: k.recent(20).placed.drop_duplicates().diff().max(),
    "mean(pauses(calls[all, by caller]))": lambda k: k.calls.day.sort_values().drop_duplicates().diff().mean(),
    "count(orders[decay 5D])": lambda k: k.weights(k.orders).sum(),
    "sum(orders[9D, decay 5D].amount)": lambda k: (k.weights(k.recent(9)) * k.recent(9).amount).sum(),
    "mean(orders[decay 5D].amount)": decayed_mean,
    "count(orders[all, channel in ('web', 'shop') and not amount > 9])": lambda k: len(
        k.orders.query("channel in ('web', 'shop') and amount <= 9")
    ),
    "count(orders[all, channel != 'web' or amount is null])": lambda k: len(
        k.orders.query("channel in ('phone', 'shop') or amount != amount")
    ),
    "count(orders[all, shipped is null])": lambda k: (~(k.orders.shipped < k.now)).sum(),
    "mean(orders[last 2, shipped is not null].(shipped - placed))": lambda k: (
        (k.orders.shipped - k.orders.placed)[k.orders.shipped < k.now].tail(2).mean()
    ),
    "min(orders[all].age(due))": lambda k: (k.now - k.orders.due).min(),
    "customers.country": lambda k: latest(k.customer.country),
    "customers.referrer.country": lambda k: latest(k.referrer.country),
    "count(customers.customers[all])": lambda k: len(k.referred),
    "count(customers.referrer.orders[all])": lambda k: k.all_orders.customer.isin(
        k.customer.referrer.dropna()
    ).sum(),
    "sum(customers.lines[14D].(units * products.price))": lambda k: (k.lines.units * k.lines.price)[
        k.lines.time >= k.now - 14
    ].sum(),
    "distinct(products.lines[all].orders.customer)": lambda k: k.all_lines.customer[
        k.all_lines["product"] == k.product
    ].nunique(),
    "count(orders.lines[all, product == example.product])": lambda k: (k.lines["product"] == k.product).sum(),
    "max(orders[all].sum(lines[all].units))": lambda k: k.lines_by_order().max(),
    "mean(orders[9D].lines[all].units)": lambda k: k.lines.units[k.lines.placed >= k.now - 9].mean(),
    "count(calls[6D, by caller])": lambda k: (k.calls.day >= np.floor(k.now) - 6).sum(),
    "last(calls[all, by caller].topic)": lambda k: max(on_day(k.calls, k.calls.day.max()).topic, default=None),
    "first(calls[all, by caller].minutes)": lambda k: on_day(k.calls, k.calls.day.min()).minutes.min(),
    "sum(calls[last 2, by caller].minutes)": lambda k: k.calls.nlargest(2, "day", keep="all").minutes.sum(),
    "count(last(calls[all, by caller].callee).orders[all])": lambda k: (
        k.all_orders.customer == max(on_day(k.calls, k.calls.day.max()).callee, default="nobody")
    ).sum(),
}
LABELS = {"sum(orders[next 7D].amount)": lambda k: k.future.amount[k.future.placed < k.now + 7].sum()}


def listed(values):
    return [None if pd.isna(each) else each for each in values]


@pytest.fixture(scope="module")
def known():
    frames = shop(0)
    return frames, [Known(frames, example) for example in frames[EXAMPLES].itertuples()]


@pytest.mark.parametrize("text", [*FEATURES, *LABELS])
def test_values_equal_those_of_a_naive_loop(text, known):
    frames, examples = known
    expected = listed(map((FEATURES | LABELS)[text], examples))
    assert listed(computed([text], frames)[0]) == pytest.approx(expected)


def test_blocks_of_pairs_change_no_value(monkeypatch):
    whole = computed(FEATURES, shop(1))
    monkeypatch.setattr(evaluation, "_PAIRS_AT_ONCE", 7)
    np.testing.assert_equal(computed(FEATURES, shop(1)), whole)


def test_the_order_of_the_rows_changes_no_value():
    frames = shop(2)
    shuffled = {name: frame.sample(frac=1, random_state=0) for name, frame in frames.items()}
    shuffled[EXAMPLES] = frames[EXAMPLES]
    for own, other in zip(computed(FEATURES, frames), computed(FEATURES, shuffled), strict=True):
        assert listed(own) == pytest.approx(listed(other))


def with_another_future(frames, other, cutoff, rng):
    """Remove half of the rows from the cut-off on, change the rest, and add some of `other`."""
    changed = dict(frames)
    first_unknown = {
        "orders": cutoff,
        "products": cutoff + 0.1,
        "customers": cutoff + 0.1,
        "calls": cutoff // 1,
    }
    for name, first in first_unknown.items():
        frame, own = frames[name].copy(), SCHEMA[name]
        is_future = frame[own.time] >= first
        for column in set(frame) - {own.key, own.time}:
            frame[column] = frame[column].mask(is_future, other[name][column])
        added = other[name][other[name][own.time] >= first]
        if own.key:
            added = added.assign(id=added.id + ("x" if name == "customers" else 1000))
        changed[name] = pd.concat([added, frame[~is_future | (rng.random(len(frame)) < 0.5)]])
    shipped = changed["orders"].shipped
    changed["orders"]["shipped"] = shipped.mask(~(shipped < cutoff), rng.choice([np.nan, cutoff, cutoff + 3]))
    past_orders = frames["orders"].id[frames["orders"].placed < cutoff]
    own_lines, other_lines = frames["lines"], other["lines"]
    changed["lines"] = pd.concat(
        [other_lines[~other_lines.order.isin(past_orders)], own_lines[own_lines.order.isin(past_orders)]]
    )
    return changed


@settings(max_examples=20, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6), half_days=st.integers(20, 100))
def test_no_row_from_the_cutoff_on_changes_a_bit_of_any_feature(seed, half_days):
    frames = shop(seed)
    frames[EXAMPLES]["cutoff"] = half_days / 2
    changed = with_another_future(frames, shop(seed + 1), half_days / 2, np.random.default_rng(seed))
    np.testing.assert_equal(computed(FEATURES, changed), computed(FEATURES, frames))


def test_a_row_that_the_example_names_is_known_from_its_own_time_on():
    frames = shop(0)
    joined, country = frames["customers"].loc[0, ["joined", "country"]]
    frames[EXAMPLES] = pd.DataFrame({"customer": "c0", "cutoff": [joined - 0.001, joined]})
    assert computed(["country"], frames) == [[None, country]]


def test_without_cutoffs_every_row_counts():
    frames = shop(0)
    schema = Schema(SCHEMA.tables, TableSchema({"customer": KEY}, links={"customer": "customers"}))
    expected = frames[EXAMPLES].customer.map(frames["orders"].groupby("customer").shipped.count())
    assert computed(["count(orders[all].shipped)"], frames, schema)[0].tolist() == expected.tolist()


def test_empty_tables_give_no_history():
    frames = {name: frame if name == EXAMPLES else frame[:0] for name, frame in shop(0).items()}
    assert {each for values in computed(FEATURES, frames) for each in listed(values)} == {None, 0}


def test_the_label_window_is_the_longest_look_ahead():
    [question] = parse_related("count(orders[next 4W]) > count(orders[next 7D]) + count(orders[90D])")
    assert label_window(plan_of(question, SCHEMA, is_label=True)) == 28 * DAY


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("count(orders[next 7D])", "reads the future"),
        ("max(orders[all].count(lines[next 7D]))", "reads the future"),
        ("count(order[all])", "no table 'order'; did you mean 'orders'"),
        ("sum(orders[all].amout)", "no column 'amout' in the table 'orders'"),
        ("count(calls[all])", r"calls\[..., by caller\] or calls\[..., by callee\]"),
        ("count(orders)", "needs brackets"),
        ("mean(orders.amount)", "needs brackets"),
        ("orders[all].amount", "stands for many rows"),
        ("sum(orders[all].amount * 2)", "compute within it"),
        ("sum(orders[all])", "needs a column"),
        ("mean(orders[all].channel)", "needs numbers"),
        ("count(orders[all, amount == 'web'])", "compares a category with a number"),
        ("count(orders[all, channel = 'web'])", "compare with =="),
        ("count(orders[3M])", "months and years in days"),
        ("count(orders[last 90D])", "no number of rows"),
        ("max(orders[decay 7D].amount)", "only count, sum and mean"),
        ("count(products.orders[all])", "No links lead from 'orders' to 'products'"),
    ],
)
def test_a_mistake_is_explained(text, message):
    with pytest.raises(InputError, match=message):
        plan_of(parse_related(text)[0], SCHEMA)
