"""Each form in ONNX. Most are traced as they stand; those that pick rows or index by value are restated."""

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


def traceable(form: Any) -> Any:
    form = with_parts(form, traceable)
    if restated := _RESTATED.get(type(form)):
        return SimpleNamespace(predict=partial(restated, form), transform=partial(restated, form))
    return form


def _encoder(form: Encoder, x: Any) -> Any:
    """In float32 where the encoder is, since a tree's threshold may lie within its rounding."""
    x, parts = x.astype(float), []
    if len(form.numbers):
        scaled = ((x[:, form.numbers] - form.centre) / form.scale).filled(0)
        scaled = np.clip(scaled, *form.reach).astype(np.float32)
        numbers = scaled / np.sqrt(1 + np.square(scaled / 3)) if form.squashes else scaled
        parts.append(_interpolated(scaled, form.knots) if form.knots else numbers)
    if len(form.flagged):
        parts.append(np.isnan(x[:, form.flagged]))
    if len(form.ramp_numbers):
        parts.append(np.clip((scaled[:, form.ramp_numbers] - form.ramp_middles) / form.ramp_widths, -0.5, 0.5))
    if form.one_hot_width:
        columns, codes = form.one_hot_codes
        parts.append(x[:, columns].filled(-1) == codes)
    parts += [x[:, column] * side > side * limit for column, side, limit in form.sentinel_tests]
    return np.hstack([part.astype(np.float32) for part in parts or [x.constant(np.zeros(1))]])


def _interpolated(x: Any, knots: tuple[np.ndarray, ...]) -> Any:
    """As a sum of ramps, one step of all columns at a time."""
    most = max(each.shape[1] for each in knots)
    places, scores = np.stack(
        [np.pad(each, ((0, 0), (0, most - each.shape[1])), "edge") for each in knots], axis=2
    )
    total, x = scores[0], x.astype(float)
    for start, width, rise in zip(places, np.diff(places, axis=0), np.diff(scores, axis=0), strict=False):
        total = total + np.clip((x - start) / np.where(width > 0, width, 1), 0, 1) * rise
    return total


def _lookup(form: Lookup, x: Any) -> Any:
    parts = [x[:, form.kept]] if len(form.kept) else []
    for column, keys, table in zip(form.columns, form.keys, form.tables, strict=True):
        known = {
            "keys_tensor": keys,
            "values_tensor": np.arange(len(keys)),
            "default_tensor": np.array([len(keys)]),
        }
        places = x.graph.node("LabelEncoder", x[:, column].astype(float).filled(np.inf), domain=ML, **known)
        parts.append(Tensor(x.graph, places, 1, np.dtype(np.int64)).looked_up(table))
    return np.hstack(parts)


def _rounded(form: Rounded, x: Any) -> Any:
    if not len(form.columns):
        return x
    places = np.arange(x.width)
    places[form.columns] = x.width + np.arange(len(form.columns))
    return np.hstack([x, x[:, form.columns].astype(np.float32).astype(float)])[:, places]


def _bayes(form: Bayes, x: Any) -> Any:
    scores = x.constant(form.log_prior)
    if len(form.numbers):
        numbers, pairs = x[:, form.numbers], zip(form.means, form.variances, strict=True)
        misfits = [
            (np.square(numbers - mean) / variance + np.log(variance)).filled(0).sum()
            for mean, variance in pairs
        ]
        scores = scores - np.hstack(misfits) / 2
    for column, table in zip(form.categories, form.log_shares, strict=True):
        scores = scores + (x[:, column] + 1).filled(0).looked_up(table)
    return probabilities(scores)


def _squared_distances(x: Any, others: np.ndarray) -> Any:
    x = x.astype(float)
    return np.maximum((-2 * x) @ others.T + (x * x).sum() + np.square(others, dtype=float).sum(axis=1), 0)


def _kernel(form: Kernel, x: Any) -> Any:
    exponent = _squared_distances(x, form.landmarks) * form.gamma
    return np.exp(-np.minimum(np.sqrt(exponent) if form.kernel == "laplace" else exponent, 40)) @ form.weights


def _neighbours(form: Neighbours, x: Any) -> Any:
    distances = _squared_distances(x, form.rows)
    votes = (distances <= distances.least(form.k)[0].max() * (1 + 1e-9) + 1e-9) * form.weights
    if form.by_distance:
        votes = votes / np.sqrt(np.maximum(distances, 1e-8))
    if (classes := len(form.prior)) == 1:
        return votes @ form.targets / votes.sum()
    shares = votes @ np.eye(classes, dtype=np.uint8)[form.targets] / votes.sum()
    return (form.k * shares + 0.1 * form.prior) / (form.k + 0.1)


def _nearest_vote(form: NearestVote, x: Any) -> Any:
    distances = _squared_distances(x, form.points) + 1e-11 * np.arange(len(form.points))
    return distances.least(form.k)[1].looked_up(np.eye(form.members)[form.votes]) / form.k


def _largest(x: Any) -> Any:
    """A one for each row's first largest column."""
    return x.argmax() == np.arange(x.width)


def _referees(form: Referees, x: Any) -> Any:
    trust = np.hstack([referee.predict(x)[:, 1] for referee in form.referees]) * 1e9
    return _largest(trust.made("Round", trust))


def _routed(form: Routed, x: Any) -> Any:
    shares = form.gate.transform(x)
    return sum(shares[:, slot] * member.predict(x) for slot, member in enumerate(form.members))


def _first_sure(form: FirstSure, x: Any) -> Any:
    answers, *others = (member.predict(x) for member in form.members)
    for offered in others:
        taken = (answers.max() < form.threshold) * (offered.max() > answers.max() + 1e-9)
        answers = taken * offered + (1 - taken) * answers
    return answers


def _hard_vote(form: HardVote, x: Any) -> Any:
    return sum(_largest(member.predict(x)) for member in form.members) / len(form.members)


_RESTATED: dict[type, Callable[[Any, Any], Any]] = {
    Bayes: _bayes,
    Booster: trees.booster,
    Constant: lambda form, x: x.constant(form.value),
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
