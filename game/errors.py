"""The exception for bad user input, and help with wording its message."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The input is bad. The message is one sentence that names the cause and the cure."""


def advice(word: object, known: Iterable[object]) -> str:
    """Return the end of an error message about an unknown word: "did you mean ...?", or the valid choices."""
    by_folded = {str(name).casefold(): str(name) for name in known}
    if nearest := get_close_matches(str(word).casefold(), by_folded, n=1):
        return f"did you mean {by_folded[nearest[0]]!r}?"
    names = list(by_folded.values())
    if not names:
        return "leave it out."
    return f"choose from {', '.join(names[:24])}{' and others' if len(names) > 24 else ''}."
