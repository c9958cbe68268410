import pytest
from hypothesis import settings

from game import registry

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def forget_added_nodes():
    yield
    registry._added.clear()
