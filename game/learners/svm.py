"""Kernel machines: exact on few rows that may be kept, and otherwise on landmarks (Nyström)."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.linalg import blas, cho_solve, cholesky, lapack

from game.anonymity import LEAST_ROWS
from game.centres import clustering_cost, clusters_of
from game.context import FitContext
from game.dataset import Dataset
from game.fitted.base import Fitted, Step
from game.fitted.composite import Piped
from game.fitted.kernel import Kernel, Points, similarities
from game.fitted.linear import Constant, Linear
from game.fitted.steps import Projection
from game.learners import distance
from game.minimising import quasi_newton
from game.node import Node
from game.parameters import Choice, Integer, Real
from game.shape import Shape
from game.tasks import CLASSIFICATION, REGRESSION
from game.template import Template

Solver = Callable[[np.ndarray, np.ndarray, int], tuple[np.ndarray, np.ndarray]]
"""A function that solves weighted kernel ridge regression.

It takes the targets, each row's weight on its error, and a count. It returns the landmarks' coefficients, and
the leverages of at least the first `count` rows.
"""
_MOST_CELLS = 24_000_000
_CHEAP_LANDMARKS = 500
_NEWTON_STEPS = 6
_CALIBRATION_ROWS = {CLASSIFICATION: 2000, REGRESSION: 0}
"""How many rows' leave-one-out scores calibrate the probabilities, unless there are more landmarks."""
_USUAL_C, _MOST_LEARNED_C = 3, 1e4


def _inverse_root(symmetric: np.ndarray) -> np.ndarray:
    """Return R, such that RᵀR is the matrix's inverse."""
    lower = cholesky(symmetric.T, lower=True, overwrite_a=True, check_finite=False)
    return lapack.dtrtri(lower, lower=True, overwrite_c=True)[0]


def _exact(similarity: np.ndarray) -> Solver:
    def solve(target: np.ndarray, penalties: np.ndarray, scored: int) -> tuple[np.ndarray, np.ndarray]:
        active = np.flatnonzero(penalties)
        system = similarity.copy() if len(active) == len(target) else similarity[np.ix_(active, active)]
        system[np.diag_indices_from(system)] += 1 / penalties[active] + 1e-8
        root = _inverse_root(system)
        weights, leverage = np.zeros(target.shape), np.zeros(len(target))
        weights[active] = root.T @ (root @ target[active])
        leverage[active] = 1 - np.einsum("ij,ij->j", root, root) / penalties[active]
        return weights, leverage

    return solve


