"""Detects data drift: rows to predict whose columns are distributed very unlike the training rows'."""

import warnings
from weakref import WeakKeyDictionary

import numpy as np

from automl.model.fallbacks import FallbackCounter
from automl.model.model import Model
from automl.model.profile import Profile
from automl.notes import DriftWarning
from automl.printing import listed
from automl.tables.text.parts import LENGTH, SCORE
from automl.validation.crossed_keys import FEWEST_KEY_LEVELS, names_a_key

_SAMPLE_ROWS = 300
_LEAST_DISTANCE = 0.25
"""The least Kolmogorov-Smirnov distance from the training distribution that counts as drift."""
_BY_CHANCE = 1.6
"""The allowance for sampling noise in a Kolmogorov-Smirnov distance, in units of sqrt(1/n + 1/m)."""
_LEAST_RISE = 0.02
"""The least rise in a column's share of missing or unseen values that counts as drift."""
_RISE_BY_CHANCE = 4.0
"""The allowance for sampling noise in a share of missing or unseen values, in standard errors."""
_FEWEST_CELLS = 3
"""The least number of missing or unseen values in a column that can count as drift."""
_FEWEST_ROWS = 10
_MOST_NAMED = 5
_MOST_WIDTHS = 100
_said_in_sweeps: WeakKeyDictionary[Model, set[str]] = WeakKeyDictionary()


