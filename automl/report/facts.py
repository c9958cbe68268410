"""The report's descriptions of the columns, the ensemble and the search."""

import shlex
from collections.abc import Iterator
from typing import Any

import numpy as np

from automl.model.leaderboard import Entry
from automl.model.model import Model
from automl.model.printed import PrintedFormula
from automl.model.slices import Slice, slice_text
from automl.printing import figure
from automl.report.charts import Chart, Series
from automl.settings import Settings
from automl.tables.fields import Field
from game.drawing import branching, drawn
from game.errors import InputError
from game.template import Template
from game.templates.concrete import abridged
from game.templates.notation import parse

_FLAGS = {
    "time_budget": "time",
    "pos_label": "positive",
    "cv": "folds",
    "memory_limit": "memory",
    "n_jobs": "jobs",
    "random_state": "seed",
}
_SHOWN_LEVELS = 4


def _tree_of(text: str) -> Template:
    try:
        return abridged(parse(text))
    except InputError:  # A user's node that is not registered here.
        return Template(text)


def shortened(text: str) -> str:
    return str(_tree_of(text))


def ensemble_html(model: Model) -> str:
    members = sorted(model.members.items(), key=lambda pair: -pair[1])
    if len(members) == 1 and model.finish != "folds":
        return drawn(_tree_of(members[0][0]))
    remarks = []
    if model.finish == "folds":
        remarks.append(f"each member is the mean of up to {model.folds} fold models")
    if model.finish == "refit":
        remarks.append("members are refitted on all rows as time allowed")
    if model.corrections:
        remarks.append("the signed shares are a second layer's corrections")
    branches = [drawn(_tree_of(text), model.weight_text(text).lstrip()) for text, _ in members]
    return branching("Weighted mean", "; ".join(remarks), branches)


def columns(model: Model) -> Iterator[dict[str, Any]]:
    """Yield a row of the report's table of columns for each column: its kind, and how the model treats it."""
    fields = {field.name: field for field in model.schema.fields}
    related = model.schema.related
    formula = PrintedFormula.of(model)
    for name in model.schema.names:
        field = fields.get(name)
        if related and not field and name in related.keys:
            yield {
                "name": name,
                "kind": "key",
                "done": f"Finds the row's history, as a key of {related.keys[name]}.",
            }
            continue
        if related and not field and name == related.cutoff:
            yield {"name": name, "kind": "cut-off", "done": "Aggregates read only the rows before it."}
            continue
        if not field:
            yield {
                "name": name,
                "kind": "unused",
                "done": "Left out: constant, or an identifier.",
            }
            continue
        row = {"name": name, "kind": field.kind, "done": _treatment(field)}
        if formula:
            row["done"] = "Read by the formula." if name in formula.sources.values() else "Not in the formula."
        if name == model.schema.exposure:
            row |= {"kind": "exposure", "done": "Predictions are proportional to it."}
        if name in model.schema.aggregates and not formula:
            row["done"] = "Computed from the related tables."
        profile = model.profile
        if profile and field.kind != "text":
            column = model.schema.places[name].start
            row["missing"] = f"{profile.missing[column]:.0%}"
            if field.kind == "number":
                row["values"] = f"{figure(profile.lowest[column], 6)} to {figure(profile.highest[column], 6)}"
        if field.levels:
            row["values"] = ", ".join(field.levels[:_SHOWN_LEVELS])
            if len(field.levels) > _SHOWN_LEVELS:
                row["values"] += ", …"
        yield row
    roles = {
        model.roles.weight: ("weight", "Says how much each row counts, in learning and in scores."),
        model.roles.group: ("group", "Rows with one value here were never split between folds."),
    } | dict.fromkeys(model.roles.ignore, ("ignored", "Left out, as you asked."))
    for column_name, (kind, done) in roles.items():
        if isinstance(column_name, str):
            yield {"name": column_name, "kind": kind, "done": done}


def _treatment(field: Field) -> str:
    return {
        "number": "Used as it is by boosters; for others, scaled, with missing values filled and flagged.",
        "duration": "Read as seconds, and then as any number.",
        "category": f"{len(field.levels):,} levels, and one more for rare and new values.",
        "date": f"Split into {', '.join(field.parts)}.",
        "text": _text_treatment(field),
    }[field.kind]


