"""Running a command-line app: an input error prints one sentence and exits with 2, and a warning is a line."""

import io
import os
import signal
import sys
import tempfile
import warnings
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NoReturn

import typer

from automl.abandoned import exit_without_waiting
from automl.printing import printable

_TABLE_SUFFIXES = (".csv", ".tsv", ".gz", ".parquet", ".pq", ".xlsx", ".xlsm")


def new_app(summary: str) -> typer.Typer:
    return typer.Typer(
        help=summary,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def run_app(app: typer.Typer, around: AbstractContextManager[None] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A pipe gets UTF-8, as a file does, so that no label is lost.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    warnings.showwarning = _show_warning
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with around or nullcontext():
            code = app(None if sys.argv[1:] else ["--help"], standalone_mode=False)
        exit_without_waiting(code or 0)
        sys.exit(code)
    except typer.TyperException as error:
        message = error.format_message()
        _refuse(message if message.endswith("?") else f"{message.rstrip('.')}; see --help.")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except MemoryError as error:
        cause = f" ({error})" if str(error) else ""
        _refuse(f"The machine ran out of memory{cause}; free some, or use a larger machine.")
    except (ValueError, OSError) as error:
        from game.errors import InputError  # Not at the top, where `--help` would wait for NumPy.

        if not isinstance(error, InputError | OSError):
            raise
        _refuse(str(error))


def _refuse(message: str) -> NoReturn:
    print(printable(f"Error: {' '.join(message.splitlines())}"), file=sys.stderr)
    sys.exit(2)


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    print(printable(f"Warning: {message}"), file=sys.stderr)


def files_of(related: Path | str | None) -> list[Path]:
    """Return the files that --related names, which no output may replace."""
    if related is None:
        return []
    path = Path(related)
    if not path.is_dir():
        return [path]
    return [each for each in path.iterdir() if each.suffix.lower() in _TABLE_SUFFIXES]


def check_output(out: Path, *inputs: Path, flag: str = "--out") -> None:
    """Refuse an output that cannot be written, before any work is done that would be lost."""
    from game.errors import InputError

    folder = out.resolve().parent
    if out.is_dir():
        raise InputError(f"{out} is a folder; give {flag} a file's name.")
    if any(
        out.resolve() == each.resolve() or (out.exists() and each.exists() and out.samefile(each))
        for each in inputs
    ):
        raise InputError(f"{out} is given twice, and would be overwritten; give {flag} another name.")
    if out.exists() and not out.is_file():
        raise InputError(f"{out} is not a plain file; give {flag} a file's name.")
    if not folder.is_dir():
        raise InputError(f"The folder of {out} does not exist; make it, or give another {flag}.")
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"The folder of {out} cannot be written ({error.strerror}); give another {flag}."
        ) from None
