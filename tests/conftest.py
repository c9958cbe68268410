import signal

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from game import registry

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")
# A shell starts a background job with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """As in a fit. Tests run side by side, where BLAS's threads would wait for each other."""
    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True)
def forget_added_nodes():
    yield
    registry._added.clear()
