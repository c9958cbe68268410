"""A searched model's files hold no training row."""

import warnings

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import numpy_helper
from scipy.spatial.distance import cdist, pdist

from automl import AutoMLClassifier, AutoMLRegressor, load
from automl.model.summarising import held_out_summary
from game.fitted.base import parts_within
from game.fitted.encoder import Encoder
from game.fitted.kernel import Kernel, Neighbours
from game.fitted.steps import Projection

X = np.random.default_rng(0).normal(size=(90, 6))
Y = (X[:, 0] * X[:, 1] > 0).astype(int)


@pytest.mark.parametrize("node", ["KNN", "SVM"])
@pytest.mark.parametrize("keep_rows", [False, True])
def test_only_a_search_that_is_told_to_writes_rows_into_its_files(node, keep_rows, tmp_path):
    given = {"keep_rows": True} if keep_rows else {}
    model = AutoMLClassifier(nodes=[node], max_trials=3, n_jobs=1, random_state=0, **given).fit(X, Y)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.save(tmp_path / "m.automl")
        model.export_onnx(tmp_path / "m.onnx")
    parts = list(parts_within(load(tmp_path / "m.automl")._model.fitted))
    rows = [each.transform(X) for each in parts if isinstance(each, Encoder | Projection)]
    saved = [each.landmarks for each in parts if isinstance(each, Kernel)]
    saved += [each.rows for each in parts if isinstance(each, Neighbours)]
    arrays = map(numpy_helper.to_array, onnx.load(tmp_path / "m.onnx").graph.initializer)
    # A matrix of stored points has a column for each, and may have two more rows for squared distances.
    exported = [part.T for each in arrays if each.ndim == 2 for part in (each, each[:-2])]
    for points in (saved, exported):
        pairs = [(own, each) for own in points for each in rows if own.shape[1] == each.shape[1]]
        # A learned distance has a scale of its own, so the measure is the gap between the two nearest rows.
        gaps = [cdist(own, each, "chebyshev").min() / pdist(each, "chebyshev").min() for own, each in pairs]
        assert (min(gaps) < 0.05) == keep_rows
    assert any("holds training rows" in str(each.message) for each in caught) == keep_rows


def test_a_report_and_an_onnx_file_show_no_cell_of_one_row(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"size": X[:, 0], "city": rng.choice(["north", "south"], 90)})
    frame = frame.assign(mail=[f"private{row}@example.org" for row in range(90)], age=X[:, 1].astype(object))
    frame.loc[7, "city"], frame.loc[8, "age"] = "private town", "private remark"
    target = X[:, 0] + rng.normal(size=90)
    model = AutoMLRegressor(template="GLM(alpha=?)", max_trials=2, cv=2, n_jobs=1, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        model.fit(frame, target).report(tmp_path / "r.html")
    model.export_onnx(tmp_path / "m.onnx")
    assert not any(b"private" in path.read_bytes() for path in tmp_path.iterdir())
    dots = held_out_summary(model._model).residuals.actual
    assert 10 <= len(dots) <= 18 and np.abs(dots[:, None] - target).min() > 0
