"""The text that `automl compare` prints."""

from collections.abc import Iterator
from typing import Any

from automl.comparing.comparison import CLEAR_ERRORS
from automl.printing import figure

_VERDICTS = {
    "better": f"The new model is better, by more than {CLEAR_ERRORS} standard errors.",
    "worse": f"The new model is worse, by more than {CLEAR_ERRORS} standard errors.",
    "unclear": f"Neither model is clearly better: they are within {CLEAR_ERRORS} standard errors.",
}


def comparison_lines(found: dict[str, Any]) -> Iterator[str]:
    yield _VERDICTS[found["verdict"]]
    yield ""
    yield f"Loss ({found['loss_name']}) on {found['rows']:,} rows:"
    yield f"  old         {figure(found['old_loss'])}"
    yield f"  new         {figure(found['new_loss'])}"
    share = f" ({found['difference'] / found['old_loss']:+.1%})" if found["old_loss"] > 0 else ""
    error = f"a standard error of {figure(found['standard_error'], digits=2)}, by {found['clustered_by']}"
    yield f"  difference  {found['difference']:+.3g}{share}, with {error}"
    if not found["slices"]:
        return
    yield ""
    yield "Where they differ most. These are the extremes of many slices, so part of each difference is chance:"
    yield f"  {'rows':>9} {'old':>10} {'new':>10} {'difference':>11} {'error':>9}  slice"
    for each in found["slices"]:
        losses = f"{each['old_loss']:>10.4g} {each['new_loss']:>10.4g}"
        difference = f"{each['difference']:>+11.3g} {each['standard_error']:>9.2g}"
        yield f"  {each['rows']:>9,} {losses} {difference}  {each['slice']}"
