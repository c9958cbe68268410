"""AutoML for tables: the best model that your CPUs can find within a time limit, in one file.

`AutoMLClassifier` and `AutoMLRegressor` search for an ensemble. `TemplateClassifier` and `TemplateRegressor`
fit one template as it stands. `load` opens a saved model, and `inspect` describes a table before any training.
`FeatureEvolver` gives evolved features to any scikit-learn pipeline.
`Database` holds related tables to learn from.
`compare` scores two models on the same rows.
Bad input raises a ValueError that names the cause.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from automl.version import __version__ as __version__

if TYPE_CHECKING:
    from automl.estimators import AutoMLClassifier, AutoMLRegressor, TemplateClassifier, TemplateRegressor, load
    from automl.estimators.comparing import compare
    from automl.estimators.evolver import FeatureEvolver
    from automl.knowledge.inspection import inspect
    from automl.notes import AutoMLWarning, DriftWarning, SearchFaultWarning
    from automl.related.database import Database

__all__ = [
    "AutoMLClassifier",
    "AutoMLRegressor",
    "AutoMLWarning",
    "Database",
    "DriftWarning",
    "FeatureEvolver",
    "SearchFaultWarning",
    "TemplateClassifier",
    "TemplateRegressor",
    "compare",
    "inspect",
    "load",
]
_MODULES = {
    "compare": "estimators.comparing",
    "inspect": "knowledge.inspection",
    "Database": "related.database",
    "AutoMLWarning": "notes",
    "DriftWarning": "notes",
    "SearchFaultWarning": "notes",
    "FeatureEvolver": "estimators.evolver",
}


def __getattr__(name: str) -> Any:
    # On demand, so that `automl --help` and the workers need not wait for what they do not use.
    if name not in __all__:
        raise AttributeError(f"module 'automl' has no attribute {name!r}")
    return getattr(import_module(f"automl.{_MODULES.get(name, 'estimators')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
