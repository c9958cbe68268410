"""Each series' scale, which a model stores so that it can give the MASE of new rows."""

from dataclasses import replace

import numpy as np

from automl.validation.origins import RollingOrigins
from game.dataset import Dataset
from game.fitted.base import form
from game.fitted.series import SeriesIndex, indexed_history
from game.history.statistics import SeriesStatistics
from game.mase import averaging_by_series


@form("series_scales")
class SeriesScales:
    """The error of each series' seasonal naive forecast in training, by which the MASE divides."""

    index: SeriesIndex
    scales: np.ndarray
    relative_scale: float
    """A new series is taken to be this noisy for its mean absolute value."""
    usual_scale: float
    """The scale of a new series that is zero throughout."""

    @staticmethod
    def of(origins: RollingOrigins) -> "SeriesScales":
        past = origins.present
        return SeriesScales(origins.index, past.scales[past.lengths > 0], past.relative_scale, past.usual_scale)

    def with_history(self, data: Dataset) -> "SeriesScales":
        """Return the scales of the series in `data`."""
        index, panel = indexed_history(data)
        return replace(self, index=index, scales=SeriesStatistics(panel, index.calendar).scales)

    def of_rows(self, names: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return what each row's absolute error is divided by, so that their weighted mean is the MASE."""
        index = replace(self.index, series_places=tuple(range(names.shape[1])))
        known = index.series(names)[:, 0].astype(int)
        series = known.copy()
        is_new = known == len(self.scales)
        if is_new.any():
            series[is_new] += np.unique(np.nan_to_num(names[is_new], nan=-1), axis=0, return_inverse=True)[1]
        sizes = np.bincount(series, np.abs(truth))[series] / np.bincount(series)[series]
        stand_ins = np.where(sizes > 0, self.relative_scale * sizes, self.usual_scale)
        scales = np.where(is_new, stand_ins, np.append(self.scales, np.nan)[known])
        return averaging_by_series(scales, series, weights)
