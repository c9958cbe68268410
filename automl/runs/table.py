"""A run's own copy of a table that it could not read again, and the hash by which it knows its data."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from automl.archive import opened_format, write_format
from automl.runs.migrations import migrated_table
from automl.runs.request import REQUEST, VERSION
from automl.tables.examples import Prepared
from automl.tables.schema import Schema
from automl.tables.target import Target
from automl.tables.text.parts import SCORE, TOPIC
from automl.validation.folds import SplitTable
from game.dataset import Dataset

TABLE = "table.zip"


def digest_of(data: Dataset, schema: Schema, target: Target) -> str:
    """Return a SHA-256 hash of the prepared table, by which a resumed run checks that it has the same data."""
    words = [(field.name, field.levels, field.parts) for field in schema.fields], target.stored_labels()
    digest = hashlib.sha256(repr(words).encode())
    arrays = data.arrays
    if texts := [field.topics.vectoriser for field in schema.fields if field.topics]:
        # Topics and scores round differently on another machine, so the vocabulary stands for them.
        arrays["values"] = data.values[:, [not each.part.startswith((TOPIC, SCORE)) for each in data.columns]]
        arrays["terms"] = np.concatenate([each.terms.hashes for each in texts])
    for name, array in arrays.items():
        digest.update(name.encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def keep_table(folder: Path, table: SplitTable) -> None:
    """Save the table in the run folder, unless that has a copy or a saved command that can read it again."""
    if any((folder / name).exists() for name in (REQUEST, TABLE)):
        return
    prepared = table.prepared
    arrays = prepared.data.arrays
    of_schema: dict[str, np.ndarray] = {}
    manifest = {
        "schema": prepared.schema.to_json(of_schema),
        "target": prepared.target.name,
        "classes": prepared.target.stored_labels(),
        "arrays": list(arrays),
        "validation_rows": table.validation_rows,
    }
    arrays |= of_schema | {"kept": prepared.kept}
    write_format(folder / TABLE, "table", VERSION, manifest, arrays, compress=False)


def kept_table(folder: Path) -> SplitTable:
    """Return the folder's copy of the table, without the folds, which are in the journal."""
    with opened_format(folder / TABLE, "table", VERSION) as (manifest, array_named):
        schema = Schema.from_json(migrated_table(manifest)["schema"], array_named)
        target = Target.from_json(manifest["target"], manifest["classes"])
        arrays: dict[str, Any] = {name: array_named(name) for name in manifest["arrays"]}
        label_window = schema.related.label_window if schema.related else 0.0
        data = Dataset(columns=schema.columns, classes=target.classes, label_window=label_window, **arrays)
        return SplitTable(
            Prepared(schema, target, data, array_named("kept")), None, manifest["validation_rows"]
        )
