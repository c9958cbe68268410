from functools import partial

import numpy as np
import pandas as pd
import pytest
from generated import customers
from hypothesis import given
from hypothesis import strategies as st

from automl.tables.files.reader import opened_table
from automl.tables.inputs import FitInputs
from automl.tables.reading import Reading
from automl.tables.target_inference import infer_target, inferred_task
from game.errors import InputError


def infer_schema(frame, named):
    prepared = (
        FitInputs(frame, np.arange(len(frame))).whole().prepared(partial(infer_target, task="regression"))
    )
    return prepared.schema, prepared.data.values


def batches(path):
    with opened_table(path, Reading()) as file:
        return [batch for batch, _ in file.batches()]


def read_table(path):
    return pd.concat(batches(path))


def encoded(*cells):
    schema, values = infer_schema(pd.DataFrame({"c": list(cells)}), True)
    return schema.fields[0], values


def test_a_frame_its_csv_and_its_parquet_give_the_same_numbers(tmp_path):
    frame, _ = customers()
    frame.to_csv(tmp_path / "t[1]*.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    schema, values = infer_schema(frame, True)
    assert [field.kind for field in schema.fields] == ["number", "number", "category", "number", "date"]
    for name in ("t[1]*.csv", "t.parquet"):
        read_schema, read_values = infer_schema(read_table(tmp_path / name), True)
        assert read_schema == schema
        np.testing.assert_array_equal(read_values, values)


def test_na_is_missing_among_numbers_and_a_label_among_words():
    np.testing.assert_array_equal(
        encoded("1.5", "NA", " 2 ", "?", "inf")[1][:, 0], [1.5, np.nan, 2, np.nan, np.nan]
    )
    assert encoded("NA", "NA", "NA", "EU", "EU", "")[0].levels == ("NA", "EU")


def test_a_leading_zero_makes_a_code():
    assert encoded("007", "007", "7", "7")[0].levels == ("007", "7")


def test_a_date_becomes_its_parts():
    field, values = encoded("1970-01-03 06:30:00", "2024-02-29 00:00:00")
    assert dict(zip(field.parts, values[0], strict=True)) == pytest.approx(
        {"time": 2 + 6.5 / 24, "month": 1, "day": 3, "weekday": 5, "hour": 6.5}
    )


def test_rare_and_new_categories_share_a_code_in_any_spelling():
    field, _ = encoded("1", "1", "1", "x", "x", "once")
    np.testing.assert_array_equal(
        field.encode(pd.Series([1.0, None, "once", "new", " x"]))[0], [0, np.nan, 2, 2, 1]
    )


def test_text_in_a_number_column_is_named():
    with pytest.raises(InputError, match="'c' should hold numbers but has 'lots'"):
        encoded(1, 2)[0].encode(pd.Series(["3", "lots"], name="c"))
    with pytest.warns(UserWarning, match="'c' has 'lots'"):
        encoded(*map(str, range(50)), "1", "lots")


@given(st.lists(st.floats(-1e100, 1e100) | st.none(), min_size=1, max_size=20))
def test_numbers_as_text_are_read_exactly(numbers):
    column = pd.Series(["NA" if number is None else repr(number) for number in numbers])
    np.testing.assert_array_equal(encoded(1, 2)[0].encode(column)[0], np.array(numbers, dtype=float))


def test_a_long_file_comes_in_batches_and_its_last_row_counts(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n" + "1,#2\n" * 70_000 + "0.5,#2\n")
    read = list(batches(tmp_path / "t.csv"))
    assert len(read) > 1 and sum(map(len, read)) == 70_001 and read[-1]["a"].iloc[-1] == 0.5


@pytest.mark.parametrize("good_rows", [3, 5000])
@pytest.mark.parametrize("bad_row", ["1,2,3,4", "1,2"])
@pytest.mark.parametrize("rows_after", [0, 4])
def test_a_ragged_row_is_refused_and_none_is_dropped(tmp_path, good_rows, bad_row, rows_after):
    (tmp_path / "t.csv").write_text("a,b,c\n" + "1,2,3\n" * good_rows + f"{bad_row}\n" + "1,2,3\n" * rows_after)
    with pytest.raises(InputError, match=rf"t\.csv cannot be read .*Line: {good_rows + 2}"):
        read_table(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("values", "task"),
    [
        (["a", "b", "c"], "classification"),
        ([0.5, 1.5, 0.5], "classification"),
        ([1, 2, 3] * 5, "classification"),
        (list(range(50)) * 2, "regression"),
        ([0.1, 0.2, 0.3] * 5, "regression"),
    ],
)
def test_the_task_is_inferred(values, task):
    assert inferred_task(pd.Series(values)) == task


def test_rows_without_a_target_are_left_out_with_a_count(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n1,0\n2,NA\n3,1\n4,\n5,1\n6,0\n")
    with pytest.warns(UserWarning, match="2 rows have no value"):
        prepared = (
            FitInputs(tmp_path / "t.csv", target="y")
            .whole()
            .prepared(partial(infer_target, task="classification"))
        )
    assert prepared.data.values[:, 0].tolist() == [1, 3, 5, 6]
    assert list(map(repr, prepared.target.labels.tolist())) == ["0", "1"]


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_an_infinite_target_names_its_rows(task):
    with pytest.raises(InputError, match="infinite in rows 2, 4"):
        FitInputs(np.eye(4), [1, np.inf, 2, -np.inf]).whole().prepared(partial(infer_target, task=task))


def test_a_word_for_missing_among_labels_is_missing_unless_it_must_be_a_label():
    assert encoded("red", "red", "N/A", "N/A")[0] == encoded("red", "red", None, None)[0]
    assert np.isnan(encoded("red", "red", "N/A", "N/A")[1][2:]).all()
    assert (
        "NA" in encoded("DE", "DE", "NA", "NA")[0].levels
        and "None" in encoded("a", "a", "None", "None")[0].levels
    )


def test_a_level_answers_in_another_case_and_without_its_zeros():
    field, _ = encoded("007", "007", "007", "Red", "Red")
    assert field.encode(pd.Series([7, "RED", "blue"]))[0].tolist() == [0, 1, 2]


def test_unicode_variants_are_one_value():
    frame = pd.DataFrame({"n": ["\u22121", "\uff12"], "c": ["caf\u00e9", "cafe\u0301"]})
    assert infer_schema(frame, True)[1].tolist() == [[-1], [2]]


def test_a_row_is_encoded_alone_as_it_is_among_others():
    frame = customers()[0].drop(columns="joined").assign(code=np.arange(300) % 3).astype({"code": "category"})
    frame.loc[:3, "region"], frame.loc[4, "balance"] = [None, " eu", "", "new"], np.inf
    for table in (frame, frame.drop(columns="code")):
        schema, values = infer_schema(table, True)
        np.testing.assert_array_equal(
            np.vstack([schema.encode(table[at : at + 1]) for at in range(40)]), values[:40]
        )
