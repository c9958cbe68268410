"""Choosing and calibrating a weighted average of predictions: functions on arrays."""

from ensemble_selection.budget import affordable_models
from ensemble_selection.calibration import fit_temperature, temper
from ensemble_selection.caruana import caruana_weights
from ensemble_selection.super_learner import super_learner_weights

__all__ = ["affordable_models", "caruana_weights", "fit_temperature", "super_learner_weights", "temper"]
