"""The scores of a wide sparse matrix, learned as those of a text are."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from automl.cores import one_thread
from automl.tables.examples import Examples
from automl.tables.fields import Field
from automl.tables.scoring import FINAL, ScoreBlocks, characters_in, ridges, targets_of
from automl.tables.text.ridge import Problem
from automl.tables.text.tfidf import TfIdf
from automl.validation.folds import Divided
from automl.validation.text_scores import score_units
from game.dataset import Dataset, without_values

_GAINS = (1.0, 2.5, 6.0)
_CHARACTERS_AN_ENTRY = 1.5
"""An entry takes as long to learn from as so many characters of text."""


def _best_gain(
    design: sparse.csr_array, rows: np.ndarray, data: Dataset, blocks: ScoreBlocks, numbers: np.ndarray
) -> float:
    """Return the factor on the matrix, and so the penalty, under which the last fold is predicted best."""
    last, targets = int(numbers.max()), targets_of(data)
    learning, scored, nothing = (
        blocks.sources(last, numbers),
        numbers == last,
        np.zeros((len(rows), 0), np.float32),
    )

    def error(gain: float) -> float:
        problem = Problem(TfIdf.of_terms(gain * design), rows, nothing, targets, data.row_weights)
        weights, bias = problem.solved(learning)
        scores = gain * design[rows[scored]] @ weights + bias
        return float(np.var(scores - targets[scored], axis=0).sum())

    return min(_GAINS, key=error)


def with_sparse_scores(
    table: Divided, examples: Examples, held_out: Examples | None, seconds: float
) -> Divided:
    """Return the table with its condenser and its scores, which take about `seconds` to learn."""
    if examples.condensed is None:
        return table
    prepared, data, (condenser, matrix) = table.prepared, table.prepared.data, examples.condensed
    parts = [matrix[prepared.kept]]
    parts += (
        [held_out.condensed[1][held_out.usable(prepared.target)]] if held_out and held_out.condensed else []
    )
    design, rng = condenser.design(sparse.csr_array(sparse.vstack(parts))), np.random.default_rng(0)
    blocks, units = ScoreBlocks.of(data), score_units(table, data.groups is not None)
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
    scores = np.zeros((len(data), len(names := condenser.score_names)))
    for fold in np.unique(numbers).tolist() * bool(models):
        scores[numbers == fold] = design[numbers == fold] @ models[fold][0] + models[fold][1]
    fields = prepared.schema.fields + tuple(Field(name, "number") for name in names)
    schema = replace(prepared.schema, names=prepared.schema.names + names, fields=fields, condenser=condenser)
    data = replace(data, values=np.hstack([data.values, scores]), columns=schema.columns)
    return replace(table, prepared=replace(prepared, schema=schema, data=data))
