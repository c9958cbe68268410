"""Ensembles that give each member a part of the input space."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from game.anonymity import LEAST_ROWS
from game.centres import centres_for, clusters_of
from game.context import FitContext
from game.dataset import Dataset
from game.fitted.base import Fitted
from game.fitted.choosing import NearestVote, Routed
from game.fitted.kernel import Points
from game.fitted.steps import Chain
from game.learners.knn import MOST_ROWS, neighbours_cost
from game.node import Node
from game.parameters import Integer, Real
from game.shape import Shape
from game.tasks import REGRESSION
from game.template import Template

_MOST_CLUSTERED = 4000


def _centres(points: np.ndarray, count: int, context: FitContext) -> np.ndarray:
    from sklearn.cluster import KMeans  # Slow to import.

    distinct, repeats = np.unique(points.astype(float), axis=0, return_counts=True)
    means = KMeans(min(count, len(distinct)), n_init=1, max_iter=30, random_state=context.seed)
    return means.fit(distinct, sample_weight=repeats).cluster_centers_


def _fit_divide(template: Template, data: Dataset, context: FitContext) -> Fitted:
    """Cluster the rows by k-means, and fit one member on the rows in and around each cluster."""
    encoder, matrix = data.encoded()
    counted = np.flatnonzero(data.row_weights)
    sample = context.rng.permutation(counted)[:_MOST_CLUSTERED]
    points = matrix[sample]
    if not context.keep_rows:  # A far row would be a cluster of its own.
        clusters = clusters_of(points, data.take(sample), context.rng)
        if not clusters:
            return context.fit_child(template.members[0], data)
        points = clusters.centres(points, context.rng)
    centres = _centres(points, len(template.members), context)
    distances = Points(centres).squared_distances(matrix[counted])
    home = distances.argmin(axis=1)
    models, kept = [], []
    # The eval set comes from everywhere, and says little of one cluster's member.
    without_eval_set = replace(data, eval_set=None)
    for slot in np.unique(home).tolist():
        size = max(
            1 if context.keep_rows else LEAST_ROWS, round(template["mult"] * np.count_nonzero(home == slot))
        )
        rows = counted[np.sort(np.lexsort((distances[:, slot], home != slot))[:size])]
        member = template.members[slot]
        models.append(context.fit_child(member, without_eval_set.take(rows), slot, 1 / (len(centres) - slot)))
        kept.append(slot)
    holds_rows = context.keep_rows and bool(distances[:, kept].min() < 1e-10)
    gate = NearestVote(centres[kept], np.arange(len(kept)), 1, len(kept), holds_rows)
    return Routed(Chain((encoder, gate)), tuple(models), 1)


def _fit_areas(template: Template, data: Dataset, context: FitContext) -> Fitted:
    """Fit each member on the previous one's worst rows, and a neighbour vote that picks a member per row."""
    models, errors, weighted = [], [], data
    for slot, member, share in context.turns(template):
        models.append(context.fit_child(member, weighted, slot, share))
        errors.append(np.abs(models[-1].predict(data.values)[:, 0] - data.target))
        weights = weighted.row_weights * (errors[-1] / (errors[-1].max() or 1)) ** template["spec"]
        if not weights.any():
            break
        # A power of the error soon leaves a handful of rows; the floor lets the others hold the member steady.
        weighted = replace(data.reweighted(weights / weights.mean() + 1e-4 * data.row_weights), eval_set=None)
    encoder, matrix = data.encoded()
    # A vote has no weight, so a light row gets one only as often as its weight says.
    eligible = np.flatnonzero(context.rng.random(len(data)) < data.row_weights)
    voters = np.sort(context.rng.permutation(eligible)[:MOST_ROWS])
    points, misses, area = matrix[voters], np.transpose(errors)[voters], template["area"]
    if not context.keep_rows:
        clusters = clusters_of(points, data.take(voters), context.rng)
        if not clusters:
            return models[0]
        points, misses = clusters.centres(points, context.rng), clusters.centres(misses, context.rng)
        area = centres_for(area)
    gate = NearestVote(points, misses.argmin(axis=1), min(area, len(points)), len(models), context.keep_rows)
    return Routed(Chain((encoder, gate)), tuple(models), 1)


def _divide_cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    share = min(1, template["mult"] / len(member_costs)) ** 0.7
    return 0.005 + 0.001 * len(member_costs) + 1e-7 * shape.rows * shape.width + share * sum(member_costs)


def _areas_cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    return 1.2 * sum(member_costs) + neighbours_cost(shape)


DIVIDE = Node(
    "Divide",
    "One member for each k-means cluster, trained on `mult` times as many rows as the cluster has. A row is "
    "predicted by the member of the nearest cluster.",
    _fit_divide,
    kind="ensemble",
    tasks=(REGRESSION,),
    parameters=(Real("mult", 1, 1, 4, log=True, limits=(0.1, 1000)),),
    aliases=("DivideModel",),
    alike_members=True,
    cost=_divide_cost,
    chance=0.4,
    flexible=True,
    finds_neighbours=True,
)
AREA_SPECIALIZATION = Node(
    "AreaSpecialization",
    "Each member gives more weight to the rows that the previous one fitted badly. A new row's `area` nearest "
    "rows (in a search, cluster centres) vote on which member predicts it.",
    _fit_areas,
    kind="ensemble",
    tasks=(REGRESSION,),
    parameters=(Integer("area", 7, 1, 40, log=True), Real("spec", 5, 0.5, 8, log=True, limits=(0, 100))),
    aliases=("AreaSpecializationModel",),
    alike_members=True,
    cost=_areas_cost,
    chance=0.2,
    flexible=True,
    finds_neighbours=True,
)
