"""The `automl` command."""

from typing import Annotated

from typer import Exit, Option

from automl import __version__
from automl.cli.commands import comparing, databases, forecasting, formulas, knowing, training, using
from automl.cli.running import new_app, run_app

app = new_app("Find the best model for a table within a time limit, and use it.")
for command in (
    *(training.fit, training.resume, training.refit),
    *(using.predict, forecasting.forecast),
    *(using.evaluate, comparing.compare, using.report, using.explain, using.features, formulas.formulas),
    *(using.export, using.serve),
    *(databases.tables, knowing.inspect, knowing.examples, knowing.learn, knowing.nodes),
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"automl {__version__}")
        raise Exit


@app.callback()
def _own_flags(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Declare the flags that come before a command."""


def main() -> None:
    run_app(app)
