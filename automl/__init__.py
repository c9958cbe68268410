"""AutoML for tables: the best model that your CPUs can find within a time limit, in one file."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from automl.estimators import AutoMLClassifier, AutoMLRegressor, TemplateClassifier, TemplateRegressor, load
    from automl.knowledge.inspection import inspect

__all__ = ["AutoMLClassifier", "AutoMLRegressor", "TemplateClassifier", "TemplateRegressor", "inspect", "load"]


def __getattr__(name: str) -> Any:
    # On demand, so that `automl --help` and the workers need not wait for what they do not use.
    if name not in __all__:
        raise AttributeError(f"module 'automl' has no attribute {name!r}")
    return getattr(
        import_module("automl.knowledge.inspection" if name == "inspect" else "automl.estimators"), name
    )


def __dir__() -> list[str]:
    return __all__
