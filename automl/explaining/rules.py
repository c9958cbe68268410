"""Writes a single decision tree as if/else rules, in the units of the user's columns."""

from collections.abc import Iterator

import numpy as np

from automl.explaining.terms import name_of, quoted
from automl.model.model import Model
from game.errors import InputError
from game.fitted.encoder import Encoder
from game.fitted.forest import Forest

_MOST_LEAVES = 256


def rules_of(model: Model, encoder: Encoder, tree: Forest) -> str:
    if len(tree.leaves) > _MOST_LEAVES:
        found = f"{len(tree.leaves):,} leaves, and rules are written for {_MOST_LEAVES} at most"
        raise InputError(f"The tree has {found}; lower its depth.")

    def lines(link: int, indent: str) -> Iterator[str]:
        if link < 0:
            yield indent + _verdict(model, tree, tree.leaves[~link])
            return
        test, is_left = _test(model, encoder, int(tree.columns[link]), float(tree.thresholds[link]))
        left, right = tree.links[link]
        branches = (left, right) if is_left else (right, left)
        for opening, way in zip((f"if {test}:", "else:"), branches, strict=True):
            yield indent + opening
            yield from lines(way, indent + "    ")

    return "\n".join(lines(tree.roots[0], ""))


def _verdict(model: Model, tree: Forest, leaf: np.ndarray) -> str:
    name = name_of(model.target.name)
    if model.target.labels is None:
        times = f"*{name_of(model.schema.exposure)}" if model.schema.exposure else ""
        return f"{name} = {tree.centre + tree.spread * leaf[0]:.6g}{times}"
    code = model.weighed(leaf).argmax()
    return f"{name} = {quoted(model.target.labels[code])}  # probability {leaf[code] / leaf.sum():.2f}"


def _test(model: Model, encoder: Encoder, feature: int, threshold: float) -> tuple[str, bool]:
    """Return a split's condition on the user's columns as text, and whether rows that meet it go left.

    `feature` indexes the encoder's output, which must be in the `robust` style with no piecewise-linear ramps.
    """
    names = [name_of(column.name) for column in model.schema.columns if not column.is_exposure]
    if feature < len(encoder.numbers):
        column = encoder.numbers[feature]
        scaled = threshold / np.sqrt(max(1 - (threshold / 3) ** 2, 1e-12))  # Undo the squashing of the tails.
        test = f"{names[column]} <= {encoder.centre[feature] + encoder.scale[feature] * scaled:.7g}"
        if column in encoder.flagged and scaled >= 0:
            test = f"missing({names[column]}) or {test}"
        return test, True
    feature -= len(encoder.numbers)
    if feature < len(encoder.flagged):
        return f"missing({names[encoder.flagged[feature]]})", False
    flag = feature - len(encoder.flagged) - encoder.one_hot_width
    if flag >= 0:
        column, side, limit = encoder.sentinel_tests[flag]
        return f"{names[column]} {'>' if side > 0 else '<'} {limit!r}", False
    column, code = (each[feature - len(encoder.flagged)] for each in encoder.one_hot_codes)
    levels = next(each.labels for each in model.schema.columns if name_of(each.name) == names[column])
    if 0 <= code < len(levels):
        return f"{names[column]} == {quoted(levels[code])}", False
    return f"{'missing' if code < 0 else 'rare'}({names[column]})", False
