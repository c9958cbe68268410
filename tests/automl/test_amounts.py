"""Limits (<5), scales (3.4k) and dashes for zero ($-) are numbers, and huge values keep a monotone order."""

import json
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from automl import AutoMLRegressor, TemplateRegressor, load
from automl.chunks.partitioning import partitioned
from automl.tables.inputs import FitInputs
from automl.tables.later import later_frame
from automl.tables.reading import Reading
from automl.tables.schema import Schema
from automl.tables.spelling.styles import Style
from automl.tables.target_inference import target_for
from automl.tables.versions import TABLE_VERSIONS
from game.chunks import BUCKETS
from game.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::automl.notes.AutoMLWarning")
quick = settings(max_examples=60, derandomize=True, deadline=None)
PLAIN = np.arange(10, 50) + 0.25


def table(cells, name="x"):
    cells = list(cells) * 2
    return pd.DataFrame({name: cells, "other": np.arange(len(cells)) % 7, "y": np.sin(np.arange(len(cells)))})


def prepared(data, target="y", types=None, version=3, **reading):
    reading = replace(Reading.of(None, types), **reading)
    given = FitInputs(data, target=target, reading=reading, version=TABLE_VERSIONS[version])
    return given.whole().prepared(target_for(None))


def later(schema, cell):
    frame = pd.DataFrame({schema.names[0]: [cell], "other": [1]})
    return schema.encode(later_frame(frame, schema, Reading(), "the model"))[0, 0]


def written(form, numbers=PLAIN):
    return [form.format(each) for each in numbers]


COMMAS = [each.replace(".", ",") for each in written("{}")]
NUMBERS = {
    "limits": (
        [*written("{}"), "<5", ">100", "<= 5", "≥100", "< 0.05"],
        [*PLAIN, 4.5, 100.5, 4.5, 100.5, 0.045],
    ),
    "limits in words": ([*written("{}"), "Under 5", "over 90", "90+", "<-2"], [*PLAIN, 4.5, 90.5, 90.5, -2.5]),
    "mostly limits": ([*written("{}", PLAIN[:6]), *["<5.0"] * 30], [*PLAIN[:6], *[4.5] * 30]),
    "limits with units": ([*written("{} mg/L"), "<5 mg/L", ">100"], [*PLAIN, 4.5, 100.5]),
    "limits with commas": ([*COMMAS, "<0,5", ">1.000"], [*PLAIN, 0.45, 1000.5]),
    "limits of shares": ([*written("{}%"), "<1%", ">99%"], [*PLAIN / 100, 0.005, 0.995]),
    "limits of durations": ([*written("{} min"), "<5 min", ">2 h"], [*PLAIN * 60, 270, 9000]),
    "k": (written("{}k"), PLAIN * 1e3),
    "K": (written("{}K"), PLAIN * 1e3),
    "M": (written("{}M"), PLAIN * 1e6),
    "B": (written("{}B"), PLAIN * 1e9),
    "dollars": (
        [*written("${}m"), "($2B)", "-$3k", "$950", ">$1bn"],
        [*PLAIN * 1e6, -2e9, -3e3, 950, 1e9 + 0.5],
    ),
    "words": ([*written("{} million"), "1.5bn", "7 Thousand", "12"], [*PLAIN * 1e6, 1.5e9, 7e3, 12]),
    "German": ([f"{each} Mio. €" for each in COMMAS], PLAIN * 1e6),
    "mixed letters": ([*written("{}K"), "950", "1.2m", "3B"], [*PLAIN * 1e3, 950, 1.2e6, 3e9]),
    "one scale among plain numbers": ([*written("{}"), "3.4k"], [*PLAIN, 3400]),
    "m above plain numbers": ([*written("{}m"), "950000"], [*PLAIN * 1e6, 950_000]),
    "scale and unit": ([*written("{}k miles"), "900 miles"], [*PLAIN * 1e3, 900]),
    "metres": ([*written("{}m"), "5m", "12"], [*PLAIN, 5, 12]),
    "kelvin with a space": (written("{} K"), PLAIN),
    "kelvin beside plain numbers": ([*written("{}K"), "30"], [*PLAIN, 30]),
    "dashes": ([*written(" ${} "), " $-   ", "$ -", "$\u2013"], [*PLAIN, 0, 0, 0]),
    "dashes before euros": ([*[f"{each} €" for each in COMMAS], " -   € "], [*PLAIN, 0]),
    "dashes without a currency": ([*written(" {} "), " -   "], [*PLAIN, 0]),
    "dashes among thousands": ([*written(" {} "), " 1,200 ", " - "], [*PLAIN, 1200, 0]),
}


