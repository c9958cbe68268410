"""A formula's texts give what `predict` gives, when Python, SymPy, DuckDB and LibreOffice evaluate them."""

import re
import shutil
import subprocess

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.special import expit, softmax

from automl import TemplateClassifier, TemplateRegressor
from automl.model.printed import PrintedFormula
from benchmarks.formulas.sizes import size_of
from game.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::automl.DriftWarning")
ODD = '=it\'s "a" 100%_x'
EPOCH = pd.Timestamp("1970-01-01")


def houses(rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "floor area": rng.uniform(1, 5, rows),
            "E": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows)),
            "city": rng.choice(["Paris", ODD, "Nice"], rows),
            "garden": rng.random(rows) < 0.5,
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900 * 24, rows), unit="h"),
            "years": rng.uniform(0.2, 1, rows),
        }
    )


TRAIN, NEW = houses(120, 0), houses(24, 1)
NEW.loc[0, "floor area"] = np.nan
NEW.loc[1, "floor area"] = -1
NEW.loc[2, "city"] = "Lille"
NEW.loc[3, "city"] = None
NEW.loc[4, "sold"] = pd.NaT
LABEL = "'" + ODD.replace("'", "\\'") + "'"
EVERYTHING = (
    f"2 * log(`floor area`) - `floor area` ** 2 / (3 + abs(E)) + 1.5 * (city == {LABEL}) - (city != 'Nice')"
    " + (E > 0.5) - 2 * gaps(E) + garden * max(`floor area`, 2.5) + 1e-05 * sold"
    " + (sold > '2021-03-01') + sin(month(sold)) * cos(weekday(sold)) + tanh(hour(sold) / 9) * exp(-years ** 2)"
    " + min(sqrt(years), 0.7) * square(-0.1 * day(sold)) - -2 * `floor area` ** -1.5"
)
SCORE = "0.4 * `floor area` - 1 - 0.7 * (city == 'Paris') + 0.3 * E"


def formula_model(kind, text, target, **arguments):
    return kind(f"Formula({text}, fit=false)", **arguments).fit(TRAIN, target)


MODELS = {
    "number": lambda: formula_model(TemplateRegressor, EVERYTHING, TRAIN["floor area"].rename("price")),
    "count": lambda: formula_model(TemplateRegressor, f"exp({SCORE})", np.arange(120) % 3, exposure="years"),
    "second class": lambda: formula_model(TemplateClassifier, SCORE, np.where(TRAIN["garden"], "yes", "no")),
    "first class": lambda: formula_model(
        TemplateClassifier, SCORE, np.where(np.arange(120) % 4, "good", "bad")
    ),
    "three classes": lambda: formula_model(TemplateClassifier, f"{SCORE}, 0, 1 - years", np.arange(120) % 3),
}


@pytest.fixture(scope="module")
def models():
    return {name: make() for name, make in MODELS.items()}


def answers(model):
    """The number, or the positive class's probability, or every class's."""
    if not hasattr(model, "classes_"):
        return model.predict(NEW)[:, None]
    shares = model.predict_proba(NEW)
    return shares[:, model.classes_ == model.pos_label_] if shares.shape[1] == 2 else shares


def from_scores(model, scores):
    if not hasattr(model, "classes_"):
        return scores
    return expit(scores) if scores.shape[1] == 1 else softmax(scores, axis=1)


def inputs():
    """Each input of the printed text for the new rows."""
    sold = NEW["sold"]
    cells = {
        "`floor area`": NEW["floor area"],
        "month(sold)": sold.dt.month,
        "weekday(sold)": sold.dt.day_of_week,
        "hour(sold)": sold.dt.hour,
        "day(sold)": sold.dt.day,
        "sold": (sold - EPOCH) / pd.Timedelta(days=1),
        **{name: NEW[name] for name in ("E", "years", "city")},
        "garden": NEW["garden"] * 1.0,
    }
    return {name: column.to_numpy(object if name == "city" else float) for name, column in cells.items()}


def with_fallbacks(scores, text):
    """The scores, with the first fallback that the text gives wherever one has no value."""
    fallback = re.search("# If missing or undefined: .* = (.*)", text)[1]
    return np.where(np.isnan(scores), np.reshape(NEW.eval(fallback), (-1, 1)), scores)