def _nystrom(similarity: np.ndarray, among_landmarks: np.ndarray) -> Solver:
    def solve(target: np.ndarray, penalties: np.ndarray, scored: int) -> tuple[np.ndarray, np.ndarray]:
        system = among_landmarks.copy()
        for rows in np.array_split(np.flatnonzero(penalties), 1 + len(target) // 2000):
            block = similarity[rows]
            block *= np.sqrt(penalties[rows, None])
            system += block.T @ block
        system[np.diag_indices_from(system)] += 1e-12 * system.trace() + 1e-8
        lower = cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
        weights = cho_solve((lower, True), similarity.T @ (target * penalties[:, None]), check_finite=False)
        leverage = np.zeros(scored)
        active = np.flatnonzero(penalties[:scored])
        if len(active):
            whitened = blas.dtrsm(1.0, lower, similarity[active].T, lower=True, overwrite_b=True)
            leverage[active] = penalties[active] * np.einsum("ij,ij->j", whitened, whitened)
        return weights, leverage

    return solve


def _calibration(scores: np.ndarray, data: Dataset, rows: np.ndarray) -> Linear:
    """Return Platt's scaling, with one slope for all classes."""
    count = scores.shape[1]
    target = 0.999 * data.target_matrix[rows, -count:] + 0.001 * data.prior[-count:]
    weights = data.row_weights[rows]

    def objective(line: np.ndarray) -> tuple[float, np.ndarray]:
        losses, gradients = data.loss.loss_and_gradient(line[0] * scores + line[1:], target)
        gradients *= weights[:, None]
        gradient = np.array([np.vdot(gradients, scores), *gradients.sum(axis=0)])
        return losses @ weights + 0.01 * line @ line, gradient + 0.02 * line

    line = quasi_newton(objective, 2 * np.eye(1, count + 1)[0], 30)
    return Linear(line[0] * np.eye(count), line[1:], "logit")


def _batch_size(template: Template) -> int:
    return max(200, min(template["landmarks"] // 5, 800))


def _bins(template: Template, shape: Shape) -> int:
    """Return the number of piecewise-linear bins for each number.

    It is capped so that the encoded table fits within `distance.MOST_AXES`, and a learned distance can scale
    each bin separately.
    """
    return max(0, min(template["bins"], (distance.MOST_AXES - shape.levels) // max(1, shape.numbers) - 1))


def _centred_target(data: Dataset) -> np.ndarray:
    """Return the target less its mean, with a column for each raw score."""
    loss = data.loss
    target = loss.standardised(data.target, loss.scaling(data.target, data.row_weights))
    return target - np.average(target, axis=0, weights=data.row_weights)


def _geometry(
    template: Template, data: Dataset, rows: np.ndarray, context: FitContext
) -> tuple[Step, np.ndarray, float, float]:
    """Return the step that maps rows into the kernel's input space, the mapped `rows`, gamma and C."""
    encoder = data.encoder(template["scaling"], _bins(template, data.shape))
    inputs = encoder.transform(data.values[rows])
    if template["distance"] == "plain":
        gamma = template["gamma"] / (2 * float(inputs.var(axis=0, dtype=float).sum()) or 1)
        return encoder, inputs, gamma, template["C"]
    axes, trust = distance.learned_distance(
        inputs,
        _centred_target(data)[rows],
        data.row_weights[rows],
        template["kernel"],
        template["distance"] == "mixed",
        _batch_size(template),
        context.within(0.5),
    )
    step = Projection(encoder, np.zeros(len(axes)), axes, False)
    return step, inputs @ axes, template["gamma"], min(trust * template["C"] / _USUAL_C, _MOST_LEARNED_C)


def _centre_count(rows: int, most: int) -> int:
    """Return how many cluster centres to use as landmarks, up to `most`.

    Centres are worse landmarks than rows, so a small table gets more centres than it has rows.
    """
    return min(most, max(rows, min(2 * rows, _CHEAP_LANDMARKS)))


def _centres(inputs: np.ndarray, data: Dataset, count: int, context: FitContext) -> np.ndarray:
    """Return up to `count` landmarks that are cluster centres, so that the model stores no training row.

    A narrow kernel needs several randomly drawn centres from each cluster.
    """
    clusters = clusters_of(inputs, data, context.rng)
    if not clusters:
        return inputs[:0]
    count = _centre_count(len(clusters.members), count)
    draws = math.ceil(count / len(clusters))
    drawn = np.vstack([clusters.centres(inputs, context.rng) for _ in range(draws)])
    return context.rng.permutation(drawn)[:count]


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    data = data.with_loss(data.loss.for_least_squares)
    count = template["landmarks"]
    rows = context.rng.permutation(np.flatnonzero(data.row_weights))[: max(count, _MOST_CELLS // count)]
    step, inputs, gamma, trust = _geometry(template, data, rows, context)
    if context.keep_rows:
        landmarks = inputs[:count].copy()
    else:
        landmarks = _centres(
            inputs[: LEAST_ROWS * count], data.take(rows[: LEAST_ROWS * count]), count, context
        )
    if not len(landmarks):
        return Constant(data.prior)
    to_landmarks = partial(similarities, landmarks=Points(landmarks), gamma=gamma, kernel=template["kernel"])
    similarity = to_landmarks(inputs)
    if context.keep_rows and len(rows) <= count:
        solve = _exact(similarity)
    else:
        solve = _nystrom(similarity, similarity[:count] if context.keep_rows else to_landmarks(landmarks))
    penalties = trust * data.row_weights[rows]
    if data.classes:
        weights, output_layer = _class_weights(template, solve, similarity, data, rows, penalties, context)
    else:
        scaling = data.loss.scaling(data.target, data.row_weights)
        weights, _ = solve(data.loss.standardised(data.target[rows], scaling), penalties, 0)
        output_layer = Linear(np.array([[scaling.spread]]), scaling.centre, data.loss.link)
    kernel = Kernel(landmarks, gamma, template["kernel"], weights, context.keep_rows)
    return data.loss.finished(Piped(step, Piped(kernel, output_layer)))


def _class_weights(
    template: Template,
    solve: Solver,
    similarity: np.ndarray,
    data: Dataset,
    rows: np.ndarray,
    penalties: np.ndarray,
    context: FitContext,
) -> tuple[np.ndarray, Linear]:
    """Return the landmarks' weights for each class against the rest, and the map to probabilities."""
    scored = min(len(rows), max(template["landmarks"], _CALIBRATION_ROWS[CLASSIFICATION]))
    signs = 2 * data.target_matrix[rows, -data.shape.scores :].astype(float) - 1
    centre = 2 * data.prior[-data.shape.scores :] - 1
    if template["loss"] == "squared":
        weights, leverage = solve(signs - centre, penalties, scored)
        leverage = leverage[:, None]
    else:
        by_class = zip(signs.T, centre, strict=True)
        solved = [_squared_hinge(solve, similarity, *each, penalties, scored, context) for each in by_class]
        weights, leverage = (np.column_stack(parts) for parts in zip(*solved, strict=True))
    # What each row would score had it been left out, since its own score is too sure.
    residuals = (signs - centre)[:scored] - similarity[:scored] @ weights
    left_out = (signs - centre)[:scored] - residuals / np.maximum(1 - leverage[:scored], 1e-9)
    return weights, _calibration(np.clip(left_out, -10, 10), data, rows[:scored])


def _squared_hinge(
    solve: Solver,
    similarity: np.ndarray,
    signs: np.ndarray,
    centre: float,
    penalties: np.ndarray,
    scored: int,
    context: FitContext,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients and leverages that minimise the squared hinge loss of one class.

    This is Newton's method: least squares on the rows inside the margin, repeated until that set of rows
    settles.
    """
    active = np.ones(len(signs), dtype=bool)
    for _ in range(_NEWTON_STEPS):
        weights, leverage = solve((signs - centre)[:, None], penalties * active, scored)
        inside = signs * (similarity @ weights[:, 0] + centre) < 1
        if not inside.any() or np.mean(inside != active) < 0.002 or context.out_of_time:
            break
        active = inside
    return weights[:, 0], leverage


def _cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    """Return the seconds of a fit on centres, as in a search. An exact fit is quicker."""
    count = _centre_count(shape.rows, template["landmarks"])
    rows = min(shape.rows, max(count, _MOST_CELLS // count))
    solves = 3 * shape.scores if template.get("loss", "") == "hinge" else 1
    solve = count**2 * (1e-8 + 2e-11 * count + 2e-11 * (rows + min(rows, _CALIBRATION_ROWS[shape.task])))
    batch = 0 if template["distance"] == "plain" else min(rows, _batch_size(template))
    learning = distance.STEPS * batch * (3e-6 + batch * (1.5e-8 + 3e-11 * batch))
    width = shape.width + shape.numbers * _bins(template, shape)
    kernel = (1.2 * rows + count) * count * (8e-9 + 4e-11 * width)
    return 0.005 + learning + clustering_cost(min(rows, LEAST_ROWS * count), width) + kernel + solves * solve


SVM = Node(
    "SVM",
    "A kernel machine with squared or squared-hinge loss, on up to `landmarks` rows (in a search, cluster "
    "centres). The `distance` `stretched` learns a scale for each input, and `mixed` a linear map; C and gamma "
    "then multiply learned values. With `bins`, each number is also encoded piecewise linearly.",
    _fit,
    parameters=(
        Real("C", _USUAL_C, 0.1, 300, log=True, limits=(1e-6, 1e6)),
        Real("gamma", 1, 0.05, 20, log=True, limits=(1e-6, 1e6)),
        Choice("kernel", ("rbf", "laplace")),
        Choice("loss", ("squared", "hinge"), tasks=(CLASSIFICATION,)),
        Integer("landmarks", 1000, 300, 3000, log=True, limits=(2, 6000), effort=1, influence=0.3),
        Choice("scaling", ("robust", "quantile", "plain")),
        Choice("distance", ("plain", "stretched", "mixed")),
        Integer("bins", 0, 0, 16, limits=(0, 64)),
    ),
    aliases=("RapidSVM",),
    cost=_cost,
)
