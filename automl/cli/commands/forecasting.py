"""The command `forecast`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from automl.cli.commands.using import Out, Raw
from automl.cli.flags import ModelFile, ReadSettings, Trust, reads_tables
from automl.cli.running import check_output


@reads_tables
def forecast(
    model: ModelFile,
    out: Out = None,
    data: Annotated[
        Path | None, Option("--data", metavar="DATA", help="Inputs that are known ahead, such as promotions.")
    ] = None,
    horizon: Annotated[
        str | None, Option(metavar="SPAN", help="How far to forecast; else the model's horizon.")
    ] = None,
    interval: Annotated[
        float | None,
        Option(metavar="P", help="Add an interval, or a set of classes, that is right this often."),
    ] = None,
    raw: Raw = False,
    *,
    read: ReadSettings,
    trust: Trust = False,
) -> None:
    """Write a forecast of every series over the horizon."""
    from automl.model import forecasting
    from automl.model.file import load_model
    from automl.tables.files.output import write_csv, write_table
    from automl.tables.reading import Reading

    is_printed = out is None or str(out) == "-"
    if out and not is_printed:
        check_output(out, model, *([data] if data else []))
    frame = forecasting.forecast(load_model(model, trust), data, Reading.of(**read), horizon, interval)
    if out and not is_printed:
        write_table([frame], out, raw)
    else:
        write_csv([frame], sys.stdout, raw)
