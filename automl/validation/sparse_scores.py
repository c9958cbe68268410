"""Condenses a wide sparse matrix into a few columns: the cross-fitted predictions of a ridge regression."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from automl.cores import one_thread
from automl.tables.condenser import has_little_beyond
from automl.tables.examples import Examples
from automl.tables.fields import Field
from automl.tables.scoring import FINAL, ScoreBlocks, characters_in, ridges, targets_of
from automl.tables.text.ridge import RidgeProblem
from automl.tables.text.tfidf import TfIdf
from automl.validation.folds import SplitTable
from automl.validation.text_scores import score_units
from game.dataset import Dataset, without_values

_GAINS = (1.0, 2.5, 6.0)
_CHARACTERS_AN_ENTRY = 1.5
"""A nonzero entry of a sparse matrix takes as long to learn from as this many characters of text."""


def _best_gain(
    design: sparse.csr_array, rows: np.ndarray, data: Dataset, blocks: ScoreBlocks, numbers: np.ndarray
) -> float:
    """Return the matrix's scale factor, in effect the ridge penalty, that best predicts the last block."""
    last = int(numbers.max())
    targets = targets_of(data)
    learning = blocks.sources(last, numbers)
    scored = numbers == last
    nothing = np.zeros((len(rows), 0), np.float32)

    def error(gain: float) -> float:
        problem = RidgeProblem(TfIdf.of_terms(gain * design), rows, nothing, targets, data.row_weights)
        weights, bias = problem.solved(learning)
        scores = gain * design[rows[scored]] @ weights + bias
        return float(np.var(scores - targets[scored], axis=0).sum())

    return min(_GAINS, key=error)


def with_sparse_scores(
    table: SplitTable, examples: Examples, held_out: Examples | None, seconds: float, always: bool = False
) -> SplitTable:
    """Return the table with added columns of cross-fitted ridge predictions from its sparse matrix, if any.

    The ridge models learn from as many rows as take about `seconds`. Unless `always`, which an earlier run
    needs, there are none if the columns that are passed on unchanged hold nearly all of the matrix.
    """
    if examples.condensed is None:
        return table
    prepared = table.prepared
    data = table.prepared.data
    condenser, matrix = examples.condensed
    parts = [matrix[prepared.kept]]
    if held_out and held_out.condensed:
        _, held_out_matrix = held_out.condensed
        parts.append(held_out_matrix[held_out.usable(prepared.target)])
    design = condenser.design(sparse.csr_array(sparse.vstack(parts)))
    if not always and has_little_beyond(design, len(condenser.kept)):
        return replace(table, prepared=replace(prepared, schema=replace(prepared.schema, condenser=condenser)))
    rng = np.random.default_rng(0)
    blocks = ScoreBlocks.of(data)
    units = score_units(table, data.groups is not None)
    numbers = blocks.numbers(data.times, rng.permutation(len(data)) if units is None else units)
    if table.folds and len(table.folds) == 1:
        numbers[np.delete(np.arange(len(data)), table.folds[0][0])] = FINAL
    count = characters_in(seconds, data.classes) / _CHARACTERS_AN_ENTRY * len(data) / max(1, design.nnz)
    rows = np.sort(rng.permutation(np.flatnonzero(numbers != FINAL))[: int(count) + 1])
    with one_thread():
        learned = without_values(data).take(rows)
        gain = _best_gain(design, rows, learned, blocks, numbers[rows])
        found = ridges(
            TfIdf.of_terms(gain * design),
            rows,
            learned,
            np.zeros((len(rows), 0), np.float32),
            blocks,
            numbers[rows],
        )
    models = [(gain * weights, bias) for weights, bias in found]
    condenser = replace(condenser, weights=models[-1][0], bias=models[-1][1]) if models else condenser
    names = condenser.score_names
    scores = np.zeros((len(data), len(names)))
    if models:
        for fold in np.unique(numbers).tolist():
            weights, bias = models[fold]
            scores[numbers == fold] = design[numbers == fold] @ weights + bias
    fields = prepared.schema.fields + tuple(Field(name, "number") for name in names)
    schema = replace(prepared.schema, names=prepared.schema.names + names, fields=fields, condenser=condenser)
    data = replace(data, values=np.hstack([data.values, scores]), columns=schema.columns)
    return replace(table, prepared=replace(prepared, schema=schema, data=data))
