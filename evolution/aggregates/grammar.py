"""Draws random aggregates, and the parts from which they are made."""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from evolution.aggregates.sources import Recipe, Source, example_sources, inner_sources, link_step
from evolution.aggregates.vocabulary import Term, terms_of
from game.expressions import paths
from game.expressions.algebra import applied
from game.expressions.expression import AGE, AGGREGATE, Expression, column, constant
from game.related.evaluation import Evaluator
from game.related.plans import CONDITIONS
from game.related.schema import EXAMPLES, Schema
from game.related.tables import DAY, Table

Item = TypeVar("Item")
Selectors = tuple[Expression, ...]
LAST_ROWS = (1, 2, 3, 5, 10, 20, 50)
_YEAR = round(364 * DAY)
"""Whole weeks, so that a window of a year before holds the same weekdays."""
_FUNCTIONS = {"mean": 6, "sum": 3, "max": 1.2, "min": 1.2, "std": 0.8, "last": 1.2, "first": 0.3, "trend": 0.5}
_DEEPEST = 2
"""How many aggregates may lie around one that is drawn."""


def window(seconds: float) -> Selectors:
    return (paths.selector("window", round(seconds)),)


def last(count: int) -> Selectors:
    return (paths.selector("last", count),)


def decay(seconds: float) -> Selectors:
    return (paths.selector("decay", round(seconds)),)


def year_before(seconds: float) -> Selectors:
    """Return the window that began a year before the cut-off, and lasted this long."""
    return (*window(_YEAR), paths.selector("skip", _YEAR - round(seconds)))


