"""Making a template concrete, with every member and default written out, and properties of templates."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from game.errors import InputError
from game.node import RULE, Node
from game.parameters import default_of
from game.registry import node_named
from game.shape import Shape
from game.template import PER_CLASS, WILDCARD, Template, value_text

ADAPTER = "ClassifierModel"
MAX_NODES = 20_000
_LONGEST_FEATURES = 50


def concrete(template: Template, shape: Shape, rng: np.random.Generator) -> Template:
    """Return the template in full, as it will be fitted on a table of this shape.

    Members are drawn, default parameters are written out, and in classification each regressor is wrapped in
    `ClassifierModel`.
    """
    if _largest_size(template) > MAX_NODES:
        raise InputError(f"The template expands to more than {MAX_NODES:,} nodes; lower its counts.")
    return _concrete(template, shape, rng)


def _largest_size(template: Template) -> int:
    sizes = [_largest_size(child) for child in template.children]
    return 1 + (template.count * max(sizes) if isinstance(template.count, int) else sum(sizes))


def _concrete(template: Template, shape: Shape, rng: np.random.Generator) -> Template:
    template = adapted(template, shape)
    node = node_named(template.name)
    if shape.is_monotone and not node.keeps_monotone:
        raise InputError(f"{node.name} cannot keep a monotone effect; choose another node, such as GBM.")
    if shape.loss.quantiles and not node.fits_quantiles:
        raise InputError(f"{node.name} cannot predict quantiles; choose another node, such as GBM.")
    given = dict(template.parameters)
    values = {}
    for parameter in node.parameters:
        value = parameter.normal(given.get(parameter.name, default_of(parameter, shape)))
        applies = shape.task in parameter.tasks
        if not parameter.suits(value, shape) or not (applies or value == parameter.default):
            setting = f"{node.name}({parameter.name}={value_text(value)})"
            raise InputError(f"{setting} does not suit this {shape.task} target; choose another value.")
        if applies:
            values[parameter.name] = value
    members = [
        _concrete(member, node.member_shape(shape, slot), rng)
        for slot, member in enumerate(_drawn_members(template, shape, rng))
    ]
    count: int | str | None = None
    if node.kind == "adapter" and len(set(members)) == 1:
        members, count = members[:1], PER_CLASS
    elif node.kind == "ensemble" and len(members) > 1 and len(set(members)) == 1:
        members, count = members[:1], len(members)
    return replace(
        template, name=node.name, parameters=tuple(values.items()), children=tuple(members), count=count
    )


def adapted(template: Template, shape: Shape) -> Template:
    """Return the template, wrapped in `ClassifierModel` if it is a regressor and the target has classes."""
    node = node_named(template.name)
    if not can_learn(node, shape):
        raise InputError(
            f"{node.name} predicts classes, but it is given numbers to predict; choose another node."
        )
    return template if shape.task in node.tasks else Template(ADAPTER, children=(template,), count=PER_CLASS)


def can_learn(node: Node, shape: Shape) -> bool:
    """Return whether the node can learn this target, by itself or as one regressor for each class."""
    return shape.as_given_to(node.tasks).task in node.tasks


def member_count(template: Template) -> int:
    predefined = dict(template.parameters).get(RULE.name) == "predefined"
    return template.count if isinstance(template.count, int) and not predefined else len(template.children)


def _drawn_members(template: Template, shape: Shape, rng: np.random.Generator) -> tuple[Template, ...]:
    rule, listed = template.get(RULE.name, RULE.default), template.children
    if template.count is None or rule == "predefined":
        return listed
    count = shape.scores if template.name == ADAPTER else int(template.count)
    if rule == "random":
        return tuple(listed[index] for index in rng.integers(len(listed), size=count))
    return (listed[0 if rule == "uniform" else rng.integers(len(listed))],) * count


def brief(template: Template) -> Template:
    """Return the same template with its defaults left out, for people to read."""
    known = {RULE.name: RULE} if template.name == WILDCARD else node_named(template.name).writable
    changed = tuple((name, value) for name, value in template.parameters if value != known[name].default)
    return replace(template, parameters=changed, children=tuple(map(brief, template.children)))


def without_defaults(template: Template, shape: Shape) -> Template:
    """Return a concrete template without the parameters that are at their defaults for this table.

    The result can be fitted to another target, which may have other defaults.
    """
    node = node_named(template.name)
    given = [(name, own) for name, own in template.parameters if own != default_of(node.writable[name], shape)]
    children = [
        without_defaults(child, node.member_shape(shape, slot)) for slot, child in enumerate(template.children)
    ]
    return replace(template, parameters=tuple(given), children=tuple(children))


def abridged(template: Template) -> Template:
    """Return the template as `brief` does, but with only the number of its features if they are long."""
    shown = replace(brief(template), children=())
    if len(shown.settings) > _LONGEST_FEATURES and shown.features:
        count = len(shown.features)
        shown = Template(f"{shown.name}({count} {'expression' if count == 1 else 'expressions'})")
    return replace(shown, children=tuple(map(abridged, template.children)))


def walk_shapes(template: Template, shape: Shape) -> Iterator[tuple[Template, Shape]]:
    """Yield the subtrees in the order of `walk()`, with what each is given to learn."""
    yield template, shape
    for slot, child in enumerate(template.children):
        yield from walk_shapes(child, node_named(template.name).member_shape(shape, slot))


def modelled_cost(template: Template, shape: Shape) -> float:
    """Return the rough seconds of one fit on one core, from the nodes' cost formulas and not from timing."""
    node = node_named(template.name)
    costs = [
        modelled_cost(child, node.member_shape(shape, slot)) for slot, child in enumerate(template.children)
    ]
    return node.cost(template, shape, costs * template.count if isinstance(template.count, int) else costs)


def is_simple(template: Template) -> bool:
    """Return whether the template overfits so little that its training predictions need no cross-fitting."""
    nodes = ((node_named(part.name), part) for part in template.walk())
    return all(node.simple if not part.children else not node.flexible for node, part in nodes)


def takes_offset(template: Template) -> bool:
    node = node_named(template.name)
    return takes_offset(template.children[0]) if node.kind == "feature" else node.takes_offset
