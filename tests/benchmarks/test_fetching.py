import gzip
import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest

from benchmarks.fetching import MANIFEST, fetch
from benchmarks.tables import chosen_tables

FILES = {
    "a.csv": (b"id;size;kind\n1;1.5;x\n2;?;y\n3;2;\n", "named"),
    "b.data.gz": (gzip.compress(b"x,1.5\ny,\n"), "target first"),
    "c.arff": (b"@relation c\n@attribute size real\n@attribute kind {x,y}\n@data\n1.5,x\n?,y\n", "named"),
    "changed.csv": (b"size,kind\n1,x\n", "named"),
    "gone.csv": (None, "named"),
}


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (folder := tmp_path / "served/owner/repo/main").mkdir(parents=True)
    for name, (content, _) in FILES.items():
        if content:
            (folder / name).write_bytes(content)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_tables_are_built_and_those_that_fail_are_named(stand_in, tmp_path):
    facts = {"role": "bench", "task": "binary", "target": "kind", "rows": 2, "columns": ["size", "kind"]}
    lines = [
        facts
        | {"name": name.split(".")[0], "sources": {f"https://github.com/owner/repo/blob/main/{name}": layout}}
        for name, (_, layout) in FILES.items()
    ]
    (manifest := tmp_path / "manifest.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert fetch(tmp_path / "data", [], stand_in, manifest) == ["changed", "gone"]
    tables = chosen_tables(tmp_path / "data", "bench")
    assert [table.name for table in tables] == ["a", "b", "c"]
    for table in tables:
        expected = pd.DataFrame({"size": [1.5, None], "kind": ["x", "y"]})
        pd.testing.assert_frame_equal(pd.read_parquet(table.path), expected)


def test_the_manifest_credits_every_table():
    tables = list(map(json.loads, MANIFEST.read_text("utf-8").splitlines()))
    assert len({table["name"] for table in tables}) == len(tables)
    assert all(each["credit"] and each["sources"] and each["target"] in each["columns"] for each in tables)
