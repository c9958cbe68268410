"""Whether the rows to predict have moved far from the training rows."""

import warnings
from weakref import WeakKeyDictionary

import numpy as np

from automl.model.model import Model
from automl.model.profile import Profile
from automl.notes import DriftWarning
from automl.tables.text.parts import LENGTH, SCORE

_SAMPLE_ROWS = 300
_LEAST_GAP, _BY_CHANCE = 0.25, 1.6
"""Kolmogorov's distance counts from this, plus so many of its standard units."""
_LEAST_RISE, _RISE_BY_CHANCE, _FEWEST_CELLS = 0.02, 4.0, 3
"""A share of gaps or new levels has risen from this, plus so many standard errors, and in so many cells."""
_FEWEST_ROWS = 10
_MOST_NAMED = 5
_MOST_WIDTHS = 100
_said_in_sweeps: WeakKeyDictionary[Model, set[str]] = WeakKeyDictionary()


def _room(profile: Profile, has_range: np.ndarray) -> np.ndarray:
    """Return how far below and above each column's range a row like the training rows may lie."""
    quantiles, span = profile.quantiles, profile.highest - profile.lowest
    middle, outer = quantiles[len(quantiles) // 2], len(quantiles) // 16
    ends = np.abs([profile.lowest, profile.highest] - middle)
    bulk = np.abs(quantiles[[outer, -1 - outer]] - middle)
    room = np.fmax(span, ends * (ends / np.maximum(bulk, ends / _MOST_WIDTHS + 1e-300) - 1))  # For long tails.
    # The few values of a mostly constant column say little of its range, so such columns pool theirs.
    if (is_sparse := has_range & ~bulk.any(axis=0)).any():
        room = np.where(is_sparse, _MOST_WIDTHS * np.maximum(span, np.median(span[is_sparse])), room)
    return np.where(has_range, room, np.inf)


class _Baseline:
    """A baseline is what the training rows lead one to expect of each encoded column."""

    def __init__(self, model: Model, profile: Profile) -> None:
        fields, rows = model.schema.fields, (model.fit_history and model.fit_history.rows) or profile.rows
        owners = [field for field in fields for _ in field.columns]
        self.names = np.array([field.name for field in owners], dtype=object)
        kinds = np.array([field.kind for field in owners], dtype=object)
        columns = model.schema.columns
        levels = np.array([max(0, each.levels - 1) for each in columns])
        # Dates and the time column are meant to move.
        stays = (kinds != "date") & (self.names != model.settings.get("time_column"))
        # Training rows had their scores from other rows, and get sharper ones when they are predicted.
        stays &= np.array([not each.part.startswith(SCORE) for each in columns], dtype=bool)
        self.keeps_distribution = stays & (levels < profile.rows / 10)

        has_range = stays & ((kinds == "number") | (kinds == "duration")) & (profile.highest > profile.lowest)
        room = _room(profile, has_range) * np.sqrt(rows / profile.rows if model.chunks else 1)
        self.low, self.high = profile.lowest - room[0], profile.highest + room[1]

        is_length = [each.part == LENGTH for each in columns]
        self.unknown = np.where([each.levels > 0 for each in columns], levels, np.where(is_length, 0, np.nan))
        """This is the value that stands for a new level, or for an empty text."""
        seen = (profile.quantiles == self.unknown).mean(axis=0)
        between_quantiles = (profile.lowest <= self.unknown) & (self.unknown <= profile.highest)
        # Among levels of few rows each, some are always new.
        unknown = seen + between_quantiles / len(profile.quantiles) + levels / rows
        self.shares = np.clip([profile.missing, unknown], 1 / profile.rows, 1)
        """These are the shares of gaps, and of unknown values."""


_baselines: WeakKeyDictionary[Model, _Baseline] = WeakKeyDictionary()


class Drift:
    """A drift check adds up batches, since one batch of a sorted file is unlike the whole."""

    def __init__(self, model: Model) -> None:
        self._model = model
        if model.profile and model not in _baselines:
            _baselines[model] = _Baseline(model, model.profile)
        self._rows = self._sampled = self._far_count = 0
        self._far_rows: list[int] = []
        self._is_far = self._varies = np.zeros(1, dtype=bool)
        self._below: np.ndarray = np.zeros(1)
        self._odd: np.ndarray = np.zeros(1)
        self._first: np.ndarray = np.zeros(1)

    def add(self, values: np.ndarray) -> None:
        if (profile := self._model.profile) is None or not (count := len(values)):
            return
        baseline = _baselines[self._model]
        if (is_far := (values < baseline.low) | (values > baseline.high)).any():
            rows = self._rows + 1 + np.flatnonzero(is_far.any(axis=1))
            self._far_rows = [*self._far_rows, *rows[:_MOST_NAMED].tolist()][:_MOST_NAMED]
            self._is_far, self._far_count = self._is_far | is_far.any(axis=0), self._far_count + len(rows)
        self._odd = self._odd + np.array([np.isnan(values), values == baseline.unknown]).sum(axis=1)
        if count > _SAMPLE_ROWS:
            values = values[np.random.default_rng(0).integers(count, size=_SAMPLE_ROWS)]
        below = (values <= profile.landmarks[0][:, None]).sum(axis=1)
        self._below = self._below + below * (count / len(values))
        self._first = self._first if self._rows else values[0]
        self._varies = self._varies | (values != self._first).any(axis=0)
        self._rows, self._sampled = self._rows + count, self._sampled + len(values)

    def message(self) -> str:
        """Return the sentence that names the columns that have moved and the rows that are far, if any."""
        if not self._rows or not (moved := self._is_far | self._risen().any(axis=0) | self._shifted()).any():
            return ""
        names = _baselines[self._model].names
        details = []
        if self._far_count:
            rows = _listed(list(map("{:,}".format, self._far_rows)), self._far_count)
            details.append(f"values far out of range in row{'s' * (self._far_count > 1)} {rows}")
        for is_risen, counts, what in zip(
            self._risen(), self._odd, ("gaps", "new or empty values"), strict=True
        ):
            if is_risen.any():
                worst = np.argmax(counts * is_risen)
                details.append(f"{what} in {counts[worst] / self._rows:.0%} of {names[worst]!r}")
        columns = [repr(name) for name in dict.fromkeys(names[moved])]
        return (
            f"The data has moved far from the training data in {_listed(columns[:_MOST_NAMED], len(columns))}, "
            + f"with {' and '.join(details)}, " * bool(details)
            + "so predictions may be poor; check the values and their units, or refit."
        )

    def warn(self) -> None:
        """Warn if the data has moved; only once for a sweep of one column, as in partial dependence."""
        if not (message := self.message()):
            return
        if (self._shifted() & ~(self._varies | self._is_far | self._risen().any(axis=0))).any():
            if message in (said := _said_in_sweeps.setdefault(self._model, set())):
                return
            said.add(message)
        warnings.warn(message, DriftWarning, stacklevel=4)

    def _risen(self) -> np.ndarray:
        """Return for each column whether its gaps have clearly risen, and below that, its unknown values."""
        if self._rows < _FEWEST_CELLS or (profile := self._model.profile) is None:
            return np.zeros(self._odd.shape, dtype=bool)
        usual = _baselines[self._model].shares
        variance = usual * (1 - usual)
        chance = _RISE_BY_CHANCE * np.sqrt(variance * (1 / self._rows + 1 / profile.rows))
        is_clear = self._odd / self._rows > usual + _LEAST_RISE + variance / 2 + chance
        return is_clear & (self._odd >= _FEWEST_CELLS + _RISE_BY_CHANCE * np.sqrt(variance * self._rows))

    def _shifted(self) -> np.ndarray:
        """Return for each column whether its distribution is far from that of the training rows."""
        if self._rows < _FEWEST_ROWS or (profile := self._model.profile) is None:
            return np.zeros(1, dtype=bool)
        gaps = np.abs(self._below / self._rows - profile.landmarks[1]).max(axis=0)
        chance = _BY_CHANCE * np.sqrt(1 / self._sampled + 1 / profile.rows)
        return (gaps > _LEAST_GAP + chance) & _baselines[self._model].keeps_distribution


def _listed(first: list[str], count: int) -> str:
    return ", ".join(first) + f" and {count - len(first):,} more" * (count > len(first))
