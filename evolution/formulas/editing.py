"""A fitted formula that is opened for editing, so that the effect of an edit is known before it is fitted."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from evolution.formulas.algebra import applied
from evolution.formulas.fitting import Fit
from evolution.formulas.nodes import FILL, POWER, SCORES, SUM, Node
from evolution.formulas.operations import computed
from evolution.formulas.sample import Sample
from evolution.formulas.tape import TreeTape
from game.formulas.tape import Quadratic, solved

Change = Callable[[Node], Node]
NO_WEIGHTS: frozenset[int] = frozenset()


def becoming(new: Node) -> Change:
    """Return the change that puts `new` in place of whatever is there."""
    return lambda old: new


class Site(NamedTuple):
    """A place to edit: the node in a slot, or some operands of the sum or the product in that slot."""

    slot: int
    picked: tuple[int, ...] = ()
    """The slots of those operands."""


class Edit(NamedTuple):
    """A change to a site, with estimates of the deviance, size and price that the formula would have."""

    site: Site
    change: Change
    lost: frozenset[int]
    """The weights that the change removes or replaces, and that therefore cannot adapt to it."""
    deviance: float
    size: int
    price: float


class Editor:
    """The values and derivatives at every site of a formula.

    A site's *sensitivity* is the change in each row's working value, for a unit change in the site's value. It
    makes an edit deep inside the formula a linear problem.
    """

    def __init__(self, fit: Fit, sample: Sample) -> None:
        self.fit, self.sample = fit, sample
        self.price = sample.price(fit.formula.columns, fit.formula.bends)
        self.tape = tape = TreeTape(fit.formula, sample, is_complete=True)
        self.model = Quadratic(tape)
        self.nodes = tape.nodes
        self.roots = tape.roots
        self.parents = {child: slot for slot, operands in enumerate(tape.operands) for child in operands}
        self.slots = [slot for slot in range(len(self.nodes) - 1) if self._is_editable(slot)]
        self._bases: dict[bytes, np.ndarray] = {}

    def _is_editable(self, slot: int) -> bool:
        parent = self.parent(slot)
        return parent.op != FILL and not (parent.op == POWER and self.nodes[slot].is_constant)

    def parent(self, slot: int) -> Node:
        return self.nodes[self.parents[slot]]

    def score_of(self, site: Site) -> int:
        return bisect_left(self.roots, site.slot)

    def node(self, site: Site, nodes: Sequence[Node] | None = None) -> Node:
        nodes = nodes or self.nodes
        if site.picked:
            return applied(nodes[site.slot].op, [nodes[each] for each in site.picked])
        return nodes[site.slot]

    def values(self, site: Site) -> Any:
        if site.picked:
            return computed(self.nodes[site.slot].op, [self.tape.values[each] for each in site.picked])
        return self.tape.values[site.slot]

    def sensitivity(self, site: Site) -> np.ndarray:
        adjoint = self.model.adjoints[site.slot]
        scales = self.model.scales[self.score_of(site)]
        if adjoint is None:
            return np.zeros_like(scales)
        sensitivity = adjoint * scales
        if site.picked and self.nodes[site.slot].op != SUM:
            for other in self.tape.operands[site.slot]:
                if other not in site.picked:
                    sensitivity *= self.tape.values[other]
        if not np.isfinite(sensitivity.sum()):
            sensitivity[~np.isfinite(sensitivity)] = 0
        return sensitivity

    def residuals(self, site: Site) -> np.ndarray:
        return self.model.residuals[self.score_of(site)]

    def weights_in(self, site: Site) -> frozenset[int]:
        ends = [
            (self.tape.weights_so_far[slot], self.nodes[slot].weights) for slot in site.picked or (site.slot,)
        ]
        return frozenset([place for end, count in ends for place in range(end - count, end)])

    def _adapting(self, site: Site, lost: frozenset[int]) -> np.ndarray:
        """Return the weights that are refitted in an estimate: those of the site's raw score that remain."""
        score = self.score_of(site)
        kept = [place for place, owner in enumerate(self.tape.owners) if owner == score and place not in lost]
        return np.array(kept, dtype=int)

    def _gram(self, kept: np.ndarray) -> np.ndarray:
        return self.model.gram.take(kept, axis=0).take(kept, axis=1)

    def basis(self, site: Site, lost: frozenset[int]) -> np.ndarray:
        """Return orthonormal rows that span the changes which the remaining weights can make."""
        kept = self._adapting(site, lost)
        if kept.tobytes() not in self._bases:
            strengths, axes = np.linalg.eigh(self._gram(kept))
            is_real = strengths > 1e-11
            self._bases[kept.tobytes()] = (
                axes[:, is_real] / np.sqrt(strengths[is_real])
            ).T @ self.model.jacobian[kept]
        return self._bases[kept.tobytes()]

    def deviance_leaving(self, site: Site, left: Any) -> Any:
        """Return the deviance that goes with a sum of squared working residuals."""
        residuals = self.residuals(site)
        return np.maximum(self.tape.deviance + (left - residuals @ residuals), 1e-6 * self.tape.deviance)

    def _refit(self, site: Site, values: Any, lost: frozenset[int]) -> tuple[float, np.ndarray]:
        """Give a site these values. Return the squared residuals and the weights after a Gauss-Newton step."""
        residuals = self.residuals(site) - self.sensitivity(site) * (values - self.values(site))
        kept = self._adapting(site, lost)
        pull = (self.model.jacobian @ residuals)[kept]
        step = solved(self._gram(kept), pull)
        weights = self.tape.weights.copy()
        weights[kept] += step / self.model.lengths[kept]
        return float(residuals @ residuals - step @ pull), weights

    def edit(
        self, site: Site, change: Change, values: Any, lost: frozenset[int], added: int, bends: float
    ) -> Edit:
        """Return the edit that gives a site these values, and adds so much to the size and the bends."""
        deviance = float(self.deviance_leaving(site, self._refit(site, values, lost)[0]))
        return Edit(
            site, change, lost, deviance, self.fit.size + added, self.price + self.sample.price(0, bends)
        )

    def edited(self, edit: Edit, nodes: Sequence[Node] | None = None) -> Node:
        """Return the whole formula after an edit."""
        nodes = nodes or self.nodes
        slot, picked = edit.site
        new = edit.change(self.node(edit.site, nodes))
        if picked:
            others = [nodes[each] for each in self.tape.operands[slot] if each not in picked]
            new = applied(nodes[slot].op, [new, *others])
        while nodes[slot].op != SCORES:
            parent = self.parents[slot]
            operands = [new if each == slot else nodes[each] for each in self.tape.operands[parent]]
            slot, new = parent, applied(nodes[parent].op, operands)
        return new

    def adapted(self, edit: Edit) -> Node:
        """Return the formula after an edit, with the other weights moved to make up for it."""
        values = self.sample.values(edit.change(self.node(edit.site)))
        return self.edited(edit, self.tape.nodes_with(self._refit(edit.site, values, edit.lost)[1]))
