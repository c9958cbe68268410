"""The commands `fit`, `resume` and `refit`, which train a model and save it."""

import re
import time
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from automl.cli.flags import (
    ChunksFlag,
    Cluster,
    Details,
    Entity,
    Group,
    Ignore,
    IntervalLevelFlag,
    Jobs,
    KnowledgeFlag,
    Memory,
    ModelFile,
    ModelOut,
    OptionalTableFile,
    Quiet,
    ReadSettings,
    Related,
    TaskFlag,
    Trust,
    Weight,
    Where,
    chunk_setting,
    cost_setting,
    monotone_setting,
    reads_tables,
)
from automl.imports import quick_imports
from automl.runs.request import Request, remembered
from automl.settings import Settings


def _process_start() -> float:
    """Return the approximate `time.monotonic()` reading at which this Python process started.

    Until a command runs, the main thread has only been importing, so its CPU time is about the time elapsed.
    """
    return time.monotonic() - time.thread_time()


def _check_question(
    train: Path | None, target: str, related: Path | None, entity: str | None, where: str | None
) -> None:
    """Refuse flags that give neither a training table nor a whole question of related tables, or give both."""
    if entity and not related:
        cure = f"give {train} as --related, and no TRAIN" if train else "give them as --related"
        raise BadParameter(f"--for makes examples from related tables; {cure}")
    if entity and train:
        raise BadParameter("--for makes the examples, so there is no use for TRAIN; keep one")
    if not entity and re.search(r"\[\s*next\s", target):
        raise BadParameter(
            "this --target is a question about related tables; give them as --related, and the table whose "
            "rows to predict for as --for, with no TRAIN"
        )
    if where and not entity:
        raise BadParameter("--where chooses among the rows that --for names; give that too")
    if not (train or entity):
        if related:
            raise BadParameter(
                "give --for with the table whose rows to predict for, such as --for customers, or give "
                "a table of examples as TRAIN"
            )
        raise BadParameter("give the training table as TRAIN, or give --related and --for")


