import json
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
ROOT = Path(__file__).parents[1]
CELLS = [
    "from importlib.util import find_spec\n"
    "assert not any(map(find_spec, ['ipywidgets', 'matplotlib', 'onnx', 'distributed', 'polars']))",
    "import automl\n"
    "from sklearn.datasets import load_wine\n"
    "load_wine(as_frame=True).frame.to_csv('wine.csv', index=False)\n"
    "model = automl.AutoMLClassifier(max_trials=2, cv=2, n_jobs=1, random_state=0, verbose=1)",
    "model.fit('wine.csv', target='target')",
    "model.save('wine.automl')\n"
    "model.report('wine.html', 'wine.csv')\n"
    "float((automl.load('wine.automl').predict('wine.csv') == load_wine().target).mean())",
]


def needed(requirements):
    """Return the installed distributions that pip would install for these requirements."""
    waiting, found = [(Requirement(each), "") for each in requirements], {}
    while waiting:
        requirement, asked_with = waiting.pop()
        if requirement.marker and not requirement.marker.evaluate({"extra": asked_with}):
            continue
        installed = distribution(requirement.name)
        for extra in {"", *requirement.extras}:
            if (installed.name, extra) not in found:
                found[installed.name, extra] = installed
                waiting += [(Requirement(each), extra) for each in installed.requires or []]
    return found.values()


def core_environment(folder):
    """Return the Python of a new environment with the core and a kernel, linked from this one to save time."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    for installed in [*needed([*project["dependencies"], "ipykernel"]), distribution(project["name"])]:
        for name in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            if not (packages / name).exists():
                (packages / name).symlink_to(installed.locate_file(name))
    return folder / "bin" / "python"


@pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")
def test_a_notebook_runs_with_only_the_core_installed(tmp_path, monkeypatch):
    command = [str(core_environment(tmp_path / "env")), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (kernel := tmp_path / "kernels" / "core").mkdir(parents=True)
    (kernel / "kernel.json").write_text(json.dumps({"argv": command, "display_name": "core"}))
    for name in ("JUPYTER_PATH", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    nbclient.execute(notebook, kernel_name="core", startup_timeout=120)
    fitted, accuracy = (cell.outputs[-1].data for cell in notebook.cells[2:])
    assert "Predicts <b>target</b>" in fitted["text/html"] and float(accuracy["text/plain"]) > 0.9
    assert not any("Warning" in each.get("text", "") for each in notebook.cells[2].outputs)
