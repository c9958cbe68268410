"""Which round comes next, and when rounds have stopped paying."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from evolution.features.niches import ERRORS, FORMULAS
from evolution.features.round import Harvest, Round, Stock
from evolution.features.rows import FeatureRows
from game.expressions.notation import parse_expressions
from game.shape import Shape

_LOW_TRUST = 0.4
"""After a round that found nothing, the next looks at what the model has learned only with difficulty."""
_STORED = ("confirmed", "doubted", "refused", "members", "formulas")
_COUNTED = ("rounds", "screened", "tests")


class Breeder:
    """Rounds for errors go on until `patience` in a row confirm nothing. Those for a formula come between."""

    def __init__(self, rows: FeatureRows, shape: Shape, breeds: bool, patience: int) -> None:
        self.rows = rows
        self.breeds = breeds
        self.stock = Stock()
        self.rounds = self.screened = self.tests = 0
        self.left = 1.0
        """The confirmed features leave this share of a booster's loss."""
        self.last_gain = 0.0
        self._most_patience = self._patience = patience
        # A formula gives one number, so it can only stand for a single raw score.
        self._formula_patience = 1 if shape.scores == 1 and shape.numbers > 1 else 0
        self._unexplained = 1.0
        self._niche = ERRORS
        self._was_barren = False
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
        self._niche = FORMULAS if self._formula_patience > 0 and is_formulas_turn else ERRORS
        own = Round(
            self.stock, self.rows.breeding, self.breeds, self._niche, predictions, seconds, self.payoffs
        )
        return replace(own, trust=_LOW_TRUST) if self._was_barren else own

    def try_again(self) -> None:
        """Allow one more round, since the errors are now another model's."""
        self._patience, self._was_barren = max(self._patience, 1), False

    def tell(self, harvest: Harvest | None) -> None:
        """Take a round's harvest, or None if it failed."""
        self.rounds += 1
        if harvest is None:
            self._patience = self._formula_patience = 0
            return
        self.stock, self.left = harvest.stock, self.left * (1 - harvest.gain)
        self.screened, self.tests = self.screened + harvest.screened, self.tests + harvest.tests
        self.last_gain = max(harvest.gain, self.last_gain * (self._niche != ERRORS))
        if self._niche == FORMULAS:
            self._tell_formula(*harvest.unexplained)
        else:
            self._was_barren = not (harvest.gain or self._was_barren)
            self._patience = self._most_patience if harvest.gain else self._patience - 1

    def _tell_formula(self, ours: float, pilots: float) -> None:
        """If a formula explains much, it is pursued the longer, the nearer it comes to the booster."""
        self._formula_patience -= 1
        if ours < 0.97 * self._unexplained and ours < 0.25:
            self._formula_patience = 8 if ours < pilots else 3 if ours < 2.5 * pilots else 0
        self._unexplained = min(ours, self._unexplained)

    def state(self) -> dict[str, Any]:
        """Return what a journal keeps."""
        texts = {name: list(map(str, getattr(self.stock, name))) for name in _STORED}
        return texts | {name: getattr(self, name) for name in (*_COUNTED, "left")}

    def restore(self, state: Mapping[str, Any]) -> None:
        own: Any = {name: tuple(parse_expressions(text)[0] for text in state[name]) for name in _STORED}
        self.stock, self.left = Stock(**own), state["left"]
        self.rounds, self.screened, self.tests = (state[name] for name in _COUNTED)
