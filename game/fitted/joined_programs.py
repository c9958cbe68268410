"""Several models' feature programs as one, in which what they have in common is computed once."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from game.fitted.base import Step
from game.fitted.computed import Applied, Computed, Constants
from game.fitted.steps import Lookup

_INPUT, _CONSTANT, _LOOKUP = "(input)", "(constant)", "(lookup)"


class _Cell(NamedTuple):
    """A cell is one column of a program's work. Its operands are the numbers of other cells."""

    kind: str
    operands: tuple[int, ...]
    detail: Hashable = None


def _cells_of(step: Any, earlier: list[int]) -> Iterator[_Cell]:
    if isinstance(step, Constants):
        yield from (_Cell(_CONSTANT, (), each) for each in step.row.tolist())
    elif isinstance(step, Applied):
        yield from (_Cell(step.primitive, tuple(earlier[each] for each in own)) for own in step.operands.T)
    else:
        for column, *arrays in zip(step.columns, step.keys, step.tables, strict=True):
            yield _Cell(_LOOKUP, (earlier[column],), tuple(each.astype(float).tobytes() for each in arrays))


def _step(kind: str, details: list[Any], operands: np.ndarray) -> Step:
    if kind == _CONSTANT:
        return Constants(np.array(details, dtype=float))
    if kind != _LOOKUP:
        return Applied(kind, operands)
    keys, tables = (tuple(map(np.frombuffer, own)) for own in zip(*details, strict=True))
    return Lookup(np.zeros(0, dtype=int), operands[0], keys, tuple(each[:, None] for each in tables))


def joined_program(programs: Sequence[Computed]) -> tuple[Computed, list[np.ndarray]]:
    """Return one program for programs that read the same rows, and where each one's outputs are in its own."""
    numbers: dict[_Cell, int] = {}
    ends = []
    for program in programs:
        own = [numbers.setdefault(_Cell(_INPUT, (), each), len(numbers)) for each in program.inputs.tolist()]
        for step in (step for layer in program.layers for step in layer):
            own += [numbers.setdefault(each, len(numbers)) for each in _cells_of(step, own)]
        ends.append(np.array(own)[program.outputs])
    cells, depths, batches = list(numbers), list[int](), defaultdict(list)
    for number, (kind, operands, _) in enumerate(cells):
        depths.append(max((depths[each] for each in operands), default=0) + (kind != _INPUT))
        batches[depths[-1], kind, len(operands)].append(number)
    places = np.argsort([number for _, batch in sorted(batches.items()) for number in batch])
    inputs, layers = [cells[each].detail for each in batches.pop((0, _INPUT, 0))], defaultdict(list)
    for (depth, kind, _), batch in sorted(batches.items()):
        read = places[np.array([cells[each].operands for each in batch], dtype=int).T]
        layers[depth].append(_step(kind, [cells[each].detail for each in batch], read))
    last = np.unique(np.concatenate(ends))
    whole = Computed(np.array(inputs), tuple(map(tuple, layers.values())), places[last], (), np.zeros(0, int))
    return whole, [last.searchsorted(each) for each in ends]
