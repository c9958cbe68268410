"""A small shop's related tables, in which a customer's past orders tell whether more will follow."""

import numpy as np
import pandas as pd

START = pd.Timestamp("2023-01-02")
DAYS = 336
WINDOW = pd.Timedelta(days=28)


def shop(customers=150, seed=0):
    rng = np.random.default_rng(seed)
    keys = np.array([f"K{number}" for number in 700_000 + rng.permutation(9 * customers)[:customers]])
    people = pd.DataFrame(
        {
            "customer_id": keys,
            "country": rng.choice(["CZ", "DE", "FR"], customers),
            "email": [f"person{number}@example.org" for number in range(customers)],
        }
    )
    buyers = np.arange(customers).repeat(rng.poisson(rng.lognormal(2.2, 0.9, customers)) + 1)
    orders = pd.DataFrame(
        {
            "order_id": [f"O{number}" for number in 500_000 + np.arange(len(buyers))],
            "customer_id": keys[buyers],
            "placed": START + pd.to_timedelta(rng.integers(DAYS * 86_400, size=len(buyers)), unit="s"),
            "amount": rng.lognormal(3, 0.5, len(buyers)).round(2),
            "channel": rng.choice(["web", "store"], len(buyers)),
        }
    )
    return {"customers": people, "orders": orders}


def orders_between(tables, rows, since, until):
    """Count each row's orders from `since` up to `until`, both relative to its cut-off, by a plain loop."""
    placed = dict(list(tables["orders"].groupby("customer_id")["placed"]))
    counts = [
        placed[key].between(cutoff + since, cutoff + until, inclusive="left").sum()
        for key, cutoff in zip(rows["customer_id"], rows["cutoff"], strict=True)
    ]
    return np.array(counts)


def churn(tables, periods=range(5, 11)):
    """Return every customer at each period's start, and whether that customer then orders nothing in it."""
    keys = tables["customers"]["customer_id"]
    rows = pd.DataFrame([(key, START + period * WINDOW) for period in periods for key in keys])
    rows.columns = ["customer_id", "cutoff"]
    return rows, pd.Series(orders_between(tables, rows, 0 * WINDOW, WINDOW) == 0, name="churn")


def write_folder(tables, folder):
    folder.mkdir()
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return folder