def _room(profile: Profile, has_range: np.ndarray) -> np.ndarray:
    """Return how far a value may lie below and above each column's training range without counting as drift."""
    quantiles = profile.quantiles
    span = profile.highest - profile.lowest
    middle = quantiles[len(quantiles) // 2]
    outer = len(quantiles) // 16
    ends = np.abs([profile.lowest, profile.highest] - middle)
    bulk = np.abs(quantiles[[outer, -1 - outer]] - middle)
    room = np.fmax(span, ends * (ends / np.maximum(bulk, ends / _MOST_WIDTHS + 1e-300) - 1))  # For long tails.
    # Among many more columns than rows, some have shown only a small part of their range by chance.
    room = np.fmax(room, span * min(has_range.sum() / profile.rows, _MOST_WIDTHS))
    # The few values of a mostly constant column say little of its range, so such columns pool their ranges.
    is_sparse = has_range & ~bulk.any(axis=0)
    if is_sparse.any():
        room = np.where(is_sparse, _MOST_WIDTHS * np.maximum(span, np.median(span[is_sparse])), room)
    return np.where(has_range, room, np.inf)


def _paired_keys(model: Model, profile: Profile) -> np.ndarray:
    """Return a mask of the columns that are keys, such as users and items, if there are two or more."""
    columns = model.schema.columns
    has_many_values = (np.diff(profile.quantiles, axis=0) > 0).mean(axis=0) > 0.5
    is_named = np.array([not each.source and names_a_key(each.name) for each in columns], dtype=bool)
    is_key = np.array([each.levels >= FEWEST_KEY_LEVELS for each in columns], dtype=bool)
    is_key |= is_named & has_many_values
    return is_key if is_key.sum() >= 2 else np.zeros_like(is_key)


class _Baseline:
    """The range and the shares of missing and unseen values to expect in each column if there is no drift."""

    def __init__(self, model: Model, profile: Profile) -> None:
        fields = model.schema.fields
        rows = profile.rows
        if model.fit_history and model.fit_history.rows:
            rows = model.fit_history.rows
        owners = [field for field in fields for _ in field.columns]
        self.names = np.array([field.name for field in owners], dtype=object)
        kinds = np.array([field.kind for field in owners], dtype=object)
        columns = model.schema.columns
        levels = np.array([max(0, each.levels - 1) for each in columns])
        # Dates and the time column are meant to move.
        stays = (kinds != "date") & (self.names != model.settings.get("time_column"))
        stays &= self.names != model.schema.exposure  # Prices are often asked for one year of it.
        # Text scores are cross-fitted for the training rows, so their distribution differs for any other rows.
        stays &= np.array([not each.part.startswith(SCORE) for each in columns], dtype=bool)
        # Histories grow and seasons pass, so at one cut-off an aggregate is unlike its values at all of them.
        related = model.schema.related
        has_history = np.isin(self.names, related.aggregates if related and related.cutoff else ())
        self.keeps_distribution = stays & (levels < profile.rows / 10) & ~has_history
        # Candidates are scored whether they are popular or not, so a key's levels come in any proportions.
        self.is_key = _paired_keys(model, profile)
        self.keeps_distribution &= ~self.is_key
        if timeline := model.schema.timeline:
            # Any of the series may be predicted alone, and brings the values that it always has.
            of_series = [*timeline.series, *(timeline.known.names if timeline.known else ())]
            self.keeps_distribution &= ~np.isin(self.names, of_series)

        has_range = stays & ((kinds == "number") | (kinds == "duration")) & (profile.highest > profile.lowest)
        room = _room(profile, has_range) * np.sqrt(rows / profile.rows if model.chunks else 1)
        self.low, self.high = profile.lowest - room[0], profile.highest + room[1]

        is_length = [each.part == LENGTH for each in columns]
        self.unknown = np.where([each.levels > 0 for each in columns], levels, np.where(is_length, 0, np.nan))
        """For each encoded column, the value that stands for an unseen category or an empty text, or else NaN.
        """
        seen = (profile.quantiles == self.unknown).mean(axis=0)
        between_quantiles = (profile.lowest <= self.unknown) & (self.unknown <= profile.highest)
        # Among levels of few rows each, some are always new.
        unknown = seen + between_quantiles / len(profile.quantiles) + levels / rows
        self.shares = np.where(has_history, 1, np.clip([profile.missing, unknown], 1 / profile.rows, 1))
        """The expected share of missing values (first row) and of unseen values (second row) in each column."""


_baselines: WeakKeyDictionary[Model, _Baseline] = WeakKeyDictionary()


class DriftDetector:
    """Compares rows to predict with a model's training rows, and warns of columns that have drifted.

    It also warns of rows for which a formula has no value. Statistics are accumulated over all batches, since
    one batch of a sorted file is unlike the whole.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        if model.profile and model not in _baselines:
            _baselines[model] = _Baseline(model, model.profile)
        self._fallbacks = FallbackCounter(model)
        self._rows = self._sampled = self._far_count = 0
        self._far_rows: list[int] = []
        self._is_far = self._varies = np.zeros(1, dtype=bool)
        self._below: np.ndarray = np.zeros(1)
        self._odd: np.ndarray = np.zeros(1)
        self._first: np.ndarray = np.zeros(1)

    def add(self, values: np.ndarray) -> None:
        self._fallbacks.add(values)
        profile = self._model.profile
        count = len(values)
        if profile is None or not count:
            return
        baseline = _baselines[self._model]
        is_far = (values < baseline.low) | (values > baseline.high)
        if is_far.any():
            rows = self._rows + 1 + np.flatnonzero(is_far.any(axis=1))
            self._far_rows = [*self._far_rows, *rows[:_MOST_NAMED].tolist()][:_MOST_NAMED]
            self._is_far = self._is_far | is_far.any(axis=0)
            self._far_count += len(rows)
        self._odd = self._odd + np.array([np.isnan(values), values == baseline.unknown]).sum(axis=1)
        if count > _SAMPLE_ROWS:
            values = values[np.random.default_rng(0).integers(count, size=_SAMPLE_ROWS)]
        below = (values <= profile.landmarks[0][:, None]).sum(axis=1)
        self._below = self._below + below * (count / len(values))
        self._first = self._first if self._rows else values[0]
        self._varies = self._varies | (values != self._first).any(axis=0)
        self._rows += count
        self._sampled += len(values)

    def message(self) -> str:
        """Return all that there is to warn of, or ""."""
        return " ".join(filter(None, [self._drift_message(), self._fallbacks.message()]))

    def _drift_message(self) -> str:
        """Return a warning that names the drifted columns and the out-of-range rows, or "" without drift."""
        if not self._rows:
            return ""
        moved = self._is_far | self._risen().any(axis=0) | self._shifted()
        if not moved.any():
            return ""
        names = _baselines[self._model].names
        details = []
        if self._far_count:
            rows = listed(self._far_rows, _MOST_NAMED, self._far_count)
            noun = "rows" if self._far_count > 1 else "row"
            details.append(f"values far out of range in {noun} {rows}")
        for is_risen, counts, what in zip(
            self._risen(), self._odd, ("missing values", "new or empty values"), strict=True
        ):
            if is_risen.any():
                worst = np.argmax(counts * is_risen)
                details.append(f"{what} in {counts[worst] / self._rows:.0%} of {names[worst]!r}")
        columns = listed(dict.fromkeys(names[moved]), _MOST_NAMED)
        message = f"The data has moved far from the training data in {columns}, "
        if details:
            message += f"with {' and '.join(details)}, "
        return message + "so predictions may be poor; check the values and their units, or refit."

    def warn(self) -> None:
        """Issue a DriftWarning if the rows have drifted.

        If a drifted column is constant, as in a partial dependence sweep, each message is given only once.
        """
        message = self.message()
        if not message:
            return
        if (self._shifted() & ~(self._varies | self._is_far | self._risen().any(axis=0))).any():
            said = _said_in_sweeps.setdefault(self._model, set())
            if message in said:
                return
            said.add(message)
        warnings.warn(message, DriftWarning, stacklevel=4)

    def _risen(self) -> np.ndarray:
        """Return two masks of columns: those with clearly more missing values, and with more unseen values."""
        profile = self._model.profile
        if self._rows < _FEWEST_CELLS or profile is None:
            return np.zeros(self._odd.shape, dtype=bool)
        usual = _baselines[self._model].shares
        variance = usual * (1 - usual)
        chance = _RISE_BY_CHANCE * np.sqrt(variance * (1 / self._rows + 1 / profile.rows))
        is_clear = self._odd / self._rows > usual + _LEAST_RISE + variance / 2 + chance
        return is_clear & (self._odd >= _FEWEST_CELLS + _RISE_BY_CHANCE * np.sqrt(variance * self._rows))

    def _shifted(self) -> np.ndarray:
        """Return a mask of the columns that are far from the training rows by Kolmogorov-Smirnov distance."""
        profile = self._model.profile
        if self._rows < _FEWEST_ROWS or profile is None:
            return np.zeros(1, dtype=bool)
        baseline = _baselines[self._model]
        if (baseline.is_key & ~self._varies).any():  # The rows of one user or one item are no sample of all.
            return np.zeros(1, dtype=bool)
        distances = np.abs(self._below / self._rows - profile.landmarks[1]).max(axis=0)
        chance = _BY_CHANCE * np.sqrt(1 / self._sampled + 1 / profile.rows)
        return (distances > _LEAST_DISTANCE + chance) & baseline.keeps_distribution
