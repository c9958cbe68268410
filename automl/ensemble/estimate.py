"""The loss to expect on new rows: bootstrap bias correction (Tsamardinos, Greasidou and Borboudakis, 2018)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from automl.ensemble.choice import Choice, Chooser
from automl.validation.scorer import Scorer

_MOST_ROWS, _MOST_CELLS = 6000, 120_000
_LEAST_GROUPS = 100
_SELECTIONS, _SCORINGS = (3, 30), (12, 60)
"""The fewest resamples, and the most that are taken while there is time."""
_CLEAR_GAIN = 2
"""In standard errors."""


@dataclass(frozen=True)
class Estimate:
    loss: float
    error: float
    margin: float
    """How much more the model gains over a constant than chance explains."""

    @property
    def beats_constant(self) -> bool:
        return self.margin > 0

    def raised_by(self, correction: float, error: float) -> "Estimate":
        return Estimate(self.loss + correction, error, self.margin - correction)


@dataclass(frozen=True, eq=False)
class Outset:
    """The predictions of a search's first finished trials, and the number of all its trials.

    Later ones are bred and kept for their luck too, which no resampling among them can show. So their gain over
    the first counts only as far as it exceeds what the luckiest of so many would gain (a non-negative garrote).
    """

    library: list[np.ndarray]
    trials: int


def estimated(
    scorer: Scorer,
    library: list[np.ndarray],
    chooser: Chooser,
    choice: Choice,
    constant: np.ndarray,
    out_of_time: Callable[[], bool],
    outset: Outset | None = None,
) -> Estimate:
    """The choice is made again on resamples. What it then loses on the other rows, against the choice that
    saw them, is its optimism. `constant` is the best constant prediction."""
    rng, baseline = np.random.default_rng(chooser.seed), np.tile(constant, (len(scorer.target), 1))
    ours = choice.as_scored(library)
    loss, constant_loss = scorer.loss(ours), scorer.loss(baseline)
    rows, group_share = _sample(scorer, min(_MOST_ROWS, max(500, _MOST_CELLS // len(constant))), rng)
    scale = np.sqrt(len(rows) / len(ours))
    scorer, library, ours, baseline = (
        scorer.of(rows),
        [each[rows] for each in library],
        ours[rows],
        baseline[rows],
    )

    def error_of(first: np.ndarray, second: np.ndarray | None = None) -> float:
        """Return the standard error of a loss, or of the difference between two."""
        draws = ((scorer.of(drawn), drawn) for drawn in _resamples(scorer, rng, _SCORINGS, out_of_time))
        losses = [
            own.loss(first[drawn]) - (0 if second is None else own.loss(second[drawn])) for own, drawn in draws
        ]
        return np.sqrt(group_share) * _spread(np.array(losses))

    def optimism(offered: list[np.ndarray], quick: Chooser, chosen: np.ndarray) -> float:
        gaps = []
        for drawn in _resamples(scorer, rng, _SELECTIONS, out_of_time):
            if len(rest := np.delete(np.arange(len(rows)), drawn)):
                again = quick.chosen(scorer.of(drawn), [each[drawn] for each in offered], lambda: False)
                unseen = replace(again, temperature=choice.temperature).as_scored(
                    [each[rest] for each in offered]
                )
                gaps.append(scorer.of(rest).loss(unseen) - scorer.of(rest).loss(chosen[rest]))
        return scale * max(0.0, _mean(np.array(gaps)))

    error, gain_error = error_of(ours), error_of(ours, baseline)
    loss += (luck := optimism(library, chooser.quicker, ours))
    if outset:
        early, quick = [each[rows] for each in outset.library], Chooser(chooser.how, chooser.seed).quicker
        theirs = replace(quick.chosen(scorer, early, lambda: False), temperature=choice.temperature).as_scored(
            early
        )
        gain = scorer.loss(theirs) + optimism(early, quick, theirs) - scorer.loss(ours) - luck
        if gain > 0:
            loss += np.fmin(gain, 2 * np.log(outset.trials) * error_of(ours, theirs) ** 2 / gain)
    return Estimate(float(loss), float(error), float(constant_loss - loss - _CLEAR_GAIN * gain_error))


def _sample(scorer: Scorer, size: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Return at most `size` rows, and the share of the groups that they stand for.

    They are whole groups, unless that would leave too few: then each group gives some of its rows.
    """
    units = scorer.units
    count = units.max() + 1
    taken = min(count, max(_LEAST_GROUPS, size * count // len(units)))
    rows = np.flatnonzero(rng.permutation(count)[units] < taken)
    return np.sort(rng.permutation(rows)[:size]), taken / count


def _resamples(
    scorer: Scorer, rng: np.random.Generator, counts: tuple[int, int], out_of_time: Callable[[], bool]
) -> Iterator[np.ndarray]:
    """Yield rows drawn with replacement, in whole groups."""
    rows, units = np.arange(len(scorer.target)), scorer.units
    size = units.max() + 1
    for done in range(counts[1]):
        if done >= counts[0] and out_of_time():
            return
        yield np.repeat(rows, np.bincount(rng.integers(size, size=size), minlength=size)[units])


def _mean(values: np.ndarray) -> float:
    return float(finite.mean()) if len(finite := values[np.isfinite(values)]) else 0.0


def _spread(values: np.ndarray) -> float:
    return float(finite.std(ddof=1)) if len(finite := values[np.isfinite(values)]) > 1 else np.nan
