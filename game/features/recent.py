"""The `Recent` node, which weights recent training rows more than old ones, and may drop the oldest."""

import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.fitted.base import Fitted
from game.node import Node
from game.parameters import Real
from game.splitting import ages_of
from game.template import Template


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    if data.times is not None:
        ages = ages_of(data.times)
        data = data.reweighted(data.row_weights * 0.5 ** np.minimum(ages / template["half_life"], 30))
        if template["window"] < 1:
            data = data.take(np.flatnonzero(ages < template["window"]))
    return context.fit_child(template.children[0], data)


RECENT = Node(
    "Recent",
    "Its child learns from only the latest rows, a share `window` of all. A row's weight halves with each "
    "`half_life` of its age.",
    _fit,
    kind="feature",
    parameters=(
        Real("half_life", 0.25, 0.03, 2, log=True, limits=(1e-6, 1e9)),
        Real("window", 1, 0.1, 1, limits=(1e-6, 1)),
    ),
    cost=lambda template, shape, costs: 0.001 + template["window"] * costs[0],
    useful=lambda shape: shape.has_time or shape.has_label_window,
    keeps_monotone=True,
)
