"""Each text's scores: linear models of the target, which a training row gets from other rows alone."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from automl.cores import one_thread
from automl.tables.fields import Field
from automl.tables.schema import Schema
from automl.tables.text.parts import SCORE, numbered
from automl.tables.text.ridge import Problem, score_count
from automl.tables.text.scores import Scores
from automl.tables.text.tfidf import Counts, Projection, TfIdf, Vectoriser, hashes_of, in_blocks
from game.anonymity import LEAST_SEEN
from game.cross_fitting import CrossFitting
from game.dataset import Dataset
from game.splitting import period_starts

_FOLDS, _FOLDS_IN_TIME, _PERIODS = 5, 3, 9
_FEWEST_ROWS, _MOST_CLASSES, _MOST_WEIGHTS = 20, 100, 1_000_000
_MOST_OTHER_COLUMNS, _MOST_OTHER_CELLS = 12, 10_000_000
_SECONDS_A_CHARACTER, _SECONDS_A_SCORE = 4e-7, 2e-7
_LEAST_CHARACTERS, _ROW_CHARACTERS = 200_000, 20
_MOST_SECONDS, _LEAST_ERRORS = 30.0, 1.5
FINAL = -1
"""This fold's rows are not learned from, and get the final model's scores."""


@dataclass(frozen=True, eq=False)
class ScoreBlocks:
    """The blocks in which scores are cross-fitted. Each takes a fit of its own, so there are few.

    A row's block is its period and its fold. Both follow from the row alone, so a table can come in batches.
    """

    starts: np.ndarray
    """When each period but the first begins. Without time order there is one period."""
    folds: int

    @staticmethod
    def of(data: Dataset) -> "ScoreBlocks":
        if data.times is None:
            return ScoreBlocks(np.zeros(0), _FOLDS)
        return ScoreBlocks(period_starts(data.times, _PERIODS), 1 if data.groups is None else _FOLDS_IN_TIME)

    def __len__(self) -> int:
        return self.folds * (len(self.starts) + 1)

    def numbers(self, times: np.ndarray | None, units: np.ndarray) -> np.ndarray:
        """Return each row's block."""
        periods = 0 if times is None else self.starts.searchsorted(times, side="right")
        return periods * self.folds + (units % self.folds).astype(int)

    def sources(self, block: int, numbers: np.ndarray) -> np.ndarray:
        """Return the positions of the rows that a block learns from, given each row's block."""
        periods, folds = np.divmod(numbers, self.folds)
        rule = CrossFitting(folds if self.folds > 1 else None, periods if len(self.starts) else None)
        period, fold = divmod(block, self.folds)
        return np.flatnonzero(rule.sources(fold, period))


@dataclass(frozen=True, eq=False)
class TextScores:
    """`units` say which rows must not learn from each other. With none, those are the rows of one text."""

    schema: Schema
    """Its texts have the scores that all rows give."""
    blocks: ScoreBlocks
    models: dict[str, list[Projection]]
    """A text that has scores has a model for each fold, and the final one last."""

    def added(
        self, data: Dataset, frame: pd.DataFrame, units: np.ndarray | None, learned: np.ndarray | None = None
    ) -> Dataset:
        """Return the rows with their scores. `learned` has the positions of the training rows, if not all."""
        columns = self.schema.columns
        is_score = np.array([each.part.startswith(SCORE) for each in columns])
        values = np.empty((len(data), len(columns)))
        values[:, ~is_score] = data.values
        for field in (each for each in self.schema.fields if each.scores):
            texts, places = field.texts(frame[field.name])
            numbers = self.blocks.numbers(data.times, hashes_of(texts)[places] if units is None else units)
            if learned is not None:
                numbers[~np.isin(np.arange(len(data)), learned)] = FINAL
            scores, end = (
                _scores(texts, places, numbers, self.models[field.name]),
                self.schema.places[field.name].stop,
            )
            values[:, end - scores.shape[1] : end] = scores
        return replace(data, values=values, columns=columns)


def scorable(schema: Schema) -> list[Field]:
    return [field for field in schema.fields if field.topics]


def characters_in(seconds: float, classes: int) -> float:
    """Return how much text can be learned from in so long. It is reckoned, so that a run can be repeated."""
    scores = score_count(min(classes, _MOST_CLASSES))
    return max(
        _LEAST_CHARACTERS, min(seconds, _MOST_SECONDS) / (_SECONDS_A_CHARACTER + _SECONDS_A_SCORE * scores)
    )


