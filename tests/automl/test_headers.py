"""Headers of several rows give names, and no row of an ordinary table is taken for one."""

import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from automl import TemplateRegressor
from automl.tables.files.header import header_of
from automl.tables.files.reader import opened_table
from automl.tables.reading import Expected, Reading

pytestmark = pytest.mark.filterwarnings("ignore::automl.notes.AutoMLWarning")
ROWS = 60
RNG = np.random.default_rng(0)
NUMBERS = RNG.uniform(1, 99, (ROWS, 4)).round(2)


def drawn(*labels):
    return RNG.choice(labels, ROWS).tolist()


def below(*columns):
    return [list(row) for row in zip(*columns, strict=True)]


def survey(count, single="Response"):
    options = [f"Line {each}" for each in range(count)]
    header = [["Happy", "Use", *[""] * (count - 1), "Age"], [single, *options, single]]
    body = below(drawn("Yes", "No"), *(drawn(each, "") for each in options), drawn("18-29", "30-44"))
    return header, body, ["Happy", *(f"Use {each}" for each in options), "Age"]


ANSWERS = below(drawn("Yes", "No"), drawn("East", "West"), NUMBERS[:, 0].tolist())
QUESTIONS = [["Q1", "Q2", "Q3"], ["Are you happy?", "Where do you live?", "Your age"]]
CASES = {
    "SurveyMonkey": survey(3),
    "SurveyMonkey with many options": survey(14),
    "options alone": survey(3, ""),
    "many options alone": survey(14, ""),
    "questions alone": ([QUESTIONS[0], ["Response"] * 3], ANSWERS, QUESTIONS[0]),
    "Qualtrics": ([*QUESTIONS, [f'{{"ImportId":"QID{each}"}}' for each in "123"]], ANSWERS, QUESTIONS[0]),
    "older Qualtrics": (QUESTIONS, ANSWERS, QUESTIONS[0]),
    "units": ([list("abcd"), ["cm", "cm", "", "kg"]], NUMBERS.tolist(), list("abcd")),
    "years": (
        [["sales", "", "cost", ""], ["2022", "2023"] * 2],
        NUMBERS.tolist(),
        ["sales 2022", "sales 2023", "cost 2022", "cost 2023"],
    ),
    "a title above": ([["Survey", "", ""], *QUESTIONS], ANSWERS, QUESTIONS[0]),
}


def saved(rows, path):
    if path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    else:
        book = Workbook()
        for row in rows:
            book.active.append([None if cell == "" else cell for cell in row])
        book.save(path)
    return path


def read(path, **reading):
    with opened_table(path, Reading(**reading)) as file:
        return file.whole()[0]


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
@pytest.mark.parametrize("case", CASES)
def test_the_rows_of_a_header_give_names_and_no_example(case, name, tmp_path):
    header, body, names = CASES[case]
    frame = read(saved(header + body, tmp_path / name))
    assert frame.columns.tolist() == names
    assert len(frame) == ROWS


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
@pytest.mark.parametrize("index", [None, "id"])
@pytest.mark.parametrize("levels", [2, 3])
def test_the_levels_that_pandas_writes_are_joined(name, index, levels, tmp_path):
    keys = [("a", "x", "p"), ("a", "x", "q"), ("b", "x", "p"), ("b", "y", "p")]
    keys = keys if levels == 3 else [("a", "x"), ("a", "y"), ("b", "x"), ("b", "y")]
    frame = pd.DataFrame(NUMBERS, columns=pd.MultiIndex.from_tuples(keys)).rename_axis(index)
    (frame.to_csv if name == "t.csv" else frame.to_excel)(tmp_path / name)
    found = read(tmp_path / name, empty_rows=True)
    names = ["a x p", "a x q", "b x", "b y"] if levels == 3 else ["a x", "a y", "b x", "b y"]
    assert found.columns.tolist() == [index or "column0", *names]
    np.testing.assert_array_equal(found.iloc[:, 1:], NUMBERS)


@pytest.mark.parametrize(
    "case", ["SurveyMonkey", "many options alone", "Qualtrics", "older Qualtrics", "years"]
)
def test_a_later_file_of_one_row_gets_one_prediction(case, tmp_path):
    header, body, _ = CASES[case]
    model = TemplateRegressor("GLM").fit(path := saved(header + body, tmp_path / "t.csv"), NUMBERS[:, 3])
    assert model.predict(saved(header + body[:1], tmp_path / "one.csv")) == pytest.approx(
        model.predict(path)[:1]
    )


@pytest.mark.parametrize(
    "first",
    [["Maybe", "North", 5], ["Yes", "East", "unknown"], ["unknown"] * 3, ["", "", "<5"], ["Notes", "", ""]],
)
def test_an_odd_first_row_is_data(first, tmp_path):
    assert len(read(saved([["a", "b", "c"], first, *ANSWERS], tmp_path / "t.csv"))) == ROWS + 1


def test_a_title_of_two_cells_is_no_part_of_the_names(tmp_path):
    rows = [["Report", "", "March", ""], list("abcd"), *NUMBERS.tolist()]
    assert read(saved(rows, tmp_path / "t.csv"), known={"d": Expected(None)}).columns.tolist() == list("abcd")


def test_a_run_of_an_earlier_release_keeps_its_second_row(tmp_path):
    assert len(read(saved(QUESTIONS + ANSWERS, tmp_path / "t.csv"), for_earlier_run=True)) == ROWS + 1


_COLUMNS = [
    lambda rng: str(rng.integers(1990, 2030)),
    lambda rng: f"${rng.uniform(0, 9999):,.2f}",
    lambda rng: f"{rng.integers(1, 28)} Jan 2024",
    lambda rng: rng.choice(["red", "green", "blue", ""]),
    lambda rng: rng.choice(["x", ""]),
    lambda rng: f"name {rng.zipf(1.5)}",
    lambda rng: rng.choice(["Response", "None", "Progression"]),
    lambda rng: "same",
]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(_COLUMNS), min_size=2, max_size=6), st.integers(1, 60), st.integers(0, 999))
def test_an_ordinary_table_has_one_row_of_names(columns, rows, seed):
    rng = np.random.default_rng(seed)
    names = [f"c{place}" for place in range(len(columns))]
    body = [[str(cell(rng)) for cell in columns] for _ in range(rows)]
    assert header_of([names, *body], Reading(), "t.csv").skip == 1
