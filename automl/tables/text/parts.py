"""The names of a text's columns. No term of an earlier model has a bracket or a `#`."""

VALUE, LENGTH = "(value)", "(words)"
TOPIC, SCORE = "topic #", "score #"


def numbered(kind: str, count: int) -> tuple[str, ...]:
    return tuple(f"{kind}{number}" for number in range(1, count + 1))
