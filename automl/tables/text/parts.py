"""The names of the numeric columns that are derived from a text column.

Each has a bracket or a `#`, so none can clash with the words that earlier models used as column names.
"""

from game.evaluation.columns import LENGTH, SCORE

__all__ = ["LENGTH", "SCORE", "TOPIC", "VALUE", "numbered"]
VALUE = "(value)"
"""The name of the derived column that treats the whole text as a category."""
TOPIC = "topic #"
"""The prefix of the names of the columns that hold a text's truncated SVD components."""


def numbered(kind: str, count: int) -> tuple[str, ...]:
    return tuple(f"{kind}{number}" for number in range(1, count + 1))
