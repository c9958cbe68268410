"""The data sets and templates of the thesis whose experiments the studies reproduce."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.scaling.generated import wide
from benchmarks.study import Study
from benchmarks.tables import chosen_tables

AIRLINE_COLUMNS = (
    *("Year", "Month", "DayofMonth", "DayOfWeek", "DepTime", "CRSDepTime", "CRSArrTime"),
    *("UniqueCarrier", "FlightNum", "CRSElapsedTime", "Origin", "Dest", "Distance"),
)
CASCADE = "CascadeGenProb{5x Boosting{5x ClassifierModel{<outputs>x SigmoidNorm}}}"


def scenarios(study: Study) -> dict[str, dict[str, Any]]:
    """Return the thesis's five prediction problems, each as an experiment's `filename`, `y` and `x`.

    One is the Higgs table. The others predict departure or arrival delays of flights, with or without the real
    departure time as an input.
    """
    paths = dict(zip(names := ["higgs", "airlines"], _paths(study, names), strict=True))
    found: dict[str, dict[str, Any]] = {"higgs": {"filename": paths["higgs"], "y": "class"}}
    for name, y in (("departure", "IsDepDelayed"), ("arrival", "IsArrDelayed")):
        for word in ("with", "without"):
            x = [each for each in AIRLINE_COLUMNS if each != "DepTime" or word == "with"]
            found[f"{name}-{word}-DepTime"] = {"filename": paths["airlines"], "y": y, "x": x}
    return found


def _paths(study: Study, names: list[str]) -> list[Path]:
    """Return the paths of the named tables. Without a data folder, small stand-ins are generated."""
    if study.data:
        return [table.path for table in chosen_tables(study.data, "study", names)]
    rng = np.random.default_rng(0)
    rows = 1200
    flights = pd.DataFrame({name: rng.integers(1, 13, rows) for name in AIRLINE_COLUMNS})
    flights["CRSDepTime"], delay = rng.integers(600, 2200, rows), rng.integers(-20, 20, rows)
    flights["DepTime"] = flights["CRSDepTime"] + delay
    for name, late in (("IsDepDelayed", delay), ("IsArrDelayed", delay + rng.normal(0, 10, rows))):
        flights[name] = np.where(late > 0, "YES", "NO")
    stand_ins = {"higgs": wide(rows, 0).rename(columns={"y": "class"}), "airlines": flights}
    for name in names:
        stand_ins[name].to_parquet(study.out / f"{name}.parquet")
    return [study.out / f"{name}.parquet" for name in names]
