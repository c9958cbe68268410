import re
from pathlib import Path

import pytest

from game.registry import all_nodes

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


def test_every_node_is_on_the_templates_page():
    page = (ROOT / "docs/templates.md").read_text("utf-8")
    assert [node.name for node in all_nodes() if f"`{node.name}`" not in page] == []
