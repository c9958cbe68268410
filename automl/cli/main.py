"""The `automl` command."""

from automl.cli.commands import knowing, training, using
from automl.cli.running import new_app, run_app

app = new_app("Find the best model for a table within a time limit, and use it.")
for command in (
    *(training.fit, training.resume, training.refit),
    *(using.predict, using.evaluate, using.report, using.explain, using.export),
    *(knowing.inspect, knowing.learn, knowing.nodes),
):
    app.command()(command)


def main() -> None:
    run_app(app)
