"""A real server on loopback."""

import http.client
import json
import re
import shutil
import signal
import socket
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.request import urlopen

import jsonschema
import numpy as np
import pandas as pd
import pytest
from generated import customers
from hypothesis import given, settings
from hypothesis import strategies as st

from automl import AutoMLClassifier, AutoMLRegressor, TemplateClassifier, TemplateRegressor, __version__
from automl.serving.app import application
from automl.serving.bodies import from_csv, from_json
from automl.serving.openapi import description
from automl.serving.scoring import answer
from game.errors import InputError

ROOT = Path(__file__).parents[2]
X, Y = customers()
RECORDS = json.loads(X[:40].to_json(orient="records", date_format="iso", date_unit="s"))
TYPED = [{name: int(cell) if isinstance(cell, bool) else cell for name, cell in row.items()} for row in RECORDS]
"""The same rows with booleans as numbers, which is how the OpenAPI document describes them."""
SECRET = "s3cr3t"
pytestmark = pytest.mark.filterwarnings("ignore::automl.AutoMLWarning")


@contextmanager
def started(folder, *words):
    """Yield the server's process and its port."""
    command = [sys.executable, "-m", "automl", *words]
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            yield process, int(re.search(r"http://127\.0\.0\.1:(\d+)", process.stdout.readline())[1])
        finally:
            process.kill()


@contextmanager
def serving(folder, *words):
    """Yield the port. The server has to end cleanly, and to have logged no cell."""
    with started(folder, *words) as (process, port):
        yield port
        process.terminate()
        assert process.communicate(timeout=30)[0] == ""
        assert process.returncode == 0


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
    check_described(description(own._model, 1), {"inputs": TYPED}, json.loads(json.dumps(found)))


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


def check_described(described, body, found):
    """Raise an error unless the request and its answer are as the OpenAPI document says."""
    operation = described["paths"]["/invocations"]["post"]
    for part, content in ((operation["requestBody"], body), (operation["responses"]["200"], found)):
        schema = part["content"]["application/json"]["schema"]
        jsonschema.validate(content, schema | {"components": described["components"]})


@pytest.mark.parametrize(
    "body",
    [
        {"dataframe_records": TYPED},
        {"dataframe_split": {"columns": list(X), "data": [list(each.values()) for each in TYPED]}},
        *(
            {form: table}
            for form in ("instances", "inputs")
            for table in (
                TYPED,
                TYPED[0],
                [list(each.values()) for each in TYPED],
                {name: [each[name] for each in TYPED] for name in X},
            )
        ),
    ],
)
def test_openapi_describes_every_form_and_its_answer(port, body):
    body = body | {"params": {"probabilities": True, "interval": 0.9, "reasons": 1}}
    check_described(ask(port, path="/openapi.json")[1], body, ask(port, body)[1])


def test_openapi_describes_every_route(model, port):
    routes = {route.path for route in application(model._model, 1).routes}
    assert set(ask(port, path="/openapi.json")[1]["paths"]) == routes
    assert ask(port, path="/health")[0] == 200
    with urlopen(f"http://127.0.0.1:{port}/version") as response:
        assert response.read().decode() == __version__


def test_neither_the_description_nor_an_answer_nor_an_error_has_a_training_value():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "email": rng.choice([f"{SECRET}{each}@example.org" for each in range(8)], 200),
            "note": rng.choice([f"{SECRET} said word {each} today" for each in range(20)], 200),
            "pay": rng.integers(7_654_000, 7_655_000, 200),
            "born": pd.Timestamp("1951-01-01") + pd.to_timedelta(rng.integers(365, size=200), "D"),
        }
    )
    labels = np.where(table["email"].str.contains("[0-3]@"), "classA", "classB")
    search = AutoMLClassifier(template="GLM", cv=2, n_jobs=1, column_types={"note": "text"})
    own = search.fit(table, labels)._model
    row = {"email": "new", "note": "new", "pay": 1, "born": "2020-01-01"}
    described = json.dumps(description(own, 1))
    said = [described, json.dumps(answer(own, [row], {"reasons": 4, "interval": 0.9}))]
    for wrong in ({"pay": "x"}, {"born": "x"}, {"born": 1}, {"email": []}, {"born": "2020-01-01T01:00Z"}):
        with pytest.raises(InputError) as refusal:
            answer(own, [row | wrong], {})
        said.append(str(refusal.value))
    assert not re.search(rf"{SECRET}|7,?654|1951", " ".join(said))
    assert not re.search("class[AB]", described)


@pytest.fixture(scope="module", params=["timedelta", "minutes", "clock", "stray words"])
def waiting(request):
    """A model of a date and a duration, which were written in one of several ways."""
    minutes = np.random.default_rng(0).integers(1, 600, 200)
    wait = {
        "timedelta": pd.to_timedelta(minutes, "min"),
        "clock": [f"{each // 60}:{each % 60:02}:00" for each in minutes],
    }.get(request.param, [f"{each} min" for each in minutes])
    table = pd.DataFrame({"wait": wait, "day": X["joined"][:200].dt.strftime("%Y-%m-%d")})
    if request.param == "stray words":
        table.loc[:2, ["wait", "day"]] = "unknown"
    return TemplateRegressor("GLM").fit(table, minutes)._model


