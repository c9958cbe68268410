"""The task that runs one round of the feature search, and measures the features that it confirms."""

from dataclasses import dataclass, replace

from automl.execution.fit_task import FitWorkspace
from evolution.features.findings import RoundResult
from evolution.features.round import Round
from evolution.features.search import AnyRound
from evolution.features.weighing import weighed
from game.context import FitContext


@dataclass(frozen=True, eq=False)
class RoundTask:
    round: AnyRound
    split: int
    """The index of the data split that the feature search uses.

    Features are searched for on the split's training rows, and confirmed on its held-out rows.
    """
    seed: int
    allowance: float
    is_foreign = False

    def run(self, workspace: FitWorkspace, deadline: float) -> RoundResult:
        context = FitContext(workspace.seed, deadline, seed=self.seed, keep_rows=workspace.keep_rows)
        data = workspace.splits.dataset(self.split)
        own = self.round
        if data.exposure is not None and isinstance(own, Round) and own.predictions is not None:
            own = replace(own, predictions=own.predictions / data.exposure[:, None])
        result = own.run(data.per_exposure, context)
        return replace(result, findings=weighed(result.findings, data.per_exposure, context))
