"""The names of a text's columns. No term of an earlier model has a bracket or a `#`."""

from game.evaluation.columns import LENGTH, SCORE

__all__ = ["LENGTH", "SCORE", "TOPIC", "VALUE", "numbered"]
VALUE, TOPIC = "(value)", "topic #"


def numbered(kind: str, count: int) -> tuple[str, ...]:
    return tuple(f"{kind}{number}" for number in range(1, count + 1))
