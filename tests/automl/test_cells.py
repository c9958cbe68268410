"""Cells as people bring them give the clean table's numbers, from a frame or a file, whole or in batches."""

import warnings
from dataclasses import asdict
from datetime import datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier

from automl.chunks.partitioning import partitioned
from automl.chunks.sparse_rows import partitioned_sparse
from automl.notes import taking_notes
from automl.tables.durations import duration_in
from automl.tables.fields import Field
from automl.tables.inputs import FitInputs
from automl.tables.later import later_batches, later_frame
from automl.tables.lone_levels import without_lone_levels
from automl.tables.reading import Reading
from automl.tables.schema import Schema
from automl.tables.spelling.dates import moments_in
from automl.tables.target_inference import target_for
from automl.tables.versions import TABLE_VERSIONS
from game.chunks import BUCKETS
from game.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::automl.notes.AutoMLWarning")
quick = settings(max_examples=30, derandomize=True, deadline=None)
ROWS = 120
RNG = np.random.default_rng(0)
AMOUNTS = RNG.uniform(10, 500, ROWS).round(2)
SECONDS = RNG.integers(1, 1440, ROWS) * 60
PICKS = np.arange(ROWS) % 3
Y = RNG.uniform(1, 99, ROWS).round(3)
WALL = pd.Series(pd.Timestamp("2023-01-01 04:00") + pd.to_timedelta(RNG.integers(0, 360, ROWS), "D"))
WALL += pd.to_timedelta(RNG.integers(0, 1100, ROWS), "min")
DENVER = WALL.dt.tz_localize("America/Denver")
SALES = pd.DataFrame({"name": np.array(["Zoe", "Joe", "Ann"])[PICKS], "amount": AMOUNTS, "y": Y})


def prepared(table, task=None, types=None, **more):
    return (
        FitInputs(table, target="y", reading=Reading.of(None, types), **more).whole().prepared(target_for(task))
    )


def table_of(cells):
    return pd.DataFrame({"c": cells, "y": Y[: len(cells)]})


def later(schema, cells):
    return schema.encode(later_frame(pd.DataFrame({"c": cells}), schema, Reading(), "the test"))


def saved(table, folder, form="csv"):
    getattr(table, "to_excel" if form == "xlsx" else f"to_{form}")(folder / f"t.{form}", index=False)
    return folder / f"t.{form}"


def with_word(cells, word, rows=(5,)):
    return [word if row in rows else str(cell) for row, cell in enumerate(cells)]


def gapped(numbers, rows=(5,)):
    return np.where(np.isin(np.arange(len(numbers)), rows), np.nan, numbers)


def labels_of(labels, folder, task=None, types=None):
    table = pd.DataFrame({"x": range(10 * len(labels)), "y": labels * 10})
    return prepared(saved(table, folder), task, types)


