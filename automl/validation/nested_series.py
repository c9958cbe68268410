"""Decides what the user's groups mean in a forecast whose series lie within them, as items do in stores.

Validation keeps groups apart in order to score new ones. But a forecast is of the table's own series, and each
has to see its own past. So the series go first, and such groups are not kept apart.
"""

import numpy as np

from automl.notes import warn
from automl.tables.examples import Examples, Prepared
from automl.tables.series_keys import MOST_REPEATS, codes_of, crossed, repeated_share
from game.anonymity import shared_levels

_LEAST_NESTED = 0.1
"""The least share of the rows whose series lies in one group. A few short series do so by chance."""


def has_series_in_groups(examples: Examples, prepared: Prepared, are_named: bool) -> bool:
    """Return whether a forecast is asked for, of series that each belong to one of the user's groups.

    A key that was only inferred, and tells no more than the group, is another name for the group. It stays as
    private as that.
    """
    groups = prepared.data.groups
    if groups is None or not (examples.is_forecast and examples.timeline and examples.timeline.series):
        return False
    series = _series_of(examples, prepared)
    count = int(series.max()) + 1
    if not are_named and count <= len(np.unique(groups)):
        return False
    is_shared = shared_levels(series, count, np.ones(len(series), dtype=bool), groups)
    return bool(np.mean(~is_shared[series]) >= _LEAST_NESTED)


def warn_of_groups_as_keys(examples: Examples, prepared: Prepared) -> None:
    """Warn if the rows of a forecast are series only together with their groups, which no model reads."""
    timeline, data = examples.timeline, prepared.data
    if examples.groups is None or data.groups is None or data.times is None:
        return
    if not (examples.is_forecast and timeline):
        return
    if timeline.is_series or not timeline.calendar.is_regular:
        return
    series = crossed(
        [_series_of(examples, prepared), np.unique(data.groups, return_inverse=True)[1]], len(data)
    )
    periods = timeline.calendar.period_of(data.times)
    is_filled = 2 * len(data) >= (series.max() + 1) * len(np.unique(periods))
    if is_filled and repeated_share(series, periods) <= MOST_REPEATS:
        warn(
            "Each group has series of its own, but a model with groups is for new ones, and gives all the same "
            "forecast; to forecast each, name its column in series (--series) and not in groups (--group)."
        )


def _series_of(examples: Examples, prepared: Prepared) -> np.ndarray:
    assert examples.timeline
    keys = (codes_of(examples.frame[name][prepared.kept]) for name in examples.timeline.series)
    return crossed(keys, len(prepared.data))
