import os
import signal

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from automl.faults import RAISE_FAULTS
from game import registry

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")
# A shell starts a background job with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
# A search that survives its own fault would hide it from the tests. Unlike a filter of warnings, this also
# holds where a test ignores or records them, and in the processes that it starts.
os.environ[RAISE_FAULTS] = "1"


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """As in a fit. Tests run side by side, where BLAS's threads would wait for each other."""
    with threadpool_limits(1):
        yield


@pytest.fixture
def faults_are_survived(monkeypatch):
    """For tests that cause a fault on purpose: it gives a warning, as it does for users."""
    monkeypatch.delenv(RAISE_FAULTS)


@pytest.fixture(autouse=True)
def forget_added_nodes():
    yield
    registry._added.clear()


@pytest.fixture(scope="session", params=["duckdb", "sqlite", "postgres"])
def engine(request):
    """A real database of each dialect. PostgreSQL is a server that lasts for the session."""
    from benchmarks.databases import engine_for, postgres_folder

    if request.param == "postgres" and not (postgres_folder() or os.environ.get("AUTOML_REQUIRE_POSTGRES")):
        pytest.skip("PostgreSQL is not installed")
    with engine_for(request.param) as opened:
        yield opened
