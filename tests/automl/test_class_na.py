"""A target's NA may be a class or mean missing. Where it is common, the user has to say which."""

import numpy as np
import pandas as pd
import pytest

from automl import TemplateClassifier, load
from automl.chunks.partitioning import partitioned
from automl.tables.inputs import FitInputs
from automl.tables.reading import Reading
from game.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::automl.notes.AutoMLWarning")
CLASSES = {"na-label": ["Asia", "Europe", "NA"], "na-missing": ["Asia", "Europe"]}


def regions(labels=("Asia", "Europe", "NA"), counts=(40, 37, 23)):
    codes = np.repeat(range(len(labels)), counts)
    noise = np.random.default_rng(0).normal(0, 0.1, len(codes))
    return pd.DataFrame({"x": codes + noise, "region": np.array(labels)[codes]})


def test_a_common_na_is_an_error_that_names_both_flags(tmp_path):
    regions().to_csv(tmp_path / "t.csv", index=False)
    message = r"23 rows \(23%\).*--type 'region=na-label'.*--type 'region=na-missing'"
    with pytest.raises(InputError, match=message):
        TemplateClassifier("GLM").fit(regions(), target="region")
    with pytest.raises(InputError, match=message):
        partitioned(FitInputs(tmp_path / "t.csv", target="region"), 0, tmp_path / "shards", np.inf)


@pytest.mark.parametrize("choice", CLASSES)
def test_the_choice_holds_in_chunks(choice, tmp_path):
    regions().to_csv(tmp_path / "t.csv", index=False)
    given = FitInputs(tmp_path / "t.csv", target="region", reading=Reading.of(None, {"region": choice}))
    assert partitioned(given, 0, tmp_path / "shards", np.inf).target.labels.tolist() == CLASSES[choice]


@pytest.mark.parametrize("choice", CLASSES)
def test_the_choice_for_a_separate_y_survives_saving_and_a_refit(choice, tmp_path):
    inputs, y = regions()[["x"]], regions()["region"].to_numpy()
    TemplateClassifier("GLM", column_types={"y": choice}).fit(inputs, y).save(tmp_path / "m.automl")
    model = load(tmp_path / "m.automl")
    assert model.predict(inputs)[-1] == CLASSES[choice][-1]
    assert model.refit(regions(), target="region").classes_.tolist() == CLASSES[choice]


@pytest.mark.parametrize(
    ("labels", "counts", "types", "expected"),
    [
        (("Asia", "Europe", "NA"), (50, 47, 3), None, ["Asia", "Europe"]),
        (("No", "Yes", "NA"), (40, 37, 23), None, ["No", "Yes"]),
        (("AS", "EU", "NA"), (40, 37, 23), None, ["AS", "EU", "NA"]),
        (("AS", "EU", "NA"), (40, 37, 23), {"region": "na-missing"}, ["AS", "EU"]),
        (("1", "2", "NA"), (40, 37, 23), {"region": "na-label"}, ["1", "2", "NA"]),
        (("Asia", "?", "NA"), (40, 37, 23), {"region": "na-label"}, ["Asia", "NA"]),
    ],
)
def test_what_is_clear_or_settled_is_no_error(labels, counts, types, expected, tmp_path):
    regions(labels, counts).to_csv(tmp_path / "t.csv", index=False)
    model = TemplateClassifier("GLM", column_types=types).fit(tmp_path / "t.csv", target="region")
    assert model.classes_.tolist() == expected
