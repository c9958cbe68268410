"""Text scores: ridge predictions of the target from a text column, which learners get as features.

They are cross-fitted, so a training row's score comes from models that were fitted on other rows.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from automl.cores import one_thread
from automl.tables.fields import Field
from automl.tables.schema import Schema
from automl.tables.text.parts import SCORE, numbered
from automl.tables.text.ridge import RidgeProblem, score_count
from automl.tables.text.scores import Scores
from automl.tables.text.tfidf import Counts, TextProjection, TfIdf, Vectoriser, hashes_of, in_blocks
from game.anonymity import LEAST_SEEN
from game.cross_fitting import CrossFitting
from game.dataset import Dataset
from game.splitting import complete_periods, period_starts

_FOLDS = 5
"""The number of folds in which text scores are cross-fitted if the table has no time order."""
_FOLDS_IN_TIME = 3
"""The number of folds of groups within each period, if the table has both groups and a time order."""
_PERIODS = 9
"""The number of periods in which text scores are cross-fitted if the table has a time order."""
_FEWEST_ROWS = 20
_MOST_CLASSES = 100
"""The most classes that get a ridge model of their own. The commonest are chosen."""
_MOST_WEIGHTS = 1_000_000
"""About the most coefficients that one text's ridge models may have, over all terms and outputs."""
_MOST_OTHER_COLUMNS = 12
_MOST_OTHER_CELLS = 10_000_000
_SECONDS_A_CHARACTER = 4e-7
"""The assumed seconds per character of text that learning scores takes, apart from the cost of each score."""
_SECONDS_A_SCORE = 2e-7
"""The assumed extra seconds per character of text for each score that is learned."""
_LEAST_CHARACTERS = 200_000
_ROW_CHARACTERS = 20
"""The fixed cost of one row of text, as the number of characters that take as long to process."""
_MOST_SECONDS = 30.0
_LEAST_ERRORS = 1.5
"""A text keeps its scores only if their covariance with the target is this many standard errors above zero."""
FINAL = -1
"""The block number of rows that no ridge model is fitted on, which get their scores from the final model."""


@dataclass(frozen=True, eq=False)
class ScoreBlocks:
    """The division of rows into blocks for cross-fitting text scores, with one ridge fit for each block.

    A block is a pair of a time period and a fold. Both depend only on the row itself, so a table can be scored
    in batches.
    """

    starts: np.ndarray
    """The start time of each period after the first. It is empty if the table has no time order."""
    folds: int
    known_periods: np.ndarray | None = None
    """For each period, how many of the first periods it may learn from. With None, it is all before it."""

    @staticmethod
    def of(data: Dataset) -> "ScoreBlocks":
        if data.times is None:
            return ScoreBlocks(np.zeros(0), _FOLDS)
        starts = period_starts(data.times, _PERIODS)
        known_periods = None
        if data.label_window:
            periods = starts.searchsorted(data.times, side="right")
            known_periods = np.append(0, complete_periods(data.times, periods, data.label_window, at=starts))
        return ScoreBlocks(starts, 1 if data.groups is None else _FOLDS_IN_TIME, known_periods)

    def __len__(self) -> int:
        return self.folds * (len(self.starts) + 1)

    def numbers(self, times: np.ndarray | None, units: np.ndarray) -> np.ndarray:
        """Return each row's block number, from its time and its unit (an id of rows held out together)."""
        periods = 0 if times is None else self.starts.searchsorted(times, side="right")
        return periods * self.folds + (units % self.folds).astype(int)

    def sources(self, block: int, numbers: np.ndarray) -> np.ndarray:
        """Return the positions of the rows that `block`'s model is fitted on, given each row's block."""
        periods, folds = np.divmod(numbers, self.folds)
        rule = CrossFitting(folds if self.folds > 1 else None, periods if len(self.starts) else None)
        period, fold = divmod(block, self.folds)
        known_periods = period if self.known_periods is None else self.known_periods[period]
        return np.flatnonzero(rule.sources(fold, known_periods))


