"""Templates, the nodes that they are made of, and how they are fitted.

The names below are what it takes to write templates and to add a node; the rest is internal.
"""

from game.context import FitContext
from game.dataset import Dataset
from game.fitted.base import form
from game.node import Node
from game.parameters import Choice, Integer, Real
from game.registry import register
from game.template import Template
from game.templates.reading import parse
from game.wrapping import register_estimator

__all__ = [
    "Choice",
    "Dataset",
    "FitContext",
    "Integer",
    "Node",
    "Real",
    "Template",
    "form",
    "parse",
    "register",
    "register_estimator",
]
