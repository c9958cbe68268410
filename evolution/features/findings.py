"""What the rounds of the feature search hand to each other."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from evolution.features.confirming import Tested
from evolution.features.inventory import Terminal
from evolution.features.population import Record
from evolution.features.savings import Saving
from game.expressions.expression import Expression
from game.template import Template


@dataclass(frozen=True, eq=False)
class FoundFormula:
    """A formula for the whole target, with its results on the confirming rows."""

    template: Template
    predictions: np.ndarray
    """Its predictions for those rows, per unit of any exposure."""
    unexplained: float
    """Its loss, as a share of the best constant's."""
    unexplained_by_proxy: float = math.nan
    """The same for a booster without features. It is measured only if the formula explains most of the loss."""


@dataclass(frozen=True, eq=False)
class Findings:
    """The state of the feature search that one round hands to the next. The journal stores only its
    expressions and their savings.
    """

    confirmed: tuple[Expression, ...] = ()
    """The features that have passed the held-out test."""
    undecided: tuple[Expression, ...] = ()
    """Features that lowered the held-out loss, but not significantly. They are tested again with the next
    candidates.
    """
    refused: tuple[Expression, ...] = ()
    """Features that failed the held-out test, and are not selected again."""
    members: tuple[Expression, ...] = ()
    """The population that is being evolved to explain residuals."""
    weighed: frozenset[Expression] = frozenset()
    """The confirmed features whose savings have been measured."""
    useful: tuple[Expression, ...] = ()
    """Those of them that save loss, in their simplest forms. Trials get only these."""
    unchecked: tuple[Expression, ...] = ()
    """Those that were dropped, until a booster has checked whether it misses them."""
    restored: tuple[Expression, ...] = ()
    """The useful features that only a booster gains from. They stay for as long as they are confirmed."""
    savings: Mapping[str, Saving] = field(default_factory=dict)
    """The latest saving of each feature that has been useful, and of each measured aggregate, by its text."""
    formula: FoundFormula | None = None
    terminals: tuple[Terminal, ...] = ()
    record: Record = field(default_factory=Record)
    proxy_predictions: np.ndarray | None = None
    """The out-of-fold predictions of the proxy model, a small booster whose residuals new features should
    explain.
    """
    plain_predictions: np.ndarray | None = None
    """The proxy model's predictions without any features, for the searched and then the confirming rows."""
    merits: np.ndarray | None = None
    """The importance of each column of the table, summed over the fits of the proxy model."""
    test: Tested | None = None
    """The held-out losses of a booster with the features that are confirmed now."""
    test_at_proxy_fit: Tested | None = None
    """The held-out losses of a booster with the features that the proxy model had when it was last fitted."""

    @property
    def has_unweighed(self) -> bool:
        return not self.weighed.issuperset(self.confirmed)


@dataclass(frozen=True)
class RoundResult:
    """What one round of the feature search returns: the updated findings, and figures on its work and gain."""

    findings: Findings
    screened: int = 0
    gain: float = 0.0
    """The relative drop in the booster's held-out loss that the newly confirmed features brought."""
    tests: int = 0
    """The number of feature sets that were tested on the held-out rows."""
