"""Whether the rows to predict have moved far from the training rows."""

import warnings

import numpy as np

from automl.model.model import Model

_SAMPLE_ROWS = 300
_FAR_SHARE = 0.05
"""Of the rows, beyond the training range by more than its own width."""
_LEAST_GAP, _BY_CHANCE = 0.25, 1.6
"""Kolmogorov's distance counts from this, plus so many of its standard units."""
_FEWEST_ROWS = 10
_MOST_NAMED = 5


class Drift:
    """It adds up batches, since one batch of a sorted file is unlike the whole."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._rows = self._sampled = 0
        self._far: np.ndarray | float = 0.0
        self._below: np.ndarray | float = 0.0

    def add(self, values: np.ndarray) -> None:
        if (profile := self._model.profile) is None or not (count := len(values)):
            return
        if count > _SAMPLE_ROWS:
            values = values[np.random.default_rng(0).integers(count, size=_SAMPLE_ROWS)]
        span = profile.highest - profile.lowest
        is_far = ((values < profile.lowest - span) | (values > profile.highest + span)) & (span > 0)
        self._far = self._far + is_far.sum(axis=0) * (count / len(values))
        self._below = self._below + (values <= profile.landmarks[0][:, None]).sum(axis=1) * (
            count / len(values)
        )
        self._rows, self._sampled = self._rows + count, self._sampled + len(values)

    def moved(self) -> list[str]:
        """Dates and the time column are meant to move, and among many rare levels some are always new."""
        if (profile := self._model.profile) is None or not self._rows:
            return []
        moved = np.asarray(self._far) / self._rows >= _FAR_SHARE
        if self._rows >= _FEWEST_ROWS:
            gaps = np.abs(self._below / self._rows - profile.landmarks[1]).max(axis=0)
            moved |= gaps > _LEAST_GAP + _BY_CHANCE * np.sqrt(1 / self._sampled + 1 / profile.rows)
        if not moved.any():
            return []
        model = self._model
        return [
            field.name
            for field, place in zip(model.schema.fields, model.schema.places.values(), strict=True)
            if moved[place].any()
            and field.kind != "date"
            and field.name != model.settings.get("time_column")
            and len(field.levels) < profile.rows / 10
        ]

    def warn(self) -> None:
        if names := self.moved():
            listed = ", ".join(map(repr, names[:_MOST_NAMED])) + " and others" * (len(names) > _MOST_NAMED)
            warnings.warn(
                f"The data has moved far from the training data in {listed}, so predictions may be poor; "
                "check the values and their units, or refit.",
                stacklevel=4,
            )
