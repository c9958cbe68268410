"""A generated log of events, of any size, whose customers fade at rates that their past events give away."""

from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet

from automl.saving import replacing

EVENTS_A_CUSTOMER = 50
_DAYS = 360
_PRODUCTS = 5000
_KINDS = np.array(["view", "cart", "purchase", "complaint"])
_FIRST_DAY = np.datetime64("2024-01-01", "ms")
_MILLISECONDS_A_DAY = 86_400_000
_DAYS_A_GROUP = 5


def write_event_log(folder: Path, events: int) -> None:
    """Write customers, products and about so many events as Parquet. The events are in time order."""
    random = np.random.default_rng(0)
    customers = events // EVENTS_A_CUSTOMER
    ids = 10_000_000 + random.permutation(customers)
    joined = random.uniform(-_DAYS, _DAYS * 0.8, customers)
    discontent = random.beta(1, 4, customers)
    left = np.maximum(joined, 0) + random.exponential(_DAYS / (0.2 + 5 * discontent))
    pace = random.lognormal(0, 0.7, customers)
    pace *= events / np.sum(pace * (np.minimum(left, _DAYS) - np.maximum(joined, 0)))
    prices = random.lognormal(3, 0.8, _PRODUCTS).round(2)

    folder.mkdir(parents=True, exist_ok=True)
    regions = random.choice(["north", "south", "east", "west"], customers)
    tables = {
        "customers": {"customer_id": ids, "joined": _moments(joined), "region": regions},
        "products": {"product_id": np.arange(_PRODUCTS), "price": prices},
    }
    for name, columns in tables.items():
        pyarrow.parquet.write_table(pyarrow.table(columns), folder / f"{name}.parquet")

    def period(first_day: int, first_id: int) -> pyarrow.Table:
        starts = np.maximum(joined, first_day)
        lengths = np.maximum(0, np.minimum(left, first_day + _DAYS_A_GROUP) - starts)
        who = np.repeat(np.arange(customers), random.poisson(pace * lengths))
        days = starts[who] + lengths[who] * random.random(len(who))
        order = np.argsort(days)
        who, days = who[order], days[order]
        kinds = random.choice(3, len(who), p=[0.6, 0.25, 0.15])
        kinds[random.random(len(who)) < 0.3 * discontent[who]] = 3
        products = random.integers(0, _PRODUCTS, len(who))
        return pyarrow.table(
            {
                "event_id": first_id + np.arange(len(who)),
                "customer_id": ids[who],
                "product_id": products,
                "time": _moments(days),
                "kind": pyarrow.array(_KINDS).take(kinds),
                "amount": (prices[products] * random.integers(1, 4, len(who))).round(2),
            }
        )

    table = period(0, 0)
    written = 0
    with (
        replacing(folder / "events.parquet") as path,
        pyarrow.parquet.ParquetWriter(path, table.schema) as file,
    ):
        for first_day in range(0, _DAYS, _DAYS_A_GROUP):
            table = period(first_day, written)
            file.write_table(table)
            written += len(table)


def _moments(days: np.ndarray) -> np.ndarray:
    return _FIRST_DAY + (days * _MILLISECONDS_A_DAY).astype("timedelta64[ms]")
