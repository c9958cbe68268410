"""The held-out loss that the aggregates of related tables save, as it is listed and reported."""

import numpy as np
import pytest
from generated_shop import churn, shop

from automl import AutoMLClassifier, Database
from automl.cli.features import feature_lines

USEFUL, USELESS = "count(orders[84D])", "mean(orders[all].amount)"


def fitted(**settings):
    def searched(database, related, examples, *others):
        return [USEFUL, USELESS], np.arange(len(examples.frame)) < len(examples.frame) / 2

    tables = shop()
    X, y = churn(tables)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("automl.fitting.joining.searched_aggregates", searched)
        search = AutoMLClassifier(n_jobs=1, random_state=0, **settings)
        return search.fit(X, y, related=Database(tables))


@pytest.fixture(scope="module")
def model():
    return fitted(max_trials=12, cv=3, nodes=["GLM", "Features"])


def test_only_the_aggregate_that_matters_saves_loss(model):
    listed = model.features().set_index("expression")
    certainty = listed["loss_saved"] / listed["standard_error"]
    assert certainty[USEFUL] > 2 > certainty[USELESS]


def test_the_report_shows_a_saving(model, tmp_path):
    share, error = model.features().set_index("expression").loc[USEFUL, ["loss_saved", "standard_error"]]
    model.report(tmp_path / "report.html")
    assert f"{share:.1%} +/- {error:.1%}" in (tmp_path / "report.html").read_text()


def test_the_list_and_the_report_say_that_savings_overlap(model, tmp_path):
    model.report(tmp_path / "report.html")
    assert "do not add up" in (tmp_path / "report.html").read_text()
    assert "do not add up" in feature_lines(model._model)[-1]


def test_a_formula_lists_only_the_aggregates_that_it_reads():
    model = fitted(search="formula", max_trials=1, max_size=12)
    assert USEFUL in model.features()["expression"].tolist()
    assert model.with_size(1).features().empty
