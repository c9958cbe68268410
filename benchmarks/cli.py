"""The `automl-bench` command. Each command imports its own work, so that `--help` is quick."""

import json
from importlib import import_module
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from automl.cli.flags import Json, Quiet
from automl.cli.running import new_app, run_app
from automl.extras import needing

STUDIES = (
    *("anytime", "boundaries", "tuning", "ads", "peers", "airlines", "scaling", "tuners", "portfolio"),
    *("robustness", "deployment", "ablation", "rows", "checks", "wild-cells", "features", "series", "working"),
    *("decisions", "service", "tabarena", "combinations", "release", "time-order", "amounts", "sql", "compare"),
    *("databases", "large-panel", "related", "formula", "long-budget", "wide", "workers", "keys"),
)
_WITHOUT_TABLES = (
    *("compare", "databases", "tuners", "series", "combinations", "large-panel", "wide", "keys", "rows"),
)
Tables = Annotated[list[str] | None, Option("--table", metavar="NAME", help="Only this table; repeatable.")]
app = new_app("Run experiments, plot and compare their results, and repeat the project's studies.")


@app.command()
def run(
    experiment: Annotated[Path, Argument(metavar="EXPERIMENT.yaml", help="An experiment's file.")],
    out: Annotated[Path, Option(metavar="DIR", help="Results go here; a second run goes on from them.")],
    quiet: Quiet = False,
) -> None:
    """Run an experiment."""
    from benchmarks import load_experiment, run_experiment

    loaded = load_experiment(experiment)
    results = run_experiment(loaded, out, verbose=not quiet)
    counts = results.loc[results["name"] == loaded.name, "status"].value_counts()
    print(f"{', '.join(f'{count} {status}' for status, count in counts.items())}: see {out / 'results.csv'}")


@app.command()
def plot(
    plots: Annotated[Path, Argument(metavar="PLOTSET.yaml", help="A plot set, or one plot.")],
    results: Annotated[Path, Option(metavar="DIR", help="The --out of earlier runs.")],
    out: Annotated[Path, Option(metavar="DIR", help="The set's folder goes here.")],
) -> None:
    """Draw a plot set, as PNG and SVG."""
    from benchmarks.plots.drawing import draw_set
    from benchmarks.plots.spec import load_plot_set

    print(*draw_set(load_plot_set(plots), results, out), sep="\n")


@app.command()
def compare(
    results: Annotated[
        Path, Argument(metavar="RESULTS", help="A results folder, or a CSV of dataset, method and loss.")
    ],
    as_json: Json = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Draw the critical differences and profiles here.")
    ] = None,
    loss: Annotated[str | None, Option(metavar="COL", help="The column to compare; lower is better.")] = None,
    alpha: Annotated[float, Option(metavar="P", min=1e-6, max=0.5, help="The level of significance.")] = 0.05,
) -> None:
    """Test whether methods differ over several data sets."""
    from benchmarks.comparing.figures import draw_comparison
    from benchmarks.comparing.losses import losses_in
    from benchmarks.comparing.statistics import Comparison

    comparison = Comparison(losses_in(results, loss), alpha)
    paths = draw_comparison(comparison, out) if out else []
    ending = "\n".join(map(str, paths)) or "--out DIR draws the diagram and the profiles."
    print(json.dumps(comparison.as_json()) if as_json else f"{comparison.as_text()}\n{ending}")


@app.command()
def fetch(
    out: Annotated[Path, Option(metavar="FOLDER", help="The data folder; tables already there are kept.")],
    table: Tables = None,
    mirror: Annotated[
        str | None, Option(metavar="URL", help="Ask this server in place of raw.githubusercontent.com.")
    ] = None,
) -> None:
    """Download the studies' tables from their public sources."""
    from benchmarks import fetching

    if failed := fetching.fetch(out, table or [], mirror):
        print(f"{len(failed)} tables could not be built; run this again to try them. The rest are in {out}.")
        raise Exit(1)
    print(f"The tables are in {out}; give it to a study as --data.")


@app.command()
def study(
    name: Annotated[str, Argument(metavar="NAME", help=", ".join(STUDIES))],
    out: Annotated[Path, Option(metavar="DIR", help="Results go here; a second run goes on from them.")],
    data: Annotated[Path | None, Option(metavar="FOLDER", help="The folder that `fetch` builds.")] = None,
    quick: Annotated[
        bool, Option("--quick", help="Short runs on bundled tables, with no peer to install.")
    ] = False,
    table: Tables = None,
    system: Annotated[
        list[str] | None, Option(metavar="NAME", help="In a study with peers, only this system; repeatable.")
    ] = None,
    part: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="In a study of several parts, only this one; repeatable."),
    ] = None,
    budgets: Annotated[
        list[float] | None,
        Option("--time", metavar="S", min=0.1, help="Another budget; peers takes several."),
    ] = None,
    seeds: Annotated[
        int, Option(metavar="N", min=1, help="In the studies that repeat, the number of seeds.")
    ] = 1,
) -> None:
    """Run a study, and print its findings."""
    from benchmarks.study import Study
    from game.errors import InputError, advice

    if name not in STUDIES:
        raise InputError(f"There is no study {name!r}; {advice(name, STUDIES)}")
    generates_its_tables = name in _WITHOUT_TABLES or (name == "robustness" and part == ["generated"])
    if data is None and not quick and not generates_its_tables:
        raise InputError("The study needs tables; give --data FOLDER, or --quick.")
    out.mkdir(parents=True, exist_ok=True)
    findings = import_module(f"benchmarks.studies.{name.replace('-', '_')}").run(
        Study(out, data, quick, table or [], system or [], budgets or [], part or [], seeds)
    )
    (out / "findings.md").write_text(findings, encoding="utf-8")
    print(findings)


def main() -> None:
    run_app(app, needing("bench", "This command"))
