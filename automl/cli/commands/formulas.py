"""The command `formulas`, which lists a model's formulas, prints one, or saves one as a model."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from automl.cli.flags import Json, ModelFile, Trust


def formulas(
    model: ModelFile,
    size: Annotated[int | None, Option(metavar="N", help="Take the best formula within this size.")] = None,
    notation: Annotated[
        str | None,
        Option(metavar="NAME", help="Print one formula as text, latex, sympy, spreadsheet or scorecard."),
    ] = None,
    header: Annotated[
        str | None,
        Option(metavar="A,B,...", help="For a spreadsheet, all its columns; else the model's inputs."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="MODEL", help="Save the formula of --size as a model.")] = None,
    as_json: Json = False,
    trust: Trust = False,
) -> None:
    """List a model's formulas by size and loss, print one, or save one as a model."""
    from automl.cli.formulas import show_formulas

    if out and size is None:
        raise BadParameter("--out saves the formula of another size; give --size too.")
    if as_json and (notation or out or size is not None):
        raise BadParameter("--json is for the list; leave out --size, --notation and --out.")
    if header is not None and notation != "spreadsheet":
        raise BadParameter("--header goes with --notation spreadsheet.")
    show_formulas(model, size, notation, header, out, as_json, trust)
