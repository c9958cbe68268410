"""What is to be fitted as it stands."""

from dataclasses import dataclass

from automl.model.model import Model
from automl.settings import Settings


@dataclass(frozen=True)
class Recipe:
    """Templates to fit with no search and no time limit: an earlier model's, or else the settings' one."""

    earlier: Model | None = None


def holds_out(recipe: Recipe | None) -> bool:
    """Return whether the fit holds rows out, which one template on all rows does not."""
    return recipe is None or bool(recipe.earlier and recipe.earlier.validated)


def is_searched(settings: Settings, recipe: Recipe | None) -> bool:
    """Return whether a search chooses the model, or chose the one that is refitted."""
    return holds_out(recipe) and (settings.template is None or settings.template.has_wildcards)