@pytest.mark.parametrize("case", NUMBERS)
def test_an_input_has_its_numbers_in_a_frame_and_in_a_file(case, tmp_path):
    cells, expected = NUMBERS[case]
    table(cells).to_csv(tmp_path / "t.csv", index=False)
    for data in (table(cells), tmp_path / "t.csv"):
        np.testing.assert_allclose(prepared(data).data.values[: len(cells), 0], expected, rtol=1e-12)


@pytest.mark.parametrize("case", NUMBERS)
def test_a_later_row_alone_is_read_as_in_training(case):
    cells, expected = NUMBERS[case]
    stored = json.loads(json.dumps(prepared(table(cells)).schema.to_json({})))
    schema = Schema.from_json(stored, {}.__getitem__)
    np.testing.assert_allclose([later(schema, cell) for cell in cells[-5:]], expected[-5:], rtol=1e-12)


@pytest.mark.parametrize("case", ["limits", "dollars", "mixed letters", "dashes", "dashes without a currency"])
def test_a_target_has_its_numbers_whole_and_in_chunks(case, tmp_path):
    cells, expected = NUMBERS[case]
    table(cells).to_csv(tmp_path / "t.csv", index=False)
    whole = prepared(tmp_path / "t.csv", target="x").data
    chunks = partitioned(FitInputs(tmp_path / "t.csv", target="x"), 0, tmp_path / "shards", np.inf)
    np.testing.assert_allclose(whole.target[: len(cells)], expected)
    np.testing.assert_allclose(chunks.rows.between(range(BUCKETS)).target[: len(cells)], expected)


def test_a_separate_y_is_scored_as_it_was_learned():
    cells, expected = NUMBERS["limits"]
    inputs = np.array(expected)[:, None]
    model = TemplateRegressor("GLM").fit(inputs, cells)
    pd.testing.assert_series_equal(model.importance(inputs, cells), model.importance(inputs, expected))


@pytest.mark.parametrize(("cell", "expected"), [("<5", 4.5), (">100", 100.5), ("3.4k", 3400), ("$-", 0)])
def test_a_spelling_may_first_come_at_prediction(cell, expected):
    assert later(prepared(table(PLAIN)).schema, cell) == expected


@pytest.mark.parametrize("cell", ["5m", "12B"])
def test_a_letter_that_may_be_a_unit_or_a_code_is_not_guessed_at_prediction(cell):
    with pytest.raises(InputError, match="should hold numbers"):
        later(prepared(table(PLAIN)).schema, cell)


@pytest.mark.parametrize(
    "cells",
    [
        ["<=50K", ">50K"],
        ["<18", "18-39", "40-64", "65+"],
        ["1", "2", "3", "4", "5", "6+"] * 5,
        ["2K", "4K", "8K"],
        written("{}B", range(1, 30)),
        [f"{row}{seat}" for row in range(1, 12) for seat in "ABKM"],
        [*written("{}K"), *written("{}M"), *written("{}B", range(500, 540))],
        [*written("{}K"), *written("{}M"), *written("{}G")],
    ],
    ids=["income", "bands", "open count", "screens", "flats", "seats", "bytes", "gigabytes"],
)
def test_labels_and_codes_stay_apart(cells):
    assert set(prepared(table(cells)).schema.fields[0].levels) == set(cells)


