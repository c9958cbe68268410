"""The commands and their flags. Each imports its own work, so that `--help` is quick."""

import json
import time
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from automl.cli.running import new_app, run_app

app = new_app("Find the best model for a table within a time limit, and use it.")

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file.", readable=False)]
TableFile = Annotated[Path, Argument(metavar="DATA", help="A CSV or Parquet file, or a folder of them.")]
ModelOut = Annotated[Path, Option("--out", metavar="MODEL", help="The model file to write.")]
Weight = Annotated[str | None, Option(metavar="COL", help="The column of row weights.")]
Group = Annotated[str | None, Option(metavar="COL", help="Rows with one value here are never split.")]
Jobs = Annotated[int, Option(metavar="N", help="Cores to use; -1 is all.")]
Chunks = Annotated[
    str | None, Option(metavar="N", help="Fit a model per chunk of rows; auto picks the number.")
]
Memory = Annotated[
    str | None, Option(metavar="SIZE", help="Memory to plan for, such as 4GB; else what is free.")
]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")]
Quiet = Annotated[bool, Option("--quiet", help="Show no progress.")]
Target = Annotated[str, Option(metavar="COL", help="The column to predict.")]
Task = Annotated[
    str | None, Option(metavar="T", help="binary, multiclass, classification or regression; or inferred.")
]
Ignore = Annotated[list[str] | None, Option(metavar="COL", help="Leave this column out; repeatable.")]
Known = Annotated[str | None, Option(metavar="FILE", help="A knowledge file, in place of the shipped one.")]
Level = Annotated[float, Option(metavar="P", help="The level of predicted hyperparameters' intervals.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Trust = Annotated[bool, Option("--trust", help="Open a model that holds a pickle, which can run any code.")]


@app.command()
def fit(
    train: Annotated[Path, Argument(metavar="TRAIN", help="A CSV or Parquet file, or a folder of them.")],
    target: Target,
    out: ModelOut,
    seconds: Annotated[
        float | None, Option("--time", metavar="S", help="Seconds in all; 60 unless --max-trials is given.")
    ] = None,
    max_trials: Annotated[int | None, Option(metavar="N", help="Trials at most; alone, a run repeats.")] = None,
    task: Task = None,
    ignore: Ignore = None,
    metric: Annotated[
        str | None,
        Option(
            metavar="M",
            help="log_loss (default), roc_auc, accuracy, balanced_accuracy, f1, average_precision; "
            "rmse (default), mae, r2, rmsle, poisson.",
        ),
    ] = None,
    positive: Annotated[
        str | None, Option(metavar="LABEL", help="The class that f1 and others are about.")
    ] = None,
    search: Annotated[
        str,
        Option(
            metavar="NAME",
            help="evolution, portfolio, ads, random, grid, tpe, gaussian_process, roar, smac or hyperband.",
        ),
    ] = "evolution",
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
    knowledge: Known = None,
    no_knowledge: Annotated[bool, Option("--no-knowledge", help="Use no portfolio or predictions.")] = False,
    interval_level: Level = 0.9,
    folds: Annotated[int | None, Option(metavar="K", help="Folds; by default, as time allows.")] = None,
    weight: Weight = None,
    group: Group = None,
    ensemble_size: Annotated[int | None, Option(metavar="N", help="Selection's picks per bag.")] = None,
    ensemble_initial: Annotated[int | None, Option(metavar="N", help="Best models that start a bag.")] = None,
    ensemble_bags: Annotated[int | None, Option(metavar="N", help="Selection's bags.")] = None,
    ensemble_inclusion: Annotated[float | None, Option(metavar="P", help="Share of models in a bag.")] = None,
    schema_fitness: Annotated[
        str, Option(metavar="RULE", help="Judge wildcards by the mean or best draw.")
    ] = "mean",
    save_template: Annotated[
        Path | None, Option(metavar="FILE", help="Write the best template's text.")
    ] = None,
    chunks: Chunks = None,
    vote: Annotated[str, Option(metavar="RULE", help="Chunks give soft or hard votes.")] = "soft",
    memory: Memory = None,
    cluster: Cluster = None,
    jobs: Jobs = -1,
    seed: Annotated[int, Option(metavar="N", help="The random seed.")] = 0,
    quiet: Quiet = False,
) -> None:
    """Search for the best model, and save it."""
    start = time.monotonic()
    from automl.cli.fitting import fit_file
    from automl.fitting.settings import Settings
    from automl.tables.given import Given

    if knowledge and no_knowledge:
        raise BadParameter("--knowledge and --no-knowledge cannot go together")
    selection = {
        "ensemble_size": ensemble_size,
        "ensemble_initial": ensemble_initial,
        "ensemble_bags": ensemble_bags,
        "ensemble_inclusion": ensemble_inclusion,
    }
    settings = Settings(
        time_budget=seconds,
        max_trials=max_trials,
        metric=metric,
        pos_label=positive,
        search=search,
        template=template,
        nodes=nodes,
        knowledge=None if no_knowledge else knowledge or "default",
        interval_level=interval_level,
        acquisition=acquisition,
        per_second=per_second,
        cv=folds,
        schema_fitness=schema_fitness,
        chunks=_count(chunks),
        vote=vote,
        memory_limit=memory,
        cluster=cluster,
        n_jobs=jobs,
        random_state=seed,
        **{name: value for name, value in selection.items() if value is not None},  # type: ignore[arg-type]
    )
    given = Given(train, target=target, weights=weight, groups=group, ignore=ignore or ())
    fit_file(given, task, settings, out, save_template, start, quiet)


@app.command()
def refit(
    model: ModelFile,
    data: TableFile,
    out: ModelOut,
    weight: Weight = None,
    group: Group = None,
    chunks: Chunks = None,
    memory: Memory = None,
    cluster: Cluster = None,
    jobs: Jobs = -1,
    quiet: Quiet = False,
    trust: Trust = False,
) -> None:
    """Fit a model's templates, with their weights, on new rows."""
    from automl.cli.fitting import refit_file

    where = {"chunks": _count(chunks), "memory_limit": memory, "cluster": cluster, "n_jobs": jobs}
    refit_file(model, data, out, {"weights": weight, "groups": group}, where, quiet, trust)


@app.command()
def predict(
    model: ModelFile,
    data: TableFile,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write here, not to standard output.")] = None,
    keep: Annotated[list[str] | None, Option(metavar="COL", help="Copy this column; repeatable.")] = None,
    trust: Trust = False,
) -> None:
    """Write a CSV row for each row of a table."""
    from automl.cli.predicting import predict_file

    predict_file(model, data, out, keep or [], trust)


@app.command()
def evaluate(
    model: ModelFile,
    data: TableFile,
    as_json: Json = False,
    trust: Trust = False,
) -> None:
    """Score a model on a table that has the target."""
    from automl.model import evaluation
    from automl.model.file import load_model

    scores = evaluation.evaluate(load_model(model, trust), data)
    lines = [f"{name:<10} {'undefined' if score is None else f'{score:.6g}'}" for name, score in scores.items()]
    print(json.dumps(scores) if as_json else "\n".join(lines))


@app.command()
def inspect(
    data: TableFile,
    target: Target,
    task: Task = None,
    ignore: Ignore = None,
    knowledge: Known = None,
    interval_level: Level = 0.9,
    as_json: Json = False,
) -> None:
    """Show a table's column types, meta-features, readiness and predicted hyperparameters."""
    from automl.cli.inspecting import show_inspection
    from automl.knowledge.inspection import inspection_of
    from automl.tables.given import Given

    given = Given(data, target=target, ignore=ignore or ())
    found = inspection_of(given, task, knowledge or "default", interval_level)
    if as_json:
        print(json.dumps(found))
    else:
        show_inspection(found)


@app.command()
def learn(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Tables, and an index.csv of name and target.")],
    out: Annotated[Path, Option(metavar="KNOWLEDGE", help="The knowledge file to write.")],
    skip: Annotated[list[str] | None, Option(metavar="NAME", help="Leave this table out; repeatable.")] = None,
    extend: Annotated[bool, Option("--extend", help="Add the tables to the shipped knowledge.")] = False,
    knowledge: Annotated[str | None, Option(metavar="FILE", help="Add them to this knowledge file.")] = None,
    trials: Annotated[int, Option(metavar="N", help="TPE's trials for each learner on each table.")] = 20,
    cache: Annotated[
        Path | None, Option(metavar="DIR", help="Keep measurements here, not beside --out.")
    ] = None,
    jobs: Jobs = -1,
    quiet: Quiet = False,
) -> None:
    """Build a knowledge file from a folder of tables. A second run goes on where the first stopped."""
    from automl.cli.learning import learn_folder

    learn_folder(
        folder, skip or [], out, knowledge or ("default" if extend else None), trials, cache, jobs, quiet
    )


@app.command()
def nodes() -> None:
    """List the nodes that templates are made of."""
    from automl.cli.listing import show_nodes

    show_nodes()


def _count(chunks: str | None) -> int | str | None:
    return int(chunks) if chunks and chunks.isdecimal() else chunks


def main() -> None:
    run_app(app)
