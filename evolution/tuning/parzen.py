"""The tree-structured Parzen estimator, by hyperopt."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from evolution.tuning.acquisition import warm_up
from evolution.tuning.axes import Box, History, Point, at_random

_ATTEMPTS = 3


class Parzen:
    """A sampler that suggests points by hyperopt's tree-structured Parzen estimator (TPE).

    With `per_second`, points that beat the median loss are ranked by their improvement per second of fit time.
    """

    def __init__(self, box: Box, rng: np.random.Generator, per_second: bool = False) -> None:
        import hyperopt  # Slow to import.

        self._hyperopt = hyperopt
        self._box = box
        self._rng = rng
        self._per_second = per_second
        self._domain = hyperopt.Domain(lambda values: 0.0, self._expression(None))

    def __call__(self, history: History) -> Iterator[Point]:
        if len(history) >= warm_up(self._box):
            trials = self._trials(history)
            yield from (self._suggested(trials) for _ in range(_ATTEMPTS))
        yield from at_random(self._box, self._rng)(history)

    def _expression(self, needs: tuple[int, int] | None) -> list[Any]:
        hp, box = self._hyperopt.hp, self._box
        return [
            hp.choice(str(axis), [self._expression((axis, option)) for option in range(box.axes[axis].options)])
            if box.axes[axis].options
            else hp.uniform(str(axis), 0, 1)
            for axis in box.under(needs)
        ]

    def _trials(self, history: History) -> Any:
        def document(number: int, point: Point, loss: float) -> dict[str, Any]:
            values = {
                str(index): [] if np.isnan(value) else [int(value) if axis.options else value]
                for index, (axis, value) in enumerate(zip(self._box.axes, point, strict=True))
            }
            places = {label: [number] * len(listed) for label, listed in values.items()}
            return {
                "tid": number,
                "state": self._hyperopt.JOB_STATE_DONE,
                "result": {"status": self._hyperopt.STATUS_OK, "loss": loss},
                "misc": {"tid": number, "idxs": places, "vals": values},
            }

        losses = history.losses - np.median(history.losses)
        if self._per_second:
            losses = np.where(losses < 0, losses / (history.seconds + 1e-3), losses)
        documents = list(map(document, range(len(history)), history.points, losses))
        return self._hyperopt.trials_from_docs(documents, validate=False)

    def _suggested(self, trials: Any) -> Point:
        seed = int(self._rng.integers(2**31))
        [document] = self._hyperopt.tpe.suggest(
            [len(trials)], self._domain, trials, seed, n_startup_jobs=0, verbose=False
        )
        values = document["misc"]["vals"]
        return np.array([next(iter(values[str(axis)]), np.nan) for axis in range(len(self._box.axes))], float)
