"""Fitted models in ONNX. Most are traced as they stand; those that pick rows or index by value are restated."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from automl.export import trees
from automl.export.graph import ML, Tensor
from game.fitted.base import with_parts
from game.fitted.bayes import Bayes
from game.fitted.booster import Booster
from game.fitted.choosing import FirstSure, HardVote, NearestVote, Referees, Routed
from game.fitted.encoder import Encoder
from game.fitted.forest import Forest
from game.fitted.kernel import Kernel, Neighbours
from game.fitted.linear import Constant
from game.fitted.links import probabilities
from game.fitted.steps import Lookup, Rounded


def traceable(fitted: Any) -> Any:
    fitted = with_parts(fitted, traceable)
    if restated := _RESTATED.get(type(fitted)):
        return SimpleNamespace(predict=partial(restated, fitted), transform=partial(restated, fitted))
    return fitted


def _encoder(fitted: Encoder, x: Any) -> Any:
    """Encode in float32 where the encoder does, since a tree's threshold may lie within its rounding."""
    x, parts = x.astype(float), []
    if len(fitted.numbers):
        scaled = ((x[:, fitted.numbers] - fitted.centre) / fitted.scale).filled(0)
        scaled = np.clip(scaled, *fitted.reach).astype(np.float32)
        numbers = fitted.squashed(scaled)
        parts.append(_interpolated(scaled, fitted.knots) if fitted.knots else numbers)
    if len(fitted.flagged):
        parts.append(np.isnan(x[:, fitted.flagged]))
    if len(fitted.ramp_numbers):
        parts.append(
            np.clip((scaled[:, fitted.ramp_numbers] - fitted.ramp_middles) / fitted.ramp_widths, -0.5, 0.5)
        )
    if fitted.one_hot_width:
        columns, codes = fitted.one_hot_codes
        parts.append(x[:, columns].filled(-1) == codes)
    parts += [x[:, column] * side > side * limit for column, side, limit in fitted.sentinel_tests]
    return np.hstack([part.astype(np.float32) for part in parts or [x.constant(np.zeros(1))]])


def _interpolated(x: Any, knots: tuple[np.ndarray, ...]) -> Any:
    """Interpolate between the knots by a sum of ramps, one step of all columns at a time."""
    most = max(each.shape[1] for each in knots)
    places, scores = np.stack(
        [np.pad(each, ((0, 0), (0, most - each.shape[1])), "edge") for each in knots], axis=2
    )
    total, x = scores[0], x.astype(float)
    for start, width, rise in zip(places, np.diff(places, axis=0), np.diff(scores, axis=0), strict=False):
        total = total + np.clip((x - start) / np.where(width > 0, width, 1), 0, 1) * rise
    return total


def _lookup(fitted: Lookup, x: Any) -> Any:
    parts = [x[:, fitted.kept]] if len(fitted.kept) else []
    for column, keys, table in zip(fitted.columns, fitted.keys, fitted.tables, strict=True):
        known = {
            "keys_tensor": keys,
            "values_tensor": np.arange(len(keys)),
            "default_tensor": np.array([len(keys)]),
        }
        places = x.graph.node("LabelEncoder", x[:, column].astype(float).filled(np.inf), domain=ML, **known)
        parts.append(Tensor(x.graph, places, 1, np.dtype(np.int64)).looked_up(table))
    return np.hstack(parts)


def _rounded(fitted: Rounded, x: Any) -> Any:
    if not len(fitted.columns):
        return x
    places = np.arange(x.width)
    places[fitted.columns] = x.width + np.arange(len(fitted.columns))
    return np.hstack([x, x[:, fitted.columns].astype(np.float32).astype(float)])[:, places]


def _bayes(fitted: Bayes, x: Any) -> Any:
    scores = x.constant(fitted.log_prior)
    if len(fitted.numbers):
        numbers, pairs = x[:, fitted.numbers], zip(fitted.means, fitted.variances, strict=True)
        misfits = [
            (np.square(numbers - mean) / variance + np.log(variance)).filled(0).sum()
            for mean, variance in pairs
        ]
        scores = scores - np.hstack(misfits) / 2
    for column, table in zip(fitted.categories, fitted.log_shares, strict=True):
        scores = scores + (x[:, column] + 1).filled(0).looked_up(table)
    return probabilities(scores)


def _squared_distances(x: Any, others: np.ndarray) -> Any:
    x = x.astype(float)
    return np.maximum((-2 * x) @ others.T + (x * x).sum() + np.square(others, dtype=float).sum(axis=1), 0)


def _kernel(fitted: Kernel, x: Any) -> Any:
    exponent = _squared_distances(x, fitted.landmarks) * fitted.gamma
    return (
        np.exp(-np.minimum(np.sqrt(exponent) if fitted.kernel == "laplace" else exponent, 40)) @ fitted.weights
    )


def _neighbours(fitted: Neighbours, x: Any) -> Any:
    distances = _squared_distances(x, fitted.rows)
    votes = (distances <= distances.least(fitted.k)[0].max() * (1 + 1e-9) + 1e-9) * fitted.weights
    if fitted.by_distance:
        votes = votes / np.sqrt(np.maximum(distances, 1e-8))
    if (classes := len(fitted.prior)) == 1:
        return votes @ fitted.targets / votes.sum()
    shares = votes @ np.eye(classes, dtype=np.uint8)[fitted.targets] / votes.sum()
    return (fitted.k * shares + 0.1 * fitted.prior) / (fitted.k + 0.1)


def _nearest_vote(fitted: NearestVote, x: Any) -> Any:
    distances = _squared_distances(x, fitted.points) + 1e-11 * np.arange(len(fitted.points))
    return distances.least(fitted.k)[1].looked_up(np.eye(fitted.members)[fitted.votes]) / fitted.k


def _largest(x: Any) -> Any:
    """Return a one for each row's first largest column."""
    return x.argmax() == np.arange(x.width)


def _referees(fitted: Referees, x: Any) -> Any:
    trust = np.hstack([referee.predict(x)[:, 1] for referee in fitted.referees]) * 1e9
    return _largest(trust.made("Round", trust))


def _routed(fitted: Routed, x: Any) -> Any:
    shares = fitted.gate.transform(x)
    return sum(shares[:, slot] * member.predict(x) for slot, member in enumerate(fitted.members))


def _first_sure(fitted: FirstSure, x: Any) -> Any:
    answers, *others = (member.predict(x) for member in fitted.members)
    for offered in others:
        taken = (answers.max() < fitted.threshold) * (offered.max() > answers.max() + 1e-9)
        answers = taken * offered + (1 - taken) * answers
    return answers


def _hard_vote(fitted: HardVote, x: Any) -> Any:
    return sum(_largest(member.predict(x)) for member in fitted.members) / len(fitted.members)


_RESTATED: dict[type, Callable[[Any, Any], Any]] = {
    Bayes: _bayes,
    Booster: trees.booster,
    Constant: lambda fitted, x: x.constant(fitted.value),
    Encoder: _encoder,
    FirstSure: _first_sure,
    Forest: trees.forest,
    HardVote: _hard_vote,
    Kernel: _kernel,
    Lookup: _lookup,
    NearestVote: _nearest_vote,
    Neighbours: _neighbours,
    Referees: _referees,
    Rounded: _rounded,
    Routed: _routed,
}
