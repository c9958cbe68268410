"""The nodes `Inputs` and `Cap`, which fit their child on a subset of the columns or of the rows."""

from collections.abc import Sequence

import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.fitted.base import Fitted
from game.fitted.composite import Piped
from game.fitted.steps import Picked
from game.node import Node
from game.parameters import Integer, Mask
from game.shape import Shape
from game.template import Template


def only_columns(data: Dataset, columns: np.ndarray) -> tuple[Picked, Dataset]:
    step = Picked(columns)
    return step, data.through(step, tuple(data.columns[column] for column in columns))


def fit_on_columns(template: Template, data: Dataset, columns: np.ndarray, context: FitContext) -> Fitted:
    if len(columns) == len(data.columns):
        return context.fit_child(template, data, context.seed)
    step, narrowed = only_columns(data, columns)
    return Piped(step, context.fit_child(template, narrowed, context.seed))


def _fit_masked(template: Template, data: Dataset, context: FitContext) -> Fitted:
    """Fit the template's child on the columns that have a 1 in its mask.

    A mask as long as the user's table refers to the user's columns, even if encoding dropped or expanded some.
    Otherwise it refers to the encoded columns, and a mask of any other length selects all of them.
    """
    mask = template["mask"]
    places = [column.place[0] for column in data.columns if column.place and column.place[1] == len(mask)]
    if len(places) != len(data.columns):
        places = list(range(len(data.columns)))
        mask = mask if len(mask) == len(places) else "1" * len(places)
    return fit_on_columns(
        template.children[0], data, np.flatnonzero([mask[at] == "1" for at in places]), context
    )


def _fit_capped(template: Template, data: Dataset, context: FitContext) -> Fitted:
    if 0 < template["rows"] < len(data):
        data = data.take(data.subsample(template["rows"], context.rng))
    columns = np.sort(context.rng.permutation(len(data.columns))[: template["inputs"] or None])
    return fit_on_columns(template.children[0], data, columns, context)


def _capped_cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    return 0.001 + member_costs[0] * min(1, template["rows"] / shape.rows or 1) ** 0.8


INPUTS = Node(
    "Inputs",
    "Only the columns with a 1 in the mask; a mask of the wrong length means all.",
    _fit_masked,
    kind="feature",
    parameters=(Mask("mask"),),
    aliases=("Connectable", "ConnectableClassifier", "ConnectableModel"),
    useful=lambda shape: shape.columns > 1 and not shape.is_very_wide,  # Its mask has a digit for each column.
    chance=0.7,
    keeps_monotone=True,
)
CAP = Node(
    "Cap",
    "At most `rows` rows and `inputs` columns, drawn at random; 0 means all.",
    _fit_capped,
    kind="feature",
    parameters=(
        Integer("rows", 0, 500, 50_000, log=True, limits=(0, 1e12)),
        Integer("inputs", 0, 2, 60, log=True, limits=(0, 1e6)),
    ),
    cost=_capped_cost,
    chance=0.1,
    keeps_monotone=True,
)
