"""Deciding which kind of round the feature search runs next, and when it stops."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evolution.features.findings import Findings, FoundFormula, RoundResult
from evolution.features.formula_round import FormulaRound
from evolution.features.round import Round
from evolution.features.rows import FeatureRows
from evolution.features.savings import Saving
from evolution.formulas.search import Limits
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
    "unchecked": "unchecked",
    "restored": "restored",
}
"""The journal's key for each list of expressions that it stores, and the field of `Findings` that holds it."""
_COUNTED = ("rounds", "screened", "tests")
_MOST_ROUNDS_BEFORE_A_FORMULA = 3
_FORMULA_FACTOR = 0.15
"""The first search for a formula gets this multiple of the square root of the run's core seconds.

That is 3% of a fit of 10 s on two cores, and 0.6% of one of five minutes.
"""
_MOST_FIRST_SHARE = 0.06
"""No formula is searched for if that would be more than this share of the run."""
_MOST_FORMULA_SHARE = 0.25
"""On a table that seems to follow a law, all searches for a formula together may take this share of the run."""
_GROWTH = 3
"""Each further search takes this many times as long as the last."""
_WITHIN_REACH = 1.2
"""There is a further search only while the formula has less than this multiple of a booster's loss."""
_MOST_UNEXPLAINED = 0.1
"""And only if it leaves less than this share of a constant's loss. Many noisy tables suit a formula too."""
_PROGRESS = 0.9
"""Nor is there one unless the last has cut the formula's loss to this share."""
_MOST_SCORES = 6
"""With more classes, a short formula has hardly a term for each."""


@dataclass(frozen=True)
class FormulaBudget:
    """What a run can spend on searching for a formula."""

    core_seconds: float
    is_timed: bool = True
    max_size: int = Limits.max_size


