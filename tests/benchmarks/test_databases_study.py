"""The generated log of the study `databases`, and its check of what is inferred."""

import json

import pandas as pd
import pytest

from benchmarks.event_log import write_event_log
from benchmarks.studies.databases import inference_outcome

LINKS = {"customer_id": "customers", "product_id": "products"}


def test_the_log_has_about_the_events_asked_for_in_time_order(tmp_path):
    write_event_log(tmp_path, 5000)
    times = pd.read_parquet(tmp_path / "events.parquet")["time"]
    assert len(times) == pytest.approx(5000, rel=0.05)
    assert times.is_monotonic_increasing


@pytest.mark.parametrize(("time", "outcome"), [("joined", "same"), (None, "different")])
def test_inference_is_compared_with_the_schema_that_it_has_not_seen(time, outcome, tmp_path):
    write_event_log(tmp_path, 2000)
    tables = {
        "customers": {"key": "customer_id", "time": time, "links": {}},
        "products": {"key": "product_id", "time": None, "links": {}},
        "events": {"key": "event_id", "time": "time", "links": LINKS},
    }
    (tmp_path / "schema.json").write_text(json.dumps({"tables": tables}))
    assert inference_outcome(tmp_path)["outcome"] == outcome
