"""A feed-forward network on BLAS."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from game.amounts import balancing_factor
from game.context import FitContext
from game.dataset import Dataset, directions_of
from game.fitted.amounts import Rescaled
from game.fitted.base import Fitted
from game.fitted.composite import Piped
from game.fitted.network import Network
from game.learners.backprop import Trainer
from game.node import Node
from game.parameters import Choice, Integer, Real
from game.shape import Shape
from game.stopping import EarlyStop, with_eval_set
from game.template import Template

_STEPS_WITHOUT_EVAL_SET = 200
_PATIENCE_STEPS = 120
_MOST_KEPT_CELLS, _ROWS_AT_ONCE = 30_000_000, 4096
_UNIFORM_WIDTH = 12**0.5
"""The width of a uniform distribution with a standard deviation of one.

Uniform input noise is far faster to draw than normal noise.
"""
_FAKE_GAME_NETWORKS = ("BackPropagation", "Quickprop", "Rprop", "CascadeCorrelation")


def _uses_muon(template: Template) -> bool:
    return template["optimiser"] == "muon"


def _stride(template: Template) -> int:
    """Return the factor on the batch size. Muon's steps cost more and go further, so it takes fewer."""
    return 4 if _uses_muon(template) else 1


def _batch_size(template: Template, rows: int) -> int:
    if rows < 2000:
        size = 64
    elif rows < 10_000:
        size = 128
    else:
        size = 256
    return min(rows, _stride(template) * size)


