"""A real server on loopback."""

import http.client
import json
import re
import shutil
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
from generated import customers
from hypothesis import given, settings
from hypothesis import strategies as st

from automl import AutoMLClassifier, AutoMLRegressor
from automl.serving.bodies import from_csv, from_json
from automl.serving.scoring import answer
from game.errors import InputError

ROOT = Path(__file__).parents[2]
X, Y = customers()
RECORDS = json.loads(X[:40].to_json(orient="records", date_format="iso", date_unit="s"))
SECRET = "s3cr3t"
pytestmark = pytest.mark.filterwarnings("ignore::automl.AutoMLWarning")


@contextmanager
def serving(folder, *words):
    """Yield the port. The server has to end cleanly, and to have logged no cell."""
    command = [sys.executable, "-m", "automl", *words]
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            yield int(re.search(r"http://127\.0\.0\.1:(\d+)", process.stdout.readline())[1])
        finally:
            process.terminate()
        assert process.communicate(timeout=30)[0] == "" and process.returncode == 0


@pytest.fixture(scope="module")
def model():
    return AutoMLClassifier(template="GBM", cv=2, n_jobs=1, random_state=0).fit(X, Y["churn"])


@pytest.fixture(scope="module")
def port(model, tmp_path_factory):
    """The container's own command starts it, but on loopback and with a small limit."""
    model.save((folder := tmp_path_factory.mktemp("app")) / "model.automl")
    command = json.loads(re.search("^CMD (.*)", (ROOT / "examples/Dockerfile").read_text(), re.M)[1])
    assert command[3:] == ["--host", "0.0.0.0", "--port", "8080"]
    with serving(folder, *command[1:3], "--port", "0", "--max-body-mb", "0.1") as own:
        yield own


def ask(port, body=None, path="/invocations", kind="application/json", **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        content = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, content, {"Content-Type": kind, **headers})
        text = (response := connection.getresponse()).read()
        return response.status, text.strip() and json.loads(text)


def test_every_form_of_the_protocol_gives_the_models_predictions(model, port):
    expected = 200, {"predictions": model.predict(X[:40]).tolist()}
    split = {"columns": list(X)[::-1], "data": [list(each.values())[::-1] for each in RECORDS]}
    assert ask(port, path="/ping") == (200, b"")
    assert ask(port, {"dataframe_records": RECORDS}) == ask(port, {"dataframe_split": split}) == expected
    assert ask(port, {"instances": [list(each.values()) for each in RECORDS]}) == expected
    assert ask(port, {"inputs": {name: [each[name] for each in RECORDS] for name in X}}) == expected
    assert ask(port, X[:40].to_csv(index=False).encode("utf-8-sig"), kind="text/csv; charset=utf-8") == expected


def test_clients_at_once_get_their_own_rows_and_what_they_ask_for(model, port):
    params = {"probabilities": True, "interval": 0.9, "reasons": 2}
    with ThreadPoolExecutor(8) as clients:
        found = list(
            clients.map(lambda row: ask(port, {"dataframe_records": [row], "params": params})[1], RECORDS)
        )
    np.testing.assert_allclose(
        [each["probabilities"][0] for each in found], model.predict_proba(X[:40]), atol=1e-12
    )
    assert [each["sets"][0] for each in found] == [
        list(model.classes_[own]) for own in model.predict_set(X[:40])
    ]
    assert [each["reasons"][0][0]["column"] for each in found] == list(model.reasons(X[:40])["reason_1"])
    eager = ask(port, X[:40].to_csv(index=False), "/invocations?threshold=0", "text/csv")[1]
    assert eager == {"predictions": ["yes"] * 40}


def test_a_regression_gives_intervals_and_quantiles():
    own = AutoMLRegressor(template="GLM", cv=2, quantiles=[0.9], max_trials=1, n_jobs=1).fit(X, Y["spend"])
    found = answer(own._model, RECORDS, {"interval": 0.8, "quantiles": True})
    np.testing.assert_allclose(found["intervals"], own.predict_interval(X[:40], 0.8))
    np.testing.assert_allclose(found["quantiles"], own.predict_quantiles(X[:40]))


@pytest.mark.parametrize(
    ("column", "cell"),
    [("age", SECRET), ("joined", SECRET), ("joined", "2021-01-01T00:30Z"), ("region", [SECRET]), ("age", ...)],
)
def test_a_bad_cell_is_named_by_row_and_column(port, column, cell):
    bad = {name: own for name, own in (RECORDS[26] | {column: cell}).items() if own is not ...}
    status, found = ask(port, {"dataframe_records": [*RECORDS[:26], bad, *RECORDS[27:]]})
    assert status == 400 and found["message"].startswith("Row 27") and repr(column) in found["message"]


@pytest.mark.parametrize(
    "body",
    [
        *(
            "",
            "{",
            "[" * 50_000,
            b"\xff",
            "[]",
            {"rows": RECORDS},
            {"dataframe_records": []},
            {"dataframe_split": 1},
        ),
        {"dataframe_split": {"columns": list(X), "data": [[1]]}},
        *(
            {"dataframe_records": RECORDS, "params": each}
            for each in (3, {"interval": 2}, {"reasons": -1}, {"x": 1})
        ),
        {"dataframe_records": RECORDS, "params": {"quantiles": True}},
    ],
    ids=range(14),
)
def test_a_bad_request_gets_400(port, body):
    assert ask(port, body)[0] == 400


def test_a_large_body_is_refused_unread_and_another_type_too(port):
    assert ask(port, "", **{"Content-Length": str(10**10)})[0] == 413
    assert ask(port, iter([b" " * 60_000] * 2))[0] == 413
    assert ask(port, "<rows/>", kind="text/xml")[0] == 415


CELLS = st.one_of(st.none(), st.booleans(), st.floats(), st.integers(), st.just(10**400), st.text(max_size=12))
CELLS |= st.sampled_from(["1,5", "5 kg", "1/2/2020", "0000-00-00", "9999-12-31", "\ud800", "99999999"])


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from(list(X)), CELLS), max_size=3), st.text('a,"\n\r\0', max_size=12))
def test_no_cell_and_no_text_gives_anything_but_an_answer_or_a_refusal(model, changes, text):
    records = [RECORDS[0] | dict([each]) for each in changes]
    for read in (
        lambda: from_json(json.dumps({"dataframe_records": records}).encode(), list(X))[0],
        lambda: from_csv((X[:1].to_csv(index=False) + text).encode(), list(X)),
    ):
        try:
            assert len(answer(model._model, rows := read(), {})["predictions"]) == len(rows)
        except InputError as error:
            assert str(error).endswith(".")


def test_openapi_describes_the_columns(port):
    row = ask(port, path="/openapi.json")[1]["components"]["schemas"]["Row"]
    assert row["required"] == list(X) and row["properties"]["age"]["type"] == ["number", "null"]
    assert sorted(row["properties"]["region"]["examples"]) == ["APAC", "EU", "NA"]


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R, with httr and jsonlite")
def test_r_is_a_client(model, port, tmp_path):
    X.to_csv(tmp_path / "new.csv", index=False)
    command = ["Rscript", ROOT / "examples/client.R", f"http://127.0.0.1:{port}", tmp_path / "new.csv"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.split() == list(
        model.predict(X)
    )


def test_the_container_gets_every_package():
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"][
        "wheel"
    ]
    assert (
        re.findall(r"^COPY (\w+) \1$", (ROOT / "examples/Dockerfile").read_text(), re.M) == packages["packages"]
    )
