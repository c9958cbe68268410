"""Privacy notices for a model that holds data of single training rows, shown wherever it is passed on."""

from automl.model.model import Model
from game.fitted.base import parts_within

_MARKS = {
    "holds_rows": "holds training rows; a new search without --keep-rows keeps none.",
    "holds_levels": "holds each series' latest targets, as a forecast has to.",
    "holds_keys": "holds each series' key, and the inputs that never change within it, for its forecast.",
    "holds_series_sizes": "holds each series' usual size and noise, for its intervals or its MASE.",
}


def disclosures(model: Model, holder: str) -> list[str]:
    """Return a sentence for each kind of row-level training data that the model needs for predicting.

    `holder` is the subject of the sentences: the name of the file or the server that contains the model.
    """
    known = model.schema.timeline.known if model.schema.timeline else None
    parts = list(parts_within((model.fitted, model.quantiles, model.series_scales, known)))
    marks = [mark for mark in _MARKS if any(getattr(part, mark, False) for part in parts)]
    if "holds_levels" in marks:  # The targets themselves tell more than their size.
        marks = [mark for mark in marks if mark != "holds_series_sizes"]
    return [f"{holder} {_MARKS[mark]}" for mark in marks]
