"""Ensembles in which a member learns from other members' outputs."""

from collections.abc import Sequence
from functools import partial

from game.context import INNER_FOLDS, FitContext
from game.dataset import Dataset, number_columns
from game.fitted.base import Fitted
from game.fitted.composite import Piped
from game.fitted.steps import Chain, Outputs
from game.node import MAX_MEMBERS, Node
from game.shape import Shape
from game.template import Template
from game.templates.concrete import is_simple


def _outputs_of(
    template: Template, slots: range, passed: str, keeps_inputs: bool, data: Dataset, context: FitContext
) -> tuple[Outputs, Dataset]:
    """Fit the members in `slots`. Return a step that gives their outputs, and the dataset after that step."""
    members = template.members
    fitted = [context.fit_with_outputs(members[slot], data, slot, 1 / (len(members) - slot)) for slot in slots]
    step = Outputs(tuple(model for model, _ in fitted), passed, keeps_inputs)
    values = step.joined(data.values, [outputs for _, outputs in fitted])
    kept = data.columns if keeps_inputs else ()
    columns = kept + number_columns(f"output of {slots[0]}", values.shape[1] - len(kept))
    return step, data.through(step, columns, values)


def _fit_stack(passed: str, template: Template, data: Dataset, context: FitContext) -> Fitted:
    last = len(template.members) - 1
    step, outputs = _outputs_of(template, range(last), passed, False, data, context)
    return Piped(step, context.fit_child(template.members[last], outputs, last))


def _fit_cascade(passed: str, template: Template, data: Dataset, context: FitContext) -> Fitted:
    last, steps = len(template.members) - 1, []
    for slot in range(last):
        step, data = _outputs_of(template, range(slot, slot + 1), passed, True, data, context)
        steps.append(step)
        if context.out_of_time:
            break
    return Piped(Chain(tuple(steps)), context.fit_child(template.members[last], data, last))


def output_fits(member: Template) -> float:
    """Return the cost of a member's predictions for the training rows, as a multiple of one fit.

    A simple member is fitted once, and any other is cross-fitted.
    """
    return 1.1 if is_simple(member) else 0.8 * INNER_FOLDS


def passing_cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    """Return the estimated seconds to fit an ensemble whose last member learns from the others' outputs."""
    fits = [output_fits(member) for member in template.members[:-1]]
    return 0.002 + sum(count * cost for count, cost in zip([*fits, 1], member_costs, strict=True))


_stack = partial(Node, kind="ensemble", members=(2, MAX_MEMBERS), cost=passing_cost)
_cascade = partial(Node, kind="ensemble", alike_members=True, cost=passing_cost)

STACKING_PROB = _stack(
    "StackingProb",
    "The last member learns from the others' out-of-fold probabilities or predictions.",
    partial(_fit_stack, "probabilities"),
    aliases=("ClassifierStackingProb",),
)
STACKING = _stack(
    "Stacking",
    "StackingProb, with labels in place of probabilities.",
    partial(_fit_stack, "label"),
    aliases=("ClassifierStacking", "StackingModel"),
    chance=0.1,
)
CASCADE_GEN_PROB = _cascade(
    "CascadeGenProb",
    "Each member sees the inputs, and every earlier member's probabilities or predictions.",
    partial(_fit_cascade, "probabilities"),
    aliases=("ClassifierCascadeGenProb",),
)
CASCADE_GEN = _cascade(
    "CascadeGen",
    "CascadeGenProb, with labels in place of probabilities.",
    partial(_fit_cascade, "label"),
    aliases=("ClassifierCascadeGen", "CascadeGenModel"),
    chance=0.1,
)
