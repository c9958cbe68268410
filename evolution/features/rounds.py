"""Which round comes next, and when rounds have stopped paying."""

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
"""After a round that found nothing, the next looks at what the model has learned only with difficulty."""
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
    """Rounds for errors go on until `patience` in a row confirm nothing. Those for a formula come between."""

    def __init__(self, rows: FeatureRows, shape: Shape, breeds: bool, patience: int) -> None:
        self.rows = rows
        self.breeds = breeds
        self.findings = Findings()
        self.rounds = self.screened = self.tests = 0
        self.left = 1.0
        """The confirmed features leave this share of a booster's loss."""
        self.last_gain = 0.0
        self._most_patience = self._patience = patience
        # A formula gives one number, so it can only stand for a single raw score.
        self._formula_patience = 1 if shape.scores == 1 and shape.numbers > 1 else 0
        self._unexplained = 1.0
        self._niche = RESIDUALS
        self._uses_low_trust = False
        self.payoffs: Mapping[str, float] = {}

    def expect(self, payoffs: Mapping[str, float]) -> None:
        """Start from the share of the loss that features of each kind have taken away on alike tables."""
        self.payoffs = payoffs

    @property
    def is_done(self) -> bool:
        return max(self._patience, self._formula_patience) <= 0

    def ask(self, seconds: float, predictions: np.ndarray | None = None) -> Round | None:
        """Return a round that breeds for so long, or None if rounds have stopped paying."""
        if self.is_done:
            return None
        is_formulas_turn = self._patience <= 0 or (self.rounds > 0 and self._niche != FORMULAS)
        self._niche = FORMULAS if self._formula_patience > 0 and is_formulas_turn else RESIDUALS
        own = Round(
            self.findings, self.rows.breeding, self.breeds, self._niche, predictions, seconds, self.payoffs
        )
        return replace(own, trust=_LOW_TRUST) if self._uses_low_trust else own

    def try_again(self) -> None:
        """Allow one more round, since the errors are now another model's."""
        self._patience, self._uses_low_trust = max(self._patience, 1), False

    def tell(self, result: RoundResult | None) -> None:
        """Take a round's result, or None if it failed."""
        self.rounds += 1
        if result is None:
            self._patience = self._formula_patience = 0
            return
        self.findings, self.left = result.findings, self.left * (1 - result.gain)
        self.screened, self.tests = self.screened + result.screened, self.tests + result.tests
        self.last_gain = max(result.gain, self.last_gain * (self._niche != RESIDUALS))
        if self._niche == FORMULAS:
            self._tell_formula(*result.unexplained)
        else:
            self._uses_low_trust = not (result.gain or self._uses_low_trust)
            self._patience = self._most_patience if result.gain else self._patience - 1

    def _tell_formula(self, ours: float, pilots: float) -> None:
        """If a formula explains much, it is pursued the longer, the nearer it comes to the booster."""
        self._formula_patience -= 1
        if ours < 0.97 * self._unexplained and ours < 0.25:
            self._formula_patience = 8 if ours < pilots else 3 if ours < 2.5 * pilots else 0
        self._unexplained = min(ours, self._unexplained)

    def state(self) -> dict[str, Any]:
        """Return what a journal keeps."""
        texts = {key: list(map(str, getattr(self.findings, name))) for key, name in _STORED.items()}
        return texts | {name: getattr(self, name) for name in (*_COUNTED, "left")}

    def restore(self, state: Mapping[str, Any]) -> None:
        own: Any = {
            name: tuple(parse_expressions(text)[0] for text in state[key]) for key, name in _STORED.items()
        }
        self.findings, self.left = Findings(**own), state["left"]
        self.rounds, self.screened, self.tests = (state[name] for name in _COUNTED)
