"""An experiment from its YAML file."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from benchmarks.documents import at, checked_keys, read_document
from benchmarks.experiments.h2o_names import SUPER_LEARNER
from benchmarks.experiments.rows import OPENML
from benchmarks.experiments.spec import Experiment, ModelConfig
from game.errors import InputError


def load_experiment(path: str | Path) -> Experiment:
    """Read an experiment from its YAML file, or from one of Benchmarker's.

    Parameters
    ----------
    path : str or Path
        The file. Its keys are the arguments of `Experiment`, with a key under `models` for each model. Its
        `filename` is relative to its own folder, and its `name` is by default its own.

    Returns
    -------
    Experiment
        The experiment, for `run_experiment`.

    Raises
    ------
    ValueError
        If a key or a value is wrong. The message gives its line.

    Examples
    --------
    >>> from pathlib import Path
    >>> from benchmarks import load_experiment
    >>> _ = Path("iris.yaml").write_text("{filename: iris.csv, y: target, models: {linear: {base_model: GLM}}}")
    >>> experiment = load_experiment("iris.yaml")
    >>> experiment.name, experiment.models[0].base_model
    ('iris', 'GLM')
    """
    path = Path(path)
    document = read_document(path, ("Experiment", "ModelConfig", "SLModelConfig"))
    keys = [each.name for each in fields(Experiment) if not each.name.startswith("_")]
    given: dict[str, Any] = {"name": path.stem}
    given |= checked_keys(document, "An experiment", keys, ("filename", "y", "models"))
    with at(document, "models"):
        if not isinstance(models := given["models"], dict):
            raise InputError("models needs a key for each model; write them as `gbm: {base_model: GBM}`.")
    given["models"] = [_model(models, key) for key in models]
    if isinstance(name := given["filename"], str) and not name.startswith(OPENML):
        given["filename"] = path.parent / name
    if isinstance(given["name"], int | float):
        given["name"] = str(given["name"])
    return Experiment(**given, _source=document)


def _model(models: dict[str, Any], key: str) -> ModelConfig:
    with at(models, key):
        given = models[key]
        is_ensemble = getattr(given, "tag", "") == "SLModelConfig"
        checked_keys(
            given, "A model", ("base_model", "name", "params_grid"), () if is_ensemble else ("base_model",)
        )
    base = SUPER_LEARNER if is_ensemble else str(given["base_model"])
    return ModelConfig(str(given.get("name", key)), base, given.get("params_grid") or {}, _source=given)
