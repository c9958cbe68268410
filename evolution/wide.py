"""The templates for wide tables, which have about as many columns as rows, or many more.

The knowledge base knows hardly any such table. Which model suits one depends on its signal, so these cover a
few strong effects, many weak or correlated ones, and curved effects with interactions.
"""

from game.shape import Shape
from game.template import Template

_FEW_CURVED = "Screen(method=stepwise, curves=true, columns=30)"
_BOOSTER = "GBM(leaves=6, rate=0.08, min_leaf=5, columns=0.6, extra_trees=true)"
WIDE_TEMPLATES = (
    "SpikeSlab",
    "DualRidge",
    f"{_FEW_CURVED}{{SVM(distance=stretched, scaling=plain)}}",
    "RelaxedLasso",
    f"{_FEW_CURVED}{{GAM(alpha=2, bins=5)}}",
    "Screen(method=stepwise, columns=40){GLM}",
    f"{_FEW_CURVED}{{GBM(leaves=4, rate=0.1, min_leaf=4, columns=1)}}",
    f"Screen(curves=true){{{_BOOSTER}}}",
    "Screen(columns=200){SVM(gamma=0.5)}",
    "DualRidge(screens=false, scaling=robust)",
)
WIDE_YARDSTICK = ("SpikeSlab", "DualRidge", f"Screen{{{_BOOSTER}}}")
"""The typical learners by which the cost of a very wide table is measured."""

_FOR_MANY_COLUMNS = {"Screen", "SpikeSlab", "DualRidge", "RelaxedLasso"}
_SCREENED_COLUMNS = (100, 1000)


def screen_for(template: Template, shape: Shape) -> str | None:
    """Return the text of the template behind a screen, or None if it needs none on this table.

    The screen leaves about as many columns as there are rows, which an ordinary learner can cope with.
    """
    if not shape.is_very_wide or any(part.name in _FOR_MANY_COLUMNS for part in template.walk()):
        return None
    fewest, most = _SCREENED_COLUMNS
    return f"Screen(columns={min(max(shape.rows, fewest), most)}, level=0.2){{{template}}}"
