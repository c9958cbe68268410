"""Escaping of users' text before it is printed to a terminal."""


def printable(text: str) -> str:
    """Return the text with its control characters escaped, so that printing it cannot control the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
