"""The mutations that change the shape of a part of a formula, and bring in no new column."""

from functools import partial

import numpy as np

from evolution.formulas.algebra import affine, applied, power, product, times, total
from evolution.formulas.editing import NO_WEIGHTS, Change, Edit, Editor, Site
from evolution.formulas.nodes import Node, number, weight
from evolution.formulas.shapes import hinges

_ADDED_BY_EXPONENT = {-2.0: 4, -1.0: 2, -0.5: 3, 0.5: 1, 2.0: 2}
"""The powers that are tried, and what each adds to the size."""


def links(editor: Editor, site: Site, rng: np.random.Generator) -> list[Edit]:
    """Return edits that pass a site through a function, as a link function would.

    Each function touches the identity at the site's mean, so the present weights stay nearly right.
    """
    values = editor.values(site)
    mean, spread = float(values.mean()), float(values.std())
    if not (mean and spread):
        return []
    clips = hinges(values, 3, editor.sample.least_support, rng)
    changes: list[tuple[Change, np.ndarray, int]] = [(each.of, each.values(values), 2) for each in clips]
    relative = values / mean - 1
    changes.append((partial(_exponential, mean), mean * np.exp(relative), 1))
    for exponent, added in _ADDED_BY_EXPONENT.items():
        changes.append((partial(_powered, mean, exponent), mean * (1 + relative / exponent) ** exponent, added))
    for width in (spread, 2 * spread):
        changes.append((partial(_saturated, mean, width), mean + width * np.tanh((values - mean) / width), 5))
    return [editor.edit(site, change, new, NO_WEIGHTS, added, bends=1) for change, new, added in changes]


def new_weights(editor: Editor, site: Site) -> list[Edit]:
    """Return edits that give a site an intercept, a weight or a free exponent, by one Gauss-Newton step."""
    values, sensitivity, basis = editor.values(site), editor.sensitivity(site), editor.basis(site, NO_WEIGHTS)
    directions = [(_shifted, 1.0, 0.0), (_scaled, values, 0.0)]
    if values.min() >= 0:
        directions.append((_raised, values * np.log(values + 1e-300), 1.5))
    edits = []
    for change, direction, bends in directions:
        whole = sensitivity * direction
        free = whole - (basis @ whole) @ basis
        energy, pull = float(free @ free), float(free @ editor.residuals(site))
        if energy > 1e-8 * (whole @ whole):
            deviance = max(editor.tape.deviance - pull**2 / energy, 1e-3 * editor.tape.deviance)
            size, price = editor.fit.size + 2, editor.price + editor.sample.price(0, bends)
            edits.append(Edit(site, partial(change, pull / energy), NO_WEIGHTS, deviance, size, price))
    return edits


def _shifted(step: float, node: Node) -> Node:
    return total([node, weight(step)])


def _scaled(step: float, node: Node) -> Node:
    return times(node, 1 + step)


def _raised(step: float, node: Node) -> Node:
    return power(node, weight(1 + float(np.clip(step, -0.7, 1))))


def _exponential(mean: float, node: Node) -> Node:
    return product([number(np.sign(mean)), applied("exp", [affine(node, 1 / mean, np.log(abs(mean)) - 1)])])


def _powered(mean: float, exponent: float, node: Node) -> Node:
    root = np.abs(mean) ** (1 / exponent)
    base = affine(node, root / (exponent * mean), root * (1 - 1 / exponent))
    return product([number(np.sign(mean)), power(base, number(exponent))])


def _saturated(mean: float, width: float, node: Node) -> Node:
    return affine(applied("tanh", [affine(node, 1 / width, -mean / width)]), width, mean)
