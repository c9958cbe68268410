"""The mutations that grow or rebuild a part of a formula. Each tries many candidates and proposes the best."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from evolution.formulas.algebra import affine, product, total
from evolution.formulas.editing import NO_WEIGHTS, Edit, Editor, Site
from evolution.formulas.intervals import bounds
from evolution.formulas.library import Library, shaped
from evolution.formulas.nodes import COLUMN, EXTREMES, FILL, PRODUCT, SUM, TESTS, Node
from evolution.formulas.power_laws import power_laws
from evolution.formulas.reshaping import links, new_weights
from evolution.formulas.screening import screened
from evolution.formulas.shapes import curves, hinges, plain_shapes, thresholds

_SIZE_CAPS = (2, 3, 3, 5, 100, 100, 100)
"""Large terms gain most, so some mutations look only at small ones."""
_PROPOSED = 2
_WEIGHTED_SITES = 6
Put = Callable[[Node, Node], Node]
"""A function that gives a site's new node, from its old node and the new part."""


class _Opening(NamedTuple):
    """A place for a candidate `h`. It would swap `removed`, in the site's values, for `multiplier * h`."""

    site: Site
    put: Put
    forms: tuple[str, ...]
    """The ways in which the candidate may be used, as fields of `Screened`."""
    added_size: int
    """What the edit adds besides the candidate itself. The same goes for the columns and the bends."""
    added_columns: int = 0
    added_bends: float = 0.0
    multiplier: np.ndarray | float = 1.0
    removed: np.ndarray | float = 0.0
    lost: frozenset[int] = NO_WEIGHTS
    """The weights that the edit removes."""


