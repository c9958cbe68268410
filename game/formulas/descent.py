"""Fits all weights of a formula at once, by the Levenberg-Marquardt method.

If the formula is linear in its weights, the first step is least squares, or Newton's step under a link.
"""

import math
from collections.abc import Callable, Iterator

from game.formulas.tape import Quadratic, Tape, solved

_FIRST_DAMPING, _DAMPING_FACTOR = 1e-4, 30
_QUICK_ATTEMPTS, _CAREFUL_ATTEMPTS = 4, 9
"""How many ever shorter steps are tried, before a fit ends for lack of one that lowers the deviance."""
_FINAL_TOLERANCE = 0.002
"""A final fit ends within about a twentieth of a standard error of the best weights."""


def descent(tape: Tape, steps: int, tolerance: float, is_careful: bool = False) -> Iterator[Quadratic]:
    """Move a tape's weights downhill, and yield the quadratic model at the start and after each step.

    It ends when a step gains less than `tolerance` times what a needless weight would. A careful descent also
    tries much shorter steps, and takes only those that the tape allows.
    """
    damping, has_stalled = 0.0, False
    for step in range(steps + 1):
        model = Quadratic(tape)
        yield model
        least_gain, before = tolerance * tape.objective.chance_gain(tape.deviance), tape.deviance
        if has_stalled or step == steps or not model.promised > least_gain:
            return
        damping = _take_step(tape, model, damping, is_careful)
        if tape.deviance == before:
            return
        has_stalled = before - tape.deviance < least_gain


def converge(tape: Tape, steps: int, is_late: Callable[[], bool] = lambda: False) -> None:
    """Give a tape the best weights that steps downhill can reach, for a formula that will be shown."""
    if not (len(tape.weights) and math.isfinite(tape.deviance)):
        return
    for taken, _ in enumerate(descent(tape, steps, _FINAL_TOLERANCE, is_careful=True)):
        if taken and is_late():
            return


def _take_step(tape: Tape, model: Quadratic, damping: float, is_careful: bool) -> float:
    """Take one step that lowers the deviance, if there is one, and return the damping for the next."""
    start, before = tape.weights, tape.deviance
    for _ in range(_CAREFUL_ATTEMPTS if is_careful else _QUICK_ATTEMPTS):
        tape.set_weights(start + solved(model.gram, model.pull, damping) / model.lengths)
        if tape.deviance < before and (not is_careful or tape.allows(tape.weights)):
            return damping / _DAMPING_FACTOR
        damping = max(_DAMPING_FACTOR * damping, _FIRST_DAMPING)
    tape.set_weights(start)
    return damping
