"""The report's section on a model's formula, and on the formulas of other sizes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from automl.explaining.notations.scorecard import Scorecard
from automl.model.model import Model
from automl.model.printed import PrintedFormula
from automl.model.sizes import formulas_of
from automl.report.charts import Chart, Series


@dataclass(frozen=True)
class FormulaSection:
    own: PrintedFormula | None
    """The model's formula, unless the model is an ensemble."""
    scorecard: Scorecard | None
    front: pd.DataFrame | None
    chart: Chart | None


def formula_section(model: Model) -> FormulaSection | None:
    own = PrintedFormula.of(model)
    if not (own or model.front):
        return None
    front = formulas_of(model) if model.front else None
    return FormulaSection(own, Scorecard.of(own) if own else None, front, _chart(model))


def _chart(model: Model) -> Chart | None:
    front = model.front
    if front is None:
        return None
    sizes, losses = np.array([(each.size, each.estimated_loss) for each in front.formulas]).T
    lines = {each.name + (f" of {each.rows:,} rows" if each.rows else ""): each.loss for each in front.rivals}
    if model.finish != "formula":
        lines["this model"] = model.estimated_loss
    across = np.array([0, max(sizes[-1], 5)])
    series = [Series(sizes, losses, "formulas", "marked")]
    series += [Series(across, np.full(2, loss), name) for name, loss in lines.items()]
    series.append(
        Series(np.array([front.chosen]), np.array([front.chosen_formula.estimated_loss]), kind="ring")
    )
    note = "All are scored on held-out rows. The ring marks the chosen formula."
    return Chart("Loss against size", "Numbers, names and operators", model.loss_name, series, note, legend="")
