"""A file gives the cells of its frame, and predictions give back the cells that they keep."""

import csv
import gzip
import subprocess
import sys
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from automl import TemplateRegressor
from automl.cli.predicting import OutputOptions, predict_file
from automl.tables.files.numerals import NumeralSurvey
from automl.tables.files.reader import estimated_cells, opened_table
from automl.tables.frames import as_frame
from automl.tables.reading import Expected, Reading
from game.errors import InputError

BIG = 2**60
TARGET = Reading(known={"y": Expected(None)})


def read(path, reading=None):
    with opened_table(path, reading or Reading()) as file:
        frame, spelling = file.whole()
    return spelling.plain(frame)


def written(folder, text, name="t.csv"):
    (path := folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return path


def workbook(folder, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path := folder / "t.xlsx")
    return path


def values(column):
    return [None if missing else cell for cell, missing in zip(column.array, column.isna(), strict=True)]


def test_a_notebook_without_widgets_can_connect():
    kernel = "types.SimpleNamespace(config={'IPKernelApp': {}})"
    code = f"""import sys, types
sys.modules['IPython'] = types.ModuleType('IPython')
sys.modules['IPython'].get_ipython = lambda: {kernel}
sys.modules['ipywidgets'] = None
from automl.tables.files.duck import connect
print(connect().execute('SELECT 7').fetchall())"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[(7,)]\n"


RNG = np.random.default_rng(0)
STEPS = RNG.integers(0, 6, 120)
TYPED = pd.DataFrame(
    {
        "wait": pd.to_timedelta(STEPS * 600, unit="s"),
        "store": pd.Categorical(STEPS + 100),
        "zip": pd.Categorical((STEPS + 100).astype(str)),
        "code": pd.Categorical([None, *(BIG + STEPS[1:]).tolist()], categories=BIG + np.arange(6)),
        "id": pd.array([None, *(BIG + STEPS[1:]).tolist()], dtype="Int64"),
        "month": pd.period_range("2020-01", periods=6, freq="M")[STEPS],
        "at": pd.date_range("2024-03-08", periods=120, freq="7h", tz="America/New_York"),
        "raw": [bytes([97 + step]) for step in STEPS],
        "rate": [Decimal(int(step)).scaleb(-1) + Decimal("0.00") for step in STEPS],
        "a": RNG.normal(size=120),
        "A": RNG.normal(size=120),
    }
)


def test_parquet_in_a_folder_gives_the_frame_and_its_model(tmp_path):
    TYPED[:50].to_parquet(tmp_path / "1.parquet")
    TYPED[50:].iloc[:, ::-1].to_parquet(tmp_path / "2.parquet")
    found, expected = read(tmp_path, Reading(types={"rate": Expected("category")})), as_frame(TYPED)[0]
    for name in TYPED:
        assert values(found[name]) == values(expected[name]), name
        assert found[name].dtype.name == expected[name].dtype.name, name
    with opened_table(tmp_path, Reading()) as file:
        assert all(batch["month"].dtype == expected["month"].dtype for batch, _ in file.batches())
    y = STEPS % 2 + TYPED["a"]
    model = TemplateRegressor("GLM").fit(TYPED, y)
    np.testing.assert_allclose(model.predict(tmp_path), model.predict(TYPED), atol=1e-12)
    np.testing.assert_array_equal(
        TemplateRegressor("GLM").fit(tmp_path, y).predict(TYPED), model.predict(TYPED)
    )


def test_parquet_files_of_different_types_take_one_that_holds_both(tmp_path):
    pyarrow.parquet.write_table(pyarrow.table({"n": [1], "t": [7], "e": [None]}), tmp_path / "1.parquet")
    pyarrow.parquet.write_table(pyarrow.table({"n": [0.5], "t": ["x"], "e": [3]}), tmp_path / "2.parquet")
    assert [values(column) for _, column in read(tmp_path).items()] == [[1, 0.5], ["7", "x"], [None, 3]]


def test_a_gap_leaves_the_whole_numbers_inside_cells_whole(tmp_path):
    pyarrow.parquet.write_table(pyarrow.table({"c": [{"a": BIG + 1}, None]}), tmp_path / "t.parquet")
    assert values(read(tmp_path)["c"]) == [{"a": BIG + 1}, None]


def test_only_folders_below_the_given_one_are_partitions(tmp_path):
    table = pd.DataFrame({"x": [1, 2, 3], "region": list("abc"), "k": ["01", None, "a b/c"]})
    (parent := tmp_path / "region=EU" / "run=7").mkdir(parents=True)
    table.to_parquet(parent / "t", partition_cols=["k"])
    found = read(parent / "t").sort_values("x")
    assert {name: values(found[name]) for name in found} == {name: values(table[name]) for name in table}


@pytest.mark.parametrize("make", [pyarrow.table, polars.DataFrame])
def test_long_whole_numbers_beside_a_gap_keep_their_digits(make):
    frame, _ = as_frame(make({"f": [0.5] * 3, "c": [BIG + 1, BIG + 2, None], "s": list("abc")}))
    assert list(frame) == ["f", "c", "s"] and values(frame["c"]) == [BIG + 1, BIG + 2, None]


@pytest.mark.parametrize("gap", ["", "NA"])
@pytest.mark.parametrize("first", [9 * 10**17, 93 * 10**17, 10**22])
def test_long_codes_in_text_keep_their_digits(tmp_path, first, gap):
    column = read(written(tmp_path, f"c,x\n{first + 1},1\n{first + 2},1\n{gap},1\n"))["c"]
    assert list(map(str, column[:2])) == [str(first + 1), str(first + 2)]


def test_labels_reach_the_typing_as_they_are_written(tmp_path):
    with opened_table(written(tmp_path, "x,y\n1.1,1.1\n1.10,1.10\n"), TARGET) as file:
        assert file.whole()[0].to_dict("list") == {"x": ["1.1", "1.10"], "y": ["1.1", "1.10"]}


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text("0019.,-e+ ", max_size=5) | st.integers().map(str), min_size=1, max_size=3))
def test_a_cell_becomes_a_number_only_with_its_own_value(cells):
    survey, batch = NumeralSurvey(["c"], []), pyarrow.record_batch({"c": cells})
    survey.add(batch)
    for cell, found in zip(cells, survey.conclude([], None, "").parsed(batch)["c"].to_pylist(), strict=True):
        if found is None:
            assert cell.strip() in ("", "-")
        elif found != cell:
            assert found == type(found)(cell.replace(",", ".")) and not cell.strip().startswith("00")


@pytest.mark.parametrize("telling", ["2,5", "2,5 €"])
@pytest.mark.parametrize("place", [0, 6000])
def test_the_decimal_mark_may_show_in_any_row(tmp_path, place, telling):
    rows = ["1.200;3\n"] * 6000
    rows.insert(place, f"1.500;{telling}\n")
    assert set(map(float, read(written(tmp_path, "a;b\n" + "".join(rows)))["a"])) == {1200, 1500}


@pytest.mark.parametrize(("first", "late"), [("\n", "\r\n"), ("\r\n", "\n"), ("\n", "\n  \n")])
def test_line_ends_may_change_in_any_row(tmp_path, first, late):
    found = read(written(tmp_path, f"a,b{first}" + f"1,u{first}" * 6000 + f"2,v{late}" * 10))
    assert found.value_counts().to_dict() == {(1, "u"): 6000, (2, "v"): 10}


def test_quotes_may_be_escaped_with_a_backslash(tmp_path):
    assert read(written(tmp_path, 'a,b\n1,"x"\n2,"say \\"hi\\", ok"\n'))["b"].tolist() == ["x", 'say "hi", ok']


def test_a_cut_or_damaged_gzip_file_is_refused(tmp_path):
    packed = gzip.compress(("x,y\n" + "".join(f"{row},0.5\n" for row in range(30_000))).encode(), 0)
    changed = packed.replace(b"29000,0.5", b"29000,9.5")
    for damaged in (packed[:-4], packed[: len(packed) // 2], changed):
        with pytest.raises(InputError, match="not a whole gzip file"):
            read(written(tmp_path, damaged, "t.csv.gz"))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.arff", "% Deals\n@RELATION deals\n@attribute x numeric\n@data\n1\n", "'% Deals'.*ARFF"),
        ("t.csv", "40.0,1.0,1.0\n41.0,1.0,?\n", "no header.*40.0.*--no-header"),
        ("t.csv", "5.1,3.5,setosa\n4.9,3.0,setosa\n", "no header"),
        ("t.csv", "p,x,n,n\ne,x,y,n\np,b,n,w\n", "no header"),
        ("t.tsv", "x\ty\nr1\t1\t2\nr2\t3\t4\n", "row names"),
        ("t.csv", "x,y\n1,2\n3\n4,5\n", "Line: 3.*begins with 'x,y'"),
        ("t.csv", 'x,y\n1,2\n3,"4\n5,6\n', "Line: 3.*quote"),
        ("t.csv", gzip.compress(b"x,y\n1,2\n"), "is gzip"),
        ("t.csv", b"x,y\n" + b"1,2\n" * 9000 + b"\xe9,3\n", "'x,y'.*--encoding"),
        ("t.parquet", "x,y\n1,2\n3,4\n", "'x,y'.*not Parquet"),
        ("t.xlsx", "x,y\n1,2\n", "not an xlsx.*'x,y'"),
    ],
    ids=lambda each: str(each)[:12],
)
def test_an_unreadable_file_is_named_with_its_cause(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read(written(tmp_path, text, name), TARGET)


@pytest.mark.parametrize("header", ["#,y", "# x,y", "#id,y", "0,1", "2019,y"])
def test_an_odd_header_is_a_header(tmp_path, header):
    found = read(written(tmp_path, f"# A note\n{header}\n1,2\n3,4\n"), TARGET)
    assert list(found) == header.split(",") and len(found) == 2


def test_without_a_header_no_row_is_lost_and_a_model_matches_by_position(tmp_path):
    table = pd.DataFrame({"x0": RNG.normal(size=30), "x1": [None, *range(29)], "x2": RNG.normal(size=30)})
    table.to_csv(tmp_path / "all.csv", header=False, index=False)
    table[["x1", "x2"]].to_excel(tmp_path / "inputs.xlsx", header=False, index=False)
    model = TemplateRegressor("GLM", read_options={"header": False}).fit(tmp_path / "all.csv", target="x0")
    expected = TemplateRegressor("GLM").fit(table, target="x0").predict(table)
    for name in ("all.csv", "inputs.xlsx"):
        np.testing.assert_allclose(model.predict(tmp_path / name), expected)


def test_a_row_is_traced_to_its_line(tmp_path):
    with opened_table(written(tmp_path, 'Title\n\na,b,c\n1,"x\ny",1\n\n,,\n2,z,1\n'), Reading()) as file:
        assert [file.line_of(row) for row in range(len(file.whole()[0]))] == [4, 8]


def test_cells_of_a_sheet_keep_their_types(tmp_path):
    row = [datetime(2024, 1, 2, 3), timedelta(hours=30, minutes=5), time(7, 30), 1.234, True]
    found = read(workbook(tmp_path, [list("abcde"), row, row]), Reading(decimal=","))
    row[2] = timedelta(hours=7, minutes=30)  # A time of day counts from midnight.
    assert [values(found[name]) for name in found] == [[cell, cell] for cell in row]


@pytest.mark.parametrize("stored", [b"<v></v>", b"<v>0</v>"])
def test_a_formula_that_was_never_calculated_is_refused(tmp_path, stored):
    path = workbook(tmp_path, [["x", "y", "total"], [1, 0, 3], [2, 3, "=A3*B3"]])
    with zipfile.ZipFile(path) as plain, zipfile.ZipFile(path := tmp_path / "f.xlsx", "w") as changed:
        for name in plain.namelist():
            changed.writestr(name, plain.read(name).replace(b"<v />", stored).replace(b"<v></v>", stored))
    with pytest.raises(InputError, match=r"cell C3 .*formula"):
        read(path)
    assert len(read(path, Reading(known={"x": Expected("number")}, known_only=True))) == 2


KEPT = {
    "id": pyarrow.array([BIG + 1, None, BIG + 2]),
    "long": pyarrow.array([Decimal(10**20 + 1), Decimal(7), None], pyarrow.decimal128(38, 0)),
    "price": pyarrow.array([Decimal("0.10"), None, Decimal("2.50")]),
    "ratio": pyarrow.array([0.1 + 0.2, None, 1e-300]),
    "day": pyarrow.array([date(2024, 1, 31), None, date(1850, 1, 1)]),
    "at": pyarrow.array([0, None, 1000], pyarrow.timestamp("ms", "Asia/Tokyo")),
    "note": pyarrow.array(["007", " NA ", "a\nb"]),
}
KEPT_AS_TEXT = {
    "id": [str(BIG + 1), "", str(BIG + 2)],
    "long": [str(10**20 + 1), "7", ""],
    "price": ["0.10", "", "2.50"],
    "ratio": ["0.30000000000000004", "", "1e-300"],
    "day": ["2024-01-31", "", "1850-01-01"],
    "at": ["1970-01-01 09:00:00+09:00", "", "1970-01-01 09:00:01+09:00"],
    "note": ["007", " NA ", "a\nb"],
}


@pytest.fixture
def predicted(tmp_path):
    TemplateRegressor("GLM").fit(pd.DataFrame({"ratio": STEPS}), STEPS * 0.5).save(tmp_path / "m")

    def predicted(data, name, keep=tuple(KEPT)):
        read = {"read_options": None, "column_types": None}
        predict_file(tmp_path / "m", data, None, read, tmp_path / name, keep, OutputOptions(), False, False)
        return tmp_path / name

    return predicted


def columns_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return {name: cells for name, *cells in zip(*csv.reader(file), strict=True) if name != "prediction"}


def test_kept_cells_come_out_as_they_went_in(tmp_path, predicted):
    pyarrow.parquet.write_table(pyarrow.table(KEPT), data := tmp_path / "in.parquet")
    assert pyarrow.parquet.read_table(predicted(data, "o.parquet")).select(KEPT).equals(pyarrow.table(KEPT))
    assert columns_of(text := predicted(data, "o.csv")) == KEPT_AS_TEXT
    assert columns_of(predicted(text, "again.csv")) == KEPT_AS_TEXT
    expected = {name: [cell or None for cell in cells] for name, cells in KEPT_AS_TEXT.items()} | {
        "long": [str(10**20 + 1), 7, None],
        "price": [0.1, None, 2.5],
        "ratio": [0.1 + 0.2, None, 1e-300],
        "day": [datetime(2024, 1, 31), None, "1850-01-01"],
    }
    for path in (sheet := predicted(data, "o.xlsx"), predicted(sheet, "again.xlsx")):
        columns = zip(*openpyxl.load_workbook(path).active.values, strict=True)
        assert {name: cells for name, *cells in columns if name in KEPT} == expected


def test_a_kept_carriage_return_stays_in_its_cell(tmp_path, predicted):
    data = written(tmp_path, 'ratio,note\n1,"a\rb"\n2,"c\r\nd"\n')
    assert columns_of(predicted(data, "o.csv", ["note"])) == {"note": ["a\rb", "c\r\nd"]}


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_text_counts_as_the_columns_that_it_becomes(tmp_path, form):
    words = np.array(["".join(letters) for letters in RNG.choice(list("abcdefgh"), (900, 5))])
    texts = [" ".join(row) for row in RNG.choice(words, (12_000, 4)).tolist()]
    table = pd.DataFrame({"review": texts, "title": RNG.choice(texts[:200], 12_000), "x": 1})
    getattr(table, f"to_{form}")(path := tmp_path / f"t.{form}", index=False)
    assert estimated_cells(path) == pytest.approx(12_000 * (28 + 2), rel=0.05)
    with opened_table(path, Reading()) as file:
        assert max(len(batch) for batch, _ in file.batches()) * 30 <= 2_000_000
