"""Rounds a formula's weights as far as the loss allows."""

import math

import numpy as np

from game.formulas.tape import Quadratic, Tape, inverted

_ALLOWED = 0.2
"""Rounding one weight may cost this share of what a needless weight gains: a move of half a standard error."""
_ALLOWED_SHARE = 5e-5
"""On a large table, it may cost this share of the deviance if that is more."""
_ALLOWED_IF_SIMPLE = 6.0
"""A weight within 1% of a number of two digits, such as 1.5, is probably that number, and may move further."""
_MODEL_ERROR = 1.5
"""The true cost of a move may be this multiple of what is allowed, since the quadratic model is not exact."""
_MOST_DIGITS = 11


def round_weights(tape: Tape) -> None:
    """Give a fitted tape short weights.

    The least certain weight is rounded first. Each time, the weights that are left move to make up for it, as
    in Optimal Brain Surgeon (Hassibi and Stork, 1993).
    """
    if not (len(tape.weights) and math.isfinite(tape.deviance)):
        return
    model = Quadratic(tape)
    chance_gain = tape.objective.chance_gain(tape.deviance)
    waiting = list(range(len(tape.weights)))
    while waiting:
        lengths = model.lengths[waiting]
        covariance = inverted(model.gram[waiting][:, waiting]) / np.outer(lengths, lengths)
        turn = int(np.argmax(covariance.diagonal() / (np.square(tape.weights[waiting]) + 1e-300)))
        covariances = np.zeros(len(tape.weights))
        covariances[waiting] = covariance[turn]
        _round_one(tape, waiting.pop(turn), covariances, chance_gain)


def _round_one(tape: Tape, place: int, covariances: np.ndarray, chance_gain: float) -> None:
    """Give one weight the fewest digits that are allowed, and move the others by their covariance with it."""
    weights, before, variance = tape.weights, tape.deviance, covariances[place]
    for digits in range(1, _MOST_DIGITS + 1):
        short = float(f"{weights[place]:.{digits}g}")
        move = short - weights[place]
        is_simple = digits <= 2 and abs(move) < 0.01 * abs(short)
        allowed = max((_ALLOWED_IF_SIMPLE if is_simple else _ALLOWED) * chance_gain, _ALLOWED_SHARE * before)
        if move * move > allowed * variance:
            continue
        moved = weights + covariances * (move / variance)
        moved[place] = short
        tape.set_weights(moved)
        if tape.deviance <= before + _MODEL_ERROR * allowed and tape.allows(moved):
            return
    tape.set_weights(weights)
