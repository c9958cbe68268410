"""The time of a search, which is either measured or counted."""

import math
import time


class Clock:
    """Tells how many of a job's `seconds` have passed.

    Work is counted by its modelled cost, so that a job without a deadline can be repeated exactly. With both a
    `deadline` and a limit on the `work`, the clock follows whichever is being used up faster.
    """

    def __init__(self, work: float, deadline: float) -> None:
        self._start = time.monotonic()
        self._work, self._allowed = work, max(deadline - self._start, 1e-6)
        self._counted = 0.0
        self.seconds = min(self._work, self._allowed)
        assert math.isfinite(self.seconds)

    @property
    def now(self) -> float:
        return self.seconds * max(self._counted / self._work, (time.monotonic() - self._start) / self._allowed)

    def count(self, seconds: float) -> None:
        self._counted += seconds

    def after(self, share: float, end: float) -> float:
        """Return the time at which this share of what is left until `end` has passed."""
        now = self.now
        return now + share * (end - now)
