"""The feature search behind ask and tell: it asks for rounds, and for trials behind what they have confirmed."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from evolution.features.hosts import behind, hosts_among
from evolution.features.round import Harvest, Round, Stock
from evolution.features.rows import FeatureRows
from evolution.space import Space
from evolution.trial import Origin, Proposer, Pruner, RunState, Trial
from game.expressions.expression import Expression
from game.expressions.notation import parse_expressions
from game.template import Template

_PATIENCE = 2
"""So many rounds in a row may confirm nothing."""
_WORTH_WAITING, _LONGEST_WAIT = 0.02, 0.22
"""While rounds gain this much, and for this share of the run at most, no trial is spent on their features."""
_LAST_ROUND = 0.7
_WORTH_OFFERING = 0.01
_WORTH_DRESSING = 0.6
"""When featured members hold this weight, the rest of the portfolio is put behind the features too."""
_STRIKING = 0.25
"""Features that take this share of a booster's loss are expected to."""
_LEAST_COVERED = 0.7
_STORED = ("confirmed", "doubted", "refused", "members", "formulas")


class FeatureSearch:
    """Unless it `breeds`, it draws every candidate at random. Its trials are judged by `pruner`."""

    def __init__(self, rows: FeatureRows, space: Space, breeds: bool, pruner: Pruner) -> None:
        self.rows = rows
        self.stock = Stock()
        self.rounds = self.screened = self.tests = 0
        self.failure = ""
        self._space = space
        self._breeds = breeds
        self._pruner = pruner
        self._origin: Origin = "evolved" if breeds else "random"
        self._patience = _PATIENCE
        self._formula_patience = int(space.shape.classes <= 2 and space.shape.numbers > 1)
        self._unexplained = 1.0
        self._has_seen_ensemble = self._was_formula = self._is_gaining = False
        self._offered: tuple[Expression, ...] = ()
        self._gain_since_offer = 0.0
        self._left = 1.0
        """The confirmed features leave this share of a booster's loss."""
        self._told: list[Trial] = []

    def ask_round(self, run: RunState, seconds: float) -> Round | None:
        """Return the next round, or None if rounds have stopped paying."""
        spent = max(run.time_spent, run.trials_spent)
        if spent > _LAST_ROUND or (self._has_seen_ensemble and max(self._patience, self._formula_patience) <= 0):
            return None
        predictions = self._predictions(run) if spent > _LONGEST_WAIT else None
        if predictions is not None and not self._has_seen_ensemble:
            # What a rough booster's errors hid may show in the ensemble's.
            self._has_seen_ensemble, self._patience = True, max(self._patience, 1)
        is_turn = self.rounds > 0 and not (self._was_formula and self._patience > 0)
        self._was_formula = self._formula_patience > 0 and is_turn
        if not (self._was_formula or self._patience > 0):
            return None
        return Round(self.stock, self.rows.breeding, self._breeds, self._was_formula, predictions, seconds)

    def _predictions(self, run: RunState) -> np.ndarray | None:
        """Return the ensemble's out-of-fold predictions, unless it lacks them or is behind the pilot."""
        if (predictions := run.out_of_fold(self.rows.searched)) is None:
            return None
        if np.mean(~np.isnan(predictions[:, 0])) < _LEAST_COVERED or self.stock.pilot is None:
            return None
        return predictions

    def tell_round(self, harvest: Harvest | None, cause: str = "") -> None:
        """Take a round's harvest, or None and the cause if it failed."""
        self.rounds += 1
        if harvest is None:
            self.failure = cause
            self._patience = self._formula_patience = 0
            self._is_gaining = False
            return
        self.stock = harvest.stock
        self.screened, self.tests = self.screened + harvest.screened, self.tests + harvest.tests
        self._gain_since_offer += harvest.gain
        self._left *= 1 - harvest.gain
        if self._was_formula:
            self._tell_formula(*harvest.unexplained)
        else:
            self._patience = _PATIENCE if harvest.gain else self._patience - 1
        self._is_gaining = harvest.gain > _WORTH_WAITING or (self._was_formula and self._is_gaining)

    def _tell_formula(self, ours: float, pilots: float) -> None:
        """A formula is looked for the longer, the nearer the best one comes to the booster."""
        self._formula_patience -= 1
        if ours < 0.97 * self._unexplained and ours < 0.5:
            self._formula_patience = 8 if ours < pilots else 2 if ours < 2 * pilots else 0
        self._unexplained = min(ours, self._unexplained)

    def ask(self, run: RunState) -> Trial | None:
        is_early = max(run.time_spent, run.trials_spent) < _LONGEST_WAIT
        if self._gain_since_offer > _WORTH_OFFERING * bool(self._offered):
            if self._is_gaining and is_early and (self._patience > 0 or self._formula_patience > 0):
                return None
            self._offered, self._gain_since_offer = self.stock.confirmed, 0.0
        if not self._offered:
            return None
        for host, parent in hosts_among([*self._told, *run.waiting], {} if is_early else run.weights, self._space):
            if run.admits(template := behind(self._offered, host), self._pruner, parent):
                return Trial(template, self._origin, self._pruner, parent)
        return None

    def tell(self, trial: Trial) -> None:
        self._told.append(trial)

    def dressed(self, template: Template, run: RunState) -> Template:
        """Return the template behind the features, if those carry the ensemble or look as if they will."""
        held = sum(weight for trial, weight in run.weights.items() if trial.template.features)
        is_tried = any(trial.template.features for trial in self._told)
        carry = held > _WORTH_DRESSING if is_tried else self._left < 1 - _STRIKING
        return behind(self._offered or self.stock.confirmed, template) if carry else template

    def state(self) -> dict[str, Any]:
        """Return what a journal keeps."""
        texts = {name: list(map(str, getattr(self.stock, name))) for name in _STORED}
        return texts | {"rounds": self.rounds, "screened": self.screened, "tests": self.tests}

    def restore(self, state: Mapping[str, Any]) -> None:
        own: Any = {name: tuple(parse_expressions(text)[0] for text in state[name]) for name in _STORED}
        self.stock = Stock(**own)
        self.rounds, self.screened, self.tests = state["rounds"], state["screened"], state["tests"]
        self._offered = self.stock.confirmed


class Dressing:
    """This offers another proposer's templates behind the features, once those carry the ensemble."""

    def __init__(self, proposer: Proposer, features: FeatureSearch) -> None:
        self._proposer = proposer
        self._features = features

    def ask(self, run: RunState) -> Trial | None:
        def admits(template: Template, pruner: Pruner | None, parent: Trial | None = None) -> bool:
            return run.admits(self._features.dressed(template, run), pruner, parent)

        if trial := self._proposer.ask(replace(run, admits=admits)):
            trial.template = self._features.dressed(trial.template, run)
        return trial

    def tell(self, trial: Trial) -> None:
        self._proposer.tell(trial)
