"""Runs Operon's symbolic regression on one table: `python operon.py FOLDER SECONDS THREADS SEED`.

Operon's own interpreter runs this file, so it imports nothing of the project. FOLDER holds table.npz, and
receives front.npz with the text, the training error and the test predictions of each member of the front.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np

_SYMBOLS = "add,sub,mul,div,fmin,fmax,abs,sqrt,square,pow,log,exp,sin,cos,tanh,constant,variable"
"""The operators of the engine's formulas. Operon has none for a comparison."""
_LONGEST_TREE = 24
"""Operon prints a weight before each variable, so a longer tree seldom has a text of 40 parts or fewer."""
_UNLIMITED = 10**9


def main(folder: Path, seconds: int, threads: int, seed: int) -> None:
    from pyoperon.sklearn import SymbolicRegressor

    warnings.simplefilter("ignore")
    table = np.load(folder / "table.npz")
    model = SymbolicRegressor(
        allowed_symbols=_SYMBOLS,
        objectives=["r2", "length"],  # With two objectives, it uses NSGA-II.
        optimizer_iterations=3,
        max_length=_LONGEST_TREE,
        # Only the time ends the search.
        generations=_UNLIMITED,
        max_evaluations=_UNLIMITED,
        max_time=seconds,
        n_threads=threads,
        random_state=seed,
    )
    start = time.perf_counter()
    model.fit(table["train"], table["target"])
    elapsed = time.perf_counter() - start
    # The front holds many copies of each member.
    front = {member["model"]: member for member in model.pareto_front_}
    np.savez(
        folder / "front.npz",
        texts=list(front),
        errors=[member["mean_squared_error"] for member in front.values()],
        predictions=[model.evaluate_model(member["tree"], table["test"]) for member in front.values()],
        seconds=elapsed,
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
