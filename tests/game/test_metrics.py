from functools import partial

import numpy as np
import pytest
from sklearn import metrics

from game.metrics import all_metrics

RNG = np.random.default_rng(0)
WEIGHTS = RNG.random(200)


@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("rmse", metrics.root_mean_squared_error),
        ("mae", metrics.mean_absolute_error),
        ("r2", metrics.r2_score),
        ("rmsle", metrics.root_mean_squared_log_error),
        ("poisson", metrics.mean_poisson_deviance),
    ],
)
def test_regression_metrics_match_scikit_learn(name, truth):
    target, guess, metric = RNG.poisson(2, 200).astype(float), RNG.gamma(2, size=200), all_metrics()[name]
    expected = truth(target, guess, sample_weight=WEIGHTS)
    assert metric.loss(target, guess[:, None], WEIGHTS) == pytest.approx(
        1 - expected if metric.is_score else expected
    )


@pytest.mark.parametrize("classes", [2, 4])
def test_class_metrics_match_scikit_learn_with_ties(classes):
    target, counts = RNG.integers(classes, size=200), RNG.integers(1, 5, (200, classes))
    shares = counts / counts.sum(axis=1, keepdims=True)
    labels, scores = shares.argmax(axis=1), shares[:, 1] if classes == 2 else shares
    expected = {
        "roc_auc": (partial(metrics.roc_auc_score, multi_class="ovr"), scores),
        "average_precision": (metrics.average_precision_score, scores),
        "accuracy": (metrics.accuracy_score, labels),
        "balanced_accuracy": (metrics.balanced_accuracy_score, labels),
        "f1": (partial(metrics.f1_score, average="binary" if classes == 2 else "macro"), labels),
    }
    losses = {name: metric.loss for name, metric in all_metrics().items()}
    for name, (truth, given) in expected.items():
        assert 1 - losses[name](target, shares, WEIGHTS) == pytest.approx(
            truth(target, given, sample_weight=WEIGHTS)
        )
    assert losses["log_loss"](target, shares, WEIGHTS) == pytest.approx(
        metrics.log_loss(target, shares, sample_weight=WEIGHTS)
    )
