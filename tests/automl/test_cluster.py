"""Against a real scheduler and two worker processes, which these tests start on loopback."""

import socket

import distributed
import numpy as np
import pytest
from generated import customers

from automl import AutoMLClassifier, TemplateClassifier, __version__
from automl.execution.cluster import connected
from benchmarks.scaling.loopback import killing_a_busy_worker, loopback_cluster
from game.errors import InputError

X, Y = customers(1500)


@pytest.fixture(scope="module")
def client():
    with loopback_cluster() as opened:
        yield opened


def test_a_search_sends_its_rows_once_and_finds_the_local_model(client, monkeypatch):
    sent, scatter = [], distributed.Client.scatter
    monkeypatch.setattr(
        distributed.Client, "scatter", lambda *given, **more: sent.append(1) or scatter(*given, **more)
    )
    local, remote = (
        AutoMLClassifier(max_trials=5, cv=2, nodes=["GLM", "GBM", "KNN"], cluster=cluster, random_state=0).fit(
            X, Y["tier"]
        )
        for cluster in (None, client.scheduler.address)
    )
    np.testing.assert_array_equal(remote.predict_proba(X), local.predict_proba(X))
    assert len(sent) == 1


@pytest.mark.parametrize(
    "model",
    [
        TemplateClassifier("Bagging{3x NN(width=16)}", chunks=6, random_state=0),
        AutoMLClassifier(max_trials=4, cv=2, random_state=0),
    ],
    ids=["chunks", "search"],
)
def test_a_worker_killed_in_mid_fit_changes_nothing(model, tmp_path):
    X.join(Y["churn"]).to_parquet(path := tmp_path / "t.parquet")
    expected = model.fit(path, target="churn").predict_proba(X)
    with loopback_cluster() as client, killing_a_busy_worker(client) as killed:
        model.set_params(cluster=client).fit(path, target="churn")
        assert len(killed) == len(client.nthreads()) == 1
    np.testing.assert_array_equal(model.predict_proba(X), expected)


def test_an_address_with_no_scheduler_is_named():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Dask scheduler answers at"):
            connected(f"tcp://127.0.0.1:{silent.getsockname()[1]}", patience=0.3).__enter__()


def test_a_worker_of_another_release_is_refused(client):
    def call_itself(release):
        import automl

        automl.__version__ = release

    client.run(call_itself, "0.1.0", workers=list(client.nthreads())[:1])
    try:
        with pytest.raises(InputError, match=f"has game-automl 0.1.0; install version {__version__} there"):
            connected(client).__enter__()
    finally:
        client.run(call_itself, __version__)
