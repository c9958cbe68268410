"""Sending custom template nodes and custom model classes, which `game` does not define, to worker processes."""

import cloudpickle

from game.fitted.base import STORED_CLASSES
from game.registry import added_nodes, provide, provided_nodes, register


class Additions:
    """An object whose pickle carries this process's custom nodes and model classes.

    Unpickling it in another process registers them there.
    """

    def __reduce__(self) -> tuple[object, ...]:
        classes = {name: cls for name, cls in STORED_CLASSES.items() if not cls.__module__.startswith("game.")}
        return _installed, (cloudpickle.dumps((provided_nodes(), added_nodes(), classes)),)


def _installed(packed: bytes) -> Additions:
    provided, added, classes = cloudpickle.loads(packed)
    STORED_CLASSES.update(classes)
    for node in provided:
        provide(node)
    for node in added:
        register(node)
    return Additions()