def test_a_target_of_two_limits_has_two_classes():
    assert prepared(table(["<=50K", ">50K"] * 20), target="x").target.labels.tolist() == ["<=50K", ">50K"]


def test_the_name_of_a_temperature_makes_kelvin_of_its_letter():
    np.testing.assert_array_equal(prepared(table(written("{}K"), "air temp")).data.values[:40, 0], PLAIN)


def test_a_column_that_is_said_to_be_numbers_takes_its_few_scales_and_limits():
    found = prepared(table(["2B", "12B", "<1B"]), types={"x": "number"})
    assert found.data.values[:3, 0].tolist() == [2e9, 12e9, 1e9 - 0.5]


@pytest.mark.parametrize("dash", ["-", " - "])
def test_a_dash_is_missing_outside_accounts(dash):
    assert np.isnan(prepared(table([dash, *written(" {} ")])).data.values[0, 0])


@pytest.mark.parametrize("cell", ["<5", "3.4k", " $-   ", " -   "])
def test_runs_and_models_of_earlier_releases_read_as_they_did(cell, tmp_path):
    table([cell, *written("{}")]).to_csv(tmp_path / "t.csv", index=False)
    found = prepared(tmp_path / "t.csv", version=2)
    stored = found.schema.to_json({})
    for field in stored["fields"]:
        del field["earlier_rules"]
    assert np.isnan(found.data.values[0, 0])
    assert np.isnan(later(found.schema, cell))
    assert np.isnan(later(Schema.from_json(stored, {}.__getitem__), cell))


def read(cell):
    return Style("number", ".").rewritten(pd.Series([cell], dtype=object))[0][0]


@quick
@given(st.decimals(-(10**6), 10**6, places=3), st.sampled_from(["", " "]))
def test_a_limit_lies_on_its_own_side_and_close_by(limit, space):
    assert 0 < limit - Decimal(read(f"<{space}{limit:,}")) <= 0.5
    assert 0 < Decimal(read(f">{space}{limit:,}")) - limit <= 0.5


@quick
@given(st.decimals(-999, 999, places=2), st.sampled_from([("k", 3), ("M", 6), (" million", 6), ("bn", 9)]))
def test_a_scale_multiplies_exactly(number, scale):
    assert Decimal(read(f"{number}{scale[0]}")) == number * 10 ** scale[1]


@quick
@given(st.lists(st.text("<>=+-$€ 019.,ekKMBm()%", max_size=7), min_size=1, max_size=8))
def test_any_cells_are_read_or_refused_clearly(cells):
    try:
        found = prepared(table([*cells, *written("{}")]))
    except InputError:
        return
    assert not np.isinf(found.data.values).any()


HUGE = [-np.inf, -1e300, -1e151, -1e30, 0.5, 2, 1e30, 1e150, 1e151, 1e300, np.inf]


@pytest.fixture(scope="module")
def rising():
    rng = np.random.default_rng(0)
    inputs = pd.DataFrame({"debt": rng.lognormal(size=200), "z": rng.normal(size=200)})
    model = AutoMLRegressor(template="GLM", max_trials=1, monotone={"debt": 1}, n_jobs=1, random_state=0)
    return model.fit(inputs, np.log(inputs["debt"]))


@pytest.mark.parametrize("way", ["batch", "text", "rows", "file", "saved"])
def test_a_huge_value_keeps_its_place_in_a_monotone_column(rising, way, tmp_path):
    frame = pd.DataFrame({"debt": HUGE, "z": 0.0})
    frame.to_csv(tmp_path / "t.csv", index=False)
    if way == "saved":
        rising.save(tmp_path / "m.automl")
        found = load(tmp_path / "m.automl").predict(frame)
    elif way == "rows":
        found = np.concatenate([rising.predict({"debt": each, "z": 0.0}) for each in HUGE])
    else:
        found = rising.predict({"batch": frame, "text": frame.astype(str), "file": tmp_path / "t.csv"}[way])
    assert (np.diff(found) >= 0).all()
    assert found[0] < found[-1]
