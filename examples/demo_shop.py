"""Write the tables of a made-up coffee shop, customers.csv, orders.csv and tickets.csv, in the given folder.

Each customer orders at a pace of their own until they leave, which no table records. They are far likelier to
leave after a delivery that took over five days, after asking for a refund, and if they buy mostly on discount.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

CUSTOMERS = 2500
DAYS = 540
FIRST_DAY = pd.Timestamp("2024-01-01")
random = np.random.default_rng(0)


def moments(days: np.ndarray) -> pd.DatetimeIndex:
    return (FIRST_DAY + pd.to_timedelta(days, unit="D")).floor("min")


signed_up = np.sort(random.integers(0, DAYS - 20, CUSTOMERS))
country = random.choice(["DE", "FR", "NL", "ES"], CUSTOMERS, p=[0.4, 0.3, 0.2, 0.1])
orders_a_day = random.lognormal(np.log(1 / 12), 0.4, CUSTOMERS)
usual_amount = random.lognormal(np.log(30), 0.4, CUSTOMERS)
discount_share = random.beta(0.6, 1.8, CUSTOMERS)
annoyance = np.zeros((DAYS + 60, CUSTOMERS))
has_left = np.zeros(CUSTOMERS, dtype=bool)
orders, tickets = [], []

for day in range(DAYS):
    is_active = (signed_up < day) & ~has_left
    has_left |= is_active & (random.random(CUSTOMERS) < 0.0003 + 0.004 * discount_share**2 + annoyance[day])
    buyers = np.flatnonzero((signed_up == day) | (is_active & (random.random(CUSTOMERS) < orders_a_day)))
    placed = day + random.uniform(0.3, 0.95, len(buyers))
    is_late = random.random(len(buyers)) < np.where(country[buyers] == "ES", 0.08, 0.03)
    delivered = placed + np.where(
        is_late, random.uniform(6, 12, len(buyers)), random.uniform(1, 4, len(buyers))
    )
    annoyance[day + 6 : day + 20, buyers[is_late]] += 0.05
    orders.append(
        pd.DataFrame(
            {
                "customer_id": 1001 + buyers,
                "placed": moments(placed),
                "delivered": moments(delivered).where(delivered < DAYS),
                "amount": (usual_amount[buyers] * random.lognormal(0, 0.3, len(buyers))).round(2),
                "channel": random.choice(["web", "app"], len(buyers)),
                "discount": np.where(random.random(len(buyers)) < discount_share[buyers], 20, 0),
            }
        )
    )
    callers = np.flatnonzero(is_active & (random.random(CUSTOMERS) < 0.008))
    topic = random.choice(["question", "address", "refund"], len(callers), p=[0.55, 0.25, 0.2])
    annoyance[day + 1 : day + 15, callers[topic == "refund"]] += 0.06
    opened = moments(day + random.uniform(0.35, 0.75, len(callers)))
    tickets.append(pd.DataFrame({"customer_id": 1001 + callers, "opened": opened, "topic": topic}))

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
customers = {"customer_id": 1001 + np.arange(CUSTOMERS), "signed_up": moments(signed_up), "country": country}
pd.DataFrame(customers).to_csv(folder / "customers.csv", index=False)
for name, days, time in (("order", orders, "placed"), ("ticket", tickets, "opened")):
    table = pd.concat(days).sort_values(time, kind="stable", ignore_index=True)
    table.insert(0, f"{name}_id", table.index + 1)
    table.to_csv(folder / f"{name}s.csv", index=False)
