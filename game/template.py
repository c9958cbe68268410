"""A template describes a model: an immutable tree of ensembles and feature steps, with learners as leaves."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from game.drawing import drawn
from game.expressions.expression import Expression

Value = bool | int | float | str
WILDCARD = "?"
PER_CLASS = "<outputs>"
FEATURES = "Features"
FORMULA = "Formula"
RESEED = "Reseed"
WORD = r"[A-Za-z_][A-Za-z0-9_]*"


def value_text(value: Value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        bare = value == WILDCARD or (re.fullmatch(WORD, value) and value.lower() not in ("true", "false"))
        return value if bare else json.dumps(value)
    return repr(value).removesuffix(".0")


@dataclass(frozen=True)
class Template:
    """An immutable tree of nodes, with learners as leaves.

    `parse` makes one from text, and ``str(template)`` gives that text. ``template["k"]`` is a parameter's
    value. The name, the count and any parameter's value may be the wildcard "?", which a search fills in.

    Parameters
    ----------
    name : str
        The name of the root node.
    parameters : tuple of (str, value), default=()
        The root's parameters, which are kept in the order of their names.
    children : tuple of Template, default=()
        The subtrees.
    count : int or "?", optional
        With a count, the node has that many members, drawn from `children`.
    features : tuple of Expression, default=()
        What a `Features` node adds, each once, the shortest first.
    formula : tuple of Expression, default=()
        What a `Formula` node computes: one expression, or one for each of three or more classes.

    Examples
    --------
    >>> from game import Template
    >>> print(Template("Bagging", children=(Template("KNN", (("k", 3),)),), count=5))
    Bagging{5x KNN(k=3)}
    """

    name: str
    parameters: tuple[tuple[str, Value], ...] = ()
    children: tuple["Template", ...] = ()
    count: int | str | None = None
    features: tuple[Expression, ...] = ()
    formula: tuple[Expression, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "parameters", tuple(sorted(self.parameters, key=lambda pair: pair[0])))
        object.__setattr__(self, "features", tuple(sorted(set(self.features))))

    def __str__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return drawn(self)

    def __getitem__(self, parameter: str) -> Any:
        return dict(self.parameters)[parameter]

    def get(self, parameter: str, default: Any) -> Any:
        """Return the value of one of the root's parameters.

        Parameters
        ----------
        parameter : str
            The parameter's name.
        default : object
            What to return if the template does not set it.

        Returns
        -------
        object
            The value, or `default`.
        """
        return dict(self.parameters).get(parameter, default)

    @cached_property
    def _text(self) -> str:
        if not self.children:
            return self.head
        count = "" if self.count is None else f"{self.count}x "
        return f"{self.head}{{{count}{', '.join(map(str, self.children))}}}"

    @property
    def settings(self) -> str:
        """The text of the root's parameters, features or formula."""
        parameters = (f"{name}={value_text(value)}" for name, value in self.parameters)
        return ", ".join([*map(str, self.features), *map(str, self.formula), *parameters])

    @property
    def head(self) -> str:
        """The text of the root without its children."""
        return f"{self.name}({self.settings})" if self.settings else self.name

    @property
    def members(self) -> tuple["Template", ...]:
        """The root's children, repeated by its count: `Bagging{2x GLM}` has the members `GLM` and `GLM`."""
        return self.children * self.count if isinstance(self.count, int) else self.children

    @property
    def depth(self) -> int:
        """The number of nodes on the longest path from the root to a leaf."""
        return 1 + max((child.depth for child in self.children), default=0)

    @property
    def has_wildcards(self) -> bool:
        """Whether any name, count or parameter in the tree is "?"."""
        return any(WILDCARD in (t.name, t.count, *dict(t.parameters).values()) for t in self.walk())

    def walk(self) -> Iterator["Template"]:
        """Go through the tree in the order of its text.

        Yields
        ------
        Template
            This template, and then each of its subtrees.
        """
        yield self
        for child in self.children:
            yield from child.walk()

    def with_parameters(self, **values: Value) -> "Template":
        """Return a copy in which some of the root's parameters are set.

        Parameters
        ----------
        **values : bool, int, float or str
            The new values by name. They are not checked against the node.

        Returns
        -------
        Template
            The copy.
        """
        return replace(self, parameters=tuple((dict(self.parameters) | values).items()))

    def with_subtree(self, position: int, subtree: "Template") -> "Template":
        """Return a copy in which one subtree is replaced.

        Parameters
        ----------
        position : int
            The subtree's position in `walk`, where 0 is the root.
        subtree : Template
            What takes its place.

        Returns
        -------
        Template
            The copy.
        """
        if position == 0:
            return subtree
        first = 1
        for slot, child in enumerate(self.children):
            size = sum(1 for _ in child.walk())
            if position < first + size:
                changed = child.with_subtree(position - first, subtree)
                return replace(self, children=(*self.children[:slot], changed, *self.children[slot + 1 :]))
            first += size
        raise IndexError(position)
