"""The nodes and forms that were added from outside, on their way to another process."""

import cloudpickle

from game.forms.base import FORMS
from game.registry import added_nodes, register


def packed_additions() -> bytes:
    forms = {name: cls for name, cls in FORMS.items() if not cls.__module__.startswith("game.")}
    return cloudpickle.dumps((added_nodes(), forms))


def take_additions(packed: bytes) -> None:
    from automl.search.nested import provide_search_node  # It runs a search, which imports this module.

    provide_search_node()
    nodes, forms = cloudpickle.loads(packed)
    FORMS.update(forms)
    for node in nodes:
        register(node)
