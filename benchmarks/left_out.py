"""Versions of the shipped knowledge base that leave out families of related tables, for cross-validation."""

from functools import cache
from pathlib import Path

from automl.knowledge.file import save_knowledge, shipped_knowledge
from metafeatures.experience import Experience
from metafeatures.knowledge import Knowledge

FOLDS = 10


def fold_of(family: str) -> int | None:
    """Return the cross-validation fold of a family of tables, or None if the knowledge base has not seen it."""
    families = sorted({table.family for table in shipped_knowledge().tables})
    return families.index(family) % FOLDS if family in families else None


@cache
def knowledge_without(fold: int | None) -> Knowledge:
    shipped = shipped_knowledge()
    if fold is None:
        return shipped
    return shipped.without([table.family for table in shipped.tables if fold_of(table.family) == fold])


def knowledge_file_for(family: str, folder: Path) -> Path:
    path = folder.absolute() / f"without-{fold_of(family)}.knowledge"
    if not path.exists():
        save_knowledge(knowledge_without(fold_of(family)), path)
    return path


@cache
def held_out_fifth() -> tuple[tuple[Experience, ...], Knowledge]:
    """Return the binary tables of every fifth family, and the knowledge base without those families.

    This is the test split of the ADS paper.
    """
    binary = [table for table in shipped_knowledge().tables if table.kind == "binary"]
    families = sorted({table.family for table in binary})[::5]
    return tuple(each for each in binary if each.family in families), shipped_knowledge().without(families)
