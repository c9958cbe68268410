"""The registry of nodes (learners, ensembles and feature steps) that templates can name."""

import importlib
import pkgutil
import re
from functools import cache

from game.errors import InputError, advice
from game.node import Node
from game.template import WORD

_PACKAGES = ("game.learners", "game.curves", "game.ensembles", "game.features")
_added: dict[str, Node] = {}
_provided: dict[str, Node] = {}


@cache
def _built_in() -> dict[str, Node]:
    modules = [
        importlib.import_module(found.name)
        for package in _PACKAGES
        for found in pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}.")
    ]
    nodes = [value for module in modules for value in vars(module).values() if isinstance(value, Node)]
    return {name: node for node in nodes for name in node.names}


def provide(node: Node) -> None:
    """Register a built-in node that is defined in a higher package, which `game` is not allowed to import."""
    _built_in().update(dict.fromkeys(node.names, node))
    _provided[node.name] = node


def provided_nodes() -> list[Node]:
    """Return the built-in nodes that higher packages have registered, for passing to worker processes."""
    return list(_provided.values())


def register(node: Node) -> Node:
    """Make a node known to the parser, and to every search in this process.

    Parameters
    ----------
    node : Node
        The node. It replaces one that was registered under the same name. `Node` has a whole example.

    Returns
    -------
    Node
        The same node.

    Raises
    ------
    ValueError
        If one of its names is not one word, or is a built-in node's.

    Examples
    --------
    >>> from game import Node, parse, register
    >>> def fit(template, data, context):
    ...     half = data.take(data.subsample(len(data) // 2, context.rng))
    ...     return context.fit_child(template.children[0], half)
    >>> node = register(Node("Half", "Learns from half of the rows.", fit, kind="feature"))
    >>> print(parse("Half{GLM}"))
    Half{GLM}
    """
    for name in node.names:
        if name in _built_in() or not re.fullmatch(WORD, name):
            raise InputError(f"A node cannot be called {name!r}; use one word that no built-in node has.")
    _added.update(dict.fromkeys(node.names, node))
    return node


def known_names() -> dict[str, Node]:
    return _built_in() | _added


def all_nodes() -> list[Node]:
    return list({node.name: node for node in known_names().values()}.values())


def added_nodes() -> list[Node]:
    """Return the nodes that users have registered, so that worker processes can register them too."""
    return [node for name, node in _added.items() if name == node.name]


def unexportable_nodes(export: str) -> list[str]:
    """Return the names of the nodes whose models cannot be written as `onnx`, or as `sql`."""
    return [
        node.name
        for node in all_nodes()
        if not node.exportable or node.name in _added or (export == "sql" and node.finds_neighbours)
    ]


def node_named(name: str) -> Node:
    node = _built_in().get(name) or _added.get(name)
    if node is None:
        raise InputError(f"There is no node {name!r}; {advice(name, known_names())}")
    return node
