"""The search for aggregates, on generated shops whose targets are planted."""

import random
import re
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from scipy.stats import false_discovery_control, spearmanr

from evolution import genetics
from evolution.aggregates.grammar import Grammar
from evolution.aggregates.lists import past_versions, plain_list, second_list
from evolution.aggregates.rounds import Search
from evolution.aggregates.screening import adjusted_p_values
from evolution.aggregates.search import search_aggregates
from evolution.aggregates.variation import AggregateLanguage
from game.expressions.notation import parse_related
from game.losses import plain_loss
from game.related.evaluation import Evaluator, evaluate
from game.related.planning import plan_of
from game.related.reading import cells_read
from game.related.schema import Schema, TableSchema
from game.related.tables import DAY, Categories, Table

CUSTOMERS, ORDERS, CUTOFFS = 240, 5000, np.array([200, 230, 260, 290]) * DAY
KEYS = np.arange(CUSTOMERS)
SCHEMA = Schema(
    {
        "customers": TableSchema({"id": "category", "age": "number", "status": "category"}, "id"),
        "orders": TableSchema(
            {"customer": "category", "placed": "date", "amount": "number", "channel": "category"},
            time="placed",
            links={"customer": "customers"},
        ),
    },
    TableSchema({"customer": "category", "cutoff": "date"}, time="cutoff", links={"customer": "customers"}),
)
RNG = np.random.default_rng(0)
TABLES = {
    "customers": Table(
        CUSTOMERS,
        {
            "id": Categories(KEYS, KEYS),
            "age": RNG.normal(40, 9, CUSTOMERS),
            "status": Categories(RNG.integers(0, 3, CUSTOMERS), np.array(["new", "gone", "back"], object)),
        },
    ),
    "orders": Table(
        ORDERS,
        {
            "customer": Categories(RNG.integers(0, CUSTOMERS, ORDERS), KEYS),
            "placed": RNG.uniform(0, 300, ORDERS) * DAY,
            "amount": RNG.gamma(2, 20, ORDERS),
            "channel": Categories(RNG.integers(0, 3, ORDERS), np.array(["web", "shop", "phone"], object)),
        },
    ),
}
OWNERS = np.tile(KEYS, len(CUTOFFS))
EXAMPLES = Table(len(OWNERS), {"customer": Categories(OWNERS, KEYS), "cutoff": np.repeat(CUTOFFS, CUSTOMERS)})


def values_of(expression):
    return evaluate([plan_of(expression, SCHEMA)], SCHEMA, TABLES, EXAMPLES)[0]


PLANTED = values_of(parse_related("sum(orders[91D, channel == 'web'].amount)")[0])
TARGET = PLANTED + RNG.normal(0, 20, len(PLANTED))


def searched(target, classes=0, schema=SCHEMA, **options):
    return search_aggregates(schema, TABLES, EXAMPLES, target, plain_loss(classes), **{"rounds": 1, **options})


@pytest.fixture(scope="module")
def found():
    return searched(TARGET, rounds=3, horizon=30 * DAY)


def test_evolution_finds_a_filter_that_the_lists_lack(found):
    assert abs(spearmanr(values_of(found.expressions[0]), PLANTED).statistic) > 0.95


def test_the_plain_list_alone_has_no_filters():
    texts = [each.text for each in searched(TARGET, evolve=False).expressions]
    assert {"==" in each for each in texts} == {False}


@pytest.mark.parametrize(("share_of_ones", "is_pruned"), [(0.3, False), (0.03, True)])
def test_close_relatives_go_only_if_there_are_hardly_any_rows_to_learn_from(share_of_ones, is_pruned):
    target = (np.quantile(TARGET, 1 - share_of_ones) < TARGET).astype(int)

    def count_kept(booster_prefers_few):
        with patch("evolution.aggregates.rounds._CLEARLY_BETTER", -np.inf if booster_prefers_few else np.inf):
            return len(searched(target, classes=2, evolve=False).expressions)

    assert (count_kept(True) < count_kept(False)) == is_pruned


def test_neither_threads_nor_the_untouched_targets_change_the_choice(found):
    again = searched(np.where(found.seen, TARGET, -TARGET), rounds=3, horizon=30 * DAY, threads=2)
    assert again.expressions == found.expressions


