"""Wraps any scikit-learn estimator as a learner that templates can use."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import cloudpickle
import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.errors import InputError
from game.fitted.base import Fitted
from game.fitted.composite import Piped
from game.fitted.pickled import Pickled
from game.node import Node
from game.parameters import Parameter
from game.registry import register
from game.tasks import CLASSIFICATION, REGRESSION
from game.template import Template


def register_estimator(name: str, estimator: Any, parameters: Sequence[Parameter] = ()) -> Node:
    """Make a scikit-learn classifier or regressor a leaf, which templates and searches in this process can use.

    It gets scaled numbers and one-hot categories. A model that holds it is saved with pickle, and so loads only
    with ``trust=True``.

    Parameters
    ----------
    name : str
        One word, by which templates call it.
    estimator : estimator
        The classifier or regressor, which is cloned for each fit.
    parameters : sequence of Real, Integer or Choice, default=()
        Those of its own parameters that templates may set, and a search may vary.

    Returns
    -------
    Node
        The registered node.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Lasso
    >>> from automl import TemplateRegressor
    >>> from game import Real, register_estimator
    >>> node = register_estimator("MyLasso", Lasso(), [Real("alpha", 1.0, 0.01, 10, log=True)])
    >>> TemplateRegressor("MyLasso(alpha=0.5)").fit(*load_diabetes(return_X_y=True)).best_template_
    'MyLasso(alpha=0.5)'
    """
    from sklearn.base import clone, is_classifier, is_regressor

    if not (is_classifier(estimator) or is_regressor(estimator)):
        raise InputError(f"{name} is neither a classifier nor a regressor; give a scikit-learn estimator.")
    task = CLASSIFICATION if is_classifier(estimator) else REGRESSION
    summary = f"A wrapped {type(estimator).__name__}."
    fit = partial(_fit, clone(estimator))
    return register(Node(name, summary, fit, tasks=(task,), parameters=tuple(parameters)))


def _fit(prototype: Any, template: Template, data: Dataset, context: FitContext) -> Fitted:
    from sklearn.base import clone
    from sklearn.utils.validation import has_fit_parameter

    estimator = clone(prototype)
    for key, value in estimator.get_params().items():
        if key.endswith("random_state") and value is None:
            estimator.set_params(**{key: context.seed})
        elif key.endswith("n_jobs") and value is not None:
            estimator.set_params(**{key: context.threads})
    estimator.set_params(**dict(template.parameters))
    encoder, matrix = data.encoded()
    if data.weights is None:
        estimator.fit(matrix.copy(), data.target)
    elif has_fit_parameter(estimator, "sample_weight"):
        estimator.fit(matrix.copy(), data.target, sample_weight=data.row_weights)
    else:
        drawn = context.rng.choice(len(data), len(data), p=data.row_weights / data.row_weights.sum())
        estimator.fit(matrix[drawn], data.target[drawn])
    return Piped(encoder, Pickled(np.frombuffer(cloudpickle.dumps(estimator), np.uint8), data.classes))