@dataclass(frozen=True, eq=False)
class TextScores:
    """The cross-fitted ridge models of a table's text columns, which add their predictions to a dataset."""

    schema: Schema
    """The table's schema, in which the text fields have the final ridge models, fitted on all blocks."""
    blocks: ScoreBlocks
    models: dict[str, list[TextProjection]]
    """The ridge models of each text column that has scores: one for each block, and then the final model."""

    def added(
        self, data: Dataset, frame: pd.DataFrame, units: np.ndarray | None, learned: np.ndarray | None = None
    ) -> Dataset:
        """Return the dataset with the score columns added, each row's from a model that was not fitted on it.

        `frame` has the rows' texts. Rows with the same id in `units` are held out together; with None, rows
        with the same text are. If `learned` gives the positions of the training rows, all others get the final
        model's scores.
        """
        columns = self.schema.columns
        is_score = np.array([each.part.startswith(SCORE) for each in columns])
        values = np.empty((len(data), len(columns)))
        values[:, ~is_score] = data.values
        for field in (each for each in self.schema.fields if each.scores):
            texts, places = field.texts(frame[field.name])
            numbers = self.blocks.numbers(data.times, hashes_of(texts)[places] if units is None else units)
            if learned is not None:
                numbers[~np.isin(np.arange(len(data)), learned)] = FINAL
            scores = _scores(texts, places, numbers, self.models[field.name])
            end = self.schema.places[field.name].stop
            values[:, end - scores.shape[1] : end] = scores
        return replace(data, values=values, columns=columns)


def scorable(schema: Schema) -> list[Field]:
    return [field for field in schema.fields if field.topics]


def characters_in(seconds: float, classes: int) -> float:
    """Return how many characters of text the ridge models can be fitted on in `seconds`.

    It is computed from fixed costs and not timed, so that a run is reproducible.
    """
    scores = score_count(min(classes, _MOST_CLASSES))
    return max(
        _LEAST_CHARACTERS, min(seconds, _MOST_SECONDS) / (_SECONDS_A_CHARACTER + _SECONDS_A_SCORE * scores)
    )


