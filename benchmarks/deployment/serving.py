"""`automl serve` on loopback, under clients that each send one row at a time."""

import http.client
import json
import re
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil

from automl import load
from benchmarks.tables import Table

CLIENTS = 16
_ROWS = 1000
_BAD_EVERY = 10


def served(table: Table, path: Path, seconds: float) -> dict[str, float]:
    """Load-test `automl serve` with one-row requests, and return its throughput, error counts and memory.

    The clients share the server's cores. Every tenth request is invalid on purpose: it lacks its columns or is
    cut short.
    """
    rows = table.split()[1].drop(columns=table.target).head(_ROWS)
    records = json.loads(rows.to_json(orient="records", date_format="iso", date_unit="s", double_precision=15))
    bodies = [json.dumps({"dataframe_records": [each]}).encode() for each in records]
    expected = load(path).predict(rows)
    slack = 1e-5 * expected.std()  # Networks round differently in a batch.
    command = [sys.executable, "-m", "automl", "serve", str(path), "--port", "0"]

    def client(first: int) -> Counter[str]:
        counts = Counter[str]()
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            while time.monotonic() < end:
                row = (first * 61 + counts.total()) % len(rows)
                turn = counts.total() % (2 * _BAD_EVERY)
                bad = {0: b'{"dataframe_records": [{}]}', _BAD_EVERY: bodies[row][:-3]}.get(turn)
                connection.request("POST", "/invocations", bad or bodies[row])
                answer = (response := connection.getresponse()).read()
                if bad or response.status != 200:
                    counts["refused" if bad and response.status == 400 else "wrong"] += 1
                else:
                    is_same = abs(json.loads(answer)["predictions"][0] - expected[row]) <= slack
                    counts["right" if is_same else "wrong"] += 1
        return counts

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            port = int(re.findall(r":(\d+)/", server.stdout.readline())[-1])
            memory = []
            end = time.monotonic() + seconds
            with ThreadPoolExecutor(CLIENTS) as threads:
                results = threads.map(client, range(CLIENTS))
                for pause in seconds * np.array([0.2, 0.8]):
                    time.sleep(pause)
                    memory.append(psutil.Process(server.pid).memory_info().rss / 1e6)
                counts = sum(results, Counter[str]())
        finally:
            server.terminate()
    return {
        "rows a second": counts["right"] / seconds,
        "refused": counts["refused"],
        "wrong": counts["wrong"],
        "MB, a fifth of the way": memory[0],
        "MB, at the end": memory[1],
    }
