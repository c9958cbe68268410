"""A file that cannot be read in time gives a sample of all its rows, however it is sorted."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

from automl.chunks.partitioning import partitioned
from automl.tables.files import sampling
from automl.tables.files.sampling import WHOLE, Block, Sample, TooSlowError, paced
from automl.tables.inputs import FitInputs
from automl.tables.reading import Reading
from automl.tables.survey import Survey
from game.chunks import BUCKETS

pytestmark = pytest.mark.filterwarnings("ignore::automl.notes.AutoMLWarning")
ROWS = 20_000
CODES = np.repeat([0, 1, 2], [ROWS // 20, 17 * ROWS // 20, ROWS // 10])
SORTED = pd.DataFrame({"x": CODES + np.random.default_rng(0).random(ROWS), "y": np.array(list("abc"))[CODES]})


def in_folder(path):
    path.mkdir()
    for label, part in SORTED.groupby("y"):
        part.to_csv(path / f"{label}.csv", index=False)


WRITERS = {
    "t.csv": lambda path: SORTED.to_csv(path, index=False),
    "t.csv.gz": lambda path: SORTED.to_csv(path, index=False),
    "t.xlsx": lambda path: SORTED.to_excel(path, index=False),
    "one group.parquet": lambda path: SORTED.astype({"y": "category"}).to_parquet(path),
    "many groups.parquet": lambda path: SORTED.to_parquet(path, row_group_size=100),
    "folder": in_folder,
}


@pytest.fixture
def slow_work_on_rows(monkeypatch):
    """Simulate the clock: parsing a block takes a second, and working on its rows ten."""
    clock = [0.0]
    add = Survey.add

    def monotonic():
        clock[0] += 1
        return clock[0]

    def add_slowly(survey, examples):
        clock[0] += 9
        return add(survey, examples)

    monkeypatch.setattr(sampling, "monotonic", monotonic)
    monkeypatch.setattr(Survey, "add", add_slowly)


def read(path, folder, until, sample=None):
    given = FitInputs(path, target="y", reading=Reading(batch_cells=1))
    return partitioned(given, 0, folder, until, sample=sample)


@pytest.mark.parametrize("name", WRITERS)
def test_a_sorted_file_is_sampled_from_end_to_end(name, tmp_path, slow_work_on_rows):
    WRITERS[name](tmp_path / name)
    with pytest.warns(UserWarning, match="of 20,000 rows could be read in time"):
        found = read(tmp_path / name, tmp_path / "shards", 0)
    data = found.rows.between(range(BUCKETS))
    assert len(data) == found.shape.rows < ROWS / 4
    np.testing.assert_allclose(np.bincount(data.target) / len(data), [0.05, 0.85, 0.1], atol=0.03)
    np.testing.assert_array_equal(data.values[:, 0].astype(int), data.target)


def test_the_stored_sample_gives_the_same_rows_with_more_time(tmp_path, slow_work_on_rows):
    WRITERS["t.csv"](path := tmp_path / "t.csv")
    first = read(path, tmp_path / "first", 0)
    again = read(path, tmp_path / "again", np.inf, Sample(**asdict(first.sample)))
    np.testing.assert_array_equal(*(each.rows.between(range(BUCKETS)).values for each in (first, again)))


@pytest.mark.parametrize("share", [0.1, 0.8])
def test_a_text_file_gives_the_rows_that_its_parquet_gives(share, tmp_path):
    """The small sample comes from the rows kept in the first pass, and the large one from another pass."""
    in_folder(tmp_path / "folder")
    with (tmp_path / "folder" / "b.csv").open("a") as file:
        file.write("   \n")  # The first read of this file fails at its end, and it is read again.
    SORTED.to_parquet(tmp_path / "t.parquet")
    found = [
        read(tmp_path / name, tmp_path / f"{name} shards", np.inf, Sample(row_share=share)).rows
        for name in ("folder", "t.parquet")
    ]
    np.testing.assert_array_equal(*(each.between(range(BUCKETS)).values for each in found))


def test_no_sample_has_the_totals_at_the_end():
    assert Sample(row_share=0.999).rows_in(Block(900, 100, None), 1000).max() < 99


def simulated_read(monkeypatch, until):
    """Parsing a block of 100 takes a second, and working on its rows nine more."""
    clock = [0.0]
    monkeypatch.setattr(sampling, "monotonic", lambda: clock[0])

    def blocks():
        for first in range(0, 100_000, 1000):
            clock[0] += 1
            yield Block(first, 1000, None)

    for _ in paced(blocks(), WHOLE, lambda sample: 100_000, 10, until):
        clock[0] += 9
    return clock[0]


def test_a_read_that_ends_in_time_is_whole(monkeypatch):
    assert simulated_read(monkeypatch, 1010) == 1000


def test_a_slow_read_asks_for_a_sample_that_fills_most_of_the_time_left(monkeypatch):
    with pytest.raises(TooSlowError) as caught:
        simulated_read(monkeypatch, 600)
    seconds_left = 600 - sampling.monotonic()
    assert 0.5 * seconds_left < 100 + 900 * caught.value.sample.row_share < seconds_left
