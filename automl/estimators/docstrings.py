"""Composing an estimator's docstring from those of its base classes, so that each entry is written once."""

import re
from inspect import cleandoc, signature
from typing import TypeVar

from automl.estimators.base import Estimator

E = TypeVar("E", bound=type[Estimator])


def with_inherited_entries(cls: E) -> E:
    """Decorate an estimator class so that its docstring also lists its bases' Parameters and Attributes.

    An entry in the class's own docstring overrides an inherited entry of the same name.
    """
    if cls.__doc__:  # Python's -OO drops docstrings.
        summary, *_, examples = re.split(r"^\w+\n-+\n", cleandoc(cls.__doc__), flags=re.M)
        parameters = "".join(map(_entries(cls, "Parameters").__getitem__, signature(cls).parameters))
        attributes = "".join(_entries(cls, "Attributes").values())
        sections = {"Parameters": parameters, "Attributes": attributes, "Examples": examples}
        cls.__doc__ = summary + "\n".join(
            f"{title}\n{'-' * len(title)}\n{sections[title]}" for title in sections
        )
    return cls


def _entries(cls: type, title: str) -> dict[str, str]:
    """Return the entries of the numpydoc section `title` in the class and its bases, keyed by name.

    A subclass's entry overrides a base class's.
    """
    entries: dict[str, str] = {}
    for base in (each for each in cls.__mro__ if issubclass(each, Estimator)):
        for section in re.findall(rf"^{title}\n-+\n((?:.+\n)+)", cleandoc(base.__doc__ or "") + "\n", re.M):
            for entry, name in re.findall(r"^((\w+) : .+\n(?: .+\n)+)", section, re.M):
                entries.setdefault(name, entry)
    return entries
