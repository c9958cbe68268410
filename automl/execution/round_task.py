"""The task that runs one round of the feature search."""

from dataclasses import dataclass

from automl.execution.fit_task import FitWorkspace
from evolution.features.round import Harvest, Round
from game.context import FitContext


@dataclass(frozen=True, eq=False)
class RoundTask:
    round: Round
    split: int
    """This split of the workspace has the searched rows, and holds out the confirming ones."""
    seed: int
    allowance: float
    is_foreign = False

    def run(self, workspace: FitWorkspace, deadline: float) -> Harvest:
        context = FitContext(workspace.seed, deadline, seed=self.seed, keep_rows=workspace.keep_rows)
        return self.round.run(workspace.splits.dataset(self.split), context)
