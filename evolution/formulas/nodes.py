"""The tree in which the search holds a formula, and the size of its printed text.

Unlike an `Expression`, a tree tells the numbers that are fitted from those that are fixed, and its sums and
products take any number of operands. `algebra` builds trees, and `writing` turns them into expressions.
"""

from collections.abc import Iterator, Sequence

WEIGHT = "weight"
"""A number that is fitted: a term's weight, an intercept, a knot, a frequency or a free exponent."""
NUMBER = "number"
"""A number that is fixed: a sign, a simple exponent, a threshold or a category's code."""
COLUMN = "column"
SUM = "add"
PRODUCT = "multiply"
"""Factors, of which only the first may be a number. A divisor is a factor with a negative exponent."""
POWER = "power"
FILL = "fill"
SCORES = "scores"
"""The root of every formula. It has one child for each raw score."""
CONSTANTS = (WEIGHT, NUMBER)
TESTS = ("greater", "equal", "unequal", "gaps")
"""The operations that give 0 or 1. They have no gradient, so they hold no weights."""
EXTREMES = ("min", "max")
WAVES = ("sin", "cos")
_BENDS = {"greater": 1.0, "exp": 1.0, "log": 1.0, "tanh": 1.0, "abs": 1.0, "min": 1.0, "max": 1.0}
_BENDS |= dict.fromkeys(WAVES, 2.0)


class Node:
    """An immutable node of a formula.

    Attributes
    ----------
    value : float
        A constant's number, or a column's position in the table.
    key : str
        The structure, which is the same for trees that differ only in their weights.
    size : int
        The count of numbers, names and operators in the printed text.
    weights, columns : int
        How many weights the tree holds, and how many times it names a column.
    bends : float
        How many steps it departs from a weighted sum of columns, each of which was picked among many.
    """

    __slots__ = ("bends", "children", "columns", "key", "op", "size", "value", "weights")

    def __init__(self, op: str, children: Sequence["Node"] = (), value: float = 0.0) -> None:
        self.op, self.children, self.value = op, tuple(children), value
        self.weights: int = int(op == WEIGHT)
        self.columns: int = int(op == COLUMN)
        self.size: int = 1
        self.bends: float = 0.0
        if not children:
            self.key: str = "#" if op == WEIGHT else f"x{value:.0f}" if op == COLUMN else repr(value)
            return
        self.key = f"{op}({','.join([child.key for child in children])})"
        for child in children:
            self.weights += child.weights
            self.columns += child.columns
            self.bends += child.bends
        self.size = _size(self)
        self.bends += _own_bends(self)

    def __repr__(self) -> str:
        if self.op in CONSTANTS:
            return f"{self.value:.4g}"
        return f"{self.op}({', '.join(map(repr, self.children))})" if self.children else self.key

    def with_children(self, children: Sequence["Node"]) -> "Node":
        """Return a copy whose children differ only in their weights' values, so nothing is counted again."""
        copy = Node.__new__(Node)
        copy.op, copy.children, copy.value, copy.key = self.op, tuple(children), self.value, self.key
        copy.size, copy.weights, copy.columns, copy.bends = self.size, self.weights, self.columns, self.bends
        return copy

    @property
    def is_constant(self) -> bool:
        return self.op in CONSTANTS

    @property
    def is_negated(self) -> bool:
        """Whether this is a product with a minus sign in place of a weight."""
        return self.op == PRODUCT and self.children[0].op == NUMBER

    @property
    def is_weighted(self) -> bool:
        """Whether this is a product that starts with a weight."""
        return self.op == PRODUCT and self.children[0].op == WEIGHT

    @property
    def factors(self) -> tuple["Node", ...]:
        """The factors of a term besides its weight or sign."""
        return tuple(
            [
                each
                for each in (self.children if self.op == PRODUCT else (self,))
                if each.children or each.columns
            ]
        )

    @property
    def base_and_exponent(self) -> tuple["Node", float]:
        """The base and exponent of a fixed power. Anything else is its own first power."""
        if self.op == POWER and self.children[1].op == NUMBER:
            return self.children[0], self.children[1].value
        return self, 1.0

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def places(self) -> set[int]:
        """The positions of the columns that the tree reads."""
        return {int(node.value) for node in self.walk() if node.op == COLUMN}


def weight(value: float) -> Node:
    return Node(WEIGHT, value=float(value))


def number(value: float) -> Node:
    return Node(NUMBER, value=float(value))


def column(place: int, size: int = 1) -> Node:
    """Return a column. Its text has more than one part if it is an aggregate or a part of a date."""
    node = Node(COLUMN, value=place)
    node.size = size
    return node


def _size(node: Node) -> int:
    children = node.children
    if node.op == SCORES:
        # A score that stays 0 is not printed.
        printed = [each for each in children if each.op != NUMBER or each.value]
        return sum([each.size + _needs_fallback(each) for each in printed])
    if node.op == SUM:
        # The minus sign of a negated term takes the place of a plus, unless it has to open the sum.
        saved = min(sum([each.is_negated for each in children]), len(children) - 1)
        return sum([each.size for each in children]) + len(children) - 1 - saved
    if node.op == PRODUCT or (node.op == POWER and children[1].op == NUMBER):
        return _product_size(node)
    return 1 + sum([each.size for each in children])


def _needs_fallback(node: Node) -> bool:
    """Return whether the tree is printed with a fallback, as `game.expressions.size.may_lack_a_value` says."""
    if not node.columns or node.op == FILL or node.op in TESTS:
        return False
    if node.op in (COLUMN, "log"):
        return True
    if node.op == POWER:
        exponent = node.children[1]
        if not (exponent.op == NUMBER and exponent.value > 0 and exponent.value.is_integer()):
            return True
    return any(map(_needs_fallback, node.children))


def _product_size(node: Node) -> int:
    """Return the size of a product in which factors share their exponent, as in `3 * (v / c)^2 / sqrt(m)`."""
    size, exponents, has_numerator = -1, {1.0}, False
    for factor in node.children if node.op == PRODUCT else (node,):
        if factor.op == NUMBER:
            size += 1  # A minus sign.
            continue
        base, exponent = factor.base_and_exponent
        size += base.size + 1
        has_numerator |= exponent > 0
        if abs(exponent) not in exponents:
            exponents.add(abs(exponent))
            size += 1 if abs(exponent) == 0.5 else 2
    return size if has_numerator else size + 2


def _own_bends(node: Node) -> float:
    if node.op == PRODUCT:
        return len(node.children) - 1.0 - node.children[0].is_constant
    if node.op == SUM:
        unweighted = sum([not (each.is_constant or each.is_weighted) for each in node.children])
        return max(0, unweighted - 1) / 2
    if node.op == POWER:
        exponent = node.children[1]
        return 1.5 if exponent.op == WEIGHT else 0.25 if exponent.value == -1 else 1.0
    return _BENDS.get(node.op, 0.0)
