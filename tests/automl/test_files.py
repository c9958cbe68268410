"""Files as people save them give the numbers of the clean file, or an error that names the flag."""

import gzip
import io
from datetime import datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from automl import TemplateRegressor, load
from automl.tables.files.output import write_csv, write_table
from automl.tables.inputs import FitInputs
from automl.tables.later import later_batches
from automl.tables.reading import Reading
from automl.tables.spelling.dates import moments_in
from automl.tables.spelling.numbers import amount_in
from automl.tables.target_inference import target_for
from game.errors import InputError

RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "price": RNG.normal(0, 3000, 40).round(2),
        "count": RNG.integers(900, 9000, 40),
        "share": RNG.integers(0, 1000, 40) / 1000,
        "age": np.where(RNG.random(40) < 0.2, np.nan, RNG.integers(18, 80, 40)),
        "zip": RNG.choice(["01234", "1234", "10_20"], 40),
        "town": RNG.choice(["Zürich", "Bern, BE", "O'Hare"], 40),
        "day": pd.Timestamp("2023-12-01") + pd.to_timedelta(RNG.integers(0, 90, 40), unit="D"),
        "y": RNG.normal(size=40).round(4),
    }
)
SWAPPED = str.maketrans(",.", ".,")


def csv(frame=CLEAN, **options):
    return frame.to_csv(index=False, **options)


def spelled(sep=",", **spellings):
    return csv(CLEAN.assign(**{name: CLEAN[name].map(spell) for name, spell in spellings.items()}), sep=sep)


def european(number):
    return f"{number:,}".translate(SWAPPED)


def read(path, types=None, **options):
    examples = FitInputs(path, target="y", reading=Reading.of(options, types)).whole()
    data = examples.prepared(target_for(None)).data
    return np.column_stack([data.values, data.target])


VARIANTS = {
    "tabs": csv(sep="\t"),
    "semicolons and decimal commas": csv(sep=";", decimal=","),
    "quoted decimal commas": csv(decimal=","),
    "thousands": spelled(price="{:,}".format, count="{:,}".format),
    "european thousands": spelled(";", **dict.fromkeys(["price", "count", "share", "age", "y"], european)),
    "currency": spelled(price=lambda x: f"${x:,.2f}" if x > 0 else f"(${-x:,.2f})", y="{} €".format),
    "per cent": spelled(share="{:.1%}".format),
    "byte-order mark": "\ufeff" + csv(quoting=1),
    "windows": csv(lineterminator="\r\n"),
    "old mac": csv(lineterminator="\r"),
    "mixed line ends": csv().replace("\n", "\r\n", 3),
    "title": "Sales, by town\nMarch\n\n" + csv(),
    "title over semicolons": "Sales, 2024\n" + csv(sep=";", decimal=","),
    "padded title": "Sales,,,,,,,\n,,,,,,,\n" + csv(),
    "blank lines": csv().replace("\n", "\n\n", 5) + "\n\n",
    "notes": "# Sales\n#\n# by town; day; and, in, all, just, eight, cells, of, notes\n" + csv(),
    "many notes": "# A note, of which there are more than rows\n" * 300 + csv(sep="\t"),
    "quotes in a note": '# The "best" 5" nails\n' + csv(),
    "line break in a name": "\ufeff" + csv(lineterminator="\r\n").replace("price", '"price\n"'),
    "row names from R": CLEAN.rename(index=str).to_csv(sep=" ", quoting=2, index_label=False),
    "lines of spaces": csv().replace("\n", "\n   \n", 2) + " ",
    "empty columns": csv().replace("\n", ",,\n"),
    "spaces": csv(sep="|").replace("|", " | "),
    "upper-case names": csv(CLEAN.rename(columns=str.upper)),
    "NA": csv(na_rep="NA"),
    "sheet errors": csv(na_rep="#DIV/0!"),
} | {
    form: csv(date_format=form)
    for form in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d-%b-%y", "%B %d, %Y", "%m/%d/%Y %I:%M %p")
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m"
    TemplateRegressor("GLM").fit(CLEAN, target="y").save(path)
    return load(path)


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_gives_the_clean_numbers_to_fit_and_to_predict(tmp_path, model, name):
    (path := tmp_path / "t.csv").write_bytes(VARIANTS[name].encode())
    np.testing.assert_array_equal(read(path), read(CLEAN))
    np.testing.assert_array_equal(model.predict(path), model.predict(CLEAN))


def test_gzip_xlsx_and_standard_input(tmp_path, monkeypatch):
    (tmp_path / "t.tsv.gz").write_bytes(gzip.compress(csv(sep="\t").encode()))
    CLEAN.to_excel(tmp_path / "t.xlsx", index=False, startrow=2)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(csv().encode())))
    for path in (tmp_path / "t.tsv.gz", tmp_path / "t.xlsx", "-"):
        np.testing.assert_array_equal(read(path), read(CLEAN))