def _text_treatment(field: Field) -> str:
    if not field.topics:
        return f"{len(field.parts):,} features: its length, and its commonest words and pairs of words."
    parts = ["its length", f"{len(field.topics.bias)} topics"]
    if field.scores:
        parts.append(
            f"linear models of {len(field.scores.projection.weights):,} words, pairs and parts of words"
        )
    if field.levels:
        parts.append(f"{len(field.levels):,} repeated values as a category")
    return f"Read as {'; '.join(parts)}."


def slice_name(model: Model, own: Slice) -> str:
    return slice_text(model.schema.columns[own.place], own.low, own.high)


def progress(model: Model) -> Chart | None:
    """Return a chart of the ensemble's held-out loss over the time of the search, if that was recorded."""
    if not (model.fit_history and model.fit_history.history):
        return None
    seconds, losses = np.array(model.fit_history.history).T
    steps = Series(np.append(seconds.repeat(2)[1:], model.fit_history.seconds), losses.repeat(2))
    note = "The ensemble as it stood, on held-out rows; before the final selection."
    return Chart(
        "Loss against time", "Seconds", model.loss_name, [steps, Series(seconds, losses, kind="dots")], note
    )


def ancestry(model: Model) -> list[Entry]:
    """Return the leaderboard entries of the ensemble's heaviest member and its ancestors, the oldest first."""
    entries = {entry.template: entry for entry in reversed(model.leaderboard)}
    parents = model.fit_history.parents if model.fit_history else {}
    line = [max(model.members, key=model.members.__getitem__)]
    parent = parents.get(line[-1])
    while parent and parent not in line:
        line.append(parent)
        parent = parents.get(parent)
    return [entries[text] for text in reversed(line) if text in entries]


def command(model: Model) -> str:
    """Return the command that would repeat the run, with TRAIN in place of the table."""
    defaults = Settings().plain()
    settings: dict[str, Any] = dict(model.settings)
    if model.fit_history:
        settings["random_state"] = model.fit_history.seed
    pairs: list[tuple[str, Any]] = [("target", model.target.name), ("task", model.target.task)]
    related = model.schema.related
    question = related.question if related else None
    if question:
        pairs[0] = ("target", question["target"])
        pairs += [
            (flag, question[key]) for flag, key in (("for", "table"), ("where", "where")) if question.get(key)
        ]
    if related:
        pairs.append(("related", "TABLES"))
    for name, value in settings.items():
        if name == "column_types":
            pairs += [("type", f"{column}={kind}") for column, kind in (value or {}).items()]
        elif name == "series":
            pairs += [(name, column) for column in value or ()]
        elif name == "monotone":
            signs = {column: "+" if sign > 0 else "-" for column, sign in (value or {}).items() if sign}
            pairs += [(name, f"{column}={sign}") for column, sign in signs.items()]
        elif name == "costs":
            pairs += [("cost", f"{true}:{predicted}={cost:.12g}") for true, predicted, cost in value or ()]
        elif name == "quantiles":
            pairs += [("quantile", level) for level in value or ()]
        elif name == "knowledge":
            if value is None:
                pairs.append(("no-knowledge", True))
        elif value is not None and value != defaults.get(name):
            pairs.append(
                (_FLAGS.get(name, name).replace("_", "-"), ",".join(value) if name == "nodes" else value)
            )
    roles = {"weight": model.roles.weight, "group": model.roles.group}
    pairs += [(role, role if column is True else column) for role, column in roles.items() if column]
    pairs += [("ignore", name) for name in model.roles.ignore]
    if model.roles.validation:
        pairs.append(("validation", "VALIDATION"))
    words = (
        f"--{flag}" if value is True and flag != "positive" else f"--{flag}={shlex.quote(str(value))}"
        for flag, value in pairs
    )
    start = "automl fit" if question else "automl fit TRAIN"
    return f"{start} {' '.join(words)} --out=model.automl"
