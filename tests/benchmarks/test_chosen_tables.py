import pandas as pd
import pytest

from automl.knowledge.file import shipped_knowledge
from benchmarks.ads.systems import tables_and_knowledge
from benchmarks.left_out import held_out_fifth
from benchmarks.studies.features import tables_of
from benchmarks.study import Study
from game.errors import InputError


def listed(folder, families, **columns):
    folder.mkdir()
    index = {"name": list(families), "family": list(families.values()), "task": "binary", "target": "y"}
    pd.DataFrame(index | columns).to_csv(folder / "index.csv", index=False)
    return folder


def study_of(data, *names):
    return Study(data.parent / "out", data, False, list(names), [], [], [])


@pytest.mark.parametrize("is_named", [False, True])
def test_ads_is_judged_on_tables_of_the_folder_that_it_has_not_learned_from(tmp_path, is_named):
    (held_out, *_), knowledge = held_out_fifth()
    known = knowledge.tables[0]
    data = listed(tmp_path / "data", {each.name: each.family for each in (held_out, known)})
    tables, left = tables_and_knowledge(study_of(data, *[known.name] * is_named))
    assert [table.name for table in tables] == [(known if is_named else held_out).name]
    assert tables[0].family in {each.family for each in shipped_knowledge().tables}
    assert tables[0].family not in {each.family for each in left.tables}


def test_ads_refuses_a_folder_without_a_held_out_table(tmp_path):
    with pytest.raises(InputError, match="none of the held-out tables"):
        tables_and_knowledge(study_of(listed(tmp_path / "data", {"own": "own"})))


def test_features_takes_corpus_and_working_tables_by_name(tmp_path):
    data = listed(tmp_path / "data", {"a": "a", "b": "b"})
    listed(tmp_path / "working", {"sales": "sales"}, time_column="day")
    assert [table.name for table in tables_of(study_of(data))] == ["a", "b", "sales"]
    named = tables_of(study_of(data, "sales", "b"))
    assert [(table.name, table.time_column) for table in named] == [("sales", "day"), ("b", None)]
    with pytest.raises(InputError, match="no table 'sale'"):
        tables_of(study_of(data, "sale"))


def test_features_takes_a_named_table_of_any_role(tmp_path):
    data = listed(tmp_path / "data", {"own": "own"}, role="bench")
    assert [table.name for table in tables_of(study_of(data, "own"))] == ["own"]
