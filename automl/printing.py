"""Users' text, made safe to show."""


def printable(text: str) -> str:
    """With control characters spelled out, so that a user's text cannot steer the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
