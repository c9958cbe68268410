"""A feed-forward network on BLAS."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from game.amounts import balancing_factor
from game.context import FitContext
from game.dataset import Dataset, directions_of
from game.fitted.amounts import Rescaled
from game.fitted.base import Fitted
from game.fitted.composite import Average, Piped
from game.fitted.encoder import Encoder
from game.fitted.network import Network
from game.learners.backprop import Trainer, Waves
from game.losses import Loss
from game.losses.base import Scaling
from game.node import Node
from game.parameters import Choice, Integer, Real
from game.shape import Shape
from game.stopping import EarlyStop, with_eval_set
from game.template import Template

_STEPS_WITHOUT_EVAL_SET = 200
_PATIENCE_STEPS = 120
_MOST_WAVES = 256
_SPACING_IN_A_STREAM = 8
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


def _batches(
    template: Template, data: Dataset, scaling: Scaling, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield the inputs, starting scores, targets and weights of batches without end.

    An epoch passes over the rows in memory, and then over each block of their stream. A very large table is
    encoded a few batches at a time.
    """
    size, encoding = _batch_size(template, len(data)), (template["scaling"], template["bins"])
    encoder, loss = data.encoder(*encoding), data.loss.smoothed
    is_kept = len(data) * encoder.width <= _MOST_KEPT_CELLS and not (data.stream and data.stream.blocks)
    matrix = data.encoded(*encoding)[1] if is_kept else None

    def answers_of(part: Dataset) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        start = scaling.start if part is data or part.offset is None else part.offset
        return (
            np.broadcast_to(start.astype(np.float32), (len(part), loss.score_width)),
            loss.standardised(part.target, scaling).astype(np.float32, copy=False),
            (part.row_weights / size).astype(np.float32)[:, None],
        )

    own_answers = answers_of(data)
    while True:
        for part in chain([data], data.stream or ()):
            start, target, weights = own_answers if part is data else answers_of(part)
            order = rng.permutation(len(part))[: len(part) // size * size]
            for first in range(0, len(order), 8 * size):
                rows = order[first : first + 8 * size]
                block = encoder.transform(part.values[rows]) if matrix is None else matrix.take(rows, axis=0)
                if template["noise"]:
                    block += template["noise"] * _UNIFORM_WIDTH * (rng.random(block.shape, np.float32) - 0.5)
                for own, inputs in zip(
                    rows.reshape(-1, size), block.reshape(-1, size, encoder.width), strict=True
                ):
                    yield inputs, start[own], target[own], weights[own]


def _waves_a_number(template: Template, shape: Shape) -> int:
    """Return how many waves each number gets. A monotone network has none, since a wave rises and falls."""
    return 0 if shape.is_monotone else min(template["waves"], _MOST_WAVES // max(1, shape.numbers))


def _new_trainer(
    template: Template, data: Dataset, encoder: Encoder, activation: str, rng: np.random.Generator
) -> Trainer:
    sizes = [encoder.width, *[template["width"]] * template["layers"], data.shape.scores]
    columns = np.arange(len(encoder.numbers)).repeat(_waves_a_number(template, data.shape))
    waves = Waves(columns, template["frequency"]) if len(columns) else None
    trainer = Trainer(sizes, activation, template["dropout"], rng, waves=waves)
    if data.shape.is_monotone:
        trainer.keep_directions(encoder.directions(directions_of(data)))
    return trainer


def _held_out_predictions(
    networks: list[Network], inputs: np.ndarray, offset: np.ndarray | None, loss: Loss
) -> np.ndarray:
    """Return the networks' mean prediction for the encoded rows of an eval set, with any offset added."""
    blocks = np.array_split(inputs, len(inputs) // _ROWS_AT_ONCE + 1)
    unlinked = [replace(network, link="identity") for network in networks]
    scores = [np.concatenate([each.predict(block, np.float32) for block in blocks]) for each in unlinked]
    if len(networks) == 1:
        return loss.to_predictions(scores[0] if offset is None else scores[0] + offset)
    mean = np.mean([loss.to_predictions(each) for each in scores], axis=0)
    return mean if offset is None else loss.to_predictions(loss.to_scores(mean) + offset)


def _fit(template: Template, given: Dataset, context: FitContext) -> Fitted:
    """Train the networks in step, each on its own batches, and stop them all where their mean is best.

    A mean overfits later than its members do, so they learn for longer than they would alone. This is the
    packed ensemble of TabM (Gorishniy, Kotelnikov and Babenko, 2025).
    """
    planned = context.stops.steps_for(template, given)
    data = given if planned else with_eval_set(given, context.rng)
    encoder = data.encoder(template["scaling"], template["bins"])
    loss = data.loss.smoothed
    scaling = loss.scaling(data.target, data.row_weights, data.offset)
    all_rows = len(data) + (data.stream.most_rows if data.stream else 0)
    activation = "relu" if data.shape.is_monotone else template["activation"]  # SiLU dips below zero.
    trainers = [
        _new_trainer(template, data, encoder, activation, context.rng) for _ in range(template["networks"])
    ]
    size, stride = _batch_size(template, len(data)), _stride(template)
    rates = template["rate"] * stride**0.5, template["decay"], template["gain_rate"]
    muon = _uses_muon(template)

    def train_on(
        trainer: Trainer, inputs: np.ndarray, start: np.ndarray, target: np.ndarray, weights: np.ndarray
    ) -> None:
        scores = trainer.forward(inputs) + start
        trainer.backward(loss.gradient(scores, target) * weights)
        trainer.step(*rates, muon)

    def network_of(trainer: Trainer) -> Network:
        network = Network(*trainer.average.folded(), activation, loss.link, scaling.centre, scaling.spread)
        if not len(trainer.wave_columns):
            return network
        frequencies, phases = trainer.average.waves.copy()
        return replace(network, wave_columns=trainer.wave_columns, frequencies=frequencies, phases=phases)

    eval_set = data.eval_set
    stop: EarlyStop[list[Network]] | None = EarlyStop(eval_set, loss) if eval_set else None
    eval_matrix = encoder.transform(eval_set.values) if eval_set else np.empty(0)

    def has_stalled(steps: int) -> bool:
        """Show the averaged weights to early stopping, and return whether its patience has run out."""
        assert stop and eval_set
        current = list(map(network_of, trainers))
        stop.observe(steps, _held_out_predictions(current, eval_matrix, eval_set.offset, loss), lambda: current)
        usual_patience = _PATIENCE_STEPS / stride + stop.best_step / 3 + all_rows / size
        return steps - stop.best_step > template["patience"] * usual_patience

    # A step on a larger batch goes further, so stops are counted in steps times the root of its size.
    most: float = _most_steps(template, all_rows)
    if not stop:
        most = min(most, planned / size**0.5 if planned else _STEPS_WITHOUT_EVAL_SET)
    next_look = 4
    # On a long table the loss falls steadily, so looking at it less often leaves more time for training.
    rows_between_looks = len(eval_matrix) * (_SPACING_IN_A_STREAM if data.stream else 1)
    streams = [_batches(template, data, scaling, context.rng) for _ in trainers]
    for steps, batches in enumerate(zip(*streams, strict=True), start=1):
        for trainer, batch in zip(trainers, batches, strict=True):
            train_on(trainer, *batch)
        last = steps >= most or context.out_of_time
        if stop and (last or steps >= next_look):
            next_look += 4 + max(steps // 16, rows_between_looks // size)
            last |= has_stalled(steps)
        if last:
            break
    if stop:
        context.stops.note(template, data, max(1, stop.best_step) * size**0.5)
    networks = stop.best if stop and stop.best else list(map(network_of, trainers))
    model = loss.finished(Piped(encoder, Average.of(networks) if len(networks) > 1 else networks[0]))
    model = stop.wrap(model, given) if stop else model
    if loss.link != "log":
        return model
    blocks = np.array_split(data.values, len(data) // _ROWS_AT_ONCE + 1)
    return Rescaled(model, balancing_factor(data, np.concatenate(list(map(model.predict, blocks)))), 0.0)


def _cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    encoded, width = shape.width + min(512, shape.numbers * template["bins"]), template["width"]
    waves = shape.numbers * _waves_a_number(template, shape)
    weights = width * (encoded + waves + width * (template["layers"] - 1) + shape.scores)
    size = _batch_size(template, shape.rows)
    needed = 200 / _stride(template) + 25 * shape.rows / size * (0.003 / template["rate"]) ** 0.4
    needed *= template["patience"] ** 0.5 * template["networks"] ** 0.2
    steps = min(_most_steps(template, shape.rows), needed)
    step = 7e-5 + weights * (1.5e-9 + 6e-11 * size) + 3e-9 * size * (width * template["layers"] + 2 * waves)
    if _uses_muon(template):
        step += 1e-4 + 2e-10 * weights * width
    return 0.004 + 8e-9 * shape.rows * encoded + steps * step * template["networks"]


NN = Node(
    "NN",
    "A neural network with AdamW or Muon, dropout, input noise and averaged weights. With `bins`, it also gets "
    "a piecewise-linear encoding of each number, and with `waves` so many periodic functions of it, whose "
    "learned frequencies start near `frequency`. With `networks`, it is the mean of so many, which stop early "
    "together. `patience` multiplies the wait for a better held-out loss.",
    _fit,
    parameters=(
        Integer("width", 128, 32, 320, log=True, limits=(1, 4096), effort=1, influence=0.6),
        Integer("layers", 2, 1, 5, limits=(1, 16), effort=1),
        Integer("bins", 0, 0, 32, limits=(0, 256)),
        Integer("waves", 0, 0, 8, limits=(0, 64), influence=0.5),
        Real("frequency", 0.5, 0.1, 3, log=True, limits=(1e-3, 100), influence=0.3),
        Real("rate", 0.003, 0.001, 0.03, log=True, limits=(1e-6, 1)),
        Real("gain_rate", 5, 1, 40, log=True, limits=(0, 100)),
        Real("decay", 0.05, 0.003, 1, log=True, limits=(0, 100)),
        Real("dropout", 0.1, 0, 0.4, limits=(0, 0.9)),
        Real("noise", 0, 0, 0.25, limits=(0, 10), influence=0.5),
        Choice("activation", ("silu", "relu"), influence=0.4),
        Choice("scaling", ("robust", "quantile", "plain"), influence=0.6),
        Choice("optimiser", ("adam", "muon"), influence=0.6),
        Integer("epochs", 150, 10, 300, log=True, searched=False),
        Integer("networks", 1, 1, 8, limits=(1, 64), searched=False),
        Real("patience", 1, 1, 4, limits=(0.1, 100), searched=False),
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
