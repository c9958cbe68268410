"""The command `automl explain`: permutation importance, partial dependence and per-row contributions."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from automl.explaining import dependence, importance
from automl.explaining.contributions import BASELINE, contributions, explained_outputs
from automl.explaining.formula import formula_of
from automl.model.model import Model
from automl.model.profile import Profile
from automl.model.rows import batches, sampled_rows
from automl.printing import printable
from automl.tables.reading import Reading
from game.errors import InputError

_DEPENDENCES = 3
"""The number of most important columns for which partial dependence is computed."""
_SHOWN_COLUMNS = 20
_SHOWN_CREDITS = 5
"""The number of columns whose contributions to a row's prediction are printed one by one."""
_SHOWN_POINTS = 6
"""The most points, and the most classes, that are printed of a partial dependence curve."""
_BAR = 30
"""The length in characters of the bar that is printed for the most important column."""
_MOST_COLUMNS = 300


def explanation(model: Model, data: Path, reading: Reading, count: int) -> dict[str, Any]:
    """Return what `automl explain --json` prints for a table, with contributions for `count` rows."""
    rows = sampled_rows(model, batches(model, data, None, reading), importance.MOST_ROWS, count)
    model = model if model.profile else replace(model, profile=Profile.of(rows.values))
    ranked = importance.importance(model, rows, most=_MOST_COLUMNS)
    scaled = {field.name for field in model.schema.fields if dependence.has_dependence(field)}
    curves = {
        name: dependence.partial_dependence(model, name, rows.values)
        for name in [name for name in ranked.index if name in scaled][:_DEPENDENCES]
    }
    found: dict[str, Any] = {
        "measure": ranked.name,
        "importance": ranked.to_dict(),
        "partial_dependence": {
            name: {
                "values": [_plain(each) for each in curve.index],
                "outputs": curve.set_axis(model.target.output_names, axis=1).to_dict("list"),
            }
            for name, curve in curves.items()
        },
        "contributions": _first_rows(model, rows.opening),
        "formula": None,
    }
    with suppress(InputError):
        found["formula"] = formula_of(model)
    return found


def _plain(value: Any) -> Any:
    return value if isinstance(value, float) and np.isfinite(value) else str(value)


def _first_rows(model: Model, values: np.ndarray) -> list[dict[str, Any]]:
    """Return each row's explained prediction, split into a baseline and a contribution from each column."""
    outputs = model.predicted(values)
    places = explained_outputs(model, outputs)
    credits = contributions(model, values).to_dict("records")
    return [
        {
            "explains": model.target.output_names[place],
            "value": float(row[place]),
            "baseline": own.pop(BASELINE),
            "columns": own,
        }
        for row, place, own in zip(outputs, places, credits, strict=True)
    ]


def show_explanation(found: dict[str, Any], positive: int) -> None:
    lines = [f"Importance: the {found['measure']} when a column is shuffled"]
    shown = list(found["importance"].items())[:_SHOWN_COLUMNS]
    for name, harm in shown:
        bar = "#" * round(_BAR * harm / shown[0][1]) if harm > 0 else ""
        lines.append(f"  {name:<{max(len(each) for each, _ in shown)}}  {harm:>10.4g}  {bar}".rstrip())
    for name, curve in found["partial_dependence"].items():
        lines += ["", f"Partial dependence on {name}"]
        points = np.unique(np.linspace(0, len(curve["values"]) - 1, _SHOWN_POINTS).round().astype(int))
        outputs = list(curve["outputs"].items())
        outputs = [outputs[positive]] if len(outputs) == 2 else outputs[:_SHOWN_POINTS]
        for point in points if curve["values"] else ():
            value = curve["values"][point]
            means = ", ".join(f"{label} {each[point]:.4g}" for label, each in outputs)
            lines.append(f"  {f'{value:.6g}' if isinstance(value, float) else value:<20}  {means}")
    for number, row in enumerate(found["contributions"], 1):
        credits = sorted(row["columns"].items(), key=lambda pair: -abs(pair[1]))
        listed = credits[:_SHOWN_CREDITS]
        if len(credits) > _SHOWN_CREDITS:
            listed.append(("the other columns", sum(each for _, each in credits[_SHOWN_CREDITS:])))
        lines += [
            "",
            f"Row {number}: {row['explains']} is {row['value']:.4g}, from a baseline of {row['baseline']:.4g}",
        ]
        lines += [f"  {each:>+11.4g}  {name}" for name, each in listed]
    if found["formula"]:
        lines += ["", *found["formula"].splitlines()]
    print(*map(printable, lines), sep="\n")