def row_characters(schema: Schema, frame: pd.DataFrame) -> float:
    """Return about how many characters of text a row has, and what the row itself costs in those."""
    some = frame.iloc[:: len(frame) // 1000 + 1]
    found = (field.texts(some[field.name]) for field in scorable(schema))
    return sum(_ROW_CHARACTERS + float(np.array([*map(len, texts)])[places].mean()) for texts, places in found)


def learned_scores(
    schema: Schema, data: Dataset, frame: pd.DataFrame, units: np.ndarray | None, characters: float
) -> TextScores | None:
    """Learn from as many of these rows as have so many characters. Return None if there is nothing to learn."""
    if not scorable(schema) or len(data) < _FEWEST_ROWS:
        return None
    count = max(_FEWEST_ROWS, int(characters / row_characters(schema, frame)))
    # With a time column, a draw that heeded the classes would let later targets move earlier scores.
    rows = np.sort(np.random.default_rng(0).permutation(len(data))[:count])
    blocks, data, models = ScoreBlocks.of(data), data.take(rows), {}
    fields = {field.name: field for field in schema.fields}
    with one_thread():
        others = _others(data, {field.name for field in scorable(schema)})
        for field in scorable(schema):
            texts, places = field.texts(frame[field.name].iloc[rows])
            numbers = blocks.numbers(data.times, hashes_of(texts)[places] if units is None else units[rows])
            if not (own := _models(texts, places, data, others, blocks, numbers)):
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
) -> list[Projection]:
    """Return each fold's model, and then the final one; or none, if the text says nothing of the target."""
    counts, outputs = Counts.of(texts), min(data.classes, _MOST_CLASSES)
    vectoriser = Vectoriser.of(counts, _MOST_WEIGHTS // max(8, 2 * outputs))
    return [
        Projection(vectoriser, *each)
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
    """Return the weights and biases of each fold and then of all rows; or none, if they do not beat chance."""
    problem = Problem(matrix, places, others, targets := targets_of(data), data.row_weights)
    models, scores = [], np.zeros((len(data), score_count(targets.shape[1])))
    for fold in range(len(blocks)):
        models.append(own := problem.solved(blocks.sources(fold, numbers)))
        rows = numbers == fold
        scores[rows] = matrix.take(places[rows]).times(own[0]) + own[1]
    # Folds that learn from each other share their luck, which learners would trust. Periods do not.
    products = (scores * (targets - np.average(targets, 0, data.row_weights))).sum(axis=1) * data.row_weights
    if data.times is None and products.sum() <= _LEAST_ERRORS * np.linalg.norm(products):
        return []
    return [*models, problem.solved(np.arange(len(data)))]


def targets_of(data: Dataset) -> np.ndarray:
    if data.classes > _MOST_CLASSES:
        return (data.target[:, None] == np.argsort(-data.prior, kind="stable")[:_MOST_CLASSES]).astype(
            np.float32
        )
    if data.classes:
        return data.target_matrix[:, data.classes == 2 :]
    return ((data.target_matrix - data.prior) / data.target_spread).astype(np.float32)


def _others(data: Dataset, texts: set[str]) -> np.ndarray:
    """Return the first columns that are no text's, as long in all as a text's vector."""
    kept = [place for place, each in enumerate(data.columns) if each.source not in texts][:_MOST_OTHER_COLUMNS]
    if not kept:
        return np.zeros((len(data), 0), dtype=np.float32)
    matrix = Dataset(data.values[:, kept], tuple(data.columns[at] for at in kept), data.target).encoded(
        "robust"
    )[1]
    return matrix[:, : _MOST_OTHER_CELLS // len(data)] / len(kept) ** 0.5


def _kept(texts: list[str], places: np.ndarray, models: list[Projection]) -> tuple[np.ndarray, np.ndarray]:
    """Return the hashes of the texts that several rows have, and their scores from the other parts."""
    hashes, firsts, own = np.unique(hashes_of(texts), return_index=True, return_inverse=True)
    is_repeated = np.bincount(own[places], minlength=len(hashes)) >= LEAST_SEEN
    hashes, repeated = hashes[is_repeated], [texts[at] for at in firsts[is_repeated].tolist()]
    return hashes, _scores(repeated, np.arange(len(hashes)), (hashes % _FOLDS).astype(int), models)


def _scores(texts: list[str], places: np.ndarray, numbers: np.ndarray, models: list[Projection]) -> np.ndarray:
    """Return each row's scores from the model of its fold."""
    scores = np.empty((len(places), len(models[0].bias)), dtype=np.float32)
    first = 0
    for counts in in_blocks(texts):
        matrix, end = models[0].vectoriser.matrix(counts), first + len(counts.lengths)
        block = np.flatnonzero((places >= first) & (places < end))
        for fold in np.unique(numbers[block]).tolist():
            distinct, own = np.unique(places[rows := block[numbers[block] == fold]], return_inverse=True)
            scores[rows] = (matrix.take(distinct - first).times(models[fold].weights) + models[fold].bias)[own]
        first = end
    return scores
