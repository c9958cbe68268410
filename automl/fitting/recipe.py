"""Fits that need no search, because their templates are already fixed."""

from dataclasses import dataclass

from automl.model.model import Model
from automl.settings import Settings
from game.registry import node_named
from game.template import FORMULA
from game.templates.notation import parse


@dataclass(frozen=True)
class Recipe:
    """A request to fit fixed templates, with no search and no time limit.

    The templates are the members of the `earlier` model, or, if that is None, the template in the settings.
    """

    earlier: Model | None = None


def holds_out(recipe: Recipe | None) -> bool:
    """Return whether the fit has held-out rows. Only a single template that is fitted on all rows has none."""
    return recipe is None or bool(recipe.earlier and recipe.earlier.validated)


def splits_rows(settings: Settings, recipe: Recipe | None) -> bool:
    """Return whether the fit or one of its learners may set rows aside.

    Only a simple learner that is fitted on all rows, such as a GLM or a curve, is known to set none aside.
    """
    if holds_out(recipe):
        return True
    # A distilled model has its teacher's settings, but a template of its own.
    template = parse(recipe.earlier.best_template) if recipe and recipe.earlier else settings.template
    if template is None or template.has_wildcards:
        return True
    for part in template.walk():
        node = node_named(part.name)
        if not (node.simple or node.kind == "adapter") or part.get("validation", 0):
            return True
    return False


def is_searched(settings: Settings, recipe: Recipe | None) -> bool:
    """Return whether the model's templates come from a search: this fit's, or that of the model it refits."""
    return holds_out(recipe) and (settings.template is None or settings.template.has_wildcards)


def is_formula(settings: Settings, recipe: Recipe | None) -> bool:
    """Return whether the model is to be one formula: an earlier model's, the user's, or a search's."""
    if recipe and recipe.earlier:
        return recipe.earlier.finish == "formula"
    return settings.template.name == FORMULA if settings.template else settings.searches_formula
