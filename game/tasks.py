"""The two kinds of task, by which nodes, parameters and metrics say what they apply to."""

from typing import Literal

Task = Literal["classification", "regression"]
CLASSIFICATION: Task = "classification"
REGRESSION: Task = "regression"
BOTH_TASKS: tuple[Task, ...] = (CLASSIFICATION, REGRESSION)