CLOCKS = [time(second // 3600, second // 60 % 60) for second in SECONDS]
COLUMNS = {
    "a stray word": (with_word(AMOUNTS, "about 818"), gapped(AMOUNTS)),
    "a stray word among few numbers": (with_word(PICKS, "x"), gapped(PICKS)),
    "an own word for missing": (with_word(AMOUNTS, "unknown", range(30)), gapped(AMOUNTS, range(30))),
    "a stray word among amounts": (with_word([f"${x:,}" for x in AMOUNTS], "free"), gapped(AMOUNTS)),
    "a leading zero among fractions": (with_word(AMOUNTS, "045"), np.r_[AMOUNTS[:5], 45, AMOUNTS[6:]]),
    "a unit": ([f"{x} kg" for x in AMOUNTS], AMOUNTS),
    "a unit without a space": ([f"{x}km/h" for x in AMOUNTS], AMOUNTS),
    "another unit once": (with_word([f"{x} kg" for x in AMOUNTS], "3 lb"), gapped(AMOUNTS)),
    "a unit of two words": ([f"{x} sq ft" for x in AMOUNTS], AMOUNTS),
    "a unit of one letter": ([f"{x}V" for x in AMOUNTS], AMOUNTS),
    "versions": (np.array(["1.1", "1.10", "1.2"])[PICKS], PICKS),
    "clock times with a zone": ([f"{each:%H:%M} UTC" for each in CLOCKS], SECONDS),
    "clock times with an h": ([f"{each:%Hh%M}" for each in CLOCKS], SECONDS),
    "clock times": ([f"{each:%H:%M}" for each in CLOCKS], SECONDS),
    "twelve hours": ([f"{each:%I:%M %p}" for each in CLOCKS], SECONDS),
    "time objects": (CLOCKS, SECONDS),
    "durations": (pd.to_timedelta(SECONDS * 9, "s"), SECONDS * 9),
    "whole days": (pd.to_timedelta(PICKS + 1, "D"), (PICKS + 1) * 86_400),
    "hours and minutes": ([f"{s // 3600}h {s // 60 % 60}m" for s in SECONDS], SECONDS),
    "race times": ([str(timedelta(seconds=int(s // 12))).removeprefix("0:") for s in SECONDS], SECONDS // 12),
    "decimals": ([Decimal(str(x)) for x in AMOUNTS], AMOUNTS),
    "long codes": (900_000_000_000_000_000 + PICKS, PICKS),
    "long codes with a gap": (
        pd.array([None] * 3 + [2**60 + int(k) for k in PICKS[3:]]),
        gapped(PICKS, range(3)),
    ),
    "bytes": ([b"abc"[k : k + 1] for k in PICKS], PICKS),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_gives_its_numbers_at_fit_and_later(name):
    cells, numbers = COLUMNS[name]
    table = table_of(cells)
    schema = prepared(table).schema
    np.testing.assert_array_equal(later(schema, cells)[:, 0], numbers)
    np.testing.assert_array_equal(later(schema, cells[5:6])[:, 0], numbers[5:6])
    np.testing.assert_array_equal(prepared(table[::-1]).data.values[::-1, 0], numbers)


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_file_gives_the_numbers_of_its_frame(tmp_path, form):
    table = pd.DataFrame({name: cells for name, (cells, _) in COLUMNS.items()} | {"y": Y})
    values = prepared(saved(table, tmp_path, form)).data.values
    np.testing.assert_array_equal(values.T, [numbers for _, numbers in COLUMNS.values()])


def test_a_sheet_gives_times_and_numbers_beside_a_word(tmp_path):
    table = pd.DataFrame({"at": CLOCKS, "n": [*AMOUNTS[:5], "ask", *AMOUNTS[6:]], "y": Y})
    values = prepared(saved(table, tmp_path, "xlsx")).data.values
    np.testing.assert_array_equal(values.T, [SECONDS, gapped(AMOUNTS)])


@pytest.mark.parametrize(
    "labels",
    [
        ["1", "2", "3", "4+"],
        ["2 door", "4 door"],
        ["1st", "2nd", "3rd"],
        [f"{k}A" for k in range(1, 9)],
        [f"{k}D" for k in range(1, 9)],
        [*map(str, range(100, 150)), "V45", "V58", "E88", "V10"],
        [*map(str, range(100, 150)), "007"],
    ],
)
def test_labels_that_look_like_numbers_stay_labels(labels):
    assert prepared(table_of(np.resize(labels, ROWS))).schema.fields[0].kind == "category"


def test_a_stray_word_is_named_but_not_kept():
    with taking_notes() as notes, pytest.warns(UserWarning, match="'c' has 'ann@example.org'"):
        schema = prepared(table_of(with_word(AMOUNTS, "ann@example.org"))).schema
    assert notes and "ann@" not in repr([notes, schema])


def test_the_schema_holds_no_text_of_a_single_row():
    table = pd.DataFrame(
        {
            "mail": [f"secret{row}@example.org" if row % 2 else "shared" for row in range(ROWS)],
            "note": [f"call about the {'red' if row % 2 else 'blue'} car secret{row}" for row in range(ROWS)],
            "y": Y,
        }
    )
    stored = repr(asdict(prepared(table).schema))
    assert "shared" in stored and "secret" not in stored


def test_later_words_are_missing_if_few_and_else_an_error():
    schema = prepared(table_of(AMOUNTS)).schema
    with pytest.warns(UserWarning, match="'c' has 'ask'"):
        np.testing.assert_array_equal(later(schema, with_word(AMOUNTS, "ask"))[:, 0], gapped(AMOUNTS))
    with pytest.raises(InputError, match="should hold numbers but has 'ask'"):
        later(schema, ["ask", "3"])


@pytest.mark.parametrize(("unit", "same", "other"), [("{} kg", "7KG", "7 lb"), ("${}", "7 USD", "€7")])
def test_a_later_number_has_the_same_unit_or_none(unit, same, other):
    schema = prepared(table_of([unit.format(x) for x in AMOUNTS])).schema
    for each in (schema, prepared(table_of(AMOUNTS), like=schema).schema):
        assert later(each, [same, "8"]).tolist() == [[7], [8]]
        with pytest.raises(InputError, match="should hold numbers in"):
            later(each, [other])


def test_a_duration_may_come_as_a_number_or_as_text():
    schema = prepared(table_of(pd.to_timedelta(SECONDS, "s"))).schema
    with pytest.warns(UserWarning, match="read in seconds"):
        assert later(schema, [3600]).tolist() == [[3600]]
    assert later(schema, ["3600", "1h", "1:00:00", "PT60M", timedelta(hours=1)]).tolist() == [[3600]] * 5
    assert later(prepared(table_of([f"{s // 60} min" for s in SECONDS])).schema, [2]).tolist() == [[120]]
    with pytest.raises(InputError, match="should hold times"):
        later(prepared(table_of(CLOCKS)).schema, [13.5])


@quick
@given(st.timedeltas(timedelta(days=-999), timedelta(days=999)))
def test_a_duration_is_read_back(span):
    for spelt in (str(span), str(pd.Timedelta(span))):
        assert duration_in(spelt).seconds == pytest.approx(span.total_seconds(), abs=1e-6)


@quick
@given(
    st.datetimes(datetime(1970, 1, 1), datetime(2060, 1, 1)),
    st.sampled_from(
        [
            ("%I:%M:%S %p %B %d, %Y", ""),
            ("%H:%M:%S %a %d %b %Y", ""),
            ("%Y-%m-%d %H:%M:%S EDT", "-04:00"),
            ("%Y-%m-%d %H:%M:%S IST", ""),
            ("%a %b %d %H:%M:%S CET %Y", "+01:00"),
            ("%d/%b/%Y:%H:%M:%S +0530", "+0530"),
            ("%d.%m.%Y %H:%M:%S UTC+2", "+02"),
            ("%Y-%m-%d %H:%M:%S Asia/Tokyo", "+0900"),
        ]
    ),
)
def test_a_time_is_read_back_with_its_zone(moment, form):
    assert moments_in(moment.strftime(form[0]))["dmy"] == f"{moment:%Y-%m-%d %H:%M:%S}{form[1]}"


@pytest.mark.parametrize(
    ("at_fit", "then"),
    [
        (DENVER, WALL),
        (DENVER, DENVER.dt.tz_convert("Asia/Tokyo")),
        (DENVER, DENVER.dt.tz_convert("UTC").astype(str)),
        (DENVER.astype(str), DENVER),
        (DENVER.astype(str), WALL),
        (DENVER.dt.strftime("%Y-%m-%d %H:%M %Z"), DENVER.astype(str)),
        (WALL.astype(str) + "-07:00", DENVER),
        (WALL.astype(str) + "-07:00", DENVER.astype(str)),
        (WALL.astype(str) + "+09:00", WALL.dt.tz_localize("Asia/Tokyo").dt.tz_convert("UTC")),
    ],
)
def test_hours_are_local_in_whatever_zone_a_time_comes(at_fit, then):
    fitted, expected = prepared(table_of(at_fit)), prepared(table_of(WALL)).data.values
    np.testing.assert_allclose(expected[:, -1], WALL.dt.hour + WALL.dt.minute / 60)
    np.testing.assert_array_equal(fitted.data.values, expected)
    np.testing.assert_array_equal(later(Schema.from_json(fitted.schema.to_json({}), {}.get), then), expected)


@pytest.mark.parametrize("at_fit", [WALL, DENVER.astype(str)])
def test_a_zone_that_cannot_be_converted_is_refused(at_fit):
    with pytest.raises(InputError, match=r"'c' .* time zone"):
        later(prepared(table_of(at_fit)).schema, DENVER.dt.tz_convert("UTC"))


def test_a_month_as_text_is_its_period():
    found = prepared(table_of(months := WALL.dt.to_period("M")))
    np.testing.assert_array_equal(later(found.schema, months.astype(str)), found.data.values)


def test_a_refit_keeps_the_zone():
    first = prepared(table_of(DENVER))
    again = prepared(table_of(DENVER.dt.tz_convert("UTC")), types={"c": "date-dmy"}, like=first.schema)
    np.testing.assert_array_equal(again.data.values, first.data.values)


def test_an_older_model_takes_times_in_utc():
    schema = Schema(("c",), True, (Field("c", "date", parts=("hour",)),))
    assert later(schema, ["2023-01-01 10:00-07:00", "2023-01-01 10:00"]).tolist() == [[17], [10]]


@pytest.mark.parametrize(
    ("levels", "cells", "codes"),
    [
        (["New York", "North", "Zürich"], ["new_york", "North.", "zurich", "South"], [0, 1, 2, 3]),
        ([False, True], [0, 1], [0, 1]),
        ([Decimal("0.10"), Decimal("0.20")], [0.2, 0.1], [1, 0]),
        ([0.1, 0.7], np.float32([0.7, 0.1]), [1, 0]),
        (np.float32([0.1, 0.7]), [0.7, 0.1], [1, 0]),
        ([123456789, 223456789], np.float32([223456789]), [1]),
        ([123456789, 223456789], [123456790], [2]),
        (["1.1", "1.10"], ["1.10", "1.1", "1.100"], [1, 0, 2]),
        (["AB", "ab"], ["ab", "AB", "Ab"], [1, 0, 2]),
        (["A", "A+"], ["a+", "A-"], [1, 2]),
        (["1 oz", "x 2"], [".1 oz", "x -2"], [2, 2]),
    ],
)
def test_an_exact_level_wins_and_a_loose_one_counts_if_it_is_alone(levels, cells, codes):
    schema = prepared(table_of(np.tile(levels, 9)), types={"c": "category"}).schema
    assert later(schema, cells)[:, 0].tolist() == codes


def test_long_codes_as_floats_are_refused():
    with pytest.raises(InputError, match="long codes as floats"):
        later(prepared(table_of(COLUMNS["long codes"][0])).schema, [9e17])


def test_lists_of_words_are_used_and_lists_of_numbers_refused(tmp_path):
    tags = [RNG.choice(["red", "big", "new", "old", "wet"], 1 + k, replace=False).tolist() for k in PICKS]
    for table in (table_of(tags), *(saved(table_of(tags), tmp_path, form) for form in ("csv", "parquet"))):
        found = prepared(table)
        topics = found.data.values[:, ["topic" in part for part in found.schema.fields[0].parts]]
        red = np.array(["red" in each for each in tags])
        assert DecisionTreeClassifier(max_depth=4).fit(topics, red).score(topics, red) > 0.9
    with pytest.raises(InputError, match="'c' holds lists"):
        prepared(table_of(list(RNG.normal(size=(ROWS, 3)))))


@pytest.mark.parametrize(
    ("written", "labels", "rows"),
    [
        (["yes", "no", "NA"], ["no", "yes"], 20),
        (["YES", "NO", "NA"], ["NO", "YES"], 20),
        (["yes", "no", "?", "#N/A", None], ["no", "yes"], 20),
        (["Yes", "Yes", "yes", "YES ", "No", "No", "no"], ["No", "Yes"], 70),
        (["a", "A", "b"], ["A", "a", "b"], 30),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"], 30),
        (["EU", "NA", "APAC"], ["APAC", "EU", "NA"], 30),
        (["None", "Mild", "Severe"], ["Mild", "None", "Severe"], 30),
        (["1", "2", "other"], ["1", "2", "other"], 30),
        (["True", "False"], ["False", "True"], 20),
        ([str(9 * 10**17), str(9 * 10**17 + 1), "NA"], [9 * 10**17, 9 * 10**17 + 1], 20),
    ],
)
def test_the_classes_of_a_target(tmp_path, written, labels, rows):
    found = labels_of(written, tmp_path)
    assert (found.target.labels.tolist(), len(found.data)) == (labels, rows)
    assert found.data.target.min() == 0


def test_labels_with_decimals_stay_apart(tmp_path):
    for labels in (["1.1", "1.10", "2.1"], ["1.1", "1.2", "2.1"]):
        assert labels_of(labels, tmp_path, types={"y": "category"}).data.target[:3].tolist() == [0, 1, 2]
    assert labels_of(["1.1", "1.10", "2.1"], tmp_path, "multiclass").target.classes == 3
    with pytest.raises(InputError, match=r"1\.1 and 1\.10.*--task"):
        labels_of(["1.1", "1.10", "2.1"], tmp_path)


@pytest.mark.parametrize("numbers", [Y, PICKS])
def test_a_stray_word_in_a_numeric_target_is_an_error_with_its_line(tmp_path, numbers):
    table = SALES.assign(y=with_word(numbers, "ask"))
    with pytest.raises(InputError, match="'ask' in line 7"):
        prepared(saved(table, tmp_path))
    with pytest.raises(InputError, match="'ask' in row 6"):
        FitInputs(SALES[["amount"]], table["y"], numeric_target=True).whole()


def test_a_header_among_the_rows_is_passed_over(tmp_path):
    (path := tmp_path / "t.csv").write_text(SALES[:50].to_csv(index=False) + SALES[50:].to_csv(index=False))
    clean = prepared(SALES)
    for table in (path, pd.read_csv(path)):
        with pytest.warns(UserWarning, match="header comes again in (line 52|row 51)"):
            found = prepared(table)
        assert found.schema.fields == clean.schema.fields and np.flatnonzero(~found.kept).tolist() == [50]
        np.testing.assert_array_equal(found.data.values, clean.data.values)
        np.testing.assert_array_equal(found.data.target, Y)


@pytest.mark.parametrize(
    "ending",
    [
        "Total,{a},{y}",
        ",{a},{y}",
        "Yhteensä,{a},{y}",
        "Total 2023,,{y}",
        "Grand total:,,{y}",
        "Sum,{a},{y}\nAverage,{am},{ym}",
    ],
)
def test_a_last_row_of_totals_is_left_out(tmp_path, ending):
    last = ending.format(a=AMOUNTS.sum().round(2), y=Y.sum().round(2), am=AMOUNTS.mean(), ym=Y.mean())
    (path := tmp_path / "t.csv").write_text(SALES.to_csv(index=False) + last, encoding="utf-8")
    with pytest.warns(UserWarning, match="totals or averages in line"):
        np.testing.assert_array_equal(prepared(path).data.target, Y)
    frame = pd.read_csv(path)
    found = FitInputs(frame[["name", "amount"]], frame["y"].to_numpy()).whole().prepared(target_for(None))
    np.testing.assert_array_equal(found.data.target, Y)


@pytest.mark.parametrize("last", [["Total", 70.0, 9.0], ["Ann", 1e6, 1e5], ["Ann", AMOUNTS.sum(), 9.0]])
def test_a_real_last_row_stays(last):
    assert prepared(pd.concat([SALES, pd.DataFrame([last], columns=SALES.columns)])).kept.all()


def test_a_row_that_happens_to_spell_the_names_stays():
    table = pd.DataFrame(RNG.choice(["x", "o", "y"], (ROWS, 3)), columns=["x", "o", "y"])
    assert (table == table.columns).all(axis=1).any() and prepared(table).kept.all()


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_batches_give_the_whole_table(tmp_path, form):
    names = ["a unit", "clock times", "durations", "long codes", "long codes with a gap", "time objects"]
    table = pd.DataFrame({name: COLUMNS[name][0] for name in names} | {"at": DENVER, "n": AMOUNTS})
    table = table.assign(
        offset=WALL.dt.tz_localize("+05:30"), y=np.resize(["Yes", "no", "yes", "?", "yes"], ROWS)
    )
    table = pd.concat([table] * 22, ignore_index=True)
    table["late word"] = with_word(np.arange(len(table)) / 4, "ask", [2500])
    table["late labels"] = with_word(np.arange(len(table)) % 4, "5+", range(2400, 2600))
    path = saved(table, tmp_path, form)
    if form == "csv":
        lines = path.read_text().splitlines()
        path.write_text("\n".join([*lines, lines[0], f"Total,,,,,,,{table['n'].sum()},,yes,,"]))
    whole = prepared(path)
    given = FitInputs(path, target="y", reading=Reading(batch_cells=1))
    assert len(list(given.in_batches())) == 2
    found = partitioned(given, 0, tmp_path / "piles", np.inf)
    assert found.schema == whole.schema and found.target.labels.tolist() == ["no", "yes"]
    assert found.shape.rows == len(whole.data) == (table["y"] != "?").sum()
    np.testing.assert_array_equal(found.rows.between(range(BUCKETS)).values, whole.data.values)


def test_a_sparse_matrix_is_read_in_slices_and_its_copies_share_a_bucket():
    half = sparse.random(2050, 500, density=0.05, random_state=0)
    matrix, y = sparse.vstack([half, half]), np.arange(4100)
    given = FitInputs(matrix, y % 2050, weights=y)
    assert len(list(given.in_batches())) == 2
    shape, rows = partitioned_sparse(given, 0)[2:4]
    data = rows.between(range(BUCKETS // 2))
    places = data.weights.astype(int)
    assert shape.rows == 4099 and 1800 < len(data) < 2300
    np.testing.assert_array_equal(data.values, matrix.toarray()[places])
    np.testing.assert_array_equal(data.target, places % 2050)
    assert {(place + 2050) % 4100 for place in places} - {0} <= set(places)


def test_a_run_of_the_first_release_gets_its_own_numbers():
    table = pd.DataFrame(
        {
            "unit": np.resize([f"{k} kg" for k in range(6)], ROWS),
            "clock": np.resize(["08:00", "09:30"], ROWS),
            "word": with_word(PICKS, "ask"),
            "code": 2**53 + 4 * PICKS,
            "at": DENVER,
            "y": np.resize(["yes", "Yes", "no", "NA"], ROWS),
        }
    )
    with warnings.catch_warnings(action="error"):
        found = prepared(table, version=TABLE_VERSIONS[1])
    assert [field.kind for field in found.schema.fields] == ["category"] * 3 + ["number", "date"]
    assert found.target.labels.tolist() == ["NA", "Yes", "no", "yes"]
    utc = DENVER.dt.tz_convert("UTC").dt
    np.testing.assert_allclose(found.data.values[:, -1], utc.hour + utc.minute / 60)


def test_totals_that_were_sorted_to_the_top_are_left_out():
    table = pd.concat([pd.DataFrame([["Total", AMOUNTS.sum(), Y.sum()]], columns=SALES.columns), SALES])
    np.testing.assert_array_equal(prepared(table).data.target, Y)
    assert prepared(table.assign(amount=np.r_[7, AMOUNTS], y=np.r_[7, Y])).kept.all()


def test_a_repeated_header_may_have_numbers_for_names(tmp_path):
    text = pd.DataFrame({"2019": AMOUNTS, "2020": PICKS, "y": Y}).to_csv(index=False)
    (path := tmp_path / "t.csv").write_text(text * 2)
    np.testing.assert_array_equal(prepared(path).data.values, np.tile(np.c_[AMOUNTS, PICKS], (2, 1)))


def test_a_blank_line_is_no_row_in_a_single_column(tmp_path):
    schema = prepared(table_of(AMOUNTS)).schema
    (path := tmp_path / "t.csv").write_text('c\n1\n\n""\n3\n\n')
    ((_, plain),) = later_batches(path, schema, Reading())
    np.testing.assert_array_equal(schema.encode(plain)[:, 0], [1, np.nan, 3])


def test_a_stray_word_in_a_short_last_batch_is_missing(tmp_path):
    schema, numbers = prepared(table_of(AMOUNTS)).schema, np.arange(2050)
    path = saved(pd.DataFrame({"c": with_word(numbers, "ask", [2049])}), tmp_path)
    parts = [schema.encode(plain) for _, plain in later_batches(path, schema, Reading(batch_cells=1))]
    np.testing.assert_array_equal(parts[-1][:, 0], [2048, np.nan])


def test_a_level_that_only_copies_share_is_rare():
    once = pd.DataFrame({"c": ["ann", "b", "b", None, "c", "c", "c", "zoe"], "y": Y[:8]})
    found, expected = prepared(pd.concat([once] * 3)), prepared(once)
    schema, data = without_lone_levels(found.schema, found.data, np.arange(24) % 8)
    assert "ann" in found.schema.fields[0].levels and schema == expected.schema
    np.testing.assert_array_equal(data.values[:8], expected.data.values)
