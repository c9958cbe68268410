"""Text for a terminal: users' text with its control characters escaped, counts with their nouns, and losses."""


def printable(text: str) -> str:
    """Return the text with its control characters escaped, so that printing it cannot control the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def counted(count: int, noun: str) -> str:
    """Return a number with its noun, such as `1 trial` or `1,200 trials`."""
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"


def figure(value: float, digits: int = 5) -> str:
    """Return a number to so many significant digits. An amount such as a price is written without an exponent.

    >>> figure(131057.4), figure(3135.2, digits=2), figure(0.4261729)
    ('131060', '3100', '0.42617')
    """
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:.12g}"
