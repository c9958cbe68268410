import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from generated import customers
from selenium import webdriver
from selenium.webdriver.common.by import By
from sklearn.metrics import average_precision_score, precision_score, recall_score
from typer.testing import CliRunner

from automl import AutoMLClassifier, AutoMLRegressor, TemplateRegressor, load
from automl.cli.main import app
from automl.report.facts import command
from game import parse

MARKUP = "<img src=x onerror='document.title=1'></script><b class=\"theirs\">&amp;{{7*7}}"
X, Y = customers()
X = X.rename(columns={"balance": MARKUP + "w" * 80}).replace({"region": {"EU": MARKUP}}).assign(id=range(300))
LABELS = Y["tier"].map({0: MARKUP, 10: "-->", 20: "high"}).rename(f"{MARKUP}y")
RELEASED = Path(__file__).parent / "released"


@pytest.fixture(scope="module")
def browser():
    if not (driver := shutil.which("chromedriver")):
        pytest.skip("needs Chromium and its driver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    for flag in ("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--disable-background-networking"):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


@pytest.fixture(scope="module")
def model():
    with pytest.warns(UserWarning, match="identifier"):
        return AutoMLClassifier(max_trials=5, cv=2, n_jobs=1, random_state=0).fit(X, LABELS)


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_fits_keeps_text_as_text_and_sorts(browser, model, tmp_path, width):
    model.report(page := tmp_path / "r.html", *([X, LABELS] if width > 400 else []))
    metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    browser.get(page.as_uri())
    text = browser.find_element(By.TAG_NAME, "body").text
    assert browser.title == f"A model of {MARKUP}y" and not browser.find_elements(
        By.CSS_SELECTOR, "img, .theirs"
    )
    for part in (
        "looks like an identifier",
        "Readiness",
        "Ancestry",
        "ROC",
        "Calibration",
        "Partial dependence",
    ):
        assert part in text
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    browser.execute_script("document.querySelector('#leaderboard button').click();" * 2)
    losses = [
        float(cell.get_attribute("data-number"))
        for cell in browser.find_elements(By.CSS_SELECTOR, "#leaderboard td:first-child")
    ]
    assert losses == sorted(model.leaderboard()["loss"], reverse=True) and browser.get_log("browser") == []


def test_the_command_repeats_the_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.join(Y["spend"]).assign(w=X["id"] % 3).to_csv("TRAIN", index=False)
    options = {
        "max_trials": 3,
        "cv": 2,
        "nodes": ["-SVM", "-KNN"],
        "metric": "mae",
        "column_types": {"id": "category"},
    }
    first = AutoMLRegressor(**options, n_jobs=1).fit("TRAIN", target="spend", sample_weight="w")
    assert (
        CliRunner().invoke(app, shlex.split(command(first._model))[1:], catch_exceptions=False).exit_code == 0
    )
    assert list(load("model.automl").predict("TRAIN")) == list(first.predict("TRAIN"))


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.automl")), ids=lambda path: path.stem)
def test_a_released_file_has_a_report(path, tmp_path):
    load(path).report(tmp_path / "r.html")
    assert "The leaderboard" in (tmp_path / "r.html").read_text("utf-8")


def test_a_model_of_nothing_has_a_report(tmp_path):
    TemplateRegressor("GLM").fit(pd.DataFrame({"a": [1] * 9}), [2] * 9).report(tmp_path / "r.html")
    assert "Left out" in (tmp_path / "r.html").read_text("utf-8")


def test_a_model_and_a_template_draw_themselves(model):
    html = model._repr_mimebundle_()["text/html"]
    assert "Weighted mean" in html and "&lt;img" in html and "<img" not in html
    assert "&lt;outputs&gt;× SigmoidNorm" in parse("ClassifierModel{<outputs>x SigmoidNorm}")._repr_html_()
    assert "AutoMLRegressor" in AutoMLRegressor()._repr_html_()


@pytest.mark.filterwarnings("ignore::automl.AutoMLWarning")
def test_a_rare_class_leads_with_precision_and_has_thresholds_and_its_worst_slice(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"amount": rng.normal(size=6000), "shop": rng.choice(["a", "b", "c", "<web>"], 6000)})
    is_fraud = np.where(rows["shop"] == "<web>", rng.random(6000) < 0.2, rows["amount"] > 2.2)
    own = AutoMLClassifier(template="GBM", cv=2, costs={(True, False): 9}, n_jobs=1).fit(
        rows[:3000], is_fraud[:3000]
    )
    own.save(tmp_path / "m")
    for given in ([], [rows[3000:], is_fraud[3000:]]):
        load(tmp_path / "m").report(tmp_path / "r.html", *given)
        page = (tmp_path / "r.html").read_text("utf-8")
        assert (
            "average precision" in (lead := page[page.index('class="lead"') :].split("</p>")[0])
            and "is right" not in lead
        )
        assert (
            page.index("Choosing a threshold")
            < page.index("shop is &lt;web&gt;")
            < page.index("The leaderboard")
        )
    truth, flagged = is_fraud[3000:], own.predict(rows[3000:])
    cells = re.findall(r">([\d.]+)%?<", page.split('class="own"')[1].split("</tr>")[0])
    precision, recall, cost = (
        precision_score(truth, flagged),
        recall_score(truth, flagged),
        (truth != flagged) * (1 + 8 * truth),
    )
    expected = [0.1, 100 * flagged.mean(), 100 * precision, 100 * recall, precision / truth.mean(), cost.mean()]
    assert list(map(float, cells)) == pytest.approx(expected, rel=0.005)
    assert f"{average_precision_score(truth, own.predict_proba(rows[3000:])[:, 1]):.4g}" in lead
