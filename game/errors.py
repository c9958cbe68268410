"""Errors that are the user's to mend."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The input is bad. The message is one sentence that names the cause and the cure."""


def advice(word: object, known: Iterable[object]) -> str:
    """Return the end of a sentence about an unknown word: the nearest known one, or the choices."""
    by_folded = {str(name).casefold(): str(name) for name in known}
    if nearest := get_close_matches(str(word).casefold(), by_folded, n=1):
        return f"did you mean {by_folded[nearest[0]]!r}?"
    names = list(by_folded.values())
    if not names:
        return "leave it out."
    return f"choose from {', '.join(names[:24])}{' and others' if len(names) > 24 else ''}."
