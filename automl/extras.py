"""The error message for a missing optional dependency."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needing(extra: str, what: str) -> Iterator[None]:
    """Turn a failed import in the `with` block into an InputError that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        from game.errors import InputError  # Not at the top, where `--help` would wait for NumPy.

        raise InputError(
            f"{what} needs {error.name}; install the extra, with pip install '.[{extra}]'."
        ) from None
