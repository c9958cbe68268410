"""The templates that go before the portfolio for examples at cut-offs.

The knowledge base comes from tables of independent rows, on which deep trees do well. Here an entity recurs
with nearly the same aggregates, which such trees memorise. Aggregates also have heavy tails, and their
relation to the target drifts. So these learners are smooth, work on ranks, and weigh recent examples more.
"""

from evolution.portfolio import adapted_to
from evolution.space import Space
from game.template import Template

_ROWS_TO_FORGET = 1000
"""With fewer examples, even the oldest are needed in full."""
_MANY_ROWS = 50_000
"""Above this number of examples, the boosters have more leaves."""


def example_templates(space: Space) -> list[Template]:
    """Return the templates for rows whose targets are about a window after their cut-offs; else none."""
    shape = space.shape
    if not shape.has_label_window:
        return []
    leaf = min(30, max(4, shape.rows // 40))
    leaves = 32 if shape.rows > _MANY_ROWS else 12
    texts = [
        f"GBM(extra_trees=true, leaves={leaves}, columns=0.35, rate=0.06, min_leaf={leaf}, l2=10)",
        "GLM(alpha=30, scaling=quantile)",
        f"GBM(leaves={leaves // 2}, columns=0.3, rate=0.05, min_leaf={leaf}, l2=10, rows=0.6)",
        "GAM(alpha=50, bins=5, scaling=quantile)",
    ]
    if shape.rows >= _ROWS_TO_FORGET:
        texts = [f"Recent(half_life=0.33){{{each}}}" for each in texts]
    return adapted_to(texts, space)
