import numpy as np
import pytest
from generated import dataset
from hypothesis import given
from hypothesis import strategies as st

from evolution.space import Space, chosen_nodes
from game import Template, parse
from game.errors import InputError
from game.templates.concrete import brief, concrete

SHAPES = [dataset(task).shape for task in ("regression", "binary", "multiclass")]


@st.composite
def templates(draw):
    shape, rng = draw(st.sampled_from(SHAPES)), np.random.default_rng(draw(st.integers(0, 10**6)))
    return Space(shape, chosen_nodes(None, shape)).random_tree(shape, 4, rng)


@pytest.mark.parametrize(
    "text",
    [
        "GBM(leaves=31, rate=0.05)",
        "Stacking{KNN, GBM, GLM}",
        "Bagging{10x DecisionTree, KNN}",
        "Bagging(rule=uniform_random){3x KNN, GLM}",
        "ClassifierModel{<outputs>x SigmoidNorm}",
        "PCA(variance=0.95){SVM}",
        "Residual{GLM, GBM}",
        "Boosting{?x ?}",
        "?{3x KNN(k=?)}",
    ],
)
def test_the_notation_reads_back_as_it_is_written(text):
    assert str(parse(text)) == text


def test_a_text_gives_its_tree():
    knn = Template("KNN", (("k", 3),))
    assert parse(" ClassifierBagging { 5 x KNN( k = 3.0 ) }\n") == Template("Bagging", (), (knn,), 5)


@given(templates())
def test_any_template_survives_its_text(template):
    assert parse(str(template)) == template


@given(templates(), st.data())
def test_damaged_text_is_read_or_refused_with_a_place(template, data):
    text = str(template)
    cut = data.draw(st.integers(0, len(text)))
    damaged = text[:cut] + data.draw(st.text('{}(),=?x"\\-.e019 K', max_size=3)) + text[cut + 1 :]
    try:
        read = parse(damaged)
    except InputError as error:
        assert "column" in str(error) and "\n" not in str(error)
    else:
        assert parse(str(read)) == read


@given(templates(), st.data())
def test_a_subtree_lands_where_it_is_put(template, data):
    parts = list(template.walk())
    position = data.draw(st.integers(0, len(parts) - 1))
    changed = list(template.with_subtree(position, Template("Constant")).walk())
    assert changed[position] == Template("Constant")
    assert len(changed) == len(parts) - len(list(parts[position].walk())) + 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Baging{5x KNN}", "column 1: there is no node 'Baging'; did you mean 'Bagging'"),
        ("GBM(leafs=3)", "column 5: GBM has no parameter 'leafs'; did you mean 'leaves'"),
        ("Bagging{5x KNN", "column 15: it ends too early"),
        ("GBM(leaves=1.5)", "must be a whole number"),
        ("GBM(rate=1e999)", "must be a number"),
        ("KNN{GLM}", "is a leaf"),
        ("Residual{GLM}", "takes 2 members, not 1"),
        ("", "column 1"),
        ("Bagging{" * 50 + "GLM" + "}" * 50, "levels deep"),
    ],
)
def test_an_error_names_its_place_and_cure(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


def test_a_concrete_template_has_its_defaults_and_adapter_written_out():
    template = concrete(parse("Bagging{2x SigmoidNorm}"), SHAPES[1], np.random.default_rng(0))
    assert "alpha=" in str(template)
    assert str(brief(template)) == "Bagging{2x ClassifierModel{<outputs>x SigmoidNorm}}"
    assert concrete(template, SHAPES[1], np.random.default_rng(1)) == template


def test_a_template_too_large_to_fit_is_refused():
    with pytest.raises(InputError, match="expands to more than"):
        concrete(parse("Bagging{999x Bagging{999x GLM}}"), SHAPES[0], np.random.default_rng(0))