def test_the_latest_examples_stay_untouched_with_those_whose_labels_overlap_them():
    seen = searched(TARGET, evolve=False, horizon=45 * DAY).seen
    assert set(EXAMPLES.columns["cutoff"][seen]) == set(CUTOFFS[:2])


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("kind", ["by row", "by customer", "rare class"])
def test_on_a_target_of_noise_nothing_is_listed(kind, seed):
    noise = np.random.default_rng(seed).normal(size=len(OWNERS))
    if kind == "rare class":
        assert searched((noise > 1.8).astype(int), classes=2).expressions == []
    else:
        assert searched(noise[OWNERS] if kind == "by customer" else noise).expressions == []


def test_a_column_that_gives_the_target_away_is_named_and_not_read():
    is_gone = (TABLES["customers"].columns["status"].codes[OWNERS] == 1).astype(int)
    result = searched(is_gone, classes=2, evolve=False)
    assert [note[:19] for note in result.notes] == ["The column 'status'"]
    assert not any(("customers", "status") in cells_read(plan_of(each, SCHEMA)) for each in result.expressions)


def test_examples_that_are_sorted_by_class_give_no_column_away():
    assert searched((OWNERS > CUSTOMERS // 2).astype(int), classes=2, evolve=False).notes == []


def test_a_number_that_is_the_target_on_another_scale_is_named():
    result = searched(np.exp(TABLES["customers"].columns["age"][OWNERS] / 10), evolve=False)
    assert [note[:16] for note in result.notes] == ["The column 'age'"]


def test_a_copy_of_a_target_with_many_ties_is_named():
    claims = np.random.default_rng(0).poisson(0.5, CUSTOMERS).astype(float)
    tables = TABLES | {"customers": Table(CUSTOMERS, TABLES["customers"].columns | {"age": claims})}
    result = search_aggregates(SCHEMA, tables, EXAMPLES, claims[OWNERS], plain_loss(0), evolve=False)
    assert [note[:16] for note in result.notes] == ["The column 'age'"]


def test_a_copy_of_the_target_in_the_row_of_both_keys_is_named():
    rng = np.random.default_rng(0)
    ids, links = np.arange(30), {"user": "users", "film": "films"}
    users, films = np.divmod(rng.permutation(900)[:500], 30)
    keys = {"user": Categories(users, ids), "film": Categories(films, ids)}
    stars = rng.integers(1, 6, 500).astype(float)
    kinds = dict.fromkeys(keys, "category")
    structure = dict.fromkeys(links.values(), TableSchema({"id": "category"}, "id"))
    structure["ratings"] = TableSchema(kinds | {"stars": "number", "minutes": "number"}, links=links)
    tables = dict.fromkeys(links.values(), Table(30, {"id": Categories(ids, ids)}))
    tables["ratings"] = Table(500, keys | {"stars": stars, "minutes": rng.random(500)})
    schema = Schema(structure, TableSchema(kinds, links=links))
    result = search_aggregates(schema, tables, Table(500, keys), stars, plain_loss(0), evolve=False)
    assert [note[:18] for note in result.notes] == ["The column 'stars'"]


def test_no_listed_aggregate_tells_that_a_link_will_be_filled_in():
    orders, cutoff = SCHEMA["orders"], CUTOFFS[0]
    links = orders.links | {"refund": "refunds"}
    structure = SCHEMA.tables | {
        "orders": replace(orders, columns=orders.columns | {"refund": "category"}, links=links),
        "refunds": TableSchema({"id": "category", "paid": "date"}, "id", "paid"),
    }
    schema, examples, ids = replace(SCHEMA, tables=structure), EXAMPLES.take(KEYS), np.arange(ORDERS)
    paid = TABLES["orders"].columns["placed"] + 20 * DAY

    def evaluator(is_refunded):
        refund = Categories(np.where(is_refunded, ids, -1), ids)
        own = {
            "orders": Table(ORDERS, TABLES["orders"].columns | {"refund": refund}),
            "refunds": Table(ORDERS, {"id": Categories(ids, ids), "paid": paid}),
        }
        return Evaluator(schema, TABLES | own)

    today, then = evaluator(ids % 5 == 0), evaluator((ids % 5 == 0) & (paid < cutoff))
    grammar = Grammar(schema, today, examples, 0, True, random.Random(0))
    plans = [plan_of(each, schema) for each in second_list(grammar)]
    plans = [each for each in plans if each.kind == "number"]
    np.testing.assert_equal(today.evaluate(plans, examples), then.evaluate(plans, examples))


def test_without_cutoffs_whole_customers_stay_untouched():
    schema = replace(SCHEMA, examples=TableSchema({"customer": "category"}, links={"customer": "customers"}))
    seen = searched(TARGET, schema=schema, evolve=False).seen
    assert set(np.bincount(OWNERS, seen)) == {0, len(CUTOFFS)}


def test_with_no_time_left_the_start_of_the_list_is_still_chosen_from():
    assert searched(TARGET, seconds=0, rounds=None).expressions


def test_a_question_is_also_asked_of_the_past():
    [question] = parse_related("count(orders[next 28D, amount > 5]) == 0")
    assert "count(orders[84D, amount > 5])" in [each.text for each in past_versions(question)]


def test_whatever_is_listed_or_bred_reads_back_from_its_text():
    rng = random.Random(0)
    grammar = Grammar(SCHEMA, Evaluator(SCHEMA, TABLES), EXAMPLES, 0, True, rng)
    language = AggregateLanguage(grammar)
    made = [
        *plain_list(grammar),
        *second_list(grammar),
        *(language.kinds["aggregate"][1]() for _ in range(100)),
    ]
    with genetics.seeded(np.random.default_rng(0)):
        for _, operator in 30 * list(language.operators.values()):
            made.append(operator(rng.choice(made), rng.choice(made)))
    made = list(filter(language.allows, made))
    assert [parse_related(each.text)[0] for each in made] == made


def test_the_total_of_each_category_is_listed():
    grammar = Grammar(SCHEMA, Evaluator(SCHEMA, TABLES), EXAMPLES, 0, True, random.Random(0))
    assert any(
        re.fullmatch(r"sum\(.*channel == 'phone'\]\.amount\)", each.text) for each in second_list(grammar)
    )


@pytest.mark.parametrize("target_drifts", [False, True])
def test_an_aggregate_that_mostly_tells_the_time_is_used_only_if_the_target_drifts_too(target_drifts):
    orders = TABLES["orders"].columns
    tables = TABLES | {"orders": Table(ORDERS, orders | {"amount": orders["amount"] + orders["placed"] / DAY})}
    [drifting] = parse_related("mean(orders[91D].amount)")
    [values] = evaluate([plan_of(drifting, SCHEMA)], SCHEMA, tables, EXAMPLES)
    target = np.nan_to_num(values, nan=200)
    if not target_drifts:
        target = target - EXAMPLES.columns["cutoff"] / DAY
    result = search_aggregates(SCHEMA, tables, EXAMPLES, target, plain_loss(0), evolve=False)
    assert (drifting in result.expressions) == target_drifts


def test_adjusted_p_values_are_those_of_scipy():
    p_values = np.random.default_rng(0).random(40) ** 3
    np.testing.assert_allclose(adjusted_p_values(p_values), false_discovery_control(p_values))


def test_a_kind_of_row_that_three_conditions_define_is_found():
    rng = np.random.default_rng(0)
    machines, parts = np.arange(1500), 15_000
    owners, codes = rng.integers(0, len(machines), parts), rng.integers(0, 6, (3, parts))
    letters = np.array(list("abcdef"), object)
    columns = {
        name: Categories(own, letters) for name, own in zip(("maker", "metal", "shape"), codes, strict=True)
    }
    links = {"machine": "machines"}
    structure = {
        "machines": TableSchema({"id": "category"}, "id"),
        "parts": TableSchema(dict.fromkeys(["machine", *columns], "category"), links=links),
    }
    schema = Schema(structure, TableSchema({"machine": "category"}, links=links))
    tables = {
        "machines": Table(len(machines), {"id": Categories(machines, machines)}),
        "parts": Table(parts, columns | {"machine": Categories(owners, machines)}),
    }
    faulty = np.bincount(owners, (codes.T == [0, 1, 2]).all(axis=1), len(machines))
    examples = Table(len(machines), {"machine": Categories(machines, machines)})
    target = faulty + rng.normal(0, 0.2, len(machines))
    with patch.object(Search, "_round", return_value=(None, [])):  # Breeding might find it too.
        found = search_aggregates(schema, tables, examples, target, plain_loss(0), rounds=1)
    assert found.expressions[0].text == "count(parts[all, maker == 'a', metal == 'b', shape == 'c'])"
