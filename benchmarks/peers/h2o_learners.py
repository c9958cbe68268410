"""Fit H2O's own learners on subsets of one table: `python h2o_learners.py FOLDER`.

H2O's interpreter runs this file. FOLDER holds job.json, table.parquet with the target y, and parts.npz; it
receives NUMBER.npz for each fit that succeeds.
"""

import json
import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd


def main(folder: Path) -> None:
    runner = import_module("runner")  # It lies beside this file.
    job = json.loads((folder / "job.json").read_text())
    parts = np.load(folder / "parts.npz")
    h2o = runner.start_h2o(job["cores"])
    table = runner.h2o_frame(h2o, pd.read_parquet(folder / "table.parquet"), ["y"])
    warm = set()
    for number, (learner, fraction) in enumerate(job["fits"]):
        frames = {name: table[parts[f"{fraction} {name}"].tolist(), :] for name in job["parts"]}
        try:
            for _ in range(1 if learner in warm else 2):  # Java compiles a learner during its first fit.
                model = getattr(h2o.estimators, learner)(seed=job["seed"])
                start = time.perf_counter()
                model.train(y="y", training_frame=frames["train"])
            seconds = time.perf_counter() - start
        except (OSError, h2o.exceptions.H2OError) as error:
            print(error)
            continue
        warm.add(learner)
        outputs = {name: runner.h2o_outputs(model, frame) for name, frame in frames.items()}
        np.savez(folder / f"{number}.npz", seconds=seconds, **outputs)
        h2o.remove(model)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
