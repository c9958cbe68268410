"""The template: an immutable tree with learners as leaves."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from game.drawing import drawn

Value = bool | int | float | str
WILDCARD = "?"
PER_CLASS = "<outputs>"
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
    """A node's name, its parameters, and its children.

    With a `count`, the node has that many members, drawn from `children`. The name, the count and any
    parameter's value may be the wildcard "?". `str(template)` gives the text that `parse` reads.
    """

    name: str
    parameters: tuple[tuple[str, Value], ...] = ()
    children: tuple["Template", ...] = ()
    count: int | str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "parameters", tuple(sorted(self.parameters, key=lambda pair: pair[0])))

    def __str__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return drawn(self)

    def __getitem__(self, parameter: str) -> Any:
        return dict(self.parameters)[parameter]

    def get(self, parameter: str, default: Any) -> Any:
        return dict(self.parameters).get(parameter, default)

    @cached_property
    def _text(self) -> str:
        if not self.children:
            return self.head
        count = "" if self.count is None else f"{self.count}x "
        return f"{self.head}{{{count}{', '.join(map(str, self.children))}}}"

    @property
    def settings(self) -> str:
        """The text of this node's parameters."""
        return ", ".join(f"{name}={value_text(value)}" for name, value in self.parameters)

    @property
    def head(self) -> str:
        """The text of this node without its children."""
        return f"{self.name}({self.settings})" if self.parameters else self.name

    @property
    def members(self) -> tuple["Template", ...]:
        """A concrete template's members, with a count written out."""
        return self.children * self.count if isinstance(self.count, int) else self.children

    @property
    def depth(self) -> int:
        return 1 + max((child.depth for child in self.children), default=0)

    @property
    def has_wildcards(self) -> bool:
        return any(WILDCARD in (t.name, t.count, *dict(t.parameters).values()) for t in self.walk())

    def walk(self) -> Iterator["Template"]:
        """This node, then its descendants, in the order of the text."""
        yield self
        for child in self.children:
            yield from child.walk()

    def with_parameters(self, **values: Value) -> "Template":
        return replace(self, parameters=tuple((dict(self.parameters) | values).items()))

    def with_subtree(self, position: int, subtree: "Template") -> "Template":
        """A copy in which the subtree at `position` of `walk()` is replaced."""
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
