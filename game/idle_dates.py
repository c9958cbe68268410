"""Hides from a learner the parts of dates that would mislead it on later rows."""

import numpy as np

from game.dataset import Column, Dataset
from game.fitted.steps import Zeroed
from game.history.date_parts import CYCLES, TIME, is_covered
from game.registry import node_named
from game.template import Template


def idle_dates(template: Template, data: Dataset) -> Zeroed | None:
    """Return the step that hides the date parts that this template must not use, or None if there are none.

    They are the parts whose cycle these rows have not covered, and those that did not help on later periods.
    A template that needs the time itself keeps them, and they are hidden from its learners in their turn.
    """
    if data.times is None or not len(data):
        return None
    sources = {column.source: place for place, column in enumerate(data.columns) if column.part == TIME}
    history = _span(data.times)
    days = {source: _span(data.values[:, place]) for source, place in sources.items()}

    def misleads(column: Column) -> bool:
        if column.is_idle or column.part not in CYCLES:
            return column.is_idle
        return not is_covered(column.part, days.get(column.source, history))

    # An ancestor may have hidden them already.
    places = [
        place for place, each in enumerate(data.columns) if misleads(each) and data.values[:, place].any()
    ]
    if not places or template.features or any(node_named(part.name).reads_time for part in template.walk()):
        return None
    return Zeroed(np.array(places))


def _span(times: np.ndarray) -> float:
    return float(np.fmax.reduce(times) - np.fmin.reduce(times))
