"""The formulas that a run has found so far, which a resumed search adds to."""

import math
from collections.abc import Sequence

from automl.archive import opened_format, write_format
from automl.runs.journal import Journal
from automl.runs.request import VERSION
from evolution.formulas.front import Member
from game.expressions.verbatim import parse_formulas

FORMULAS = "formulas.zip"
_KIND = "formulas"


def keep_formulas(journal: Journal, members: Sequence[Member]) -> None:
    """Store formulas in their printed form, with their held-out predictions."""
    listed = [{"text": ", ".join(map(str, each.scores)), "size": each.size} for each in members]
    arrays = {f"held_out{number}": each.held_out for number, each in enumerate(members)}
    write_format(journal.folder / FORMULAS, _KIND, VERSION, {"formulas": listed}, arrays, compress=False)


def kept_formulas(journal: Journal) -> list[Member]:
    """Return the stored formulas, whose losses are yet to be computed from their predictions."""
    if not (journal.folder / FORMULAS).exists():
        return []
    with opened_format(journal.folder / FORMULAS, _KIND, VERSION) as (manifest, array_named):
        return [
            Member(
                parse_formulas(each["text"]),
                "identity",
                each["size"],
                math.nan,
                math.nan,
                array_named(f"held_out{number}"),
            )
            for number, each in enumerate(manifest["formulas"])
        ]
