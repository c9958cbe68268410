"""What a fit on related tables does with its search: which rows may judge it, and which aggregates it keeps."""

import base64
from dataclasses import replace

import numpy as np

from automl.cores import one_thread
from automl.fitting.plan import Plan
from automl.fitting.reading import TrainingTable
from automl.fitting.run import Run
from automl.model.aggregates import aggregates_in
from automl.model.model import Model
from automl.model.profile import Profile
from automl.search.result import Result
from automl.settings import Settings
from automl.tables.joined import JoinedTable
from automl.tables.schema import Schema
from automl.validation.forward_check import drift_in
from automl.validation.table_checks import without
from game.dataset import Dataset
from game.evaluation.importance import importances_of_last
from game.fitted.inputs_read import inputs_read, on_fewer_columns
from game.templates.notation import parse


def untouched_rows(table: TrainingTable, joined: JoinedTable | None, run: Run) -> np.ndarray | None:
    """Return the rows that had no part in choosing the aggregates, or None if none were searched for.

    A resumed run does not search again, and takes the rows from its journal.
    """
    rows = len(table.data)
    if joined and joined.is_seen is not None and table.whole:
        is_seen = np.zeros(rows, dtype=bool)  # Any validation rows come last, and no search has seen them.
        is_seen[: rows - table.whole.validation_rows] = joined.is_seen[table.whole.prepared.kept]
        if run.journal:
            run.journal.note(seen_by_aggregates=base64.b64encode(np.packbits(is_seen).tobytes()).decode())
    elif run.journal and "seen_by_aggregates" in run.journal.facts:
        packed = np.frombuffer(base64.b64decode(run.journal.facts["seen_by_aggregates"]), np.uint8)
        is_seen = np.unpackbits(packed, count=rows).astype(bool)
    else:
        return None
    return np.flatnonzero(~is_seen)


def without_unused_aggregates(result: Result, plan: Plan, run: Run) -> tuple[Result, Plan]:
    """Return the result and the plan as if the table had only those aggregates that the ensemble reads."""
    table = plan.table
    schema = table.schema
    related = schema.related
    if not related or schema.timeline:  # A forecast finds its series and its time by their positions.
        return result, plan
    is_read = inputs_read(result.fitted, len(schema.columns))
    named = {name for text in result.members for name in aggregates_in(parse(text))}
    named |= set(plan.settings.monotone or ())
    unused = [
        name
        for name in related.aggregates
        if name not in named and not (name in schema.places and is_read[schema.places[name]].any())
    ]
    if not unused:
        return result, plan

    is_kept = _is_kept(schema, unused)
    plan = without_aggregates(plan, unused, run)
    result = replace(
        result,
        fitted=result.fitted if is_kept.all() else on_fewer_columns(result.fitted, is_kept),
        validation=result.validation and replace(result.validation, data=plan.table.data),
    )
    return result, plan


def _is_kept(schema: Schema, unused: list[str]) -> np.ndarray:
    return np.array([field.name not in unused for field in schema.fields for _ in field.columns], dtype=bool)


def without_aggregates(plan: Plan, unused: list[str], run: Run) -> Plan:
    """Return the plan as if its table had never had these aggregates."""
    table = plan.table
    schema, related = table.schema, table.schema.related
    if not (related and unused):
        return plan
    is_kept = _is_kept(schema, unused)
    related = replace(related, aggregates=tuple(name for name in related.aggregates if name not in unused))
    names = tuple(name for name in schema.names if name not in unused)
    schema, data = without(replace(schema, names=names, related=related), table.data, unused)
    # The columns keep their monotone directions, which the schema does not know of.
    pairs = zip(data.columns, np.array([each.direction for each in table.data.columns])[is_kept], strict=True)
    data = replace(data, columns=tuple(replace(each, direction=int(direction)) for each, direction in pairs))
    return replace(
        plan,
        table=replace(table, schema=schema, data=data),
        search=plan.search and replace(plan.search, data=data),
        profile=Profile.of(data.values[: table.shape.rows]),
        drift=plan.drift and drift_in(data.with_loss(table.target.loss), schema, None, run.seed),
    )


def with_importances(model: Model, values: np.ndarray) -> Model:
    """Return the model with the permutation importance of each of its aggregates, on these encoded rows."""
    schema = model.schema
    names = [name for name in schema.aggregates if name in schema.places]
    if not (schema.related and names):
        return model
    first = min(schema.places[name].start for name in names)
    data = Dataset(values, schema.columns, np.zeros(len(values)))
    importances = np.zeros(len(schema.columns))
    with one_thread(), np.errstate(all="ignore"):
        rng = np.random.default_rng(0)
        importances[first:] = importances_of_last(model.sketch.fitted, data, len(importances) - first, rng)
    by_name = {name: min(1.0, float(importances[schema.places[name]].sum())) for name in names}
    return replace(model, schema=replace(schema, related=replace(schema.related, importances=by_name)))


def as_given(model: Model, joined: JoinedTable, settings: Settings) -> Model:
    """Return the model with the template and the rows as the user gave them, before the join changed them."""
    if settings.template and model.settings.get("template"):
        stored = model.settings | {"template": str(settings.template)}
        model = replace(model, setup=replace(model.setup, settings=stored))
    if model.out_of_fold is not None and not joined.is_taken.all():
        out_of_fold = np.full((len(joined.is_taken), model.out_of_fold.shape[1]), np.nan)
        out_of_fold[joined.is_taken] = model.out_of_fold
        model = replace(model, out_of_fold=out_of_fold)
    return model
