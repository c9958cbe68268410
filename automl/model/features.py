"""Lists the engineered features of a fitted model, with their importances and their values."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from automl.model.model import Model
from automl.model.printed import PrintedFormula
from game.fitted.base import Step
from game.fitted.composite import Average, Corrected, Layered, Piped, raw_scores
from game.fitted.computed import Computed, Featured
from game.fitted.steps import Chain

_UNMEASURED = (np.nan, np.nan)


@dataclass(frozen=True, eq=False)
class Use:
    """The engineered features of one fold model in the ensemble.

    `share` is that model's weight in the whole ensemble, and `before` has the steps that prepare its inputs.
    """

    featured: Featured
    share: float
    before: tuple[Step, ...]


@dataclass(frozen=True, eq=False)
class _WithScores:
    corrected: Corrected

    def transform(self, values: np.ndarray) -> np.ndarray:
        return np.hstack([values, raw_scores(self.corrected.base.predict(values))])


def uses_in(part: Any, share: float = 1.0, before: tuple[Step, ...] = ()) -> Iterator[Use]:
    """Walk a fitted model, and yield each part of it that computes engineered features."""
    if isinstance(part, Featured):
        yield Use(part, share, before)
    if isinstance(part, Featured | Piped):
        yield from uses_in(part.step, share, before)
        yield from uses_in(part.model, share, (*before, part.step))
    elif isinstance(part, Corrected):
        yield from uses_in(part.base, share, before)
        yield from uses_in(part.correction, share, (*before, _WithScores(part)))
    elif isinstance(part, Chain):
        for done, step in enumerate(part.steps):
            yield from uses_in(step, share, (*before, *part.steps[:done]))
    elif isinstance(part, Average | Layered):
        for member, weight in zip(part.members, part.weights.tolist(), strict=True):
            yield from uses_in(member, share * weight, before)
    elif isinstance(part, tuple):
        for member in part:
            yield from uses_in(member, share / len(part), before)
    elif hasattr(part, "form_name"):
        for field in fields(part):
            yield from uses_in(getattr(part, field.name), share, before)


def names_of(step: Computed, labels: Sequence[Any] | np.ndarray | None) -> list[str]:
    """Return the name of each feature that a step adds: its expression, plus the class for a
    per-class feature.
    """
    pairs = zip(step.expressions, step.classes.tolist(), strict=True)
    return [text if code < 0 or labels is None else f"{text} [{labels[code]}]" for text, code in pairs]


def features_of(model: Model) -> pd.DataFrame:
    """Return a table of the model's engineered features, most important first.

    The loss that a feature saves is NaN unless a search has measured it.
    """
    importances: Counter[str] = Counter()
    expressions: dict[str, str] = {}
    for use in uses_in(model.fitted):
        names = names_of(use.featured.step, model.target.labels)
        importances.update(dict(zip(names, (use.share * use.featured.importances).tolist(), strict=True)))
        expressions.update(zip(names, use.featured.step.expressions, strict=True))
    ranked: list[tuple[str, float]] = [*importances.most_common()]
    if related := model.schema.related:
        ranked += [(name, related.importances.get(name, 0.0)) for name in _aggregates_read(model)]
        ranked.sort(key=lambda pair: -pair[1])
    savings = model.fit_history.savings if model.fit_history else {}
    rows = [(name, own, *savings.get(expressions.get(name, name), _UNMEASURED)) for name, own in ranked]
    figures = ["importance", "loss_saved", "standard_error"]
    return pd.DataFrame(rows, columns=["expression", *figures]).astype(dict.fromkeys(figures, float))


def _aggregates_read(model: Model) -> list[str]:
    """Return the model's aggregates. A formula also holds those of its other sizes, which are left out."""
    formula = PrintedFormula.of(model)
    return [name for name in model.schema.aggregates if formula is None or name in formula.sources.values()]


def note_on_aggregates(model: Model, listed: pd.DataFrame) -> str:
    """Return how to read the savings of aggregates, or nothing if these rows of `features_of` show none."""
    is_measured = listed["expression"].isin(model.schema.aggregates) & listed["loss_saved"].notna()
    if not is_measured.any():
        return ""
    return "Each aggregate's saving is measured without the others. They overlap, so the savings do not add up."


def saving_text(share: float, standard_error: float) -> str:
    """Return a feature's saving as it is printed, such as `4.1% +/- 0.8%`, or nothing if it has none."""
    if np.isnan(share):
        return ""
    decimals = 2 if standard_error < 0.001 else 1
    return f"{share:.{decimals}%} +/- {standard_error:.{decimals}%}"


def feature_frame(model: Model, frame: pd.DataFrame, source: str) -> pd.DataFrame:
    """Return the values of all features that `features_of` lists, for parsed rows with their aggregates."""
    frame = model.schema.matched(frame, True, source).reset_index(drop=True)
    evolved = feature_values(model, model.schema.encode(frame))
    if not model.schema.aggregates:
        return evolved
    both = pd.concat([evolved, frame[list(model.schema.aggregates)]], axis=1)
    return both[features_of(model)["expression"].tolist()]


def feature_values(model: Model, values: np.ndarray) -> pd.DataFrame:
    """Return the values of the listed features that the model computes from encoded rows.

    Where fold models have learned different statistics for a feature, their values are averaged.
    """
    names = [name for name in features_of(model)["expression"] if name not in model.schema.aggregates]
    places = {name: place for place, name in enumerate(names)}
    means, counts = np.full((len(values), len(places)), np.nan), np.zeros((len(values), len(places)))
    values = model.bounds.inputs(values) if model.bounds else values
    for use in uses_in(model.fitted) if len(values) else ():
        added = use.featured.step.added(Chain(use.before).transform(values))
        for name, column in zip(names_of(use.featured.step, model.target.labels), added.T, strict=True):
            if (place := places.get(name)) is not None:
                # A running mean leaves a value that all agree on exactly as it is.
                rows = np.flatnonzero(~np.isnan(column))
                counts[rows, place] += 1
                earlier = np.nan_to_num(means[rows, place])
                means[rows, place] = earlier + (column[rows] - earlier) / counts[rows, place]
    return pd.DataFrame(means, columns=pd.Index(list(places), dtype=object))
