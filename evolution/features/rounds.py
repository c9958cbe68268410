"""Deciding which kind of round the feature search runs next, and when it stops."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from evolution.features.niches import FORMULAS, RESIDUALS
from evolution.features.round import Findings, Round, RoundResult
from evolution.features.rows import FeatureRows
from game.expressions.notation import parse_expressions
from game.shape import Shape

_LOW_TRUST = 0.4
"""The factor by which predictions are shrunk in the round after one that found nothing.

Stronger shrinking leaves more signal in the residuals, so that the search also sees what the model has learned
only with difficulty.
"""
_STORED = {
    "confirmed": "confirmed",
    "doubted": "undecided",
    "refused": "refused",
    "members": "members",
    "formulas": "formulas",
}
"""The journal's key for each list of expressions that it stores, and the field of `Findings` that holds it."""
_COUNTED = ("rounds", "screened", "tests")


class Breeder:
    """Plans the rounds of the feature search, and keeps what they find.

    Rounds that explain residuals go on until `patience` of them in a row confirm nothing. They alternate with
    rounds that look for one formula for the whole target.
    """

    def __init__(self, rows: FeatureRows, shape: Shape, breeds: bool, patience: int) -> None:
        self.rows = rows
        self.breeds = breeds
        self.findings = Findings()
        self.rounds = self.screened = self.tests = 0
        self.left = 1.0
        """A booster's held-out loss with the confirmed features, as a share of its loss without them."""
        self.last_gain = 0.0
        self._most_patience = self._patience = patience
        # A formula gives one number, so it can only stand for a single raw score.
        self._formula_patience = 1 if shape.scores == 1 and shape.numbers > 1 else 0
        self._unexplained = 1.0
        self._niche = RESIDUALS
        self._uses_low_trust = False
        self.payoffs: Mapping[str, float] = {}

    def expect(self, payoffs: Mapping[str, float]) -> None:
        """Set the relative drop in loss that each kind of expression brought on similar tables, to guide the
        draws.
        """
        self.payoffs = payoffs

    @property
    def is_done(self) -> bool:
        return max(self._patience, self._formula_patience) <= 0

    def ask(self, seconds: float, predictions: np.ndarray | None = None) -> Round | None:
        """Return the next round, which evolves for about `seconds` at most, or None if the search
        has finished."""
        if self.is_done:
            return None
        is_formulas_turn = self._patience <= 0 or (self.rounds > 0 and self._niche != FORMULAS)
        self._niche = FORMULAS if self._formula_patience > 0 and is_formulas_turn else RESIDUALS
        own = Round(
            self.findings, self.rows.breeding, self.breeds, self._niche, predictions, seconds, self.payoffs
        )
        return replace(own, trust=_LOW_TRUST) if self._uses_low_trust else own

    def try_again(self) -> None:
        """Allow at least one more round, because the residuals now come from a different model."""
        self._patience, self._uses_low_trust = max(self._patience, 1), False

    def tell(self, result: RoundResult | None) -> None:
        """Record the result of a round. None means that the round failed, which ends the search."""
        self.rounds += 1
        if result is None:
            self._patience = self._formula_patience = 0
            return
        self.findings = result.findings
        self.left *= 1 - result.gain
        self.screened += result.screened
        self.tests += result.tests
        self.last_gain = max(result.gain, 0.0 if self._niche == RESIDUALS else self.last_gain)
        if self._niche == FORMULAS:
            self._tell_formula(*result.unexplained)
        else:
            self._uses_low_trust = not (result.gain or self._uses_low_trust)
            self._patience = self._most_patience if result.gain else self._patience - 1

    def _tell_formula(self, by_formula: float, by_proxy: float) -> None:
        """Decide how many more rounds look for a formula, from the shares of variance that it and the proxy
        model leave.

        A formula that is still improving and explains most of the variance gets more rounds, the nearer it
        comes to the proxy model.
        """
        self._formula_patience -= 1
        if by_formula < 0.97 * self._unexplained and by_formula < 0.25:
            if by_formula < by_proxy:
                self._formula_patience = 8
            elif by_formula < 2.5 * by_proxy:
                self._formula_patience = 3
            else:
                self._formula_patience = 0
        self._unexplained = min(by_formula, self._unexplained)

    def state(self) -> dict[str, Any]:
        """Return the expressions and counters as JSON values, which the run's journal stores so that the search
        can resume.
        """
        texts = {key: list(map(str, getattr(self.findings, name))) for key, name in _STORED.items()}
        return texts | {name: getattr(self, name) for name in (*_COUNTED, "left")}

    def restore(self, state: Mapping[str, Any]) -> None:
        own: Any = {
            name: tuple(parse_expressions(text)[0] for text in state[key]) for key, name in _STORED.items()
        }
        self.left = state["left"]
        self.findings = Findings(**own)
        self.rounds, self.screened, self.tests = (state[name] for name in _COUNTED)
