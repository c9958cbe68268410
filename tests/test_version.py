"""Each release has a number of its own."""

import json
import re
import zipfile
from pathlib import Path

import pytest
from generated import customers
from packaging.version import Version

from automl import TemplateRegressor, __version__

ROOT = Path(__file__).parents[1]


def manifest_of(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("manifest.json"))


@pytest.fixture(scope="module")
def new_manifest(tmp_path_factory):
    X, Y = customers(50)
    path = tmp_path_factory.mktemp("version") / "m.automl"
    TemplateRegressor("GLM").fit(X, Y["spend"]).save(path)
    return manifest_of(path)


def test_the_changelog_begins_with_this_release_and_names_none_twice():
    headings = re.findall(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.M)
    assert headings[0] == __version__
    assert headings == sorted(set(headings), key=Version, reverse=True)


def test_a_model_file_names_the_release_that_wrote_it(new_manifest):
    assert new_manifest["written_by"] == __version__


def test_a_new_format_comes_with_a_higher_release(new_manifest):
    released = [manifest_of(path) for path in ROOT.glob("tests/automl/released/*.automl")]
    earlier = [each for each in released if each["version"] < new_manifest["version"]]
    assert max(Version(each["written_by"]) for each in earlier) < Version(__version__)
