"""A few cases with classes. They have a file of their own so that another core can run them."""

import pytest

from benchmarks.combinations.design import quick_cases
from benchmarks.combinations.factors import CLASSES
from benchmarks.combinations.running import run_case


@pytest.mark.parametrize("case", quick_cases(CLASSES), ids=str)
def test_a_case_with_classes_keeps_the_invariants(case):
    assert run_case(case, seed=0).faults == []
