from pathlib import Path

import pandas as pd
import pytest

from benchmarks.plots.drawing import _running_best, draw_set
from benchmarks.plots.spec import load_plot_set, named_plot
from benchmarks.plots.style import look_of
from benchmarks.querying import queried
from game.errors import InputError

RESULTS = Path(__file__).with_name("released") / "results-1"
PLOTS = """\
!<PlotSet>
name: ../my plots
query: SELECT * FROM results WHERE model = 'tree'
plots:
  - $accuracyTest_x_trainTime_log
  - $accuracyTest_x_subset_bars
  - $accuracyTest_x_model_violins
  - !<MinMaxLines> {x_col: resId, y_col: auc_test, title: costs $5 or $\\frac}
"""


def drawn(text, folder):
    (folder / "p.yaml").write_text(text)
    return draw_set(load_plot_set(folder / "p.yaml"), RESULTS, folder / "out")


def test_each_kind_is_drawn_inside_the_folder_with_text_as_text(tmp_path):
    paths = drawn(PLOTS, tmp_path)
    assert sorted(paths) == sorted((tmp_path / "out/my_plots").glob("*.png")) and len(paths) == 4
    assert "costs $5 or $\\frac" in paths[-1].with_suffix(".svg").read_text()
    assert "min_leaf=20" in paths[0].with_suffix(".svg").read_text()


def test_a_misspelt_column_is_named_before_anything_is_drawn(tmp_path):
    with pytest.raises(InputError, match=r"line 8: .*'acu_test'"):
        drawn(PLOTS.replace("auc_test", "acu_test"), tmp_path)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("query", ["DELETE FROM results", "ATTACH 'x' AS x", "SELECT 1; DROP TABLE runs"])
def test_a_query_can_only_read(query):
    with pytest.raises(InputError, match="give one SELECT"):
        queried(RESULTS, query)
    assert len(queried(RESULTS)) == 12


def test_a_running_best_is_chosen_on_validation_rows():
    rows = pd.DataFrame({"t": [1, 2, 3], "auc_validation": [0.7, 0.6, 0.8], "auc_test": [0.6, 0.9, 0.5]})
    assert _running_best(named_plot("$aucTest_x_t_best"), rows)["y"].tolist() == [0.6, 0.6, 0.5]


def test_thirty_series_differ_without_colour():
    assert len({(look["marker"], look["fillstyle"]) for look in map(look_of, range(30))}) == 30