def row_characters(schema: Schema, frame: pd.DataFrame) -> float:
    """Return the mean number of characters of text in a row, plus a fixed overhead for each text column."""
    some = frame.iloc[:: len(frame) // 1000 + 1]
    found = (field.texts(some[field.name]) for field in scorable(schema))
    return sum(_ROW_CHARACTERS + float(np.array([*map(len, texts)])[places].mean()) for texts, places in found)


def learned_scores(
    schema: Schema, data: Dataset, frame: pd.DataFrame, units: np.ndarray | None, characters: float
) -> TextScores | None:
    """Fit cross-fitted ridge models for each text column, on random rows with about `characters` characters.

    Rows with the same id in `units` are held out together; with None, rows with the same text are. Returns None
    if there are too few rows, or if no text predicts the target.
    """
    if not scorable(schema) or len(data) < _FEWEST_ROWS:
        return None
    count = max(_FEWEST_ROWS, int(characters / row_characters(schema, frame)))
    # The sample is not stratified: with a time column, that would let later targets affect earlier scores.
    rows = np.sort(np.random.default_rng(0).permutation(len(data))[:count])
    blocks = ScoreBlocks.of(data)
    data = data.take(rows)
    models = {}
    fields = {field.name: field for field in schema.fields}
    with one_thread():
        others = _others(data, {field.name for field in scorable(schema)})
        for field in scorable(schema):
            texts, places = field.texts(frame[field.name].iloc[rows])
            numbers = blocks.numbers(data.times, hashes_of(texts)[places] if units is None else units[rows])
            own = _models(texts, places, data, others, blocks, numbers)
            if not own:
                continue
            models[field.name] = own
            is_held_out_whole = units is None and data.times is None
            scores = Scores(own[-1], *_kept(texts, places if is_held_out_whole else places[:0], own))
            parts = field.parts + numbered(SCORE, len(own[-1].bias))
            fields[field.name] = replace(field, scores=scores, parts=parts)
    return TextScores(replace(schema, fields=tuple(fields.values())), blocks, models) if models else None


def _models(
    texts: list[str],
    places: np.ndarray,
    data: Dataset,
    others: np.ndarray,
    blocks: ScoreBlocks,
    numbers: np.ndarray,
) -> list[TextProjection]:
    """Return one text column's ridge model for each block, and then the final one.

    The list is empty if the text does not predict the target.
    """
    counts = Counts.of(texts)
    outputs = min(data.classes, _MOST_CLASSES)
    vectoriser = Vectoriser.of(counts, _MOST_WEIGHTS // max(8, 2 * outputs))
    return [
        TextProjection(vectoriser, *each)
        for each in ridges(vectoriser.matrix(counts), places, data, others, blocks, numbers)
    ]


def ridges(
    matrix: TfIdf,
    places: np.ndarray,
    data: Dataset,
    others: np.ndarray,
    blocks: ScoreBlocks,
    numbers: np.ndarray,
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the ridge weights and biases for each block, and then those fitted on all rows.

    Without time order, the list is empty unless the out-of-fold predictions are significantly correlated with
    the target.
    """
    targets = targets_of(data)
    problem = RidgeProblem(matrix, places, others, targets, data.row_weights)
    models = []
    scores = np.zeros((len(data), score_count(targets.shape[1])))
    for fold in range(len(blocks)):
        weights, bias = problem.solved(blocks.sources(fold, numbers))
        models.append((weights, bias))
        rows = numbers == fold
        scores[rows] = matrix.take(places[rows]).times(weights) + bias
    # Folds are fitted on each other's rows, so even the scores of a useless text carry a spurious signal,
    # which downstream learners would trust. Periods learn only from the past, and need no such test.
    products = (scores * (targets - np.average(targets, 0, data.row_weights))).sum(axis=1) * data.row_weights
    if data.times is None and products.sum() <= _LEAST_ERRORS * np.linalg.norm(products):
        return []
    return [*models, problem.solved(np.arange(len(data)))]


def targets_of(data: Dataset) -> np.ndarray:
    """Return the targets of the ridge regressions: standardised numbers, or indicators of up to 100 classes."""
    if data.classes > _MOST_CLASSES:
        return (data.target[:, None] == np.argsort(-data.prior, kind="stable")[:_MOST_CLASSES]).astype(
            np.float32
        )
    if data.classes == 2:
        return data.target_matrix[:, 1:]
    if data.classes:
        return data.target_matrix
    return ((data.target_matrix - data.prior) / data.target_spread).astype(np.float32)


def _others(data: Dataset, texts: set[str]) -> np.ndarray:
    """Return up to 12 of the columns that do not come from `texts`, encoded as covariates for the ridge.

    They are scaled so that a row's norm is about that of a text's TF-IDF vector.
    """
    kept = [place for place, each in enumerate(data.columns) if each.source not in texts][:_MOST_OTHER_COLUMNS]
    if not kept:
        return np.zeros((len(data), 0), dtype=np.float32)
    others = Dataset(data.values[:, kept], tuple(data.columns[at] for at in kept), data.target)
    _, matrix = others.encoded("robust")
    return matrix[:, : _MOST_OTHER_CELLS // len(data)] / len(kept) ** 0.5


def _kept(texts: list[str], places: np.ndarray, models: list[TextProjection]) -> tuple[np.ndarray, np.ndarray]:
    """Return the hashes of the texts that occur in several rows, and the out-of-fold scores of those texts."""
    hashes, firsts, own = np.unique(hashes_of(texts), return_index=True, return_inverse=True)
    is_repeated = np.bincount(own[places], minlength=len(hashes)) >= LEAST_SEEN
    hashes = hashes[is_repeated]
    repeated = [texts[at] for at in firsts[is_repeated].tolist()]
    return hashes, _scores(repeated, np.arange(len(hashes)), (hashes % _FOLDS).astype(int), models)


def _scores(
    texts: list[str], places: np.ndarray, numbers: np.ndarray, models: list[TextProjection]
) -> np.ndarray:
    """Return each row's ridge predictions, where row i has `texts[places[i]]` and uses `models[numbers[i]]`."""
    scores = np.empty((len(places), len(models[0].bias)), dtype=np.float32)
    first = 0
    for counts in in_blocks(texts):
        matrix = models[0].vectoriser.matrix(counts)
        end = first + len(counts.lengths)
        block = np.flatnonzero((places >= first) & (places < end))
        for fold in np.unique(numbers[block]).tolist():
            rows = block[numbers[block] == fold]
            distinct, own = np.unique(places[rows], return_inverse=True)
            scores[rows] = (matrix.take(distinct - first).times(models[fold].weights) + models[fold].bias)[own]
        first = end
    return scores