class Grammar:
    """The aggregates that one database allows. It remembers the recipe of each, so that they can be varied."""

    def __init__(
        self,
        schema: Schema,
        evaluator: Evaluator,
        examples: Table,
        horizon: float,
        reads_others: bool,
        rng: random.Random,
    ) -> None:
        self.schema = schema
        self.rng = rng
        self.horizon = min(horizon or 28 * DAY, _YEAR / 2)
        self.evaluator = evaluator
        self.examples = examples
        self._reads_others = reads_others
        self._sources = {EXAMPLES: example_sources(schema, evaluator, examples, reads_others)}
        self._terms: dict[str, list[Term]] = {}
        self._recipes: dict[tuple[str, str], Recipe] = {}

    def sources(self, scope: str = EXAMPLES) -> list[Source]:
        if scope not in self._sources:
            windows = {each.table: each.windows for each in self._sources[EXAMPLES][::-1]}
            self._sources[scope] = [
                replace(each, windows=windows.get(each.table, ()))
                for each in inner_sources(self.schema, scope, self._reads_others)
            ]
        return self._sources[scope]

    def twins(self, source: Source) -> list[Source]:
        """Return the sources with the same rows for another parent, such as the away team for the home team."""
        return [
            each
            for each in self.sources(source.scope)
            if each is not source and each.is_plain and source.is_plain
            if each.route == source.route and len(each.anchor) == len(source.anchor)
        ]

    def table_terms(self, table: str) -> list[Term]:
        if table not in self._terms:
            self._terms[table] = terms_of(table, self.schema, self.evaluator, self.examples)
        return self._terms[table]

    def terms(self, source: Source, *roles: str) -> list[Term]:
        """Return the terms that vary among one owner's rows, which those of the owner itself do not."""
        table, link = source.route[0]
        to_owner = link_step(self.schema, table, link)
        owner_key = paths.path(*[to_owner] * (len(source.route) > 1), column(source.route[-1][1]))
        return [
            each
            for each in self.table_terms(table)
            if (not roles or each.role in roles)
            and each.expression != owner_key
            and (len(source.route) > 1 or each.parent_step != to_owner or not source.is_dated)
        ]

    def made(self, recipe: Recipe) -> Expression:
        """Return a recipe's expression, without the parts that its function or its source cannot take."""
        function, source, span = recipe.function, recipe.source, recipe.span
        if function in ("count", "recency"):
            recipe = replace(recipe, value=None, of_pauses=False)
        if not source.is_dated:
            span = ()
            function = "mean" if function in paths.NEED_ORDER and recipe.value else function
        elif function in ("last", "recency"):
            span = tuple(each for each in span if each.name == "skip")
        elif function not in ("count", "sum", "mean"):
            span = tuple(window(float(each.value))[0] if each.name == "decay" else each for each in span)
        recipe = replace(recipe, function=function, span=span)
        self._recipes[source.scope, recipe.expression.text] = recipe
        return recipe.expression

    def recipes_in(self, expression: Expression, scope: str = EXAMPLES) -> list[Recipe]:
        """Return the recipes of an expression's outermost aggregates."""
        if expression.name != AGGREGATE:
            return [recipe for each in expression.operands for recipe in self.recipes_in(each, scope)]
        recipe = self._recipes.get((scope, expression.text))
        return [recipe] if recipe else []

    def pick(self, items: Sequence[Item]) -> Item:
        """Draw from a list, and more often from its start."""
        return items[int(len(items) * self.rng.random() ** 1.6)]

    def source(self, scope: str = EXAMPLES) -> Source:
        sources = self.sources(scope)
        return self.rng.choices(sources, [each.odds for each in sources])[0]

    def spans(self, source: Source) -> list[list[Selectors]]:
        """Return the windows, the numbers of last rows and the decays of a source, each from short to long."""
        if not source.is_dated:
            return []
        counts = [last(count) for count in LAST_ROWS if count < source.most_rows]
        ladders = [list(map(window, source.windows)), counts, list(map(decay, source.windows))]
        return [ladder for ladder in ladders if ladder]

    def span(self, source: Source) -> Selectors:
        ladders, draw = self.spans(source), self.rng.random()
        if not ladders or draw < 0.2:
            return ()
        if draw < 0.24 and source.windows and source.windows[-1] > _YEAR:
            return year_before(self.horizon)
        if draw < 0.28 and source.windows:
            length = self.rng.choice(source.windows)
            return (*window(2 * length), paths.selector("skip", length))
        return self.rng.choice(self.rng.choice(ladders))

    def _term(self, terms: Sequence[Term]) -> Term:
        odds = [(0.4 if each.parent_step else 1) * (0.25 if each.is_derived else 1) for each in terms]
        return self.rng.choices(terms, odds)[0]

    def number(self, source: Source, depth: int = 0) -> Expression | None:
        """Draw a number for each row of a source: a column, arithmetic, a condition or another aggregate."""
        terms, draw = self.terms(source, "number"), self.rng.random()
        if draw < 0.25 or not terms:
            return self.inner_aggregate(source, depth) if draw < 0.08 else self.condition(source, depth)
        first, second = self._term(terms), self._term(terms)
        if draw < 0.45 and first != second and not (first.is_derived or second.is_derived):
            return applied(
                self.rng.choice(("multiply", "subtract", "divide")), first.expression, second.expression
            )
        return first.expression

    def condition(self, source: Source, depth: int = 0) -> Expression | None:
        """Draw a condition on the rows of a source, or return None if the kind that was drawn has none."""
        draw = self.rng.random()
        if draw < 0.1 and (matches := self.matches(source)):
            return self.rng.choice(matches)
        if 0.1 <= draw < (0.14 if source.is_dated else 0.45):
            counted = self.inner_aggregate(source, depth, is_count=True)
            comparison = self.rng.choice(("greater", "equal"))
            return counted and applied(comparison, counted, constant(self.pick((0, 1, 2, 3))))
        numbers = [each for each in self.terms(source, "number") if not each.is_derived]
        if draw > 0.94 and len(numbers) > 1:
            return applied("greater", *(each.expression for each in self.rng.sample(numbers, 2)))
        terms = [each for each in self.terms(source) if each.conditions]
        return self.condition_on(self._term(terms)) if terms else None

    def condition_on(self, term: Term) -> Expression:
        condition = self.pick(self.rng.choice([each for each in (term.levels, term.thresholds) if each]))
        return negated(condition) if self.rng.random() < 0.15 else condition

    def matches(self, source: Source) -> list[Expression]:
        """Return the conditions that compare a row with the example, such as being about the same item."""
        # Rows that are reached from the only key are all about it.
        has_one_key = len(self.schema.examples.links) == 1
        others = [
            each
            for each in self.table_terms(EXAMPLES)
            if each.parent_step or not (each.refers_to and has_one_key)
        ]
        found = []
        for own in self.terms(source):
            for other in others:
                is_alike = own.refers_to == other.refers_to if own.refers_to else own.name == other.name
                is_owner = own.expression == column(source.route[0][1])
                if is_alike and not is_owner and not own.is_derived and other.expression.name != AGE:
                    name = "greater" if own.role == "number" and own.thresholds else "equal"
                    found.append(
                        applied(name, own.expression, paths.path(column(paths.EXAMPLE), other.expression))
                    )
        return found

    def inner_aggregate(self, source: Source, depth: int, is_count: bool = False) -> Expression | None:
        """Draw an aggregate for each row of a source, such as the sum of an order's lines."""
        to_owner = (link_step(self.schema, *source.route[0]),)
        sources = [
            each for each in self.sources(source.table) if each.anchor != to_owner or not source.is_dated
        ]
        if depth >= _DEEPEST or not sources or (depth and source.is_dated):
            return None
        inner = self.rng.choices(sources, [each.odds for each in sources])[0]
        recipe = self.recipe(inner, depth + 1)
        return self.made(replace(recipe, function="count") if is_count else recipe)

    def recipe(self, source: Source, depth: int = 0) -> Recipe:
        """Draw one aggregate of a source."""
        rng, draw = self.rng, self.rng.random()
        counts_rows = draw < (0.22 if source.is_dated else 0.65)
        wanted = rng.choices((0, 1, 2), (1, 5, 3) if counts_rows else (7, 2.6, 0.4))[0]
        drawn = [self.condition(source, depth) for _ in range(wanted)]
        counted = Recipe("count", source, None, self.span(source), tuple(each for each in drawn if each))
        if counts_rows:
            return counted
        if source.is_dated and draw < 0.28 and source.windows:
            return replace(counted, function="recency", span=())
        if source.is_dated and draw < 0.32:
            return replace(counted, function=self.pick(("mean", "max", "std", "last")), of_pauses=True)
        if draw > 0.92 and (terms := self.terms(source, "category", "link", "name")):
            term = self._term(terms)
            is_last = source.is_dated and term.role == "category" and not depth and rng.random() < 0.5
            return replace(counted, function="last" if is_last else "distinct", value=term.expression)
        value = self.number(source, depth)
        return replace(counted, function=self.function(value), value=value) if value else counted

    def function(self, value: Expression) -> str:
        if is_condition(value):
            return self.rng.choices(("mean", "last", "max"), (12, 1, 1))[0]
        return self.rng.choices(list(_FUNCTIONS), list(_FUNCTIONS.values()))[0]


def is_condition(expression: Expression) -> bool:
    return expression.name in CONDITIONS


def negated(condition: Expression) -> Expression:
    opposites = {"equal": "unequal", "unequal": "equal", "greater": "at_least", "at_least": "greater"}
    if condition.name in opposites:
        return applied(opposites[condition.name], *condition.operands[::-1])
    return condition.operands[0] if condition.name == "not" else applied("not", condition)
