"""The command `compare`, which scores two saved models on the same rows."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from automl.cli.flags import Json, ReadSettings, Related, TableFile, Trust, reads_tables
from automl.printing import printable


@reads_tables
def compare(
    old: Annotated[Path, Argument(metavar="OLD", help="The model in use.")],
    new: Annotated[Path, Argument(metavar="NEW", help="The model that might replace it.")],
    data: TableFile,
    metric: Annotated[str | None, Option(metavar="M", help="Compare by this; else the new model's.")] = None,
    group: Annotated[
        str | None, Option(metavar="COL", help="Rows that err together; else the models' groups.")
    ] = None,
    related: Related = None,
    as_json: Json = False,
    *,
    read: ReadSettings,
    trust: Trust = False,
) -> None:
    """Score two models on the same rows; exit with 1 if the new one is clearly worse."""
    from automl.cli.comparing import comparison_lines
    from automl.cli.related import reading_of
    from automl.comparing.comparison import comparison
    from automl.model.file import load_model
    from automl.tables.files.reader import rereadable

    models = load_model(old, trust), load_model(new, trust)
    # A model of related tables may be compared with one that reads none.
    readers = [each for each in models if each.schema.related] or models
    old_reading, new_reading = (reading_of(each, read, related if each in readers else None) for each in models)
    with rereadable(data) as path:
        found = comparison(*models, path, None, (old_reading, new_reading), metric, group)
    print(json.dumps(found) if as_json else "\n".join(map(printable, comparison_lines(found))))
    if found["verdict"] == "worse":
        raise Exit(1)
