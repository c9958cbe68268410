"""The `automl-bench` command."""

from importlib import import_module
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from automl.cli.running import new_app, run_app

STUDIES = (
    "peers",
    "deadline",
    "evolution",
    "airlines",
    "scaling",
    "tuners",
    "predictors",
    "ads",
    "portfolio",
    "robustness",
)
app = new_app("Studies that measure the engine.")


@app.callback()
def _commands() -> None:
    """Without a callback, typer would drop the name of an only command."""


@app.command()
def study(
    name: Annotated[str, Argument(metavar="NAME", help=", ".join(STUDIES))],
    out: Annotated[Path, Option(metavar="DIR", help="Results go here; a second run goes on from them.")],
    data: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Parquet tables, and their index.csv of name, role, task, target."),
    ] = None,
    quick: Annotated[
        bool, Option("--quick", help="Short runs on bundled tables, with no peer to install.")
    ] = False,
    table: Annotated[list[str] | None, Option(metavar="NAME", help="Only this table; repeatable.")] = None,
    system: Annotated[
        list[str] | None, Option(metavar="NAME", help="In peers, only this system; repeatable.")
    ] = None,
    part: Annotated[
        list[str] | None, Option(metavar="NAME", help="In robustness, only this part; repeatable.")
    ] = None,
    seconds: Annotated[float | None, Option("--time", metavar="S", help="Another budget.")] = None,
) -> None:
    """Run a study, and print its findings."""
    from benchmarks.studies.study import Study
    from game.errors import InputError, advice

    if name not in STUDIES:
        raise InputError(f"There is no study {name!r}; {advice(name, STUDIES)}")
    if data is None and not quick and name != "tuners":
        raise InputError("The study needs tables; give --data FOLDER, or --quick.")
    out.mkdir(parents=True, exist_ok=True)
    findings = import_module(f"benchmarks.studies.{name}").run(
        Study(out, data, quick, table or [], system or [], seconds, part or [])
    )
    (out / "findings.md").write_text(findings, encoding="utf-8")
    print(findings)


def main() -> None:
    run_app(app)
