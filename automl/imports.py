"""Quick imports, for processes of our own: the command's and the workers'."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module


@contextmanager
def quick_imports(*unused: str) -> Iterator[None]:
    """Import LightGBM without these of its optional packages, which take ten times as long as it does.

    The garbage collector rests meanwhile, since it would go through the new modules again and again.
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
