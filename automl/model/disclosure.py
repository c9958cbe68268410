"""Privacy notices for a model that holds data of single training rows, shown wherever it is passed on."""

from automl.model.model import Model
from automl.model.series_errors import SeriesErrors
from game.fitted.base import parts_within

_MARKS = {
    "holds_rows": "holds training rows; a new search without --keep-rows keeps none.",
    "holds_levels": "holds each series' latest targets, with means of its past, as a forecast has to.",
    "holds_keys": "holds each series' key, and the inputs that never change within it, for its forecast.",
}
_SERIES_SIZES = "holds each series' usual size and noise, for its intervals or its MASE."


def disclosures(model: Model, holder: str) -> list[str]:
    """Return a sentence for each kind of row-level training data that the model needs for predicting.

    `holder` is the subject of the sentences: the name of the file or the server that contains the model.
    """
    timeline = model.schema.timeline
    of_quantiles = model.quantiles.fitted if model.quantiles else None
    parts = list(parts_within((model.fitted, of_quantiles, timeline.known if timeline else None)))
    marks = [mark for mark in _MARKS if any(getattr(part, mark, False) for part in parts)]
    sentences = [_MARKS[mark] for mark in marks]
    has_sizes = model.series_scales or isinstance(model.outlook, SeriesErrors)
    if has_sizes and timeline and timeline.series and "holds_levels" not in marks:  # Targets would tell more.
        sentences.append(_SERIES_SIZES)
    return [f"{holder} {sentence}" for sentence in sentences]
