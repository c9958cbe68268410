"""What neither ONNX nor SQL can hold, and the errors that say how to get a model that they can."""

import re
from typing import Any

from automl.combinations import Trait, refuse_conflicts
from automl.model.model import Model
from game.errors import InputError
from game.fitted.base import parts_within
from game.registry import known_names, unexportable_nodes
from game.template import WORD
from game.templates.notation import FEATURES_HEAD, FORMULA_HEAD

CURES = {
    "onnx": "fit with exportable=True (--exportable)",
    "sql": 'fit with exportable="sql" (--exportable-to sql)',
}


def require_exportable(model: Model, export: str) -> None:
    if not model.schema.fields:
        raise InputError(
            "The model reads no column, so there is nothing to export; fit it on columns that vary."
        )
    if model.schema.condenser:
        refuse_conflicts({Trait.CONDENSED_MATRIX, Trait.EXPORT})
    if any(getattr(each, "is_opaque", False) for each in parts_within(model.fitted)):
        raise refusal_of_nodes(model, export)


def traced_outputs(model: Model, values: Any, export: str) -> Any:
    """Return the model's outputs for a traced matrix, or refuse a class of the user's that cannot be traced."""
    try:
        return model.program.predict(values)
    except (TypeError, AttributeError, ValueError, IndexError) as error:
        if all(type(each).__module__.startswith("game.") for each in parts_within(model.fitted)):
            raise
        raise refusal_of_nodes(model, export) from error


def refusal_of_nodes(model: Model, export: str) -> InputError:
    """Return the error for a model that cannot be exported, naming the template nodes that are the cause."""
    texts = (re.sub(f"{FEATURES_HEAD}|{FORMULA_HEAD}", "", text) for text in model.members)
    words = {word for text in texts for word in re.findall(rf"(?<![=<>\w]){WORD}(?![=\w])", text)}
    named = sorted(words - (known_names().keys() - set(unexportable_nodes(export))))
    return InputError(f"The node {', '.join(named) or 'TreeEvolution'} cannot be exported; {CURES[export]}.")
