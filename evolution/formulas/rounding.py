"""Rounds a formula's weights as far as the loss allows."""

import numpy as np

from evolution.formulas.nodes import Node
from evolution.formulas.soundness import is_allowed
from evolution.formulas.tape import Quadratic, Tape, inverted

_ALLOWED = 0.2
"""Rounding one weight may cost this share of what a needless weight gains: a move of half a standard error."""
_ALLOWED_SHARE = 5e-5
"""On a large table, it may cost this share of the deviance if that is more."""
_ALLOWED_IF_SIMPLE = 6.0
"""A weight within 1% of a number of two digits, such as 1.5, is probably that number, and may move further."""
_MOST_DIGITS = 11


def rounded(tape: Tape) -> Node:
    """Return a fitted tape's formula with short weights.

    The least certain weight is rounded first. Each time, the weights that are left move to make up for it, as
    in Optimal Brain Surgeon (Hassibi and Stork, 1993).
    """
    if not len(tape.weights):
        return tape.nodes[-1]
    model, sample = Quadratic(tape), tape.sample
    chance = sample.chance_gain(tape.deviance)
    waiting = list(range(len(tape.weights)))
    while waiting:
        lengths = model.lengths[waiting]
        covariance = inverted(model.gram[waiting][:, waiting]) / np.outer(lengths, lengths)
        weights, before = tape.weights, tape.deviance
        turn = int(np.argmax(covariance.diagonal() / (np.square(weights[waiting]) + 1e-300)))
        place, variance = waiting[turn], covariance[turn, turn]
        for digits in range(1, _MOST_DIGITS + 1):
            short = float(f"{weights[place]:.{digits}g}")
            move = short - weights[place]
            is_simple = digits <= 2 and abs(move) < 0.01 * abs(short)
            allowed = max((_ALLOWED_IF_SIMPLE if is_simple else _ALLOWED) * chance, _ALLOWED_SHARE * before)
            if move * move > allowed * variance:
                continue
            moved = weights.copy()
            moved[waiting] += covariance[turn] * (move / variance)
            moved[place] = short
            tape.set_weights(moved)
            is_close = tape.deviance <= before + 1.5 * allowed
            if is_close and is_allowed(tape.nodes_with(moved)[-1], sample.inputs):
                break
        else:
            tape.set_weights(weights)
        del waiting[turn]
    return tape.nodes_with(tape.weights)[-1]