@pytest.mark.parametrize("name", MODELS)
def test_the_printed_text_with_its_notes_is_the_model(models, name):
    text = models[name].formula()
    cells = inputs()
    functions = {
        each: getattr(np, each) for each in ("log", "abs", "sin", "cos", "tanh", "exp", "sqrt", "square")
    }
    functions |= {"min": np.minimum, "max": np.maximum, "gaps": np.isnan}
    functions |= {"fill": lambda x, number: np.where(np.isnan(x), number, x), "cells": cells}
    scores = {}
    for left, right in (line.split(" = ", 1) for line in text.splitlines() if not line.startswith("#")):
        right = right.replace("'2021-03-01'", str((pd.Timestamp("2021-03-01") - EPOCH).days))
        code = re.sub("|".join(map(re.escape, cells)), lambda found: f"cells[{found[0]!r}]", right)
        with np.errstate(all="ignore"):
            scores[left] = eval(code, functions)
    if name == "three classes":
        scores = {label: scores.get(f"score('{label}')", np.zeros(len(NEW))) for label in "012"}
    elif "class" in name:
        assert list(scores) == [f"log_odds('{models[name].pos_label_}')"]
    results = with_fallbacks(np.column_stack(list(scores.values())), text)
    np.testing.assert_allclose(from_scores(models[name], results), answers(models[name]), rtol=1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_sympy_gives_the_predictions(models, name):
    import sympy

    model = models[name]
    cells = inputs()
    cells |= {"floor area": cells["`floor area`"], "gaps(E)": np.isnan(cells["E"]) * 1.0}
    cells |= {
        f"city == {label}": (cells["city"] == eval(label)) * 1.0 for label in ("'Paris'", "'Nice'", LABEL)
    }
    parsed = sympy.sympify(model.formula("sympy"))
    scores = []
    for expression in map(sympy.sympify, parsed if isinstance(parsed, list) else [parsed]):
        symbols = list(expression.free_symbols)
        with np.errstate(all="ignore"):
            values = sympy.lambdify(symbols, expression, "numpy", dummify=True)(
                *(cells[each.name] for each in symbols)
            )
        scores.append(np.broadcast_to(values, len(NEW)))
    results = with_fallbacks(np.column_stack(scores), model.formula())
    np.testing.assert_allclose(from_scores(model, results), answers(model), rtol=1e-9)


@pytest.mark.parametrize("name", ["number", "count", "three classes"])
def test_duckdb_gives_the_predictions(models, name):
    with duckdb.connect() as connection:
        connection.register("rows", NEW)
        found = connection.sql(models[name].to_sql()).df()
    outputs = found.filter(like="p_") if name == "three classes" else found[["prediction"]]
    np.testing.assert_allclose(outputs, answers(models[name]), rtol=1e-9)


def test_onnx_agrees_on_every_function(models, tmp_path):
    import onnxruntime

    model = models["number"]
    model.export_onnx(tmp_path / "m.onnx")
    [found] = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(["prediction"], model.onnx_inputs(NEW))
    np.testing.assert_allclose(found.ravel(), model.predict(NEW), rtol=1e-6)


@pytest.mark.skipif(not shutil.which("soffice"), reason="no LibreOffice")
def test_libreoffice_gives_the_predictions(models, tmp_path):
    header = ["note", *reversed(NEW.columns)]
    formulas = [
        line for model in models.values() for line in model.formula("spreadsheet", header=header).splitlines()
    ]
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.append(header)
    for number, row in enumerate(NEW[header[1:]].astype(object).itertuples(index=False), 2):
        cells = [None if pd.isna(each) else each for each in row]
        sheet.append(["", *cells, *(re.sub(r"(\$[A-Z])2", rf"\g<1>{number}", each) for each in formulas)])
        city = sheet.cell(number, header.index("city") + 1)
        city.data_type = "s" if city.value else city.data_type  # One label starts like a formula.
    book.save(tmp_path / "in.xlsx")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = [
        "soffice",
        profile,
        "--headless",
        "--convert-to",
        "csv",
        "--outdir",
        tmp_path,
        tmp_path / "in.xlsx",
    ]
    subprocess.run(command, check=True, capture_output=True)
    found = pd.read_csv(tmp_path / "in.csv", header=None, skiprows=1).iloc[:, len(header) :]
    np.testing.assert_allclose(found, np.hstack([answers(each) for each in models.values()]), rtol=1e-7)


def test_latex_keeps_the_users_text_as_text():
    text = f"2 * sqrt(`floor area`) / (1 + years) ** 2 - 3e-08 * (city == {LABEL})"
    latex = formula_model(TemplateRegressor, text, TRAIN["years"].rename("a_b^c")).formula("latex")
    assert latex.splitlines()[1] == (
        r"\text{a\_b\textasciicircum{}c} &= "
        r"\frac{2 \cdot \sqrt{\text{floor area}}}{\left(1 + \text{years}\right)^{2}}"
        r""" - \left(3 \times 10^{-8}\right) \cdot \left[\text{city} = \text{=it's "a" 100\%\_x}\right] \\"""
    )


@pytest.mark.parametrize("name", MODELS)
def test_the_size_counts_all_that_is_printed_right_of_an_equals_sign(models, name):
    lines = models[name].formula().splitlines()
    sides = [line.split(" = ", 1)[1] for line in lines if " = " in line]
    assert PrintedFormula.of(models[name]._model).size == sum(map(size_of, sides))


def test_a_scorecards_points_give_the_probability():
    text = "-1.2 + 0.75 * ((years > 0.5) - gaps(E)) + 2 * (city == 'Nice') * (E < 0)"
    model = formula_model(TemplateClassifier, text, TRAIN["garden"])
    rows = model.formula("scorecard").splitlines()
    assert rows[:6] == [
        "points  condition",
        "  -120  every row",
        "   +75  years > 0.5",
        "   -75  E is missing",
        "  +200  city == 'Nice' and E < 0",
        "P('True') = 1 / (1 + exp(-points / 100))",
    ]
    points = (
        -120
        + 75 * (NEW["years"] > 0.5)
        - 75 * NEW["E"].isna()
        + 200 * ((NEW["city"] == "Nice") & (NEW["E"] < 0))
    )
    np.testing.assert_allclose(model.predict_proba(NEW)[:, 1], expit(points / 100))


def test_what_cannot_be_written_is_refused_with_its_cure(models):
    with pytest.raises(InputError, match="only in tests"):
        models["second class"].formula("scorecard")
    with pytest.raises(InputError, match="did you mean 'latex'"):
        models["number"].formula("latec")
    with pytest.raises(InputError, match="lacks 'floor area'"):
        models["count"].formula("spreadsheet", header=["city", "E", "years"])
    with pytest.raises(InputError, match='search="formula"'):
        TemplateRegressor("GLM").fit(TRAIN, TRAIN["years"]).formula("latex")
