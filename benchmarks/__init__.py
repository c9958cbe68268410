"""Experiments, plots, statistics and studies, behind `automl-bench`.

The names below describe and run an experiment from Python; the rest is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from benchmarks.experiments.reading import load_experiment
    from benchmarks.experiments.running import run_experiment
    from benchmarks.experiments.spec import Experiment, ModelConfig

__all__ = ["Experiment", "ModelConfig", "load_experiment", "run_experiment"]
_MODULES = {"load_experiment": "reading", "run_experiment": "running"}


def __getattr__(name: str) -> Any:
    # On demand, so that `automl-bench --help` need not wait for what it does not use.
    if name not in __all__:
        raise AttributeError(f"module 'benchmarks' has no attribute {name!r}")
    return getattr(import_module(f"benchmarks.experiments.{_MODULES.get(name, 'spec')}"), name)
