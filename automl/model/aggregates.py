"""Aggregates of related tables in templates, where `Features(count(orders[90D])){GBM}` names one."""

from dataclasses import replace

from automl.model.model import Model
from evolution.features.downstream import downstream_of
from game.expressions.expression import COLUMN, column
from game.expressions.notation import is_aggregate
from game.expressions.verbatim import leaves_of
from game.template import FEATURES, Template
from game.templates.notation import parse


def aggregates_in(template: Template) -> list[str]:
    """Return the aggregates that a template's features and formulas read."""
    names = {name for part in template.walk() for feature in part.features for name in feature.columns}
    leaves = (leaf for part in template.walk() for each in part.formula for leaf in leaves_of(each))
    names |= {str(leaf.value) if leaf.name == COLUMN else leaf.text for leaf in leaves}
    return sorted(filter(is_aggregate, names))


def without_aggregates(template: Template) -> Template:
    """Return the template without the features that are mere aggregates, since those are columns already."""
    template = replace(template, children=tuple(map(without_aggregates, template.children)))
    if template.name != FEATURES or not template.features:
        return template
    others = [each for each in template.features if each.name != COLUMN or not is_aggregate(str(each.value))]
    return downstream_of(others, template)


def whole_best_template(model: Model) -> str:
    """Return the best template with the aggregates among its features, so that it can be fitted again."""
    if not model.schema.aggregates:
        return model.best_template
    template = parse(model.best_template)
    if template.formula:  # It names the aggregates that it reads.
        return model.best_template
    return str(downstream_of([*template.features, *map(column, model.schema.aggregates)], template))
