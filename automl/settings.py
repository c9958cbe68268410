"""The settings of a fit.

This module imports nothing slow, so that a run can record its settings before it does anything else.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

DEFAULT_SECONDS = 60.0
_NOT_STORED = ("cluster", "run_dir", "read_options", "template_is_saved")


@dataclass(frozen=True)
class Settings:
    """All settings of a fit, under the same names as the arguments of the estimators' constructors."""

    time_budget: float | None = None
    max_trials: int | None = None
    metric: Any = None
    pos_label: Any = None
    search: str = "evolution"
    template: Any = None
    nodes: Sequence[str] | None = None
    knowledge: Any = "default"
    interval_level: float = 0.9
    acquisition: str = "expected_improvement"
    per_second: bool = False
    cv: Any = None
    time_column: str | int | None = None
    series: Sequence[str] | None = None
    horizon: Any = None
    column_types: Mapping[Any, str] | None = None
    read_options: Mapping[str, Any] | None = None
    run_dir: str | Path | None = None
    ensemble_size: int = 30
    ensemble_initial: int = 1
    ensemble_bags: int = 10
    ensemble_inclusion: float = 0.8
    schema_fitness: str = "mean"
    chunks: int | str | None = None
    vote: str = "soft"
    memory_limit: str | float | None = None
    cluster: Any = None
    n_jobs: int | None = -1
    random_state: Any = None
    max_latency_us: float | None = None
    exportable: bool | str = False
    keep_rows: bool = False
    monotone: Any = None
    costs: Any = None
    quantiles: Any = None
    exposure: str | int | None = None
    tweedie_power: float = 1.5
    max_size: int = 40
    template_is_saved: bool = False
    """Whether `template` was loaded from a file, and so may have been found on another table.

    This field is internal: no estimator has such an argument.
    """

    @property
    def seconds(self) -> float:
        """The time limit in seconds, which is infinite if only `max_trials` limits the search."""
        if self.time_budget is None:
            return DEFAULT_SECONDS if self.max_trials is None else math.inf
        return float(self.time_budget)

    @property
    def searches_formula(self) -> bool:
        """Whether the search is for one formula, of any form or as a scorecard."""
        return self.search in ("formula", "scorecard")

    @property
    def export(self) -> str:
        """The export that the model has to suit, `onnx` or `sql`, or an empty string if there is none."""
        if isinstance(self.exportable, str):
            return self.exportable
        return "onnx" if self.exportable else ""

    @property
    def limits_model(self) -> bool:
        """Whether the final model has a limit on its latency, or on the size of its SQL."""
        return self.max_latency_us is not None or self.export == "sql"

    def plain(self) -> dict[str, Any]:
        """Return the validated settings as a dict that can be stored as JSON.

        File paths, cluster addresses and Python objects, such as a callable metric, are left out.
        """
        values = {name: value for name, value in vars(self).items() if name not in _NOT_STORED}
        if self.template:
            values["template"] = str(self.template)
        if self.knowledge:
            values["knowledge"] = "default"
        types = self.column_types
        if types:
            types = {str(name): kind for name, kind in types.items()}
        simple = {name: value for name, value in values.items() if isinstance(value, str | int | float | None)}
        others = ("nodes", "series", "monotone", "costs", "quantiles")
        return simple | {name: values[name] for name in others} | {"column_types": types}
