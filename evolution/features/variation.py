"""The mutation and crossover operators for feature expressions."""

from collections.abc import Callable

from evolution import genetics
from evolution.features.grammar import MOST_KEYS, Grammar
from game.expressions.algebra import applied, bare, rounded, sum_of, terms_of
from game.expressions.expression import CONSTANT, CROSS, GROUPED, Expression
from game.expressions.primitives import PRIMITIVES, Type, types_of

Path = tuple[int, ...]
Site = tuple[Path, Expression, Type]
"""A subexpression in its place: the operand indices that lead to it, the subexpression, and the type required
there.
"""
_WHOLE = {"bins", "equal", "gaps", "distinct", "month", "day", "weekday", "hour", "words"}
_WHOLE |= {name for name, each in PRIMITIVES.items() if each.needs_time}
"""The primitives whose operands are never varied separately, since they have to be columns of a particular
kind, or counts of periods.
"""
_OPERATIONS = ("add", "subtract", "multiply", "divide")


def is_whole(expression: Expression) -> bool:
    """Return whether variation treats the expression as a leaf, which can be replaced but not
    changed inside."""
    return not expression.operands or expression.name in _WHOLE


def sites_of(expression: Expression, path: Path = (), wanted: Type = "number") -> list[Site]:
    """Return every subexpression that variation may replace, with its path and required type, starting with the
    root.
    """
    sites = [(path, expression, wanted)]
    if not is_whole(expression):
        for slot, (operand, own) in enumerate(zip(expression.operands, types_of(expression), strict=True)):
            sites += sites_of(operand, (*path, slot), own)
    return sites


def replaced(expression: Expression, path: Path, part: Expression) -> Expression:
    """Return the expression with the subexpression at `path` replaced by `part`."""
    if not path:
        return part
    operands = list(expression.operands)
    operands[path[0]] = replaced(operands[path[0]], path[1:], part)
    return applied(expression.name, *operands)


