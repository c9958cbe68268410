"""A disk cache of measurements, so that rebuilding a knowledge base repeats only those whose inputs changed."""

import ast
import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from automl.archive import DAMAGE, opened_archive, write_archive
from automl.saving import replacing
from game.fitted.packing import pack, unpack
from game.registry import node_named
from game.template import Template


@cache
def _code_of(node: str) -> str:
    """Return the source of the module that fits the named node, without comments or layout, for a cache key."""
    fit = node_named(node).fit
    module = inspect.getmodule(getattr(fit, "func", fit))
    assert module
    return ast.unparse(ast.parse(inspect.getsource(module)))


@dataclass(frozen=True)
class Cache:
    folder: Path
    code_of: Callable[[str], str] = _code_of

    def through(
        self, template: Template, facts: object, measure: Callable[[], dict[str, Any]]
    ) -> dict[str, Any]:
        """Return the result of `measure()`, from the disk cache if possible.

        The cache key consists of the template, the source code of the template's nodes, and `facts`.
        """
        key = repr((str(template), facts, [self.code_of(part.name) for part in template.walk()]))
        path = self.folder / f"{template.name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.zip"
        with suppress(FileNotFoundError, *DAMAGE), opened_archive(path) as (manifest, array_named):
            return {name: unpack(value, array_named, trust=False) for name, value in manifest.items()}
        found = measure()
        arrays: dict[str, np.ndarray] = {}
        with replacing(path) as temporary:
            write_archive(
                temporary, {name: pack(value, arrays) for name, value in found.items()}, arrays, False
            )
        return found
