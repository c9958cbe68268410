"""Matches the texts in a plan's filters to the way that today's tables spell them."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from automl.related.store import Store
from automl.tables.levels import Levels
from game.related.plans import Aggregate, Cell, Literal, Lookup, Operation, Plan
from game.related.reading import parts_by_table
from game.related.schema import EXAMPLES


def respelled(plan: Plan, store: Store) -> Plan:
    """Return the plan with 'web' replaced by 'Web' if its column has only that, as a flat table's levels match.

    Otherwise an export that changed its letter case would silently make every filtered count zero. The columns
    that the plan reads must be loaded.
    """
    spellings: dict[int, str] = {}
    for table, part in parts_by_table(plan):
        if not (isinstance(part, Operation) and part.name in ("equal", "unequal")):
            continue
        for literal, other in (part.operands, part.operands[::-1]):
            if not (isinstance(literal, Literal) and isinstance(literal.value, str)):
                continue
            if spelling := _other_spelling(literal.value, other, table, store):
                spellings[id(literal)] = spelling
    return _replaced(plan, spellings) if spellings else plan


def _other_spelling(text: str, compared: Plan, table: str, store: Store) -> str | None:
    """Return the one level of the compared column that is like a text which it lacks, if there is one."""
    while isinstance(compared, Lookup | Aggregate) and compared.value is not None:
        table, compared = compared.table, compared.value
    if not isinstance(compared, Cell) or table == EXAMPLES or compared.refers_to:
        return None
    dictionary = store.dictionary(table, compared.column)
    if not dictionary.holds_texts or dictionary.find(np.array([text], dtype=object))[0] >= 0:
        return None
    code = Levels(dictionary.levels.tolist()).code_of(text)
    return None if code is None else dictionary.levels[code]


def _replaced(part: Any, spellings: dict[int, str]) -> Any:
    if isinstance(part, tuple):
        return tuple(_replaced(each, spellings) for each in part)
    if isinstance(part, Literal):
        return replace(part, value=spellings.get(id(part), part.value))
    if isinstance(part, Plan):
        return replace(
            part, **{each.name: _replaced(getattr(part, each.name), spellings) for each in fields(part)}
        )
    return part