@pytest.mark.parametrize("column", ["wait", "day"])
@pytest.mark.parametrize(
    "number", [5_400_000, 5400.5, 0, -3, 1e-7, "5400000", " 5400.5", "5,400", "090", 10**30]
)
def test_a_duration_or_a_date_as_a_number_is_refused(waiting, column, number):
    row = {"wait": "90 min", "day": "2021-01-01"}
    with pytest.raises(InputError, match=f"Row 2: The column '{column}' should hold"):
        answer(waiting, [row, row | {column: number}], {})


def test_a_duration_with_its_unit_is_read(waiting):
    spellings = ["90 min", "90m", "5400s", "5400000ms", "1:30:00", "P0DT1H30M0S", "0 days 01:30:00"]
    rows = [{"wait": each, "day": "2021-01-01"} for each in [*spellings, None, "", "NA", float("nan")]]
    np.testing.assert_allclose(answer(waiting, rows, {})["predictions"][: len(spellings)], 90, atol=3)


def test_a_csv_cell_may_be_as_long_as_the_body():
    cell = 'a "long", long text\n' * 10_000
    body = pd.DataFrame({"note": [cell], "n": [1]}).to_csv(index=False).encode()
    assert from_csv(body, ["note", "n"]) == [{"note": cell, "n": "1"}]


@pytest.mark.parametrize(
    ("body", "cause"), [(b"a\n\xe9", "not UTF-8 at byte 3"), (b'a\n1\n"x"y', "not valid CSV at line 3")]
)
def test_a_bad_csv_body_is_told_its_own_cause(body, cause):
    with pytest.raises(InputError, match=cause):
        from_csv(body, ["a"])


def test_a_model_of_an_array_takes_mlflows_frames(tmp_path):
    array = np.random.default_rng(0).normal(size=(100, 12))
    array[:, 3] = 1  # The model does not read this column, but it has its position.
    own = TemplateRegressor("GLM").fit(array, array @ np.arange(12))
    own.save(tmp_path / "m.automl")
    numbered, expected = pd.DataFrame(array[:5]), own.predict(array[:5])
    frames = [numbered, numbered.add_prefix("feature "), numbered.add_prefix("x").iloc[:, ::-1]]
    bodies = [{"inputs": array[:5].tolist()}]
    for frame in frames:
        bodies.append({"dataframe_split": frame.to_dict("split")})
        bodies += [{"dataframe_records": frame.to_dict("records")}, {"inputs": frame.to_dict("list")}]
    bodies.append(
        {"instances": [dict(sorted(row.items())) for row in numbered.rename(columns=str).to_dict("records")]}
    )
    with serving(tmp_path, "serve", "m.automl", "--port", "0") as port:
        for body in bodies:
            found = ask(port, body)[1]
            np.testing.assert_allclose(found["predictions"], expected)
            check_described(ask(port, path="/openapi.json")[1], json.loads(json.dumps(body)), found)
        for frame in frames:
            found = ask(port, frame.to_csv(index=False), kind="text/csv")[1]
            np.testing.assert_allclose(found["predictions"], expected)
        assert "13 columns, but" in ask(port, numbered.to_csv(), kind="text/csv")[1]["message"]
        misnamed = frames[2].rename(columns={"x0": "y0"}).to_dict("records")
        assert "lacks the column 'x0'" in ask(port, {"dataframe_records": misnamed})[1]["message"]


def headers_of_a_post(length):
    return f"POST /invocations HTTP/1.1\r\nHost: x\r\nContent-Length: {length}\r\n\r\n".encode()


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_the_server_while_clients_stall(stop, tmp_path):
    # Long labels make an answer that is larger than the sockets' buffers.
    labels = np.where(np.arange(40) < 20, "a" * 10_000, "b" * 10_000)
    TemplateClassifier("GLM").fit(np.arange(40)[:, None] / 3, labels).save(tmp_path / "m.automl")
    large, small = (json.dumps({"inputs": [[0]] * rows}).encode() for rows in (3000, 1))
    with started(tmp_path, "serve", "m.automl", "--port", "0") as (process, port), ExitStack() as stack:
        silent, in_headers, in_body, not_reading, punctual = (
            stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=60)) for _ in range(5)
        )
        in_headers.sendall(headers_of_a_post(100)[:30])
        in_body.sendall(headers_of_a_post(100) + b"{")
        punctual.sendall(headers_of_a_post(len(small)))
        not_reading.sendall(headers_of_a_post(len(large)) + large)
        assert not_reading.recv(12) == b"HTTP/1.1 200"
        process.send_signal(stop)
        assert silent.recv(1) == b""  # The server has begun to stop.
        punctual.sendall(small)
        assert punctual.recv(12) == b"HTTP/1.1 200"
        assert "Traceback" not in process.communicate(timeout=30)[0]
        assert process.returncode == 0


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
