"""Text for a terminal: users' text with its control characters escaped, and counts with their nouns."""


def printable(text: str) -> str:
    """Return the text with its control characters escaped, so that printing it cannot control the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def counted(count: int, noun: str) -> str:
    """Return a number with its noun, such as `1 trial` or `1,200 trials`."""
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"