def _most_steps(template: Template, rows: int) -> int:
    return template["epochs"] * max(16, rows // _batch_size(template, rows))


def _batches(template: Template, data: Dataset, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield rows and their inputs without end. A very large table is encoded a block at a time."""
    size, encoding = _batch_size(template, len(data)), (template["scaling"], template["bins"])
    encoder = data.encoder(*encoding)
    matrix = data.encoded(*encoding)[1] if len(data) * encoder.width <= _MOST_KEPT_CELLS else None
    while True:
        order = rng.permutation(len(data))[: len(data) // size * size]
        for first in range(0, len(order), 8 * size):
            rows = order[first : first + 8 * size]
            block = encoder.transform(data.values[rows]) if matrix is None else matrix.take(rows, axis=0)
            if template["noise"]:
                block += template["noise"] * _UNIFORM_WIDTH * (rng.random(block.shape, np.float32) - 0.5)
            yield from zip(rows.reshape(-1, size), block.reshape(-1, size, encoder.width), strict=True)


def _fit(template: Template, given: Dataset, context: FitContext) -> Fitted:
    planned = context.stops.steps_for(template, given)
    data = given if planned else with_eval_set(given, context.rng)
    encoder = data.encoder(template["scaling"], template["bins"])
    loss = data.loss.smoothed
    scaling = loss.scaling(data.target, data.row_weights, data.offset)
    target = loss.standardised(data.target, scaling).astype(np.float32, copy=False)
    start = np.broadcast_to(scaling.start.astype(np.float32), (len(data), loss.score_width))
    sizes = [encoder.width, *[template["width"]] * template["layers"], data.shape.scores]
    activation = "relu" if data.shape.is_monotone else template["activation"]  # SiLU dips below zero.
    trainer = Trainer(sizes, activation, template["dropout"], context.rng)
    if data.shape.is_monotone:
        trainer.keep_directions(encoder.directions(directions_of(data)))
    size, stride = _batch_size(template, len(data)), _stride(template)
    weights = (data.row_weights / size).astype(np.float32)[:, None]
    rates = template["rate"] * stride**0.5, template["decay"], template["gain_rate"]
    muon = _uses_muon(template)

    def train_on(rows: np.ndarray, inputs: np.ndarray) -> None:
        scores = trainer.forward(inputs) + start[rows]
        trainer.backward(loss.gradient(scores, target[rows]) * weights[rows])
        trainer.step(*rates, muon)

    def network() -> Network:
        return Network(*trainer.average.folded(), activation, loss.link, scaling.centre, scaling.spread)

    eval_set = data.eval_set
    stop: EarlyStop[Network] | None = EarlyStop(eval_set, loss) if eval_set else None
    eval_matrix = encoder.transform(eval_set.values) if eval_set else np.empty(0)

    def has_stalled() -> bool:
        """Show the averaged weights to early stopping, and return whether its patience has run out."""
        assert stop and eval_set
        current = network()
        blocks = np.array_split(eval_matrix, len(eval_matrix) // _ROWS_AT_ONCE + 1)
        unlinked = replace(current, link="identity")
        scores = np.concatenate([unlinked.predict(block, np.float32) for block in blocks])
        if eval_set.offset is not None:
            scores += eval_set.offset
        stop.observe(trainer.steps, loss.to_predictions(scores), lambda: current)
        return trainer.steps - stop.best_step > _PATIENCE_STEPS / stride + stop.best_step / 3 + len(data) / size

    # A step on a larger batch goes further, so stops are counted in steps times the root of its size.
    most: float = _most_steps(template, len(data))
    if not stop:
        most = min(most, planned / size**0.5 if planned else _STEPS_WITHOUT_EVAL_SET)
    next_look = 4
    for batch in _batches(template, data, context.rng):
        train_on(*batch)
        last = trainer.steps >= most or context.out_of_time
        if stop and (last or trainer.steps >= next_look):
            next_look += 4 + max(trainer.steps // 16, len(eval_matrix) // size)
            last |= has_stalled()
        if last:
            break
    if stop:
        context.stops.note(template, data, max(1, stop.best_step) * size**0.5)
    model = loss.finished(Piped(encoder, stop.best if stop and stop.best else network()))
    model = stop.wrap(model, given) if stop else model
    if loss.link != "log":
        return model
    blocks = np.array_split(data.values, len(data) // _ROWS_AT_ONCE + 1)
    return Rescaled(model, balancing_factor(data, np.concatenate(list(map(model.predict, blocks)))), 0.0)


def _cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    inputs, width = shape.width + min(512, shape.numbers * template["bins"]), template["width"]
    weights = width * (inputs + width * (template["layers"] - 1) + shape.scores)
    size = _batch_size(template, shape.rows)
    needed = 200 / _stride(template) + 25 * shape.rows / size * (0.003 / template["rate"]) ** 0.4
    steps = min(_most_steps(template, shape.rows), needed)
    step = 7e-5 + weights * (1.5e-9 + 6e-11 * size) + 3e-9 * size * width * template["layers"]
    if _uses_muon(template):
        step += 1e-4 + 2e-10 * weights * width
    return 0.004 + 8e-9 * shape.rows * inputs + steps * step


NN = Node(
    "NN",
    "A neural network with AdamW or Muon, dropout, input noise and averaged weights. With `bins`, it also gets "
    "a piecewise-linear encoding of each number.",
    _fit,
    parameters=(
        Integer("width", 128, 32, 320, log=True, limits=(1, 4096), effort=1, influence=0.6),
        Integer("layers", 2, 1, 5, limits=(1, 16), effort=1),
        Integer("bins", 0, 0, 32, limits=(0, 256)),
        Real("rate", 0.003, 0.001, 0.03, log=True, limits=(1e-6, 1)),
        Real("gain_rate", 5, 1, 40, log=True, limits=(0, 100)),
        Real("decay", 0.05, 0.003, 1, log=True, limits=(0, 100)),
        Real("dropout", 0.1, 0, 0.4, limits=(0, 0.9)),
        Real("noise", 0, 0, 0.25, limits=(0, 10), influence=0.5),
        Choice("activation", ("silu", "relu"), influence=0.4),
        Choice("scaling", ("robust", "quantile", "plain"), influence=0.6),
        Choice("optimiser", ("adam", "muon"), influence=0.6),
        Integer("epochs", 150, 10, 300, log=True, searched=False),
    ),
    aliases=(
        "Neural",
        "NeuralClassifier",
        "RapidNeuralNet",
        *_FAKE_GAME_NETWORKS,
        *(f"{name}Model" for name in _FAKE_GAME_NETWORKS),
    ),
    cost=_cost,
    takes_offset=True,
    keeps_monotone=True,
    fits_quantiles=True,
)
