"""The commands that need no model: `inspect`, `examples`, `learn` and `nodes`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from automl.cli.flags import (
    Ignore,
    IntervalLevelFlag,
    Jobs,
    Json,
    KnowledgeFlag,
    Out,
    Quiet,
    Raw,
    ReadSettings,
    TableFile,
    TargetFlag,
    TaskFlag,
    Where,
    reads_tables,
)


@reads_tables
def inspect(
    data: TableFile,
    target: TargetFlag,
    task: TaskFlag = None,
    ignore: Ignore = None,
    knowledge: KnowledgeFlag = None,
    interval_level: IntervalLevelFlag = 0.9,
    *,
    read: ReadSettings,
    as_json: Json = False,
) -> None:
    """Describe a table before any training.

    It shows the column types, meta-features, readiness and predicted hyperparameters.
    """
    from automl.cli.inspecting import show_inspection
    from automl.knowledge.inspection import inspection_of
    from automl.tables.inputs import FitInputs
    from automl.tables.reading import Reading

    reading = Reading.of(**read)
    given = FitInputs(
        data, target=target, ignore=ignore or (), reading=reading, numeric_target=task == "regression"
    )
    found = inspection_of(given, task, knowledge or "default", interval_level)
    if as_json:
        print(json.dumps(found))
    else:
        show_inspection(found)


@reads_tables
def examples(
    related: Annotated[
        Path, Option(metavar="PATH", help="Related tables: a folder, a DuckDB or SQLite file, or a YAML file.")
    ],
    entity: Annotated[
        str, Option("--for", metavar="TABLE", help="The table whose rows the examples are about.")
    ],
    target: Annotated[str, Option(metavar="EXPR", help='Such as "count(orders[next 28D]) == 0".')],
    where: Where = None,
    cutoffs: Annotated[
        list[str] | None,
        Option(metavar="WHEN", help="A count, a spacing such as 7D, or a date; dates are repeatable."),
    ] = None,
    out: Out = None,
    raw: Raw = False,
    *,
    read: ReadSettings,
) -> None:
    """Write labelled rows for a question about related tables: a key, a cut-off and the target."""
    from automl.cli.related import write_examples

    when: int | str | list[str] | None = cutoffs or None
    if cutoffs and len(cutoffs) == 1:
        when = int(cutoffs[0]) if cutoffs[0].isdecimal() else cutoffs[0]
    question = {"table": entity, "target": target, "where": where, "cutoffs": when}
    write_examples(related, read, question, out, raw)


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


def nodes() -> None:
    """List the nodes that templates are made of."""
    from automl.cli.listing import show_nodes

    show_nodes()
