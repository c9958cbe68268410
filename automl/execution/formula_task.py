"""The task that runs one island of the search for formulas, and the workspace that such tasks share."""

from dataclasses import dataclass
from typing import Any

from evolution.formulas.island import Island, IslandResult
from game.dataset import Dataset


@dataclass(frozen=True)
class FormulaWorkspace:
    """Every island needs the whole table, and sends back a result that needs no conversion."""

    data: Dataset

    def part_for(self, task: Any) -> None:
        return None

    def portable(self, part: None) -> "FormulaWorkspace":
        return self

    def received(self, task: Any, value: IslandResult) -> IslandResult:
        return value


@dataclass(frozen=True, eq=False)
class FormulaTask:
    island: Island
    allowance: float
    is_foreign = False

    def run(self, workspace: FormulaWorkspace, deadline: float) -> IslandResult:
        return self.island.run(workspace.data, deadline)