def test_one_of_several_sheets_has_to_be_named(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        CLEAN[:5].to_excel(book, sheet_name="Old", index=False)
        CLEAN.to_excel(book, sheet_name="New", index=False)
    with pytest.raises(InputError, match=r"'Old', 'New'.*--sheet"):
        read(path)
    np.testing.assert_array_equal(read(path, sheet="new"), read(CLEAN))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_has_to_be_named(tmp_path, encoding):
    (path := tmp_path / "t.csv").write_bytes(csv().encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        read(path)
    np.testing.assert_array_equal(read(path, encoding=encoding), read(CLEAN))


def test_what_is_ambiguous_names_its_flag_and_the_model_remembers(tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "n;day;y\n1,200;01/02/2024;1\n3,500;03/02/2024;2\n2,000;02/02/2024;4\n"
    )
    with pytest.raises(InputError, match=r"'n' has '1,200'.*--decimal"):
        read(path)
    with pytest.raises(InputError, match=r"'01/02/2024'.*--type 'day=date-dmy'"):
        read(path, decimal=",")
    assert read(path, {"day": "date-dmy"}, decimal=",")[:2, :2].tolist() == [[1.2, 19754], [3.5, 19756]]
    assert read(path, {"day": "date-mdy"}, decimal=".")[:2, :2].tolist() == [[1200, 19724], [3500, 19784]]
    model = TemplateRegressor("GLM", column_types={"day": "date-dmy"}, read_options={"decimal": ","})
    model.fit(path, target="y").save(tmp_path / "m")
    clean = pd.DataFrame({"n": [1.2, 3.5, 2], "day": ["2024-02-01", "2024-02-03", "2024-02-02"]})
    loaded = load(tmp_path / "m").set_params(column_types=None)
    np.testing.assert_array_equal(loaded.predict(path), model.predict(clean))


def test_a_late_row_settles_the_order_of_a_streamed_file(tmp_path):
    table = CLEAN.sample(3000, replace=True, random_state=0).assign(day=pd.Timestamp("2024-02-01"))
    table.iloc[-1, 6] = pd.Timestamp("2024-02-20")
    (path := tmp_path / "t.csv").write_text(csv(table, date_format="%d/%m/%Y"), encoding="utf-8")
    schema = FitInputs(CLEAN, target="y").whole().prepared(target_for(None)).schema
    batches = [schema.encode(plain) for _, plain in later_batches(path, schema, Reading(batch_cells=1))]
    assert len(batches) == 2
    np.testing.assert_array_equal(np.vstack(batches), schema.encode(table))


def test_an_empty_row_is_predicted_but_not_learned_from(tmp_path, model):
    table = CLEAN.reindex([0, 1, -1, *range(2, 40), -2])
    (tmp_path / "t.csv").write_text(csv(table).replace("\n", "\n\n", 3), encoding="utf-8")
    table.to_excel(tmp_path / "t.xlsx", index=False)
    for path in (tmp_path / "t.csv", tmp_path / "t.xlsx"):
        np.testing.assert_array_equal(model.predict(path), model.predict(table))
        np.testing.assert_array_equal(read(path), read(CLEAN))


def test_too_many_columns_are_refused_from_the_header(tmp_path):
    (path := tmp_path / "t.csv").write_text(",".join(map(str, range(100_001))))
    with pytest.raises(InputError, match=r"100,001 columns.*limit"):
        read(path)


@given(
    st.decimals(-(10**9), 10**9, places=2),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from(["{}", "${}", "{} €", "CHF {}"]),
)
def test_an_amount_is_read_back(number, marks, frame):
    amount = amount_in(frame.format(f"{number:,}".translate(str.maketrans(",.", marks))))
    assert Decimal(amount.plain(marks[1], False)) == number


@given(
    st.datetimes(datetime(1970, 1, 1), datetime(2060, 1, 1)),
    st.sampled_from(["%d/%m/%y", "%d.%m.%Y", "%a, %d %b %Y"]),
)
def test_a_date_is_read_back(moment, form):
    assert moments_in(moment.strftime(f"{form} %I:%M:%S %p"))["dmy"] == f"{moment:%Y-%m-%d %H:%M:%S}"


@pytest.mark.parametrize("key", ["1.2.3", "192.168.0.1", "007", "12-34", "1,2,3", "31/31/2024", "5 kg", "."])
def test_a_code_is_neither_an_amount_nor_a_date(key):
    assert not amount_in(key) and not moments_in(key)


LABELS = ["=1+1", "@SUM(A1)", "-2+3", "+a", "\t=1", "-1", "+", "<=50K", "-1e+5", "#N/A"]


def test_in_csv_a_formula_gets_an_apostrophe_unless_raw():
    frames, guarded, raw = [pd.DataFrame({"=a": LABELS})], io.StringIO(), io.StringIO()
    with pytest.warns(UserWarning, match="--raw"):
        write_csv(frames, guarded, False)
    write_csv(frames, raw, True)
    assert guarded.getvalue().splitlines() == ["'=a", *(f"'{each}" for each in LABELS[:5]), *LABELS[5:]]
    assert raw.getvalue().splitlines() == ["=a", *LABELS]


def test_in_xlsx_and_parquet_labels_are_text(tmp_path):
    frame = pd.DataFrame({"=a": LABELS, "p": 0.5})
    for name in ("p.xlsx", "p.parquet"):
        write_table([frame[:3], frame[3:]], tmp_path / name, False)
    labels, shares = openpyxl.load_workbook(tmp_path / "p.xlsx").active.columns
    assert [(cell.value, cell.data_type) for cell in labels] == [(each, "s") for each in ["=a", *LABELS]]
    assert shares[1].value == 0.5
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "p.parquet"), frame)
