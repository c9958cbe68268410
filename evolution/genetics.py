"""DEAP's tree crossover, tree mutation and NSGA-II selection, wrapped to work on templates and expressions.

No other module uses DEAP.
"""

import operator
import random
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
from deap import base, gp, tools

from game.expressions.algebra import applied
from game.expressions.expression import Expression
from game.expressions.primitives import Type, types_of
from game.registry import node_named
from game.shape import Shape
from game.template import Template

# A subtree's type is its number of classes, so a regressor never trades places with a classifier.
_ROOT_TYPE = -1
# DEAP draws from a set of types, and the order of a set of strings differs between processes.
_TYPES: tuple[Type, ...] = get_args(Type)
_NUMBER = _TYPES.index("number")
_global_random = threading.Lock()
IsWhole = Callable[[Expression], bool]
"""A function that tells whether a subexpression is treated as a leaf, so that no operator changes
its inside."""


class _Gene(gp.Primitive):
    """One node of a template, without its children, as an element of a DEAP tree.

    Genes are never changed in place, since DEAP's trees share them.
    """

    def __init__(self, head: Template, args: list[int], ret: int) -> None:
        super().__init__(head.name, args, ret)
        self.head = head


class _Codon(gp.Primitive):
    """One node of an expression as an element of a DEAP tree, with the type that its position requires."""

    def __init__(self, expression: Expression, args: Sequence[int], ret: int) -> None:
        # DEAP's own constructor builds a format string, which takes most of a mutation's time.
        self.expression, self.name, self.args, self.arity, self.ret = expression, "", args, len(args), ret


class _LossAndCost(base.Fitness):
    weights = (-1.0, -1.0)


@dataclass(eq=False)
class _Entrant:
    position: int
    fitness: _LossAndCost


@contextmanager
def seeded(rng: np.random.Generator) -> Iterator[None]:
    """Seed Python's global generator, which DEAP draws from, and put the caller's state back afterwards."""
    with _global_random:
        state = random.getstate()
        random.seed(int(rng.integers(2**63)))
        try:
            yield
        finally:
            random.setstate(state)


def _genes(template: Template, shape: Shape) -> list[_Gene]:
    shapes = [node_named(template.name).member_shape(shape, slot) for slot in range(len(template.children))]
    genes = [_Gene(replace(template, children=()), [each.classes for each in shapes], shape.classes)]
    for child, child_shape in zip(template.children, shapes, strict=True):
        genes += _genes(child, child_shape)
    return genes


def _root(shape: Shape) -> _Gene:
    """Return a dummy root to put above a template's real root, since DEAP's operators never change a tree's
    root.
    """
    return _Gene(Template("root"), [shape.classes], _ROOT_TYPE)


def _tree(template: Template, shape: Shape) -> gp.PrimitiveTree:
    return gp.PrimitiveTree([_root(shape), *_genes(template, shape)])


def _template(tree: gp.PrimitiveTree) -> Template:
    genes = iter(tree[1:])

    def take() -> Template:
        gene = next(genes)
        return replace(gene.head, children=tuple([take() for _ in range(gene.arity)]))

    return take()


def crossed(mother: Template, father: Template, shape: Shape, rng: np.random.Generator) -> Template:
    """Return the mother, with one subtree replaced by one of the father's of the same type."""
    with seeded(rng):
        return _template(gp.cxOnePoint(_tree(mother, shape), _tree(father, shape))[0])


def shrunk(template: Template, shape: Shape, rng: np.random.Generator) -> Template:
    """Return the template with one inner node replaced by one of its members."""
    with seeded(rng):
        return _template(gp.mutShrink(_tree(template, shape))[0])


def regrown(
    template: Template, shape: Shape, grow: Callable[[Shape], Template], rng: np.random.Generator
) -> Template:
    """Return the template with one subtree replaced by what `grow` makes."""

    def expression(pset: None, type_: int) -> list[_Gene]:
        wanted = shape if type_ in (_ROOT_TYPE, shape.classes) else shape.as_regression
        genes = _genes(grow(wanted), wanted)
        return [_root(shape), *genes] if type_ == _ROOT_TYPE else genes

    with seeded(rng):
        return _template(gp.mutUniform(_tree(template, shape), expression, None)[0])


def _codons(expression: Expression, wanted: int, is_whole: IsWhole) -> list[_Codon]:
    types = [] if is_whole(expression) else list(map(_TYPES.index, types_of(expression)))
    codons = [_Codon(expression, types, wanted)]
    for operand, own in zip(expression.operands, types, strict=False):
        codons += _codons(operand, own, is_whole)
    return codons


def _chromosome(expression: Expression, is_whole: IsWhole) -> gp.PrimitiveTree:
    root = _Codon(expression, [_NUMBER], _ROOT_TYPE)
    return gp.PrimitiveTree([root, *_codons(expression, _NUMBER, is_whole)])


def _expression(tree: gp.PrimitiveTree) -> Expression:
    codons = iter(tree[1:])

    def take() -> Expression:
        codon = next(codons)
        own = codon.expression
        operands = [take() for _ in range(codon.arity)]
        return own if all(map(operator.is_, operands, own.operands)) else applied(own.name, *operands)

    return take()


def crossed_expressions(mother: Expression, father: Expression, is_whole: IsWhole) -> Expression:
    """Return the mother with one subexpression replaced by one of the father's. Call this inside `seeded`."""
    return _expression(gp.cxOnePoint(_chromosome(mother, is_whole), _chromosome(father, is_whole))[0])


def shrunk_expression(expression: Expression, is_whole: IsWhole) -> Expression:
    """Return the expression with one operation replaced by one of its operands. Call this inside `seeded`."""
    return _expression(gp.mutShrink(_chromosome(expression, is_whole))[0])


def regrown_expression(
    expression: Expression, is_whole: IsWhole, grow: Callable[[Type], Expression]
) -> Expression:
    """Return the expression with one subexpression replaced by what `grow` makes. Call this inside `seeded`."""

    def codons(pset: None, type_: int) -> list[_Codon]:
        if type_ == _ROOT_TYPE:
            return _chromosome(grow("number"), is_whole)
        return _codons(grow(_TYPES[type_]), type_, is_whole)

    return _expression(gp.mutUniform(_chromosome(expression, is_whole), codons, None)[0])


def survivors(losses_and_costs: Sequence[tuple[float, float]], count: int) -> list[int]:
    """Return the indices of the `count` candidates that NSGA-II selects when both loss and cost are
    minimised."""
    entrants = [_Entrant(position, _LossAndCost(pair)) for position, pair in enumerate(losses_and_costs)]
    return [entrant.position for entrant in tools.selNSGA2(entrants, count)]
