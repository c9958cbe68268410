"""What an experiment is made of. The fields are the keys of its YAML file."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.documents import at, checked_keys
from game.errors import InputError

MOST_FITS = 100_000
_SUBSET_KEYS = ("min_fraction_denom", "max_fraction_denom", "number_of_samples")


@dataclass(frozen=True)
class ModelConfig:
    """A model that an experiment measures, at each point of a grid of parameters.

    Parameters
    ----------
    name : str
        Its name in the results.
    base_model : str
        A template, "automl" for a search, a scikit-learn class such as "sklearn.linear_model.Ridge", or the
        name of an H2O class.
    params_grid : dict of str to list, optional
        The values of each parameter; every combination is fitted. For a template, a name is the root's
        parameter, or ``Node.name``.

    Examples
    --------
    >>> from benchmarks import ModelConfig
    >>> ModelConfig("neighbours", "KNN", {"k": [1, 9]}).params_grid
    {'k': [1, 9]}
    """

    name: str
    base_model: str
    params_grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    _: KW_ONLY
    _source: object = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class Experiment:
    """Models to measure on one table, which `run_experiment` runs. The arguments are the keys of its YAML file.

    Parameters
    ----------
    name : str
        Its name in the results.
    filename : str or Path
        The table's path, or ``openml:ID``.
    y : str or int
        The name or the index of the target's column.
    models : list of ModelConfig
        The models.
    x : list of str or int, optional
        The input columns. By default they are all the others.
    task : str, optional
        "binary", "multiclass", "classification" or "regression". By default it is inferred.
    train_ratio : float, default=0.5
        A row trains if its seeded draw from 0 to 1 is under this.
    validation_ratio : float, default=0.75
        Any other row validates if its draw is under this, and else is a test row.
    subsets : list of float or dict, default=(1.0,)
        Nested shares of the training and validation rows, each measured against the same test rows. A dict of
        "min_fraction_denom", "max_fraction_denom" and "number_of_samples" spaces them evenly.
    repeats : int, default=1
        How often everything is measured, each time with the next seed.
    seed : int, default=0
        The first repeat's seed, for its split and its fits.
    timeout : float, default=3600
        The most seconds for one fit.
    nthreads : int, default=1
        The threads for one fit.
    tuners : list of str, default=()
        Tuners that each search every model's wildcards, scored on the validation rows: "default", "random",
        "grid", "tpe", "gaussian_process", "roar", "smac" or "hyperband". "tpe", "gaussian_process" and "smac"
        may end in "_per_second".
    trials : int, default=30
        The fits that each tuner gets.

    Examples
    --------
    >>> from benchmarks import Experiment, ModelConfig
    >>> Experiment("iris", "iris.csv", "target", [ModelConfig("linear", "GLM")], repeats=3).train_ratio
    0.5
    """

    name: str
    filename: str | Path
    y: str | int
    models: Sequence[ModelConfig]
    _: KW_ONLY
    x: Sequence[str | int] | None = None
    task: str | None = None
    train_ratio: float = 0.5
    validation_ratio: float = 0.75
    subsets: Sequence[float] | Mapping[str, float] = (1.0,)
    repeats: int = 1
    seed: int = 0
    timeout: float = 3600
    nthreads: int = 1
    tuners: Sequence[str] = ()
    trials: int = 30
    _source: object = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        for name, least in (("repeats", 1), ("seed", 0), ("nthreads", 1), ("trials", 1)):
            self._require(
                name, _is(getattr(self, name), Integral, least, 2**31), f"a whole number from {least}"
            )
        self._require("timeout", _is(self.timeout, Real, 1e-3, 1e9), "a positive number of seconds")
        self._require("train_ratio", _is(self.train_ratio, Real, 1e-9, 1 - 1e-9), "a share between 0 and 1")
        self._require(
            "validation_ratio",
            _is(self.validation_ratio, Real, self.train_ratio, 1 - 1e-9),
            f"a cut from train_ratio ({self.train_ratio}) to under 1, which counts the training rows too",
        )
        self._require("name", isinstance(self.name, str) and bool(self.name.strip()), "some text")
        self._require("filename", isinstance(self.filename, str | Path), "a path, or openml:ID")
        self._require("x", self.x is None or (isinstance(self.x, list | tuple) and bool(self.x)), "a list")
        self._require("tuners", isinstance(self.tuners, list | tuple), "a list of names")
        configs = isinstance(self.models, list | tuple) and all(isinstance(m, ModelConfig) for m in self.models)
        self._require("models", configs and bool(self.models), "one ModelConfig or more")
        with at(self._source, "subsets"):
            self.fractions()

    def _require(self, name: str, passes: bool, wanted: str) -> None:
        with at(self._source, name):
            if not passes:
                raise InputError(f"{name} cannot be {getattr(self, name)!r}; give {wanted}.")

    def fractions(self) -> list[float]:
        """Return the subsets as shares of the training and validation rows.

        Returns
        -------
        list of float
            The distinct shares, smallest first.
        """
        shares: Any = self.subsets
        if isinstance(shares, Mapping):
            least, most, count = map(
                checked_keys(shares, "subsets", _SUBSET_KEYS, _SUBSET_KEYS).get, _SUBSET_KEYS
            )
            if not (_is(least, Real, 1, 1e12) and _is(most, Real, 1, 1e12) and _is(count, Integral, 1, 1000)):
                raise InputError("subsets needs denominators of 1 or more and 1 to 1,000 samples; give those.")
            shares = np.linspace(1 / least, 1 / most, count).tolist()  # type: ignore[operator, arg-type]
        if not (isinstance(shares, list | tuple) and shares and all(_is(s, Real, 1e-12, 1) for s in shares)):
            raise InputError(f"subsets cannot be {shares!r}; give a list of shares above 0 and up to 1.")
        return sorted({float(f"{share:.10g}") for share in shares})


def _is(value: Any, kind: type, least: float, most: float) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool) and least <= value <= most  # type: ignore[operator]
