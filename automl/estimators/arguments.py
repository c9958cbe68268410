"""The arguments of a search, and of one template."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from automl.estimators.base import Estimator
from automl.settings import Settings
from game.template import Template


class Searching(Estimator):
    _validates = True

    def __init__(
        self,
        time_budget: float | None = None,
        *,
        max_trials: int | None = None,
        metric: Any = None,
        pos_label: Any = None,
        search: str = Settings.search,
        template: str | Path | Template | None = None,
        nodes: Sequence[str] | None = None,
        knowledge: str | Path | None = Settings.knowledge,
        interval_level: float = Settings.interval_level,
        acquisition: str = Settings.acquisition,
        per_second: bool = False,
        cv: Any = None,
        time_column: str | int | None = None,
        column_types: Mapping[Any, str] | None = None,
        read_options: Mapping[str, Any] | None = None,
        run_dir: str | Path | None = None,
        ensemble_size: int = Settings.ensemble_size,
        ensemble_initial: int = Settings.ensemble_initial,
        ensemble_bags: int = Settings.ensemble_bags,
        ensemble_inclusion: float = Settings.ensemble_inclusion,
        schema_fitness: str = Settings.schema_fitness,
        chunks: int | str | None = None,
        vote: str = Settings.vote,
        memory_limit: str | float | None = None,
        cluster: Any = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
        max_latency_us: float | None = None,
        exportable: bool = False,
        keep_rows: bool = False,
    ) -> None:
        self.time_budget = time_budget
        self.max_trials = max_trials
        self.metric = metric
        self.pos_label = pos_label
        self.search = search
        self.template = template
        self.nodes = nodes
        self.knowledge = knowledge
        self.interval_level = interval_level
        self.acquisition = acquisition
        self.per_second = per_second
        self.cv = cv
        self.time_column = time_column
        self.column_types = column_types
        self.read_options = read_options
        self.run_dir = run_dir
        self.ensemble_size = ensemble_size
        self.ensemble_initial = ensemble_initial
        self.ensemble_bags = ensemble_bags
        self.ensemble_inclusion = ensemble_inclusion
        self.schema_fitness = schema_fitness
        self.chunks = chunks
        self.vote = vote
        self.memory_limit = memory_limit
        self.cluster = cluster
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.max_latency_us = max_latency_us
        self.exportable = exportable
        self.keep_rows = keep_rows


class OneTemplate(Estimator):
    _validates = False

    def __init__(
        self,
        template: str | Path | Template = "GBM",
        *,
        time_column: str | int | None = None,
        column_types: Mapping[Any, str] | None = None,
        read_options: Mapping[str, Any] | None = None,
        chunks: int | str | None = None,
        vote: str = Settings.vote,
        cluster: Any = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
    ) -> None:
        self.template = template
        self.time_column = time_column
        self.column_types = column_types
        self.read_options = read_options
        self.chunks = chunks
        self.vote = vote
        self.cluster = cluster
        self.n_jobs = n_jobs
        self.random_state = random_state
