"""Makes the command and its workers start faster, by skipping the optional imports of libraries."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module


@contextmanager
def quick_imports(*unused: str) -> Iterator[None]:
    """Import LightGBM quickly, and pause garbage collection during the imports in the `with` block.

    The optional packages named in `unused` are hidden from LightGBM, because they take ten times as long to
    import as LightGBM itself. The garbage collector is paused because it would scan the new modules again and
    again.
    """
    hidden = [name for name in unused if name not in sys.modules]
    gc.disable()
    try:
        sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
        try:
            import_module("lightgbm")
        finally:
            for name in hidden:
                del sys.modules[name]
        yield
    finally:
        gc.freeze()
        gc.enable()
