"""A template with wildcards is a pattern with holes. Each hole is filled once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from game.node import RULE
from game.parameters import Parameter
from game.registry import node_named
from game.shape import Shape
from game.template import WILDCARD, Template, Value
from game.templates.concrete import ADAPTER

Filling = Template | Value


@dataclass(frozen=True)
class Hole:
    """One wildcard (`?`) of a template: what kind of thing fills it, and the node that it belongs to."""

    kind: Literal["subtree", "ensemble", "count", "parameter"]
    owner: Template
    shape: Shape
    """The shape of the table that the node with this wildcard learns from."""
    parameter: str = ""

    @property
    def declared(self) -> Parameter:
        return RULE if self.owner.name == WILDCARD else node_named(self.owner.name).writable[self.parameter]


def holes(template: Template, shape: Shape) -> list[Hole]:
    found = []

    def note(hole: Hole) -> Filling:
        found.append(hole)
        return Template(WILDCARD) if hole.kind in ("subtree", "ensemble") else WILDCARD

    _rewritten(template, shape, note)
    return found


def filled(template: Template, shape: Shape, fillings: Sequence[Filling]) -> Template:
    """Return the template with its holes filled, in order. An ensemble's filling has no children."""
    remaining = iter(fillings)
    return _rewritten(template, shape, lambda hole: next(remaining))


def _rewritten(template: Template, shape: Shape, fill: Callable[[Hole], Filling]) -> Template:
    """Return the template with each wildcard replaced by what `fill` returns for it, in depth-first order."""

    def tree_for(hole: Hole) -> Template:
        tree = fill(hole)
        assert isinstance(tree, Template)
        return tree

    if template.name == WILDCARD and not template.children:
        return tree_for(Hole("subtree", template, shape))
    node = None if template.name == WILDCARD else node_named(template.name)
    if node:
        shape = shape.as_given_to(node.tasks)
    head = template if node else tree_for(Hole("ensemble", template, shape))
    parameters = dict(head.parameters)
    for name, given in template.parameters:
        value = fill(Hole("parameter", template, shape, name)) if given == WILDCARD else given
        assert not isinstance(value, Template)
        parameters[name] = value
    count = fill(Hole("count", template, shape)) if template.count == WILDCARD else template.count
    assert count is None or isinstance(count, int | str)
    children = tuple(
        _rewritten(child, node.member_shape(shape, slot) if node else shape, fill)
        for slot, child in enumerate(template.children)
    )
    return replace(
        template, name=head.name, parameters=tuple(parameters.items()), children=children, count=count
    )


def unwrapped(template: Template) -> Template:
    return template.children[0] if template.name == ADAPTER and len(template.children) == 1 else template


def fillings_of(pattern: Template, template: Template) -> list[Filling]:
    """Return what fills the pattern's holes, in order. Raise ValueError if the template does not fit."""
    if pattern == Template(WILDCARD):
        return [template]
    template = template if pattern.name == ADAPTER else unwrapped(template)
    fixed = [template.get(name, given) == given for name, given in pattern.parameters if given != WILDCARD]
    fixed += [pattern.features == template.features, pattern.formula == template.formula]
    if pattern.name not in (WILDCARD, template.name) or not all(fixed):
        raise ValueError("another node")
    found: list[Filling] = [replace(template, children=())] if pattern.name == WILDCARD else []
    found += [template[name] for name, given in pattern.parameters if given == WILDCARD]
    if pattern.count == WILDCARD:
        found.append(len(template.members))
    for own, other in zip(pattern.children, template.children, strict=True):
        found += fillings_of(own, other)
    return found
