import errno
import io
import json
import os
import resource
import stat
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from generated import customers

from automl import TemplateClassifier, TemplateRegressor, load
from automl.saving import replacing, reporting_full_disk
from automl.tables.files.output import write_table
from game.errors import InputError

X, Y = customers()


@pytest.fixture
def saved(tmp_path):
    TemplateRegressor("GBM(rounds=20)", n_jobs=1).fit(X, Y["spend"]).save(tmp_path / "m.automl")
    return tmp_path / "m.automl"


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_a_file_is_private_while_it_is_written_and_then_keeps_its_mode(tmp_path, mode):
    (path := tmp_path / "file").touch()
    path.chmod(mode)
    with replacing(path) as temporary:
        temporary.write_text("new")
        assert mode_of(temporary) == 0o600
    assert (mode_of(path), path.read_text(), list(tmp_path.iterdir())) == (mode, "new", [path])


def test_a_new_file_gets_the_usual_mode(saved):
    (usual := saved.with_name("usual")).touch()
    assert mode_of(saved) == mode_of(usual)


@pytest.mark.parametrize("name", ["m.automl", "r.html", "p.csv", "p.csv.gz", "p.parquet"])
def test_a_full_disk_is_one_sentence_with_the_folder(saved, name):
    model, before, usual = load(saved), saved.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    write = {"m": model.save, "r": model.report, "p": lambda path: write_table([X], path, raw=True)}[name[0]]
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, usual[1]))
    try:
        with pytest.raises(InputError, match=f"no room to write in {saved.parent} "):
            write(saved.with_name(name))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


def test_another_error_is_not_called_a_full_disk(tmp_path):
    with pytest.raises(PermissionError), reporting_full_disk(tmp_path):
        raise OSError(errno.EACCES, "Permission denied")


@pytest.mark.parametrize(
    ("owner", "name", "error"),
    [(np.lib.format, "read_array", MemoryError), (json, "loads", AttributeError)],
)
def test_a_sound_file_is_not_called_damaged(saved, monkeypatch, owner, name, error):
    def failing(*arguments, **options):
        raise error("the true cause")

    with monkeypatch.context() as patch, pytest.raises(error, match="the true cause"):
        patch.setattr(owner, name, failing)
        load(saved)


def test_an_array_that_claims_more_than_it_holds_is_damage(saved):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (2**55,)})
    with zipfile.ZipFile(saved) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(saved, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, header.getvalue() if name.endswith(".npy") else content)
    with pytest.raises(InputError, match="damaged"):
        load(saved)


def test_labels_survive_a_cp1252_pipe(tmp_path):
    labels = Y["churn"].map({"yes": "\N{SNOWMAN}", "no": "\N{GREEK SMALL LETTER PI}"})
    (model := TemplateClassifier("GLM", n_jobs=1).fit(X, labels)).save(tmp_path / "m.automl")
    X.to_csv(tmp_path / "x.csv", index=False)
    done = subprocess.run(
        [sys.executable, "-m", "automl", "predict", tmp_path / "m.automl", tmp_path / "x.csv"],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
        check=True,
    )
    assert list(pd.read_csv(io.BytesIO(done.stdout))["prediction"]) == list(model.predict(X))
