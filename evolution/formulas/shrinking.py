"""The mutations that make a formula shorter. A formula has few of them, so all are scored."""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from evolution.formulas.algebra import affine, coefficient, power, product, times, total
from evolution.formulas.editing import NO_WEIGHTS, Edit, Editor, Site, becoming
from evolution.formulas.nodes import FILL, POWER, PRODUCT, SUM, TESTS, WEIGHT, Node, number, weight

_MOST_SHARED = 4
_NEAR = 2.0
"""Two weights that are within this factor of each other may be worth writing as one."""


def removals(editor: Editor) -> list[Edit]:
    """Return the edits that each remove one term of a raw score."""
    sums = [root for root in editor.roots if editor.nodes[root].op == SUM]
    return [
        _replacing(editor, Site(slot), number(0), 1) for root in sums for slot in editor.tape.operands[root]
    ]


def simplifications(editor: Editor) -> list[Edit]:
    """Return the edits that remove a term, factor, function or weight, or that write two of them as one."""
    edits: list[Edit] = []
    for slot in editor.slots:
        node, parent, site = editor.nodes[slot], editor.parent(slot), Site(slot)
        if parent.op == SUM or (node.op == WEIGHT and slot in editor.roots and editor.sample.is_softmax):
            edits.append(_replacing(editor, site, number(0), 1))
        elif node.op == WEIGHT and parent.op == PRODUCT:
            edits.append(_replacing(editor, site, number(math.copysign(1, node.value)), 2))
        elif node.columns and parent.op == PRODUCT and len(parent.factors) > 1:
            edits += _without_factor(editor, site)
        if node.op == SUM:
            edits += _shared_weights(editor, slot)
            edits += _shared_factors(editor, slot)
        elif node.children and node.op not in (PRODUCT, FILL, *TESTS):
            edits += _without_function(editor, site)
    return edits


def _replacing(
    editor: Editor, site: Site, new: Node, saved: int = 0, lost: frozenset[int] | None = None
) -> Edit:
    """Return the edit that puts `new` at a site, which saves `saved` parts beyond the difference in size."""
    old = editor.node(site)
    added = new.size - old.size - saved - (new.is_constant and not new.value)
    lost = editor.weights_in(site) if lost is None else lost
    edit = editor.edit(site, becoming(new), editor.sample.values(new), lost, added, new.bends - old.bends)
    return edit._replace(price=edit.price + editor.sample.price(new.columns - old.columns, 0))


def _without_factor(editor: Editor, site: Site) -> Iterator[Edit]:
    """Yield the edit that replaces a factor by its typical value."""
    emphasis = np.square(editor.sensitivity(site))
    typical = emphasis @ editor.values(site) / emphasis.sum()
    yield _replacing(editor, site, weight(typical), 2 * editor.parent(site.slot).is_weighted)


def _without_function(editor: Editor, site: Site) -> Iterator[Edit]:
    """Yield edits that replace a function by the nearest line through its argument, or simplify an exponent."""
    node, values = editor.node(site), editor.values(site)
    emphasis = np.square(editor.sensitivity(site))
    emphasis /= emphasis.sum()
    in_product = editor.parent(site.slot).is_weighted
    for slot in editor.tape.operands[site.slot]:
        inner, argument = editor.nodes[slot], editor.tape.values[slot]
        if inner.columns:
            centred = argument - emphasis @ argument
            slope = (emphasis * centred) @ values / ((emphasis * centred) @ centred)
            yield _replacing(
                editor, site, affine(inner, slope, emphasis @ (values - slope * argument)), 4 * in_product
            )
            if node.op != POWER:
                yield _replacing(editor, site, inner)
    if node.op == POWER and node.children[1].op == WEIGHT:
        base, exponent = node.children
        for simple in {round(exponent.value), round(2 * exponent.value) / 2} - {0}:
            new = power(base, number(simple))
            if in_product:
                own = editor.sample.values(new)
                new = times(new, (emphasis * own) @ values / ((emphasis * own) @ own))
            yield _replacing(editor, site, new, 2 * in_product)


def _shared_weights(editor: Editor, slot: int) -> Iterator[Edit]:
    """Yield edits that turn `2.1 * a - 1.9 * b` into `2 * (a - b)`, for the pairs with the nearest weights."""
    nodes = editor.nodes
    sizes = {
        each: abs(coefficient(nodes[each])) for each in editor.tape.operands[slot] if nodes[each].is_weighted
    }
    ratios = [
        (max(sizes[a] / sizes[b], sizes[b] / sizes[a]), a, b)
        for a, b in combinations(sizes, 2)
        if sizes[a] and sizes[b]
    ]
    for ratio, *pair in sorted(ratios)[:_MOST_SHARED]:
        if ratio > _NEAR:
            return
        terms = [
            product([number(math.copysign(1, coefficient(nodes[each]))), *nodes[each].factors]) for each in pair
        ]
        both = total(terms)
        site = Site(slot, tuple(pair))
        sensitivity = editor.sensitivity(site)
        direction = sensitivity * editor.sample.values(both)
        centred = direction - sensitivity * ((direction @ sensitivity) / (sensitivity @ sensitivity))
        yield _replacing(
            editor, site, times(both, centred @ (sensitivity * editor.values(site)) / (centred @ direction))
        )


def _shared_factors(editor: Editor, slot: int) -> Iterator[Edit]:
    """Yield edits that turn `a * x + b * x * y` into `x * (a + b * y)`, which changes no value."""
    holders: dict[str, list[int]] = {}
    for term in editor.tape.operands[slot]:
        for factor in editor.nodes[term].factors:
            if not factor.weights:
                holders.setdefault(_base_key(factor), []).append(term)
    for terms in dict.fromkeys(tuple(dict.fromkeys(each)) for each in holders.values()):
        if len(terms) < 2:
            continue
        nodes = [editor.nodes[each] for each in terms]
        keys = set.intersection(
            *({_base_key(each) for each in node.factors if not each.weights} for node in nodes)
        )
        lowest = [
            min((each for node in nodes for each in node.factors if _base_key(each) == key), key=_degree)
            for key in sorted(keys)
        ]
        new = product([*lowest, total([_divided(node, lowest) for node in nodes])])
        yield _replacing(editor, Site(slot, terms), new, lost=NO_WEIGHTS)


def _base_key(factor: Node) -> str:
    base, exponent = factor.base_and_exponent
    return f"{base.key} {exponent > 0}"


def _degree(factor: Node) -> float:
    return abs(factor.base_and_exponent[1])


def _divided(term: Node, divisors: list[Node]) -> Node:
    """Return a term without these factors, or with so much less of their exponents."""
    taken = {_base_key(each): each.base_and_exponent[1] for each in divisors}
    left = []
    for factor in term.children if term.op == PRODUCT else (term,):
        base, exponent = factor.base_and_exponent
        left.append(power(base, number(exponent - taken.get(_base_key(factor), 0))))
    return product(left)