@reads_tables
def fit(
    train: Annotated[
        Path | None,
        Argument(metavar="TRAIN", help="A CSV, Parquet or xlsx file, a folder, or -; none with --for."),
    ] = None,
    *,
    target: Annotated[
        str,
        Option(metavar="COL", help='The column to predict; with --for, like "count(orders[next 28D]) == 0".'),
    ],
    out: ModelOut,
    related: Related = None,
    entity: Entity = None,
    where: Where = None,
    time_budget: Annotated[
        float | None, Option("--time", metavar="S", help="Seconds in all; 60 unless --max-trials is given.")
    ] = None,
    max_trials: Annotated[
        int | None, Option(metavar="N", help="Trials at most; without --time, a run is repeatable.")
    ] = None,
    task: TaskFlag = None,
    ignore: Ignore = None,
    metric: Annotated[
        str | None,
        Option(
            metavar="M",
            help="log_loss (default), roc_auc, accuracy, balanced_accuracy, f1, average_precision; "
            "rmse (default), mae, mase, r2, rmsle, poisson, gamma, tweedie.",
        ),
    ] = None,
    tweedie_power: Annotated[
        float, Option(metavar="P", help="The power of tweedie, from 1 (Poisson) to 2 (gamma).")
    ] = Settings.tweedie_power,
    exposure: Annotated[
        str | None, Option(metavar="COL", help="The expected target is proportional to this column.")
    ] = None,
    pos_label: Annotated[
        str | None,
        Option("--positive", metavar="LABEL", help="The positive class; else 1, true, yes or the rarer."),
    ] = None,
    monotone: Annotated[
        list[str] | None,
        Option(metavar="COL=+", help="Predictions only rise (+) or fall (-) with it; repeatable."),
    ] = None,
    costs: Annotated[
        list[str] | None,
        Option("--cost", metavar="TRUE:PREDICTED=COST", help="Other errors cost 1; repeatable."),
    ] = None,
    quantiles: Annotated[
        list[float] | None, Option("--quantile", metavar="P", help="Also predict this quantile; repeatable.")
    ] = None,
    search: Annotated[
        str,
        Option(
            metavar="NAME",
            help="evolution, formula, scorecard, portfolio, ads, random, grid, tpe, gaussian_process, roar, "
            "smac or hyperband.",
        ),
    ] = "evolution",
    max_size: Annotated[
        int, Option(metavar="N", help="The most numbers, names and operators in a formula.")
    ] = Settings.max_size,
    acquisition: Annotated[
        str,
        Option(metavar="NAME", help="expected_improvement, probability_of_improvement or confidence_bound."),
    ] = "expected_improvement",
    per_second: Annotated[bool, Option("--per-second", help="A tuner weighs improvement per second.")] = False,
    template: Annotated[
        str | None, Option(metavar="TEXT|FILE", help="Fit this template, or search inside its wildcards.")
    ] = None,
    nodes: Annotated[
        list[str] | None, Option(metavar="NAMES", help="Use only these (GBM,NN), or all but these (-KNN,-SVM).")
    ] = None,
    knowledge: KnowledgeFlag = None,
    no_knowledge: Annotated[bool, Option("--no-knowledge", help="Use no portfolio or predictions.")] = False,
    interval_level: IntervalLevelFlag = 0.9,
    cv: Annotated[int | None, Option("--folds", metavar="K", help="Folds; by default, as time allows.")] = None,
    weight: Weight = None,
    group: Group = None,
    time_column: Annotated[
        str | None, Option(metavar="COL", help="Score models only on later rows; with --related, the cut-off.")
    ] = None,
    series: Annotated[
        list[str] | None, Option(metavar="COL", help="A column that names a series; repeatable.")
    ] = None,
    horizon: Annotated[
        str | None, Option(metavar="SPAN", help="How far ahead you will predict, or the target looks, as 28D.")
    ] = None,
    validation: Annotated[
        Path | None, Option(metavar="FILE", help="Score models on these rows, not on folds.")
    ] = None,
    run_dir: Annotated[Path | None, Option(metavar="DIR", help="Journal the run here, to resume it.")] = None,
    read: ReadSettings,
    ensemble_size: Annotated[
        int, Option(metavar="N", help="Selection's picks per bag.")
    ] = Settings.ensemble_size,
    ensemble_initial: Annotated[
        int, Option(metavar="N", help="Best models that start a bag.")
    ] = Settings.ensemble_initial,
    ensemble_bags: Annotated[int, Option(metavar="N", help="Selection's bags.")] = Settings.ensemble_bags,
    ensemble_inclusion: Annotated[
        float, Option(metavar="P", help="Share of models in a bag.")
    ] = Settings.ensemble_inclusion,
    schema_fitness: Annotated[
        str, Option(metavar="RULE", help="Score wildcards by the mean or best draw.")
    ] = "mean",
    save_template: Annotated[
        Path | None, Option(metavar="FILE", help="Write the best template's text.")
    ] = None,
    max_latency_us: Annotated[
        float | None, Option(metavar="US", help="Microseconds that predicting a row may take.")
    ] = None,
    exportable: Annotated[bool, Option("--exportable", help="Use only nodes that ONNX can hold.")] = False,
    exportable_to: Annotated[
        str | None, Option(metavar="FORMAT", help="Keep to what onnx or sql can hold.")
    ] = None,
    keep_rows: Annotated[bool, Option("--keep-rows", help="Let the model hold training rows.")] = False,
    chunks: ChunksFlag = None,
    vote: Annotated[str, Option(metavar="RULE", help="Chunks give soft or hard votes.")] = "soft",
    memory_limit: Memory = None,
    cluster: Cluster = None,
    n_jobs: Jobs = -1,
    random_state: Annotated[int, Option("--seed", metavar="N", help="The random seed.")] = 0,
    quiet: Quiet = False,
    details: Details = False,
) -> None:
    """Search for the best model, and save it."""
    start = _process_start()
    _check_question(train, target, related, entity, where)
    if knowledge and no_knowledge:
        raise BadParameter("--knowledge and --no-knowledge cannot go together")
    if exportable and exportable_to not in (None, "onnx"):
        raise BadParameter("--exportable means --exportable-to onnx; give only one of them")
    knowledge = None if no_knowledge else knowledge or "default"
    # A parameter that has the name of a setting is that setting.
    given: dict[str, Any] = locals() | read
    given |= {"run_dir": str(run_dir) if run_dir else None, "chunks": chunk_setting(chunks)}
    given |= {"monotone": monotone_setting(monotone), "costs": cost_setting(costs)}
    given["exportable"] = exportable_to or exportable
    settings = Settings(**{field.name: given[field.name] for field in fields(Settings) if field.name in given})
    table, validation_table, database = (str(each) if each else None for each in (train, validation, related))
    request = Request(
        table, target, validation_table, weight, group, ignore or [], task, settings, database, entity, where
    )
    with remembered(request):
        with quick_imports("sklearn"):
            from automl.cli.fitting import fit_file

        fit_file(request, out, save_template, start, quiet, details)


def resume(
    run_dir: Annotated[Path, Argument(metavar="RUN_DIR", help="The --run-dir of an earlier fit.")],
    out: ModelOut,
    seconds: Annotated[
        float | None, Option("--time", metavar="S", help="Seconds from now; else what the run had left.")
    ] = None,
    jobs: Annotated[int | None, Option(metavar="N", help="Cores to use; else as before.")] = None,
    quiet: Quiet = False,
    details: Details = False,
) -> None:
    """Go on with a stopped run, or give a finished one more time."""
    start = _process_start()
    with quick_imports("sklearn"):
        from automl.cli.resuming import resume_run

    resume_run(run_dir, out, seconds, jobs, start, quiet, details)


@reads_tables
def refit(
    model: ModelFile,
    data: OptionalTableFile = None,
    *,
    out: ModelOut,
    related: Related = None,
    weight: Weight = None,
    group: Group = None,
    chunks: ChunksFlag = None,
    memory: Memory = None,
    cluster: Cluster = None,
    jobs: Jobs = -1,
    read: ReadSettings,
    quiet: Quiet = False,
    details: Details = False,
    trust: Trust = False,
) -> None:
    """Fit a model's templates, with their weights, on new rows."""
    from automl.cli.fitting import refit_file

    where = {"chunks": chunk_setting(chunks), "memory_limit": memory, "cluster": cluster, "n_jobs": jobs}
    refit_file(
        model, data, related, out, {"weights": weight, "groups": group}, where | read, quiet, details, trust
    )
