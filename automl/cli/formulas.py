"""What the command `formulas` prints, and the formula at the top of a fit's summary."""

import csv
import sys
from collections.abc import Iterator
from pathlib import Path

from automl.cli.running import check_output
from automl.explaining.formula import formula_of
from automl.explaining.notations.scorecard import Scorecard
from automl.explaining.notations.spreadsheet import cells_of
from automl.fitting.formulas import resized
from automl.model.file import load_model, save_model
from automl.model.model import Model
from automl.model.printed import PrintedFormula
from automl.model.sizes import formulas_of, with_size
from automl.printing import counted, figure, printable


def show_formulas(
    path: Path,
    size: int | None,
    notation: str | None,
    header: str | None,
    out: Path | None,
    as_json: bool,
    trust: bool,
) -> None:
    if out:
        check_output(out, path)
    model = load_model(path, trust)
    if size is not None:
        model = resized(model, size)
    elif notation and model.front:  # An ensemble has no formula of its own, so it shows the chosen one.
        model = with_size(model, model.front.chosen)

    if as_json:
        lines = [formulas_of(model).to_json(orient="records", double_precision=15)]
    elif notation:
        columns = None if header is None else next(csv.reader([header], skipinitialspace=True), [])
        lines = formula_of(model, notation, columns).split("\n")
        if notation == "spreadsheet":
            _explain_cells(model, columns)
    elif size is not None or (model.front is None and PrintedFormula.of(model)):
        lines = list(formula_lines(model))
    else:
        lines = list(_front_lines(model))
    print(*map(printable, lines), sep="\n")
    if out:
        save_model(model, out)
        print(
            printable(f"Saved {out}, with an estimated loss of {figure(model.estimated_loss)}."),
            file=sys.stderr,
        )


def _explain_cells(model: Model, header: list[str] | None) -> None:
    formula = PrintedFormula.of(model)
    assert formula
    cells = ", ".join(f"{name!r} from {cell}" for name, cell in cells_of(formula, model.schema, header).items())
    notes = [f"It reads {cells}. If your sheet differs, give its columns as --header."] if cells else []
    if formula.labels:
        labels = formula.labels if len(formula.labels) > 2 else [formula.labels[formula.positive]]
        notes.append(f"It gives the probability of {', '.join(map(repr, labels))}.")
    for note in notes:
        print(printable(note), file=sys.stderr)


def formula_lines(model: Model) -> Iterator[str]:
    """Yield the model's formula with its size and any scorecard, or nothing if the model is no formula."""
    if formula := PrintedFormula.of(model):
        yield f"Formula, of {counted(formula.size, 'part')}:"
        yield from (f"  {line}" for line in str(formula).split("\n"))
        if scorecard := Scorecard.of(formula):
            yield "As a scorecard:"
            yield from (f"  {line}" for line in str(scorecard).split("\n") if not line.startswith("#"))


def rival_lines(model: Model) -> Iterator[str]:
    """Yield how other models did on the rows that the formulas were judged on."""
    if model.front and model.front.rivals:
        losses = [
            f"{each.name}{f' of {each.rows:,} rows' if each.rows else ''} loses {figure(each.loss)}"
            for each in model.front.rivals
        ]
        yield f"On the same held-out rows, {', and '.join(losses)}."


def _front_lines(model: Model) -> Iterator[str]:
    front = formulas_of(model)
    yield f"  size  {model.loss_name:>10}  formula"
    for size, loss, formula, is_chosen in front.itertuples(index=False):
        yield f"{'*' if is_chosen else ' '} {size:>4}  {figure(loss):>10}  {formula}"
    yield ""
    if front["formula"].str.contains("  # else ").any():
        yield "The number after else is for a row that lacks an input, or where the formula is undefined."
    if model.finish == "formula":
        yield "The star marks the model's own formula."
    else:
        yield f"The model itself is an ensemble, with an estimated loss of {figure(model.estimated_loss)}."
    yield from rival_lines(model)
    yield "--size N prints the best formula within a size, and --out then saves it as a model."
