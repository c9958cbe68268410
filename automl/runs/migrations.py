"""Earlier run folders, rewritten as the newest: the journal's tables, its templates, and the kept table."""

import sqlite3

import numpy as np

from automl.model.migrations import Manifest, schema_to_version_3
from automl.notes import warn
from game.shape import Shape
from game.template import Template
from game.templates.concrete import concrete
from game.templates.notation import parse

_STEPS = (
    """
    CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT);
    CREATE TABLE trials (
        turn INTEGER PRIMARY KEY, number INTEGER UNIQUE, template TEXT, origin TEXT, status TEXT, cause TEXT,
        loss REAL, first_loss REAL, seconds REAL, cost REAL, first_stage INTEGER, stage_losses TEXT
    );
    CREATE TABLE predictions (trial INTEGER, split INTEGER, size INTEGER, npy BLOB, PRIMARY KEY (trial, split));
    """,
    """
    ALTER TABLE trials ADD COLUMN pruner TEXT;
    ALTER TABLE trials ADD COLUMN parent INTEGER;
    ALTER TABLE trials ADD COLUMN gain REAL;
    INSERT INTO facts SELECT column1, column2
    FROM (VALUES ('table_version', '1'), ('positive', '1'), ('roles', '{}')), facts WHERE name = 'identity';
    """,
    # Versions 3 and 4 keep the journal's tables. Their table and fold models have new fields.
    "",
    "",
)


def migrate(database: sqlite3.Connection, version: int) -> None:
    """Bring a journal to the newest version, each step whole or not at all. An empty one has version 0."""
    for reached, step in enumerate(_STEPS[version:], version + 1):
        database.executescript(f"BEGIN; {step} PRAGMA user_version = {reached}; COMMIT;")


def warn_of_older_rules(facts: Manifest) -> None:
    if facts["table_version"] == 1:
        warn(
            "The run began in a release that kept identifiers and did not group copies, and goes on so; "
            "if the table has either, its estimate is too good, so begin again in a new run folder."
        )


def migrated_template(text: str, shape: Shape) -> Template:
    """Return a journalled template with the parameters that its nodes have gained since."""
    return concrete(parse(text), shape, np.random.default_rng(0))


def migrated_table(manifest: Manifest) -> Manifest:
    return (
        manifest | {"schema": schema_to_version_3(manifest["schema"])} if manifest["version"] == 1 else manifest
    )
