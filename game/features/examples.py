"""Training examples for a global forecasting model: pairs of a row and a cut-off before it, with weights."""

from typing import NamedTuple

import numpy as np

from game.history.jumps import NO_JUMP, lone_jumps, recent_jumps
from game.history.panel import Origins, Panel
from game.losses import Loss
from game.splitting import ages_of

_LEAST_BLOCKS = 30
_MISS = 0.1
"""The error, as a share of an example's scale, at which the user's loss is measured to weight the example."""


class Examples(NamedTuple):
    rows: np.ndarray
    """The row whose target each example has to predict."""
    origins: Origins
    steps: np.ndarray
    weights: np.ndarray


def drawn_examples(
    panel: Panel, horizon: int, count: int, half_life: float, rng: np.random.Generator
) -> Examples:
    """Draw up to about `count` examples. Each row can give one for every step of the horizon.

    A row's chance halves with each `half_life` of its age, which is the share of the rows that are later. Its
    steps are spread evenly, so no example is drawn twice.
    """
    rows = panel.events.rows
    most = np.clip(panel.row_columns[rows] - panel.targets.starts[panel.series[rows]], 0, horizon)
    odds = most * 0.5 ** np.minimum(ages_of(panel.periods[rows]) / half_life, 30)
    wanted = odds * count / (odds.sum() or 1)
    expected = np.minimum(wanted, most)
    copies = np.minimum(np.floor(expected + rng.random(len(rows))).astype(int), most)
    drawn = np.repeat(np.arange(len(rows)), copies)
    turns = np.arange(len(drawn)) - (np.cumsum(copies) - copies)[drawn]
    unseen = np.floor((turns + rng.random(len(rows))[drawn]) * most[drawn] / copies[drawn])
    rows = rows[drawn]
    origins = panel.before(panel.series[rows], panel.periods[rows] - unseen)
    steps = panel.periods[rows] - panel.periods_of(origins)
    return Examples(rows, origins, steps, panel.weights[rows] * wanted[drawn] / expected[drawn])


def without_lone_jumps(examples: Examples, panel: Panel, cycle: int, inputs: np.ndarray) -> Examples:
    """Drop the examples that look across the only jump in their series' level, or start in the cycle after it.

    Nothing foretold such a jump, but its many examples have errors so large that a learner would take whatever
    came before it for a sign of the next. They stay if one of the `inputs`, which has a column for each input
    that is known ahead, jumped at about the same time. After a recent jump all examples go, since the forecast
    reads its series with that jump taken out.
    """
    jumps = lone_jumps(panel.targets, cycle)
    recent = recent_jumps(panel, cycle, inputs).columns
    if (jumps == NO_JUMP).all() and (recent == NO_JUMP).all():
        return examples
    for values in inputs.T:
        own = lone_jumps(panel.grid_of(values.astype(float)), cycle)
        jumps[(own != NO_JUMP) & (np.abs(own - jumps) <= cycle)] = NO_JUMP
    series, origins = examples.origins
    jumps = jumps[series]
    is_kept = (jumps == NO_JUMP) | (origins + examples.steps < jumps) | (origins >= jumps + cycle)
    is_kept &= (recent[series] == NO_JUMP) | (origins + examples.steps < recent[series])
    if not is_kept.any():
        return examples
    kept_origins = Origins(series[is_kept], origins[is_kept])
    return Examples(examples.rows[is_kept], kept_origins, examples.steps[is_kept], examples.weights[is_kept])


def loss_weights(
    loss: Loss, baselines: np.ndarray, scales: np.ndarray, examples: Examples, emphasis: float
) -> np.ndarray:
    """Return weights under which the loss of a scaled target is about the user's `loss`.

    An example's weight is what a small miss on its scale costs the user: that grows with the square of the
    scale under squared error, with the scale under absolute error, and less under a deviance. An `emphasis`
    below 1 evens out the series, so that more of them count.
    """
    # A deviance needs a positive baseline. Any other loss needs none, and a high one would cost digits.
    baselines = np.maximum(baselines, _MISS * scales) if loss.lowest_target > -np.inf else 0 * scales
    costs = loss.per_row(baselines + _MISS * scales, np.tile(baselines[:, None], loss.width))
    weights = examples.weights * np.nan_to_num(costs / np.nanmax(costs), posinf=1)
    series = examples.origins.series
    series_means = (np.bincount(series, weights) / np.maximum(np.bincount(series), 1))[series]
    weights = weights * np.where(series_means > 0, series_means, 1) ** (emphasis - 1)
    return weights if weights.any() else examples.weights


def stopping_groups(panel: Panel, examples: Examples, horizon: int, by_series: bool) -> np.ndarray:
    """Return a code for each example's stretch of time, and with `by_series` for its series too.

    A learner that sets examples aside to stop early keeps these together. Neighbouring examples share their
    targets and their windows, so they would hide its overfitting from it.
    """
    length = int(np.clip(panel.width // _LEAST_BLOCKS, 1, horizon))
    stretches = panel.periods[examples.rows] // length
    if by_series:
        return examples.origins.series * (np.ptp(stretches) + 1) + stretches
    return stretches
