import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from automl.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = [
    code for page in PAGES for code in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)
]


@pytest.mark.filterwarnings("ignore:.*holds training rows")
@pytest.mark.parametrize("code", EXAMPLES, ids=range(len(EXAMPLES)))
def test_an_example_runs(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code, {"__name__": __name__})


@pytest.mark.filterwarnings("ignore")
def test_the_tutorials_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, ROOT / "examples/demo_tables.py", "."], check=True)
    subprocess.run([sys.executable, ROOT / "examples/demo_shop.py", "shop"], check=True)
    tutorial = (ROOT / "docs/tutorial.md").read_text("utf-8")
    for text, path in re.findall("^echo '(.*)' > (.*)", tutorial, re.M):
        Path(path).write_text(text)
    for line in re.findall("^automl (.*)", tutorial, re.M):
        words = shlex.split(re.sub(r"--time (\d)0", r"--time \1", line), comments=True)
        assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
    assert {"report.html", "predictions.csv", "m.onnx", "calls.csv"} <= {
        each.name for each in tmp_path.iterdir()
    }


def test_the_node_table_is_the_registrys():
    table = runpy.run_path(str(ROOT / "docs/node_table.py"))
    assert table["PAGE"].read_text("utf-8") == table["page"]()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        headings = re.findall("^#+ (.*)", target.read_text("utf-8").lower(), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