class ExpressionVariation:
    """The mutation and crossover operators for expressions, each with its relative odds, by name.

    An operator takes a parent and a mate, and returns a child. It returns the parent unchanged if it applies
    nowhere in it.
    """

    def __init__(self, grammar: Grammar) -> None:
        self._grammar, self._rng = grammar, grammar.rng
        self._sites: dict[str, list[Site]] = {}
        numbers, keys = bool(grammar.numbers), bool(grammar.keys)
        self.operators: dict[str, tuple[float, Callable[[Expression, Expression], Expression]]] = {
            "extend": (3 if numbers else 0, lambda own, mate: self._at_a_number(own, self._extended)),
            "column": (2 if numbers else 0, lambda own, mate: self._other_column(own)),
            "operation": (0.5 if numbers else 0, lambda own, mate: self._other_operation(own)),
            "constant": (1 if numbers else 0, lambda own, mate: self._other_constant(own)),
            "regraft": (1.5 if numbers else 0, lambda own, mate: self._regrafted(own)),
            "bend": (0.4 if numbers else 0, lambda own, mate: self._at_a_number(own, self._bent)),
            "within": (
                0.4 if numbers and keys else 0,
                lambda own, mate: self._at_a_number(own, grammar.within),
            ),
            "keys": (2 if keys else 1, self._other_keys),
            "join": (
                0.7,
                lambda own, mate: grammar.joined(own, mate) if own.name != "target" != mate.name else own,
            ),
            "cross": (0.7, lambda own, mate: genetics.crossed_expressions(own, mate, is_whole)),
            "shrink": (0.5, lambda own, mate: genetics.shrunk_expression(own, is_whole)),
            "regrow": (0.3, lambda own, mate: genetics.regrown_expression(own, is_whole, self._grown)),
        }

    def _changed(
        self, own: Expression, suits: Callable[[Site], bool], change: Callable[[Expression], Expression]
    ) -> Expression:
        """Apply `change` to a random subexpression that `suits` accepts. Return `own` unchanged if there is
        none.
        """
        if own.text not in self._sites:
            self._sites[own.text] = sites_of(own)
        sites = list(filter(suits, self._sites[own.text]))
        if not sites:
            return own
        path, part, _ = self._rng.choice(sites)
        return replaced(own, path, change(part))

    def _at_a_number(self, own: Expression, change: Callable[[Expression], Expression]) -> Expression:
        if own.name != "target" and self._rng.random() < 0.3:
            return change(own)
        return self._changed(
            own, lambda site: site[2] == "number" and site[1].name not in ("target", CONSTANT), change
        )

    def _extended(self, part: Expression) -> Expression:
        other = self._grammar.number(part) if self._rng.random() < 0.85 else self._grammar.tree(2)
        return self._grammar.joined(part, other)

    def _regrafted(self, own: Expression) -> Expression:
        """Cut off an operand and attach it elsewhere, since the right columns are often combined in the wrong
        way.
        """
        cut: list[Expression] = []

        def pruned(part: Expression) -> Expression:
            kept, other = part.operands
            if self._rng.choice((False, True)):
                kept, other = other, kept
            cut.append(other)
            return kept

        rest = self._changed(own, lambda site: site[1].name in _OPERATIONS, pruned)
        if not cut or cut[0].name == CONSTANT:
            return rest
        return self._at_a_number(rest, lambda part: self._grammar.joined(bare(part), bare(cut[0])))

    def _bent(self, part: Expression) -> Expression:
        if part.name in ("log", "sqrt", "abs", "square") and self._rng.random() < 0.7:
            return self._grammar.bent(part.operands[0])
        if self._rng.random() < 0.25:
            return applied(self._rng.choice(("add", "subtract", "min", "max")), part, self._grammar.cell(part))
        return self._grammar.bent(part)

    def _other_column(self, own: Expression) -> Expression:
        return self._changed(
            own, lambda site: site[2] == "number" and self._grammar.is_terminal(site[1]), self._grammar.number
        )

    def _other_operation(self, own: Expression) -> Expression:
        def change(part: Expression) -> Expression:
            if part.name in _OPERATIONS:
                return self._grammar.joined(*part.operands)
            return applied(self._rng.choice(("mean", "std")), *part.operands)

        return self._changed(own, lambda site: site[1].name in (*_OPERATIONS, "mean", "std", "rank"), change)

    def _other_constant(self, own: Expression) -> Expression:
        factor = self._rng.lognormvariate(0, self._rng.choice((0.1, 0.3, 0.9)))
        terms = weighed_sites(own)
        if not terms:
            return own
        return with_factor(own, self._rng.choice(terms), factor)

    def _other_keys(self, own: Expression, mate: Expression) -> Expression:
        """Drop, add or swap a grouping key of a grouped operation. A new key is sometimes taken
        from the mate."""

        def change(part: Expression) -> Expression:
            keys = list(part.operands[-1].keys)
            draw = self._rng.random()
            if draw < 0.45 or len(keys) == MOST_KEYS:
                keys.pop(self._rng.randrange(len(keys)))
            if draw > 0.15 or not keys:
                offered = [key for each in mate.walk() if _is_keyed(each) for key in each.operands[-1].keys]
                keys.append(self._rng.choice(offered) if offered and draw > 0.8 else self._grammar.key())
            name = self._rng.choice(("count", "target")) if part is own and draw > 0.9 else part.name
            aggregated = part.operands[:-1] if name in GROUPED else ()
            return applied(name, *aggregated, applied(CROSS, *keys))

        return self._changed(own, lambda site: _is_keyed(site[1]), change)

    def _grown(self, wanted: Type) -> Expression:
        if wanted == "key" or not self._grammar.numbers:
            return self._grammar.key() if wanted == "key" else applied("count", self._grammar.crossed())
        return self._grammar.tree(self._rng.choice((1, 2, 2, 3)))


def _is_keyed(expression: Expression) -> bool:
    return expression.name in GROUPED or expression.name in ("count", "target")


def weighed_sites(expression: Expression) -> list[Site]:
    """Return the places where rescaling changes how the expression ranks rows: terms of sums, and constants in
    `min`, `max` and `distance`.
    """
    sites = sites_of(expression)
    parents = {path: part.name for path, part, _ in sites}
    return [
        (path, part, wanted)
        for path, part, wanted in sites[1:]
        if (parents[path[:-1]] in ("add", "subtract") and part.name not in ("add", "subtract"))
        or (part.name == CONSTANT and parents[path[:-1]] in ("min", "max", "distance"))
    ]


def with_factor(expression: Expression, site: Site, factor: float) -> Expression:
    """Return the expression with the constant at a site, or the factor of a term, multiplied and rounded."""
    path, part, _ = site
    own, term = _scale_of(part)
    return replaced(expression, path, sum_of([(rounded(own * factor), term)]))


def _scale_of(part: Expression) -> tuple[float, Expression]:
    terms = terms_of([(1, part)])
    return terms[0] if len(terms) == 1 else (1, part)
