"""An estimator's docstring, composed from those of its bases, so that each entry is written once."""

import re
from inspect import cleandoc, signature
from typing import TypeVar

from automl.estimators.base import Estimator

E = TypeVar("E", bound=type[Estimator])


def with_inherited_entries(cls: E) -> E:
    """Give a class's docstring the Parameters and Attributes of its bases, unless it has its own of a name."""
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
    """Return the entries of one numpydoc section by name, those of subclasses first."""
    entries: dict[str, str] = {}
    for base in (each for each in cls.__mro__ if issubclass(each, Estimator)):
        for section in re.findall(rf"^{title}\n-+\n((?:.+\n)+)", cleandoc(base.__doc__ or "") + "\n", re.M):
            for entry, name in re.findall(r"^((\w+) : .+\n(?: .+\n)+)", section, re.M):
                entries.setdefault(name, entry)
    return entries
