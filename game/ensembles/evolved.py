"""Ensembles whose members' inputs are evolved: the evolvable ensemble, and the layered GAME network."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from game.context import FitContext
from game.dataset import Dataset, number_columns
from game.ensembles.crowding import Crowding, Unit, withheld_loss
from game.features.inputs import only_columns
from game.fitted.base import Fitted
from game.fitted.composite import Average, Piped
from game.fitted.steps import Chain, Outputs
from game.node import Node
from game.parameters import Integer, Real
from game.shape import Shape
from game.template import Template
from game.templates.concrete import is_simple

_LEAST_GAIN = 0.002


def _validation_split(template: Template, data: Dataset, context: FitContext) -> tuple[Dataset, Dataset]:
    """Return the training rows and the validation rows. If there are too few to split, both are all rows."""
    data = replace(data, eval_set=None)
    split = data.holdout(template["validation"], context.rng)
    return (data.take(split[0]), data.take(split[1])) if split else (data, data)


def _fit_ensemble(template: Template, data: Dataset, context: FitContext) -> Fitted:
    train, withheld = _validation_split(template, data, context)
    inputs = [[column] for column in range(len(data.columns))]
    crowding = Crowding(train, withheld, inputs, len(inputs), context)
    survivors = crowding.survivors(template.members, template["generations"], template["survivors"])
    teams = [survivors[:size] for size in range(1, len(survivors) + 1)]
    best = min(
        teams, key=lambda team: withheld_loss(withheld, np.mean([unit.predictions for unit in team], axis=0))
    )
    return Average.of([unit.model for unit in best])


def _fit_network(template: Template, data: Dataset, context: FitContext) -> Fitted:
    """Grow a GAME network layer by layer, until a layer's best unit no longer lowers the validation loss."""
    train, withheld = _validation_split(template, data, context)
    inputs = [[column] for column in range(len(data.columns))]
    steps: list[Outputs] = []
    best: Fitted | None = None
    best_loss = np.inf
    favourite = None
    for layer in range(1, template["layers"] + 1):
        crowding = Crowding(
            train, withheld, inputs, layer, context.within(max(0.3, layer / template["layers"]))
        )
        units = crowding.survivors(template.members, template["generations"], template["survivors"], favourite)
        if best is not None and units[0].loss >= (1 - _LEAST_GAIN) * best_loss:
            break
        best, best_loss = Piped(Chain(tuple(steps)), units[0].model), units[0].loss
        if context.out_of_time:
            break
        models, outputs = zip(*(_with_outputs(unit, crowding) for unit in units), strict=True)
        steps.append(Outputs(models, "probabilities", True))
        values, first = steps[-1].joined(train.values, list(outputs)), len(train.columns)
        columns = train.columns + number_columns(f"layer {layer}", values.shape[1] - first)
        train, withheld = train.through(steps[-1], columns, values), withheld.through(steps[-1], columns)
        favourite = len(inputs)
        inputs = inputs + np.arange(first, len(columns)).reshape(len(units), -1).tolist()
    assert best is not None
    return best


def _with_outputs(unit: Unit, crowding: Crowding) -> tuple[Fitted, np.ndarray]:
    if is_simple(unit.template):
        return unit.model, unit.model.predict(crowding.train.values)
    step, narrowed = only_columns(crowding.train, crowding.columns_of(unit.inputs))
    model, outputs = crowding.context.fit_with_outputs(unit.template, narrowed)
    return Piped(step, model), outputs


def _cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    fits = min(1 + template["generations"], 2 ** min(shape.columns + 2, 20))
    return 0.5 * fits * sum(member_costs) * min(template.get("layers", 1), 4)


_PARAMETERS = (
    Integer("generations", 50, 2, 20, log=True, limits=(0, 10_000)),
    Integer("survivors", 3, 1, 5, limits=(1, 100)),
    Real("validation", 0.3, 0.1, 0.5, limits=(0.01, 0.9), searched=False),
)
_evolved = partial(Node, kind="ensemble", alike_members=True, cost=_cost, chance=0.1)

EVOLVABLE_ENSEMBLE = _evolved(
    "EvolvableEnsemble",
    "Evolves an input mask for each member, and averages a few good survivors that are unlike each other.",
    _fit_ensemble,
    parameters=_PARAMETERS,
    aliases=("EvolvableEnsembleClassifier", "EvolvableEnsembleModel"),
)
GAME = _evolved(
    "GAME",
    "A network of evolved models, with layers added while they help. A model in layer k reads up to k inputs, "
    "which are columns or the outputs of earlier layers.",
    _fit_network,
    parameters=(*_PARAMETERS, Integer("layers", 10, 2, 10, limits=(1, 100), searched=False)),
    aliases=("GAMEClassifier", "ClassifierGAME", "GAMEEnsemble", "GAMEEnsembleModel"),
)
