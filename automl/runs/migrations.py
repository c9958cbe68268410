"""The journal's tables, as steps from each version to the next. Nothing else knows an old version."""

import sqlite3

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
)


def migrate(database: sqlite3.Connection, version: int) -> None:
    """An empty database has the version 0. Each step is made whole or not at all."""
    for reached, step in enumerate(_STEPS[version:], version + 1):
        database.executescript(f"BEGIN; {step} PRAGMA user_version = {reached}; COMMIT;")
