"""Choosing and calibrating a weighted average of predictions: functions on arrays."""

from ensemble_selection.calibration import fit_temperature, temper
from ensemble_selection.caruana import caruana_weights

__all__ = ["caruana_weights", "fit_temperature", "temper"]
