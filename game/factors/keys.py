"""The keys of a latent factor model: their levels, what is known of each level, and which pairs are crossed."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from game.anonymity import LEAST_ROWS
from game.codes import distinct_pairs
from game.evaluation.evaluator import Evaluator
from game.expressions.expression import COLUMN, Expression
from game.factors.cells import Cells

_MOST_CANDIDATES = 6
"""Pairs are sought among this many keys, those with the most levels."""
_FEWEST_LEVELS = 3
_LEAST_SHARE = 0.2
"""A pair gets no factors if it is less crossed than this share of the most crossed pair."""
_SAME_KEY = 1.1
"""Two keys name the same things if they have fewer combinations than this many times either's levels."""
_MANY_LEVELS = 50
"""From this many levels on, a key's prior can be learned from its levels' counts and partners."""
_EMBEDDING_WIDTH = 12


@dataclass(frozen=True, eq=False)
class Key:
    """A column's levels, numbered from the commonest. The last number is for rare and unseen levels."""

    expression: Expression
    numbers: np.ndarray
    """The number of each of the evaluator's levels, and then that of an unseen level."""
    codes: np.ndarray
    """The number of each row's level."""
    with_factors: int
    """This many of the first levels have enough rows for factors of their own. The others share one vector."""
    features: np.ndarray
    """A row for each level, from which its prior mean is learned. No feature depends on the target."""

    @staticmethod
    def of(evaluator: Evaluator, expression: Expression, is_counted: np.ndarray) -> "Key":
        """Group the rows by `expression`. Only the rows in the mask `is_counted` add to a level's count."""
        grouping = evaluator.key(expression)
        counts = np.bincount(grouping.codes, is_counted, len(grouping.levels)) * grouping.is_stored
        stored = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        numbers = np.full(len(counts) + 1, len(stored))
        numbers[stored] = np.arange(len(stored))
        described: list[np.ndarray] = [np.empty((len(stored), 0))]
        if len(stored) >= _MANY_LEVELS:
            described.append(np.log(counts[stored]))
        if evaluator.columns.type_of(expression) != "key":
            described.append(stored)  # The levels of a number are in order, so this gives its trend.
        features = np.hstack([np.ones((len(stored) + 1, 1)), _standardised(np.column_stack(described))])
        # A vector from fewer rows would give away which levels of the other key those rows had.
        with_factors = int(np.count_nonzero(counts >= LEAST_ROWS))
        return Key(expression, numbers, numbers[grouping.codes], with_factors, features)

    @property
    def size(self) -> int:
        return len(self.features)

    @property
    def factor_codes(self) -> np.ndarray:
        return np.minimum(self.codes, self.with_factors)

    @property
    def factor_features(self) -> np.ndarray:
        return np.vstack([self.features[: self.with_factors], self.features[-1:]])


def _standardised(features: np.ndarray) -> np.ndarray:
    """Return features with a mean of 0 and a variance of 1, and a last row of zeros for the unknown level."""
    if len(features):
        spreads = features.std(axis=0)
        features = (features - features.mean(axis=0)) / np.where(spreads > 1e-6, spreads, np.inf)
    return np.vstack([features, np.zeros(features.shape[1])])


def crossed_pairs(keys: list[Key], most: int) -> list[tuple[int, int]]:
    """Return the positions of up to `most` pairs of keys, the most crossed first.

    A pair is crossed by the number of its combinations, less the levels of its larger key. That is zero for
    nested keys, such as a film and its genre, whose factors could say nothing that their effects do not.
    """
    usable = [
        place
        for place, key in enumerate(keys)
        if key.expression.name == COLUMN and key.with_factors >= _FEWEST_LEVELS
    ]
    candidates = sorted(usable, key=lambda place: -keys[place].with_factors)[:_MOST_CANDIDATES]
    crossings, repeated = {}, set()
    for larger, smaller in combinations(candidates, 2):
        count = distinct_pairs(keys[larger].factor_codes, keys[smaller].factor_codes)
        crossings[larger, smaller] = count - (keys[larger].with_factors + 1)
        if count < _SAME_KEY * (keys[smaller].with_factors + 1):
            repeated.add(smaller)  # For example, a film's title beside its number.
    least = _LEAST_SHARE * max(crossings.values(), default=0)
    pairs = [pair for pair, count in crossings.items() if count > least and repeated.isdisjoint(pair)]
    return sorted(pairs, key=lambda pair: -crossings[pair])[:most]


def with_embeddings(
    keys: list[Key], pairs: list[tuple[int, int]], weights: np.ndarray, rng: np.random.Generator
) -> list[Key]:
    """Return the keys with features that say which levels of a partner key each level has met.

    Which films a person chose to rate tells of their taste, whatever the ratings were. That is the implicit
    feedback of SVD++ (Koren, 2008). A key's partner is the other key of its first pair.
    """
    keys, described = list(keys), set[int]()
    for pair in pairs:
        left, right = (keys[place] for place in pair)
        if described.issuperset(pair) or min(left.size, right.size) < _MANY_LEVELS:
            continue
        cells = Cells(left.codes, right.codes, (left.size, right.size))
        embeddings = cells.leading_vectors(weights, weights, _EMBEDDING_WIDTH, rng)
        for place, embedding in zip(pair, embeddings, strict=True):
            if place not in described:
                features = np.hstack([keys[place].features, _standardised(embedding[:-1])])
                keys[place] = replace(keys[place], features=features)
        described.update(pair)
    return keys