class Breeder:
    """Plans the rounds of the feature search, and keeps what they find.

    Rounds that explain residuals go on until `patience` of them in a row confirm nothing; with a patience of
    zero, no features are made. After `plan_formulas`, one round searches for a formula for the whole target,
    and longer ones follow if the table seems to obey a law.
    """

    def __init__(self, rows: FeatureRows, shape: Shape, breeds: bool, patience: int) -> None:
        self.rows = rows
        self.breeds = breeds
        self.findings = Findings()
        self.rounds = self.screened = self.tests = 0
        self.left = 1.0
        """A booster's held-out loss with the confirmed features, as a share of its loss without them."""
        self.last_gain = 0.0
        self._most_patience = self._patience = patience if rows.suffice_for_features else 0
        self._shape = shape
        self._formulas: FormulaBudget | None = None
        self._formula_seconds = 0.0
        """The length of the next search for a formula, or zero if there is to be none."""
        self._spent_on_formulas = 0.0
        self._asked: Round | FormulaRound | None = None
        self._uses_low_trust = False
        self.payoffs: Mapping[str, float] = {}

    def expect(self, payoffs: Mapping[str, float]) -> None:
        """Set the relative drop in loss that each kind of expression brought on similar tables, to guide the
        draws.
        """
        self.payoffs = payoffs

    def plan_formulas(self, budget: FormulaBudget) -> None:
        """Plan a search for a formula, unless none can help or be afforded."""
        seconds = _FORMULA_FACTOR * math.sqrt(budget.core_seconds)
        # A formula cannot read a series' past.
        can_help = not self._shape.has_series and self._shape.scores <= _MOST_SCORES
        if can_help and seconds <= _MOST_FIRST_SHARE * budget.core_seconds:
            self._formulas, self._formula_seconds = budget, seconds

    @property
    def is_done(self) -> bool:
        return self._patience <= 0 and not self._formula_seconds

    def ask(self, seconds: float, predictions: np.ndarray | None = None) -> Round | FormulaRound | None:
        """Return the next round, or None if the search has finished. Features evolve for about `seconds`."""
        if self.is_done:
            return None
        if self._formulas and self._is_formulas_turn:
            effort = self._formula_seconds / Limits(effort=1).seconds
            limits = Limits(self._formulas.max_size, effort, self.breeds)
            self._asked = FormulaRound(self.findings, limits, self._formulas.is_timed, self._most_patience > 0)
        else:
            own = Round(self.findings, self.rows.breeding, self.breeds, predictions, seconds, self.payoffs)
            self._asked = replace(own, trust=_LOW_TRUST) if self._uses_low_trust else own
        return self._asked

    @property
    def _is_formulas_turn(self) -> bool:
        """Whether a formula is next. Features come first while they gain, since their trials need the time."""
        if not self._formula_seconds or self._patience <= 0:
            return bool(self._formula_seconds)
        if not isinstance(self._asked, Round):
            return False
        return not self.last_gain or self.rounds >= _MOST_ROUNDS_BEFORE_A_FORMULA

    def try_again(self) -> None:
        """Allow at least one more round, because the residuals now come from a different model."""
        self._patience = max(self._patience, min(1, self._most_patience))
        self._uses_low_trust = False

    def tell(self, result: RoundResult | None) -> None:
        """Record the result of the round that was asked for. None means that it failed, which ends its kind."""
        self.rounds += 1
        is_formula = isinstance(self._asked, FormulaRound)
        if result is None:
            self._formula_seconds = 0.0
            if not is_formula:
                self._patience = 0
            return
        if is_formula:
            self._plan_next_formula(result.findings)
            self.last_gain = max(result.gain, self.last_gain)
        else:
            self.last_gain = result.gain
            self._uses_low_trust = not (result.gain or self._uses_low_trust)
            self._patience = self._most_patience if result.gain else self._patience - 1
        self.findings = result.findings
        self.left *= 1 - result.gain
        self.screened += result.screened
        self.tests += result.tests

    def _plan_next_formula(self, findings: Findings) -> None:
        """Allow a longer search if the last one has made progress, and has come near a booster's loss."""
        assert self._formulas
        earlier, found = self.findings.formula, findings.formula
        self._spent_on_formulas += self._formula_seconds
        self._formula_seconds *= _GROWTH
        most_seconds = _MOST_FORMULA_SHARE * self._formulas.core_seconds
        is_affordable = self._spent_on_formulas + self._formula_seconds <= most_seconds
        if not (is_affordable and found and _is_promising(found, earlier)):
            self._formula_seconds = 0.0

    def state(self) -> dict[str, Any]:
        """Return the expressions and counters as JSON values, which the run's journal stores so that the search
        can resume. A resumed run searches for its formula again.
        """
        texts = {key: list(map(str, getattr(self.findings, name))) for key, name in _STORED.items()}
        weighing = {
            "weighed": sorted(map(str, self.findings.weighed)),
            "useful": list(map(str, self.findings.useful)),
            "savings": dict(self.findings.savings),
        }
        return texts | weighing | {name: getattr(self, name) for name in (*_COUNTED, "left")}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Go on from a journal's state. Up to release 0.3, its features have not been weighed."""

        def parsed(key: str) -> Any:
            return tuple(parse_expressions(text)[0] for text in state.get(key, ()))

        self.findings = Findings(
            **{name: parsed(key) for key, name in _STORED.items()},
            weighed=frozenset(parsed("weighed")),
            useful=parsed("useful"),
            savings={text: Saving(*figures) for text, figures in state.get("savings", {}).items()},
        )
        self.left = state["left"]
        self.rounds, self.screened, self.tests = (state[name] for name in _COUNTED)


def _is_promising(found: FoundFormula, earlier: FoundFormula | None) -> bool:
    is_near = found.unexplained < _WITHIN_REACH * found.unexplained_by_proxy
    has_progressed = earlier is None or found.unexplained < _PROGRESS * earlier.unexplained
    return found.unexplained < _MOST_UNEXPLAINED and is_near and has_progressed
