"""A concrete template, and what has become of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, Protocol

from game.templates.tree import Template

Origin = Literal["baseline", "portfolio", "predicted", "evolved", "random", "tuned", "user"]
Status = Literal["ok", "failed", "timeout"]
Referee = Callable[["Trial", bool], bool | None]
"""Whether a trial goes on from the stage that it has just finished; None makes it wait. The flag is the last
call: nothing else will run until someone is decided."""


@dataclass(eq=False)
class Trial:
    template: Template
    origin: Origin
    number: int = 0
    status: Status = "ok"
    cause: str = ""
    stage_losses: list[float] = field(default_factory=list)
    """The guide loss after each stage of the race that it has finished; NaN for those before its first."""
    loss: float = float("nan")
    """In the run's metric, on the rows of its last stage."""
    first_loss: float = float("nan")
    """The same on the rows of the first stage."""
    seconds: float = 0.0
    cost: float = 0.0
    """Seconds for one fold: measured in a run with a time limit, and modelled in one without."""
    weight: float = 0.0
    """In the ensemble as it stands."""
    first_stage: int = 0
    referee: Referee | None = None
    """In place of the run's own race."""
    parent: "Trial | None" = None

    @property
    def next_stage(self) -> int:
        return len(self.stage_losses) or self.first_stage


Admits = Callable[[Template, Origin], bool]
"""Whether the run would start this template: it is new, and there is time for it."""


class Proposer(Protocol):
    def ask(self, admits: Admits) -> Trial | None:
        """A trial to start, or None if there is none for now."""

    def tell(self, trial: Trial) -> None:
        """Take a trial, from any proposer, whose race is over. Its weight goes on changing."""
