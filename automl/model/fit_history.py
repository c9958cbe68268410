"""The record of a fit that a model keeps for its report: progress, members' ancestry and warnings."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from evolution.trial import Trial


@dataclass(frozen=True)
class FitHistory:
    rows: int = 0
    seed: int = 0
    seconds: float = 0.0
    history: list[list[float]] = field(default_factory=list)
    """Each entry is a time in seconds, and the ensemble's held-out loss from then on."""
    parents: dict[str, str] = field(default_factory=dict)
    """Maps the template of each ensemble member, and of its ancestors, to the one it was bred or tuned from."""
    warnings: list[str] = field(default_factory=list)
    distillation: dict[str, Any] | None = None
    savings: dict[str, list[float]] = field(default_factory=dict)
    """For each measured feature or aggregate, the share of the held-out loss that it saves, and its error."""
    formula_gap: float | None = None
    """If a search has found a formula that is close to the model, the share by which its loss is higher."""


def parents_of(members: Iterable[Trial]) -> dict[str, str]:
    parents = {}
    for trial in members:
        while trial.parent:
            parents[str(trial.template)] = str(trial.parent.template)
            trial = trial.parent
    return parents
