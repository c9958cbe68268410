"""The pool of templates that `automl learn` measures on every table, and from which portfolios are chosen.

Their order does not matter. A search does not start from a template unless its portfolio selects it.
"""

_MUON = "optimiser=muon"
_RAMPED_NETWORK = f"NN(width=64, bins=8, rate=0.01, decay=0.2, {_MUON})"
_QUICK_PERIODIC_NETWORK = (
    f"NN(width=48, waves=4, frequency=0.3, rate=0.02, decay=0.2, dropout=0.05, gain_rate=8, {_MUON})"
)
_WARPED_KERNEL = "SVM(distance=mixed, bins=8, landmarks=600)"
_BOOSTER = "GBM(leaves=16, rate=0.08, columns=0.5, min_leaf=4, smoothing=20)"
_MEANS = "TargetEncode(keep=true, numbers=true)"

_SIMPLE = (
    "GLM",
    "GLM(alpha=3, l1=1, scaling=quantile)",
    "GLM(alpha=30, scaling=robust)",
    "SigmoidNorm",
    "GAM",
    "GAM(alpha=1, bins=20, scaling=plain)",
    "GAM(alpha=10, l1=0.5)",
    "LogTarget{GAM}",
    f"{_MEANS}{{GLM(alpha=5, scaling=robust)}}",
    "Effects",
    "Effects(order=1)",
    "NaiveBayes",
    "KNN",
)
_TREES = (
    "ExtraTrees(trees=40, min_leaf=1, columns=0.9)",
    "RandomForest(trees=40, min_leaf=4)",
    _BOOSTER,
    f"LogTarget{{{_BOOSTER}}}",
    "GBM(leaves=4, rate=0.15, min_leaf=6, columns=1)",
    "GBM(leaves=6, rate=0.12, min_leaf=10, columns=0.5, l2=5, extra_trees=true)",
    "GBM(leaves=12, rate=0.12, min_leaf=4, columns=0.9, extra_trees=true)",
    "GBM(leaves=16, rate=0.08, columns=1, split_columns=0.3)",
    "GBM(leaves=24, rate=0.18, min_leaf=10, columns=0.8, smoothing=10, l2=5)",
    "GBM(leaves=32, rate=0.06, min_leaf=2, columns=0.8, split_columns=0.5, smoothing=30, one_hot=100)",
    "GBM(leaves=32, rate=0.12, min_leaf=8, columns=0.6, smoothing=5, loss=huber)",
    "GBM(leaves=48, rate=0.1, min_leaf=3, columns=0.9, l2=3, extra_trees=true, one_hot=100)",
    "GBM(leaves=64, rate=0.12, min_leaf=6, columns=1, split_columns=0.6, rows=1, smoothing=5, bins=1000)",
    f"{_MEANS}{{GBM(leaves=12, rate=0.08, columns=0.4)}}",
    "PCA(keep=true, scaling=robust){GBM(leaves=24, rate=0.12, min_leaf=6, columns=0.5, extra_trees=true)}",
    "Residual{GLM, GBM(leaves=20, rate=0.08, min_leaf=8, extra_trees=true)}",
    "Residual{GAM, GBM(leaves=12, rate=0.08, columns=0.6, smoothing=10)}",
)
_NETWORKS = (
    "NN(width=32, layers=1, bins=6, rate=0.008, decay=0.8, dropout=0.3, noise=0.1)",
    "NN(width=48, layers=1, rate=0.008, scaling=quantile)",
    "NN(width=64, rate=0.01, dropout=0, scaling=plain)",
    "NN(width=64, bins=8, rate=0.012, decay=0.2, gain_rate=10)",
    "NN(width=64, layers=4, rate=0.02, decay=0.25, dropout=0, gain_rate=15, scaling=plain)",
    _RAMPED_NETWORK,
    f"LogTarget{{{_RAMPED_NETWORK}}}",
    f"{_MEANS}{{{_RAMPED_NETWORK}}}",
    f"NN(width=32, bins=6, rate=0.02, decay=0.2, dropout=0.03, gain_rate=8, {_MUON})",
    f"NN(width=64, bins=8, rate=0.025, decay=0.5, {_MUON})",
    _QUICK_PERIODIC_NETWORK,
    f"NN(width=64, bins=24, rate=0.012, decay=0.4, dropout=0.2, activation=relu, {_MUON})",
    f"NN(width=64, rate=0.015, decay=0.3, dropout=0.03, noise=0.12, {_MUON})",
    f"NN(width=64, layers=3, rate=0.02, decay=0.5, dropout=0, gain_rate=15, {_MUON})",
    f"NN(width=64, layers=3, bins=12, rate=0.012, decay=0.3, dropout=0, gain_rate=10, {_MUON})",
    f"NN(width=64, layers=3, bins=4, rate=0.025, decay=0.4, dropout=0.1, noise=0.05, "
    f"scaling=quantile, {_MUON})",
    f"NN(width=128, layers=3, bins=6, rate=0.015, decay=0.4, dropout=0.06, gain_rate=8, {_MUON})",
)
_KERNELS = (
    "SVM(C=1, gamma=0.3, bins=6, landmarks=300)",
    "SVM(C=30, gamma=0.3, landmarks=500, scaling=plain)",
    "SVM(C=40, gamma=3)",
    "SVM(kernel=laplace, C=3, gamma=1, bins=4, landmarks=600, scaling=quantile)",
    "SVM(distance=stretched, bins=8, landmarks=600)",
    "SVM(distance=stretched, kernel=laplace, bins=4, scaling=quantile)",
    "SVM(distance=mixed, landmarks=800)",
    _WARPED_KERNEL,
    f"LogTarget{{{_WARPED_KERNEL}}}",
    "SVM(distance=mixed, kernel=laplace, bins=16)",
    "SVM(distance=mixed, kernel=laplace, bins=3, landmarks=1500)",
    "Residual{GLM(scaling=robust), SVM(distance=stretched, bins=12, landmarks=600)}",
)
_PATIENT = f"layers=3, decay=0.1, gain_rate=8, patience=2, {_MUON}"
PATIENT_NETWORKS = (
    f"NN(width=48, waves=6, frequency=0.4, rate=0.015, dropout=0.1, {_PATIENT})",
    f"NN(width=48, waves=4, frequency=0.3, rate=0.008, dropout=0, scaling=plain, {_PATIENT})",
)
"""Networks with periodic inputs that train for long: one for noisy targets, and one for nearly exact ones."""
FINE_BOOSTERS = (
    "GBM(leaves=64, rate=0.08, min_leaf=3, columns=1, split_columns=0.6, rows=1, smoothing=5, bins=4000)",
    "GBM(leaves=6, rate=0.1, min_leaf=4, columns=0.8, bins=2000)",
)
"""Boosters that can tell nearly all of a number's values apart."""
_FOR_LONG_RUNS = frozenset((_QUICK_PERIODIC_NETWORK, *PATIENT_NETWORKS, *FINE_BOOSTERS))
"""In a short run these gain nothing on average, and on some tables take the place of better templates."""
POOL = (*_SIMPLE, *_TREES, *FINE_BOOSTERS, *_NETWORKS, *PATIENT_NETWORKS, *_KERNELS)


def is_offered(text: str, is_long: bool) -> bool:
    """Return whether a run may start from a template. Some are kept for long runs."""
    return is_long or text not in _FOR_LONG_RUNS
