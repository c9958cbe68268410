import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from benchmarks.cli import app
from benchmarks.comparing.losses import losses_in
from benchmarks.comparing.statistics import Comparison
from game.errors import InputError

# The AUCs of Demšar (2006), Table 6. He ranks two on `voting` apart that print alike, so one has a digit more.
AUCS = pd.DataFrame(
    {
        "C4.5": [763, 599, 954, 628, 882, 936, 661, 583, 775, 1000, 940, 619, 972, 957],
        "+m": [768, 591, 971, 661, 888, 931, 668, 583, 838, 1000, 962, 666, 981, 978],
        "+cf": [771, 590, 968, 654, 886, 916, 609, 563, 866, 1000, 965, 614, 975.1, 946],
        "+m+cf": [798, 569, 967, 657, 898, 931, 685, 625, 875, 1000, 962, 669, 975, 970],
    }
)
LOSSES = 1 - AUCS / 1000


def as_file(losses, path):
    long = losses.rename_axis("dataset").reset_index().melt("dataset", var_name="method", value_name="loss")
    long.to_csv(path, index=False)
    return path


def test_demsars_ranks_and_critical_differences():
    comparison = Comparison(LOSSES)
    assert comparison.ranks.round(3).to_dict() == {"+m+cf": 1.964, "+m": 2.0, "+cf": 2.893, "C4.5": 3.143}
    assert comparison.critical_difference == pytest.approx(1.25, abs=0.005)
    at_ten = Comparison(LOSSES, 0.1)
    assert at_ten.critical_difference == pytest.approx(1.12, abs=0.005)
    apart = at_ten.pairs[at_ten.pairs["nemenyi_p"] < 0.1]
    assert set(zip(apart["first"], apart["second"], strict=True)) == {("+m+cf", "C4.5"), ("+m", "C4.5")}


def test_friedmans_statistic_is_demsars_with_the_correction_for_ties():
    ties = sum((row.value_counts() ** 3 - row.value_counts()).sum() for _, row in AUCS.iterrows())
    assert Comparison(LOSSES).friedman["statistic"] * (1 - ties / (14 * 4 * 15)) == pytest.approx(
        9.28, abs=0.01
    )


def test_demsars_wilcoxon_example_and_holms_steps():
    assert Comparison(LOSSES[["C4.5", "+m"]]).pairs["wilcoxon"].tolist() == [12]
    pairs = Comparison(LOSSES).pairs.sort_values("wilcoxon_p")
    stepped = np.maximum.accumulate(pairs["wilcoxon_p"] * np.arange(6, 0, -1)).clip(upper=1)
    np.testing.assert_allclose(pairs["holm_p"], stepped)


def test_a_failure_ranks_last_and_is_within_no_ratio():
    comparison = Comparison(pd.DataFrame({"a": [1, np.nan, 0], "b": [2, 5, 0]}))
    assert comparison.ratios.to_numpy().tolist() == [[1, 2], [np.inf, 1], [1, 1]]
    assert comparison.ranks.tolist() == [1.5, 1.5]


def test_the_command_gives_json_and_pictures(tmp_path):
    path = as_file(LOSSES.rename(columns={"+m": "$_m\\"}), tmp_path / "losses.csv")
    done = CliRunner().invoke(app, ["compare", str(path), "--json", "--out", str(tmp_path)])
    found = json.loads(done.stdout)
    assert found["ranks"]["$_m\\"] == 2 and found["friedman"]["p"] < 0.05
    assert {each.name for each in tmp_path.glob("*.png")} == {"critical-difference.png", "profiles.png"}


def test_a_missing_result_is_named(tmp_path):
    (tmp_path / "l.csv").write_text("dataset,method,loss\na,x,1\na,y,2\nb,x,1\n")
    with pytest.raises(InputError, match="no loss for 'y' on 'b'"):
        losses_in(tmp_path / "l.csv", None)
