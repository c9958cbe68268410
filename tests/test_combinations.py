"""The covering design, the refusals, and a few cases with a numeric target. A study runs all pairs."""

from itertools import combinations, permutations

import pytest

from benchmarks.combinations.design import Case, design, quick_cases, refused_cases
from benchmarks.combinations.factors import ACTIONS, CLASSES, FACTORS, NUMBERS, TASKS
from benchmarks.combinations.running import run_case

PAIRED = [name for name, factor in FACTORS.items() if factor.is_paired]
IN_ANY_ORDER = [name for name, action in ACTIONS.items() if action.stage == 2]


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("seed", range(3))
def test_every_pair_that_is_not_refused_occurs_in_a_case_that_is_not(task, seed):
    cases = [case for case in design(seed) if case.task == task and not case.refusals]
    for first, second in combinations(PAIRED, 2):
        alone = Case.of(task, first, second)
        if alone.can_be_stated and not alone.refusals:
            unmasked = [
                case
                for case in cases
                if not any(FACTORS[name].masks for name in set(case.factors) - set(alone.factors))
            ]
            assert any({first, second} <= set(case.factors) for case in unmasked), alone


@pytest.mark.parametrize("task", TASKS)
def test_two_actions_follow_each_other_in_either_order(task):
    covered = set().union(*(case.pairs for case in design(0) if case.task == task))
    assert set(permutations(IN_ANY_ORDER, 2)) <= covered


def test_an_action_is_paired_only_with_the_model_that_it_gets():
    pairs = Case.of(NUMBERS, "distill", "refit", "export").pairs
    assert pairs == {("distill", "refit"), ("refit", "export")}


def test_a_refused_case_covers_no_pair():
    assert not Case.of(CLASSES, "text", "weights", "quantiles").pairs


def test_no_case_asks_for_a_table_that_cannot_exist():
    assert all(case.can_be_stated for case in design(0))


@pytest.mark.parametrize("case", [case for task in TASKS for case in refused_cases(task)], ids=str)
def test_a_declared_conflict_is_refused_before_the_search(case):
    outcome = run_case(case, seed=0)
    assert outcome.refusal in case.refusals
    assert outcome.faults == []


@pytest.mark.parametrize("case", quick_cases(NUMBERS), ids=str)
def test_a_case_with_a_numeric_target_keeps_the_invariants(case):
    assert run_case(case, seed=0).faults == []


def test_an_interrupted_search_of_series_holds_only_the_latest_targets():
    assert run_case(Case.of(NUMBERS, "series", "time", "interruption"), seed=2).faults == []


def test_the_estimate_holds_where_a_few_columns_fill_a_wide_sparse_matrix():
    assert run_case(Case.of(CLASSES, "wide sparse", "three classes"), seed=2).faults == []
