import contextlib

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import load_experiment
from benchmarks.documents import read_document
from game.errors import InputError

WORDS = st.text("abc xyz-:é", min_size=1, max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)
KEYS = st.sampled_from(["name", "filename", "y", "x", "models", "subsets", "seed", "tuners", "train_ratio"])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("yaml") / "file.yaml"


@given(st.dictionaries(WORDS, VALUES, min_size=1, max_size=3))
def test_plain_data_comes_back(path, data):
    path.write_text(yaml.safe_dump(data))
    assert read_document(path, ()) == data


@given(st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_values_give_an_experiment_or_a_clear_error(path, changes):
    path.write_text(yaml.safe_dump({"filename": "t", "y": 0, "models": {"a": {"base_model": "GLM"}}} | changes))
    with contextlib.suppress(InputError):
        assert load_experiment(path).fractions()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: &a [*a]", "contains itself"),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "expands"),
        ("a: 1\n\tb: 2", "line 2"),
        ("", "holds no keys"),
    ],
)
def test_what_cannot_be_read_is_refused(path, text, cause):
    path.write_text(text)
    with pytest.raises(InputError, match=cause):
        read_document(path, ())
