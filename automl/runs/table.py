"""A run's own copy of a table that it could not read again, and the hash by which it knows its data."""

import hashlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from automl.archive import opened_format, write_format
from automl.runs.migrations import migrated_table
from automl.runs.request import REQUEST, VERSION
from automl.tables.examples import Prepared
from automl.tables.schema import Schema
from automl.tables.target import Target
from automl.validation.folds import Divided
from game.dataset import Dataset

TABLE = "table.zip"


def digest_of(data: Dataset, schema: Schema, target: Target) -> str:
    words = [(field.name, field.levels, field.parts) for field in schema.fields], target.stored_labels()
    digest = hashlib.sha256(repr(words).encode())
    for name, array in data.arrays.items():
        digest.update(name.encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def keep_table(folder: Path, table: Divided) -> None:
    """Copy the table, unless the folder has a copy or the command that reads it."""
    if any((folder / name).exists() for name in (REQUEST, TABLE)):
        return
    prepared = table.prepared
    manifest = {
        "schema": asdict(prepared.schema),
        "target": prepared.target.name,
        "classes": prepared.target.stored_labels(),
        "arrays": list(arrays := prepared.data.arrays),
        "validation_rows": table.validation_rows,
    }
    write_format(folder / TABLE, "table", VERSION, manifest, arrays | {"kept": prepared.kept}, compress=False)


def kept_table(folder: Path) -> Divided:
    """Return the folder's copy of the table, without the folds, which are in the journal."""
    with opened_format(folder / TABLE, "table", VERSION) as (manifest, array_named):
        schema = Schema.from_json(migrated_table(manifest)["schema"])
        target = Target.from_json(manifest["target"], manifest["classes"])
        arrays: dict[str, Any] = {name: array_named(name) for name in manifest["arrays"]}
        data = Dataset(columns=schema.columns, classes=target.classes, **arrays)
        return Divided(Prepared(schema, target, data, array_named("kept")), None, manifest["validation_rows"])
