"""The loss to expect on new rows: bootstrap bias correction (Tsamardinos, Greasidou and Borboudakis, 2018)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from automl.ensemble.choice import Chooser, Combination
from automl.validation.scorer import Scorer

_MOST_ROWS, _MOST_CELLS = 6000, 120_000
_LEAST_GROUPS = 100
_SELECTIONS = (3, 30)
"""The least and the most bootstrap resamples on which ensemble selection is repeated, as time allows."""
_SCORINGS = (12, 60)
"""The least and the most bootstrap resamples that estimate a standard error, as time allows."""
_CLEAR_GAIN = 2
"""The number of standard errors by which a model must beat the best constant prediction."""


@dataclass(frozen=True)
class Estimate:
    """The loss to expect on new rows, with its standard `error`."""

    loss: float
    error: float
    margin: float
    """The model's gain in loss over the best constant, minus two standard errors of that gain."""
    constant_loss: float
    """The best constant prediction's loss on the same rows."""

    @property
    def beats_constant(self) -> bool:
        return self.margin > 0

    def raised_by(self, correction: float, error: float) -> "Estimate":
        return Estimate(self.loss + correction, error, self.margin - correction, self.constant_loss)


@dataclass(frozen=True, eq=False)
class EarlyTrials:
    """The held-out predictions of a search's first finished trials, and the total number of its trials.

    They are a baseline for correcting selection bias. Later trials were evolved on the same validation rows, a
    bias that no resampling among them can show. So their gain over the first trials is shrunk by what the best
    of that many trials would gain from noise alone (a non-negative garrote).
    """

    library: list[np.ndarray]
    trials: int


def estimated(
    scorer: Scorer,
    library: list[np.ndarray],
    chooser: Chooser,
    choice: Combination,
    constant: np.ndarray,
    out_of_time: Callable[[], bool],
    early_trials: EarlyTrials | None = None,
) -> Estimate:
    """Return the ensemble's expected loss on new rows, corrected for selection bias by the bootstrap.

    Ensemble selection is repeated on resamples of the rows. The bias is how much worse those ensembles are than
    `choice` on the rows that each resample left out. `constant` is the best constant prediction.
    """
    rng, baseline = np.random.default_rng(chooser.seed), scorer.predictions_of_constant(constant)
    ours = choice.as_scored(library)
    loss, constant_loss = scorer.loss(ours), scorer.loss(baseline)
    rows, group_share = _sample(scorer, min(_MOST_ROWS, max(500, _MOST_CELLS // len(constant))), rng)
    scale = np.sqrt(len(rows) / len(ours))
    scorer = scorer.of(rows)
    library = [each[rows] for each in library]
    ours, baseline = ours[rows], baseline[rows]

    def error_of(first: np.ndarray, second: np.ndarray | None = None) -> float:
        """Return the standard error of a loss, or of the difference between two."""
        draws = ((scorer.of(drawn), drawn) for drawn in _resamples(scorer, rng, _SCORINGS, out_of_time))
        losses = [
            own.loss(first[drawn]) - (0 if second is None else own.loss(second[drawn])) for own, drawn in draws
        ]
        return np.sqrt(group_share) * _spread(np.array(losses))

    def optimism(offered: list[np.ndarray], quick: Chooser, chosen: np.ndarray) -> float:
        """Return the selection bias in the loss of `chosen`, the predictions of an ensemble from `offered`."""
        differences = []
        for drawn in _resamples(scorer, rng, _SELECTIONS, out_of_time):
            rest = np.delete(np.arange(len(rows)), drawn)
            if len(rest):
                again = quick.chosen(scorer.of(drawn), [each[drawn] for each in offered], lambda: False)
                unseen = replace(again, temperature=choice.temperature).as_scored(
                    [each[rest] for each in offered]
                )
                differences.append(scorer.of(rest).loss(unseen) - scorer.of(rest).loss(chosen[rest]))
        return scale * max(0.0, _mean(np.array(differences)))

    error, gain_error = error_of(ours), error_of(ours, baseline)
    selection_bias = optimism(library, chooser.quicker, ours)
    loss += selection_bias
    if early_trials:
        early = [each[rows] for each in early_trials.library]
        quick = Chooser(chooser.how, chooser.seed).quicker
        theirs = replace(quick.chosen(scorer, early, lambda: False), temperature=choice.temperature).as_scored(
            early
        )
        gain = scorer.loss(theirs) + optimism(early, quick, theirs) - scorer.loss(ours) - selection_bias
        if gain > 0:
            loss += np.fmin(gain, 2 * np.log(early_trials.trials) * error_of(ours, theirs) ** 2 / gain)
    margin = constant_loss - loss - _CLEAR_GAIN * gain_error
    return Estimate(float(loss), float(error), float(margin), float(constant_loss))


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
    least, most = counts
    for done in range(most):
        if done >= least and out_of_time():
            return
        yield np.repeat(rows, np.bincount(rng.integers(size, size=size), minlength=size)[units])


def _mean(values: np.ndarray) -> float:
    finite = values[np.isfinite(values)]
    return float(finite.mean()) if len(finite) else 0.0


def _spread(values: np.ndarray) -> float:
    finite = values[np.isfinite(values)]
    return float(finite.std(ddof=1)) if len(finite) > 1 else np.nan
