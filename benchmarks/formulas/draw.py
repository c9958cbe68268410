"""The seeded draw of the tables and the physical laws on which formulas are judged."""

import random
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.tables import Table

_SEED = 33
_TABLES = 20
_LAWS = 30
_NOISE = 0.01
"""The standard deviation of a law's noise, as a share of the root mean square of its values, as in SRBench."""
_USUAL_RANGE = (1.0, 5.0)
_KNOWN_NAMES = {name: getattr(np, name) for name in ("cos", "exp", "log", "pi", "sin", "sqrt", "tanh")}


@dataclass(frozen=True)
class Law:
    """An equation of the Feynman lectures, with the range of each of its inputs."""

    name: str
    text: str
    ranges: dict[str, tuple[float, float]]

    def sample(self, rows: int) -> tuple[pd.DataFrame, pd.Series]:
        """Return inputs from the law's ranges, and its values with noise."""
        rng = np.random.default_rng(_SEED)
        inputs, values = self._drawn(rows, 1, rng)
        return inputs, values + rng.normal(0, _NOISE * np.sqrt(np.mean(values**2)), len(values))

    def beyond(self, rows: int) -> tuple[pd.DataFrame, pd.Series]:
        """Return inputs from ranges that start where the law's do and are twice as wide, and exact values."""
        return self._drawn(rows, 2, np.random.default_rng(_SEED + 1))

    def _drawn(self, rows: int, widths: int, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.Series]:
        inputs = {
            name: rng.uniform(low, low + widths * (high - low), rows)
            for name, (low, high) in self.ranges.items()
        }
        with np.errstate(invalid="ignore"):
            values = eval(self.text, {"__builtins__": {}}, _KNOWN_NAMES | inputs)  # The text is our own.
        is_defined = np.isfinite(values)
        return pd.DataFrame(inputs)[is_defined].reset_index(drop=True), pd.Series(values[is_defined], name="y")


def all_laws() -> list[Law]:
    laws = []
    for line in Path(__file__).with_name("feynman.txt").read_text().splitlines():
        if line.startswith("#"):
            continue
        name, text, listed = (part.strip() for part in line.split("|"))
        inputs = [each for each in re.findall(r"[A-Za-z]\w*", text) if each not in _KNOWN_NAMES]
        ranges = dict.fromkeys(inputs, _USUAL_RANGE)
        for own, low, high in re.findall(r"(\w+) (\d+) (\d+)", listed):
            ranges[own] = (float(low), float(high))
        laws.append(Law(name, text, ranges))
    return laws


def drawn_laws() -> list[Law]:
    return random.Random(_SEED).sample(all_laws(), _LAWS)


def drawn_tables(corpus: list[Table], task: str) -> list[Table]:
    """Draw 20 families among the tables that have this task, and one table from each."""
    rng = random.Random(_SEED)
    tables = sorted((each for each in corpus if each.task == task), key=lambda each: each.name)
    families = sorted({each.family for each in tables})
    drawn = rng.sample(families, min(_TABLES, len(families)))
    return [rng.choice([each for each in tables if each.family == family]) for family in drawn]
