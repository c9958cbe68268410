"""What a model holds that its maker should know before passing it on. Every way out asks here."""

from automl.model.model import Model
from game.fitted.base import parts_within

_MARKS = {
    "holds_rows": "holds training rows; a new search without --keep-rows keeps none.",
    "holds_levels": "holds each series' latest targets, as a forecast has to.",
}


def disclosures(model: Model, holder: str) -> list[str]:
    """Return a sentence for each kind of single rows' data in what the model predicts with.

    `holder` names the file, or the server, that passes the model on.
    """
    parts = list(parts_within((model.fitted, model.quantiles)))
    return [
        f"{holder} {sentence}"
        for mark, sentence in _MARKS.items()
        if any(getattr(part, mark, False) for part in parts)
    ]
