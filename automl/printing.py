"""Text for a terminal: users' text with its control characters escaped, counts, short lists and losses."""

from collections.abc import Collection


def printable(text: str) -> str:
    """Return the text with its control characters escaped, so that printing it cannot control the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def counted(count: int, noun: str) -> str:
    """Return a number with its noun, such as `1 trial` or `1,200 trials`."""
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"


def listed(names: Collection[object], most: int = 3, count: int | None = None) -> str:
    """Return the first `most` names in quotes, or numbers, and say how many more there are.

    `count` is their whole number, if `names` holds only the first of them.

    >>> listed(["a", "b", "c"], most=2), listed([7, 9], count=1500)
    ("'a', 'b' and 1 more", '7, 9 and 1,498 more')
    """
    first = list(names)[:most]
    others = (len(names) if count is None else count) - len(first)
    text = ", ".join(map(repr, first))
    return f"{text} and {others:,} more" if others else text


def figure(value: float, digits: int = 5) -> str:
    """Return a number to so many significant digits. An amount such as a price is written without an exponent.

    >>> figure(131057.4), figure(3135.2, digits=2), figure(0.4261729)
    ('131060', '3100', '0.42617')
    """
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:.12g}"