class Grower:
    """Proposes edits of one formula. `bars` has the best merit so far within each size."""

    def __init__(self, editor: Editor, library: Library, bars: np.ndarray, rng: np.random.Generator) -> None:
        self._editor, self._library, self._bars, self._rng = editor, library, bars, rng
        self._sample = editor.sample
        self._varying = [slot for slot in editor.slots if editor.nodes[slot].columns]

    def bred(self, count: int) -> list[Edit]:
        """Return the edits of so many random mutations."""
        only_tests = self._sample.inputs.only_tests
        if not self._varying:
            return self.add_term() + self.add_term() + ([] if only_tests else self.fit_exponents())
        shares = {
            self.add_term: 3,
            self.add_inside: 4,
            self.modulate: 3,
            self.replace_term: 5,
            self.apply_function: 3,
            self.bend: 1,
            self.insert_weight: 1,
            self.fit_exponents: 1,
        }
        if only_tests:
            shares |= {self.bend: 0, self.insert_weight: 0, self.fit_exponents: 0}
        mutations = [mutation for mutation, share in shares.items() for _ in range(share)]
        return [edit for drawn in self._rng.integers(len(mutations), size=count) for edit in mutations[drawn]()]

    def drawn(self) -> list[Edit]:
        """Return edits that add a random term or swap one for it, and never look inside a term."""
        editor, edits = self._editor, self.add_term()
        root = self._pick(editor.roots)
        terms = editor.tape.operands[root] if editor.nodes[root].op == SUM else [root]
        for _ in range(2):
            edits += self._replacements(Site(self._pick(terms)), [])
        return edits

    def add_term(self) -> list[Edit]:
        """Add a candidate to one of the raw scores."""
        return self._additions(Site(self._pick(self._editor.roots)))

    def add_inside(self) -> list[Edit]:
        """Turn a factor, an argument or a knot `v` into `v + w * h`."""
        editor = self._editor
        slots = [
            slot
            for slot in editor.slots
            if editor.parent(slot).op in EXTREMES
            or (editor.nodes[slot].columns and editor.parent(slot).op != SUM)
        ]
        return self._additions(self._site_among(slots, PRODUCT))

    def modulate(self) -> list[Edit]:
        """Turn one or more terms `v` into `v * (a + b * h)`."""
        editor = self._editor
        site = self._site_among([slot for slot in self._varying if editor.parent(slot).op != PRODUCT], SUM)
        opening = _Opening(
            site,
            _multiplied,
            forms=("shifted",),
            added_size=-1 if editor.node(site).weights else 1,  # A weight of its own would become needless.
            multiplier=editor.values(site),
            removed=editor.values(site),
            added_bends=1,
        )
        return self._best(opening, self._library)

    def replace_term(self) -> list[Edit]:
        """Give a term one more factor, or swap one of its factors or all of them."""
        editor = self._editor
        site = self._site_among([slot for slot in editor.slots if editor.parent(slot).op != PRODUCT], SUM)
        factors, kind = list(editor.node(site).factors), self._rng.random()
        if factors and kind < 0.4:
            del factors[self._rng.integers(len(factors))]
        return self._replacements(site, [] if kind > 0.9 else factors)

    def apply_function(self) -> list[Edit]:
        """Turn a part `v` into `a + b * f(v)`, or swap its own function or threshold for another."""
        editor, sample, rng = self._editor, self._sample, self._rng
        site = self._site_among([slot for slot in self._varying if not editor.nodes[slot].is_weighted], None)
        old = node = editor.node(site)
        inner = [each for each in node.children if each.columns]
        if node.op != "greater" and (node.op in TESTS or sample.inputs.only_tests):
            return []
        if len(inner) == 1 and node.op not in (PRODUCT, FILL) and (node.op == "greater" or rng.random() < 0.5):
            node = inner[0]
        values, reach = sample.values(node), bounds(node, sample.inputs.ranges)
        least = sample.least_support
        shapes = [] if node.weights else thresholds(values, 30 if old.op == "greater" else 5, least, rng)
        may_be_missing = node.op == COLUMN and int(node.value) in sample.inputs.fillings
        if reach and not (may_be_missing or sample.inputs.only_tests):
            shapes += plain_shapes(reach) + hinges(values, 4, least, rng) + curves(values, reach, 16, rng)
        library = Library(shaped(node, values, shapes, sample), len(sample))
        # In a product, the new weight takes the place of the product's own.
        outer = site.slot if site.picked else editor.parents[site.slot]
        is_factor = editor.nodes[outer].is_weighted
        lost = editor.weights_in(site)
        if is_factor:
            lost |= editor.weights_in(Site(editor.tape.operands[outer][0]))
        saves_a_weight = is_factor or old.is_weighted or bool(old.op == SUM and old.weights)
        opening = _Opening(
            site,
            _swapped,
            forms=("weighted", "shifted") if is_factor else ("bare", "weighted", "shifted"),
            added_size=-old.size - 2 * saves_a_weight,
            removed=editor.values(site),
            lost=lost,
            added_columns=-old.columns,
            added_bends=-old.bends,
        )
        return self._best(opening, library)

    def bend(self) -> list[Edit]:
        """Pass a whole sum through a function, such as `exp` or a root."""
        editor = self._editor
        sums = [slot for slot in self._varying if editor.nodes[slot].op == SUM or slot in editor.roots]
        return links(editor, Site(self._pick(sums)), self._rng)

    def insert_weight(self) -> list[Edit]:
        """Give a part an intercept, a weight or a free exponent."""
        slots = self._rng.permutation(self._varying)[:_WEIGHTED_SITES].tolist()
        return [edit for slot in slots for edit in new_weights(self._editor, Site(slot))]

    def fit_exponents(self) -> list[Edit]:
        """Multiply a term by a product of powers of the columns."""
        editor = self._editor
        slots = [slot for slot in editor.slots if editor.parent(slot).op != PRODUCT]
        return power_laws(editor, Site(self._pick(slots)), self._rng)

    def _pick(self, slots: list[int]) -> int:
        return slots[self._rng.integers(len(slots))]

    def _site_among(self, slots: list[int], op: str | None) -> Site:
        """Return one of these slots, or at times several operands of a sum or product, as `op` allows."""
        editor, rng = self._editor, self._rng
        wide = [
            slot
            for slot in self._varying
            if len(editor.tape.operands[slot]) > 2 and op in (None, editor.nodes[slot].op)
        ]
        if not wide or (slots and rng.random() < 0.7):
            return Site(self._pick(slots or editor.roots))
        slot = self._pick(wide)
        operands = editor.tape.operands[slot]
        varying = [each for each in operands if editor.nodes[each].columns]
        if len(varying) < len(operands) and rng.random() < 0.4:
            return Site(slot, tuple(varying))
        count = rng.integers(2, len(operands))
        return Site(slot, tuple(sorted(rng.permutation(operands)[:count].tolist())))

    def _additions(self, site: Site) -> list[Edit]:
        return self._best(_Opening(site, _added, forms=("bare", "weighted"), added_size=1), self._library)

    def _replacements(self, site: Site, factors: list[Node]) -> list[Edit]:
        """Return edits that replace a site by the product of `factors` and a candidate."""
        editor = self._editor
        old, kept = editor.node(site), product(factors)
        saves_a_weight = kept.op == SUM and kept.weights > 0

        def put(_: Node, new: Node) -> Node:
            return product([kept, new])

        opening = _Opening(
            site,
            put,
            forms=("bare", "weighted", "shifted") if factors else ("bare", "weighted"),
            added_size=(kept.size + 1 if factors else 0) - old.size - 2 * saves_a_weight,
            multiplier=self._sample.values(kept),
            removed=editor.values(site),
            lost=editor.weights_in(site),
            added_columns=kept.columns - old.columns,
            added_bends=kept.bends + bool(factors) - old.bends,
        )
        return self._best(opening, self._library)

    def _best(self, opening: _Opening, library: Library) -> list[Edit]:
        """Return the edits that put the library's most promising candidates into an opening."""
        site, put, lost = opening.site, opening.put, opening.lost
        editor, sample = self._editor, self._sample
        cap = _SIZE_CAPS[self._rng.integers(len(_SIZE_CAPS))] if library is self._library else len(self._bars)
        size = editor.fit.size + opening.added_size
        count = int(library.sizes.searchsorted(min(cap, len(self._bars) - 1 - size), side="right"))
        sensitivity = editor.sensitivity(site)
        direction = sensitivity * opening.multiplier
        if not (count and 0 < direction @ direction < np.inf):
            return []
        residuals = editor.residuals(site) + sensitivity * opening.removed
        found = screened(library, count, direction, editor.basis(site, lost), residuals)
        prices = (
            library.prices[:count] + editor.price + sample.price(opening.added_columns, opening.added_bends)
        )
        # A weight or an intercept is a number and an operator.
        extra = {"bare": 0, "weighted": 2, "shifted": 2 if found.has_intercept and put is _swapped else 4}
        unchanged = 0.4 * sample.chance_gain(editor.tape.deviance) + 1e-5 * (residuals @ residuals)
        edits = []
        for name in opening.forms:
            option = getattr(found, name)
            sizes = library.sizes[:count] + (size + extra[name])
            deviances = editor.deviance_leaving(site, option.left)
            shortfalls = sample.misfit(deviances) + prices - self._bars.take(sizes, mode="clip")
            # The candidate that the site holds already would change nothing.
            is_same = (np.abs(deviances - editor.tape.deviance) < unchanged) & (sizes > editor.fit.size - 3)
            shortfalls[is_same] = np.inf
            for place in np.argsort(shortfalls)[:_PROPOSED].tolist():
                change = _Insertion(put, library.builders[place], option.scales[place], option.shifts[place])
                edits.append(
                    Edit(site, change, lost, float(deviances[place]), int(sizes[place]), float(prices[place]))
                )
        return edits


class _Insertion:
    """The change that puts `scale * candidate + shift` into a site. That part is built once, when needed."""

    def __init__(self, put: Put, build: Callable[[], Node], scale: float, shift: float) -> None:
        self._put, self._build, self._scale, self._shift = put, build, scale, shift
        self._part: Node | None = None

    def __call__(self, old: Node) -> Node:
        self._part = self._part or affine(self._build(), float(self._scale), float(self._shift))
        return self._put(old, self._part)


def _added(old: Node, new: Node) -> Node:
    return total([old, new])


def _multiplied(old: Node, new: Node) -> Node:
    return product([old, new])


def _swapped(old: Node, new: Node) -> Node:
    return new
