import pytest
from generated import customers

from automl import AutoMLClassifier, AutoMLRegressor
from game import parse

X, Y = customers(600)
TUNERS = ["grid", "tpe", "gaussian_process", "roar", "smac", "hyperband"]


def tuned(model):
    board = model.leaderboard()
    return board[board["origin"] == "tuned"]


@pytest.mark.parametrize("search", TUNERS)
def test_a_tuner_searches_inside_a_template_the_same_on_one_core_or_two(search):
    options = {
        "max_trials": 20,
        "search": search,
        "template": "Bagging{?x KNN(k=?)}",
        "cv": 2,
        "keep_rows": True,
        "random_state": 0,
    }
    one, two = (AutoMLClassifier(n_jobs=jobs, **options).fit(X, Y["churn"]) for jobs in (1, 2))
    templates = list(map(parse, tuned(one)["template"]))
    assert len(set(templates)) == 20 and len({each.count for each in templates}) > 2
    assert tuned(one).drop(columns="seconds").equals(tuned(two).drop(columns="seconds"))
    assert one.score(X, Y["churn"]) > 0.85


@pytest.mark.parametrize("search", TUNERS)
def test_a_tuner_chooses_the_learner_too(search):
    nodes = ["GLM", "KNN", "DecisionTree"]
    model = AutoMLRegressor(max_trials=30, search=search, nodes=nodes, cv=3, random_state=0).fit(X, Y["spend"])
    assert set(tuned(model)["status"]) == {"ok"}
    assert len({parse(text).name for text in tuned(model)["template"]}) > 1


def test_hyperband_gives_a_third_of_each_rung_three_times_the_rows():
    model = AutoMLRegressor(
        max_trials=9, search="hyperband", template="GLM(alpha=?, l1=?)", cv=5, random_state=0
    )
    assert tuned(model.fit(X, Y["spend"]))["rows"].value_counts().to_dict() == {53: 6, 160: 2, 600: 1}


@pytest.mark.parametrize("search", ["evolution", "random"])
def test_a_search_ends_by_tuning_its_winners(search):
    model = AutoMLRegressor(max_trials=70, search=search, nodes=["GLM", "KNN"], cv=2, random_state=0)
    assert 3 <= len(tuned(model.fit(X, Y["spend"]))) <= 14
