"""The columns in which a model's answers are written out."""

import numpy as np

from automl.model.model import Model


def output_columns(model: Model, values: np.ndarray, interval: float | None) -> dict[str, np.ndarray]:
    """Return the prediction for encoded rows, with any probabilities, interval and quantiles, by name."""
    outputs = model.predicted(values)
    columns = {"prediction": model.decided(outputs)}
    columns |= zip(model.target.output_names, outputs.T, strict=True)
    if interval is not None:
        columns |= zip(model.target.region_names, model.conformal(values, outputs, interval).T, strict=True)
    if model.quantiles:
        names = [f"q_{level}" for level in model.quantiles.levels]
        columns |= zip(names, model.quantiles_of(values, outputs).T, strict=True)
    return columns
