"""Forests that predict a hyperparameter's optimum from meta-features, with bootstrap prediction intervals."""

from dataclasses import dataclass, replace

import numpy as np

from game.dataset import Dataset, number_columns
from game.fitted.forest import Forest
from game.learners.trees import forest_of
from game.parameters import Integer, Real
from game.registry import node_named

TUNED = {
    "GBM": ("leaves", "rate", "min_leaf", "columns"),
    "SVM": ("C", "gamma"),
    "NN": ("width", "decay"),
    "KNN": ("k",),
    "DecisionTree": ("pruning",),
}
REFITS = 50
"""The number of bootstrap samples of the table families, on each of which a small forest is fitted."""
_TREES_PER_REFIT = 6
_LEAST_RESIDUALS = 10
_MOST_SLOPE = 1.5


def declared(node: str, parameter: str) -> Real:
    found = node_named(node).writable[parameter]
    assert isinstance(found, Real)
    return found


@dataclass(frozen=True)
class Prediction:
    """The predicted best value of one learner's hyperparameter, with the ends of its prediction interval."""

    node: str
    parameter: str
    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Predictor:
    """Predicts the best value of one hyperparameter from meta-features. A log-scaled one is modelled by its
    logarithm.
    """

    node: str
    parameter: str
    log: bool
    bounds: np.ndarray
    """The lower and upper end of the hyperparameter's tuned range, as base-10 logarithms if `log` is set."""
    forest: Forest
    """The trees of all bootstrap samples in one forest, with the trees of each sample next to each other."""
    residuals: np.ndarray
    """The out-of-bag residual of each known table, from the trees that saw no table of its family."""
    importances: np.ndarray

    @staticmethod
    def fitted(
        node: str, parameter: str, scores: np.ndarray, optima: np.ndarray, families: np.ndarray
    ) -> "Predictor":
        from sklearn.tree import ExtraTreeRegressor  # Slow to import.

        rng = np.random.default_rng(0)
        known = declared(node, parameter)
        scale = np.log10 if known.log else np.asarray
        data = Dataset(scores, number_columns("score", scores.shape[1]), scale(optima).astype(float))
        standard = (data.target - data.prior) / data.target_spread
        family = np.unique(families, return_inverse=True)[1]
        count = family.max() + 1
        draws = np.array([np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(REFITS)])
        weights = np.repeat(draws[:, family], _TREES_PER_REFIT, axis=0)
        trees = [
            ExtraTreeRegressor(min_samples_leaf=4, random_state=seed).fit(scores, standard, each)
            for seed, each in enumerate(weights)
        ]
        forest, residuals = _calibrated(forest_of(trees, data), data, weights.T == 0)
        importances = np.mean([tree.feature_importances_ for tree in trees], axis=0) + 1e-9
        bounds = scale([known.low, known.high]).astype(float)
        return Predictor(node, parameter, known.log, bounds, forest, residuals, importances / importances.sum())

    def predict(self, scores: np.ndarray, level: float) -> Prediction:
        """Return the predicted value and its bootstrap prediction interval (Stine's method) at the confidence
        level `level`.

        The interval's ends are quantiles of all sums of one bootstrap prediction and one out-of-bag residual.
        """
        refits = self.forest.by_tree(scores).reshape(-1, _TREES_PER_REFIT).mean(axis=1)
        low, high = self.bounds
        if len(self.residuals) >= _LEAST_RESIDUALS:
            low, high = np.quantile(refits[:, None] + self.residuals, [(1 - level) / 2, (1 + level) / 2])
        centre = refits.mean()
        return Prediction(
            self.node, self.parameter, *map(self._value, (centre, min(low, centre), max(high, centre)))
        )

    def _value(self, scaled: float) -> float:
        scaled = np.clip(scaled, *self.bounds)
        value = float(10**scaled if self.log else scaled)
        return (
            round(value) if isinstance(declared(self.node, self.parameter), Integer) else float(f"{value:.2g}")
        )


def _calibrated(forest: Forest, data: Dataset, unseen: np.ndarray) -> tuple[Forest, np.ndarray]:
    """Return the forest rescaled by the slope of the targets on its out-of-bag predictions, and the out-of-bag
    residuals.

    Where the optima are mostly noise, the slope is near zero and the forest predicts their mean. `unseen[table,
    tree]` is true if the tree was not trained on the table.
    """
    scored = unseen.any(axis=1)
    by_tree = np.array([forest.by_tree(row) for row in data.values]) - forest.centre
    predictions = (by_tree * unseen).sum(axis=1)[scored] / unseen.sum(axis=1)[scored]
    truth = data.target[scored] - forest.centre
    slope = float(np.clip(predictions @ truth / (predictions @ predictions + 1e-12), 0, _MOST_SLOPE))
    return replace(forest, spread=forest.spread * slope), truth - slope * predictions
