"""The mutation that multiplies a term by a product of powers of many columns, all found in one step."""

import numpy as np

from evolution.formulas.algebra import power, product
from evolution.formulas.editing import Edit, Editor, Site, becoming
from evolution.formulas.nodes import COLUMN, number, weight
from game.formulas.tape import solved

_MOST_COLUMNS = 10
_STEPS = 8


def power_laws(editor: Editor, site: Site, rng: np.random.Generator) -> list[Edit]:
    """Return edits that multiply a site by powers of positive columns, with whole or half exponents."""
    sample = editor.sample
    positive = [
        each
        for each in sample.inputs.numbers
        if each.op == COLUMN and sample.inputs.ranges[int(each.value)][0] > 0
    ]
    if not positive:
        return []
    columns = [positive[each] for each in rng.permutation(len(positive))[:_MOST_COLUMNS]]
    logs = np.log([sample.values(each) for each in columns])
    lost, old = editor.weights_in(site), editor.node(site)
    basis = editor.basis(site, lost)
    present = editor.sensitivity(site) * editor.values(site)
    wanted = _projected(editor.residuals(site) + present, basis)
    exponents = _exponents(logs - logs.mean(axis=1, keepdims=True), present, wanted, basis)
    edits = []
    for simple in dict.fromkeys([tuple(np.round(exponents)), tuple(np.round(2 * exponents) / 2)]):
        if not any(simple):
            continue
        values = np.exp(np.array(simple) @ logs)
        direction = _projected(present * values, basis)
        scale = (direction @ wanted) / (direction @ direction)
        factors = [power(each, number(exponent)) for each, exponent in zip(columns, simple, strict=True)]
        new = product([weight(scale), old, *factors])
        edit = editor.edit(
            site,
            becoming(new),
            scale * values * editor.values(site),
            lost,
            new.size - old.size,
            new.bends - old.bends,
        )
        edits.append(edit)
    return edits


def _projected(vectors: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return vectors - (vectors @ basis.T) @ basis


def _exponents(logs: np.ndarray, present: np.ndarray, wanted: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return the exponents with which `present` best fits `wanted`, by variable projection."""
    exponents, step, least = np.zeros(len(logs)), np.zeros(len(logs)), np.inf
    for _ in range(_STEPS):
        values = present * np.exp((exponents + step) @ logs)
        direction = _projected(values, basis)
        scale = (direction @ wanted) / (direction @ direction)
        residuals = wanted - scale * direction
        if not residuals @ residuals < least:
            step = step / 3
            continue
        exponents, least = exponents + step, residuals @ residuals
        jacobian = np.vstack([direction, _projected(scale * values * logs, basis)])
        lengths = np.sqrt(np.einsum("ij,ij->i", jacobian, jacobian)) + 1e-150
        jacobian /= lengths[:, None]
        step = (solved(jacobian @ jacobian.T, jacobian @ residuals, 1e-6) / lengths)[1:]
        if not np.abs(step).max() > 0.05:
            break
        step /= max(1.0, np.abs(step).max() / 2)
    return exponents
