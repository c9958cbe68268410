"""FAKE GAME's XML and text."""

import pytest
from generated import dataset, fitted
from hypothesis import given
from hypothesis import strategies as st

from game import parse
from game.errors import InputError
from game.templates.concrete import brief


def config(name, body="", **fields):
    tag = f"configuration.models.{name}Config"
    return f"<{tag}>{''.join(f'<{key}>{value}</{key}>' for key, value in fields.items())}{body}</{tag}>"


def classifiers(name, *members, count=3, rule="RANDOM", **fields):
    return config(
        name, classifiersNumber=count, baseClassifiersDef=rule, baseClassifiersCfgs="".join(members), **fields
    )


def models(name, *members, count=3, rule="RANDOM", **fields):
    return config(name, modelsNumber=count, baseModelsDef=rule, baseModelCfgs="".join(members), **fields)


SINE, KNN = config("SineModel"), config("KNNClassifier", nearestNeighbours=3, weightedVote="false")
NESTED = classifiers(
    "ClassifierCascadeGenProb",
    models("ClassifierModel", models("BoostingRTModel", config("PolynomialModel", maxDegree=3), threshold=0.2)),
)
MASKED = config(
    "ConnectableClassifier",
    '<config class="configuration.classifiers.single.KNNClassifierConfig"/>',
    selectedInputs="<boolean>true</boolean><boolean>false</boolean>",
)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (NESTED, "CascadeGenProb{3x ClassifierModel{<outputs>x BoostingRT(tr=0.2){3x Polynomial(degree=3)}}}"),
        (
            classifiers("ClassifierStacking", KNN, SINE, count=5, rule="PREDEFINED"),
            "Stacking{KNN(k=3, weights=uniform), Sin}",
        ),
        (
            models("BaggingModel", SINE, config("ExpModel"), rule="UNIFORM_RANDOM"),
            "Bagging(rule=uniform_random){3x Sin, Exponential}",
        ),
        (
            models("DivideModel", SINE, maxLearningVectors=50, maxInputsNumber=2),
            "Cap(rows=50){Divide{3x Cap(inputs=2){Sin}}}",
        ),
        (config("SineModel", maxLearningVectors=-1, validationPercent=30), "Sin(validation=0.3)"),
        (MASKED, 'Inputs(mask="10"){KNN}'),
        (
            "ClassifierModel{<outputs>× BoostingRTModel(tr=0,3)[5x SineModel]}",
            "ClassifierModel{<outputs>x BoostingRT(tr=0.3){5x Sin}}",
        ),
        (
            "ConnectableClassifier(0101)|ClassifierBagging{2x DTForestClassifier}|",
            'Inputs(mask="0101"){Bagging{2x RandomForest(columns=0, trees=10)}}',
        ),
    ],
    ids=range(8),
)
def test_it_is_read_as_our_template_and_fits(theirs, ours):
    assert str(brief(parse(theirs))) == ours
    data = dataset("multiclass", 100)
    assert fitted(ours, data).predict(data.values).shape == (100, 3)


def test_trainer_settings_are_mentioned_once():
    trained = config("SineModel", trainerClassName="QuasiNewtonTrainer", trainerCfg="<rec>10</rec>")
    with pytest.warns(UserWarning, match="ignored: trainerCfg, trainerClassName") as caught:
        parse(models("BaggingModel", trained, trained))
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (models("BaggingModel", config("WaveletModel")), "unknown node 'WaveletModel'"),
        ('<!DOCTYPE a [<!ENTITY b "3">]>' + config("PolynomialModel", maxDegree="&b;"), "entities"),
        (SINE[:-3], "malformed"),
        (models("BaggingModel"), "without members"),
        (models("BaggingModel", SINE, count="many"), "modelsNumber> holds 'many'"),
        (models("BaggingModel", SINE, rule="FIRST"), "unknown rule"),
        (config("PolynomialModel", maxDegree=99), "degree of 99"),
    ],
    ids=range(7),
)
def test_bad_xml_is_refused_with_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


@pytest.mark.filterwarnings("ignore:These FAKE GAME settings")
@given(st.integers(0, len(NESTED)), st.integers(0, 30), st.text("<>/ 0-1.ex", max_size=3))
def test_damaged_xml_is_refused_or_read_as_a_valid_template(start, length, insert):
    try:
        template = parse(NESTED[:start] + insert + NESTED[start + length :])
    except InputError:
        return
    assert parse(str(template)) == template
