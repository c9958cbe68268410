"""An error about a file, a target or the disk names its true cause."""

import errno
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from automl import TemplateClassifier, TemplateRegressor
from automl.errors import NoRoomError
from automl.tables.inputs import FitInputs
from game.errors import InputError

INPUTS = np.arange(20.0)[:, None]


def read(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content)
    return FitInputs(tmp_path / "t.csv", target="y").whole()


@pytest.mark.parametrize("rows", [3, 6000])
@pytest.mark.parametrize("line", [b"1\x002,3\n", b"\x00" * 50])
def test_a_nul_byte_is_named_with_its_line(rows, line, tmp_path):
    with pytest.raises(InputError, match=f"Line {rows + 2} of .* has a NUL byte"):
        read(tmp_path, b"x,y\n" + b"1,2\n" * rows + line)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_the_nul_bytes_of_a_wide_encoding_ask_for_the_encoding(encoding, tmp_path):
    with pytest.raises(InputError, match="--encoding"):
        read(tmp_path, "x,y\n1,2\n".encode(encoding))


@pytest.mark.parametrize("rows", [3, 6000])
@pytest.mark.parametrize("cell", [b"a" * 4_100_000, "é".encode() * 2_100_000, b"a" * 17_000_000], ids=len)
def test_a_long_line_is_refused_at_the_documented_limit(rows, cell, tmp_path):
    with pytest.raises(InputError, match=f"Line {rows + 2} of .* limit of 4 MB"):
        read(tmp_path, b"x,y\n" + b"b,2\n" * rows + cell + b",1\nb,2\n")


def test_a_line_within_the_limit_is_read(tmp_path):
    assert len(read(tmp_path, b"x,y\nb,2\n" + b"a" * 3_900_000 + b",1\n").frame) == 2


@pytest.mark.parametrize("estimator", [TemplateClassifier, TemplateRegressor])
@pytest.mark.parametrize(
    ("y", "cause"),
    [
        ([{"a": each % 2} for each in range(20)], "holds dicts"),
        (pd.Series([[each % 2, 1] for each in range(20)]), "holds lists"),
        ([[1] * (each % 2 + 1) for each in range(20)], "holds lists"),
        (np.zeros(20, dtype=[("event", bool), ("time", float)]), "is a structured array"),
        ({"a": list(range(20))}, "is a dict"),
    ],
)
def test_a_structured_target_is_refused_as_such(estimator, y, cause):
    with pytest.raises(InputError, match=cause):
        estimator("GLM").fit(INPUTS, y)


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_file_whose_target_has_parts_is_refused_as_such(is_chunked, tmp_path):
    pd.DataFrame({"x": range(20), "y": [{"a": each} for each in range(20)]}).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(InputError, match="holds dicts"):
        TemplateRegressor("GLM", chunks=2 if is_chunked else None).fit(tmp_path / "t.parquet", target="y")


@pytest.mark.parametrize(("owner", "name"), [(Path, "write_text"), (tempfile, "mkdtemp")])
def test_a_full_temporary_folder_is_named(owner, name, tmp_path, monkeypatch):
    def full(*arguments, **more):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(owner, name, full)
    with pytest.raises(NoRoomError, match=f"no room to write in {tempfile.gettempdir()} .*TMPDIR"):
        read(tmp_path, b"x,y\n1,2\n")
