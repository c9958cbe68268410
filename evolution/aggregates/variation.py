"""The aggregates of a database as the language of a `Population`: how they are drawn, mutated and crossed."""

from collections.abc import Callable
from dataclasses import replace

from evolution import genetics
from evolution.aggregates.grammar import Grammar, is_condition, last, negated
from evolution.aggregates.lists import difference
from evolution.aggregates.sources import Recipe, Source, link_step
from game.expressions import paths
from game.expressions.algebra import applied, rewritten
from game.expressions.expression import AGGREGATE, RELATED, ROWS, Expression, constant
from game.related.schema import EXAMPLES

_MOST_SIZE = 45
_MOST_FILTERS = 4
_OPERATIONS = ("divide", "subtract", "multiply", "add")
Change = Callable[[Recipe, Recipe], Recipe]
"""A mutation of one aggregate, which may borrow a part from a second."""


class AggregateLanguage:
    """An operator returns its parent unchanged if it applies nowhere in it."""

    def __init__(self, grammar: Grammar) -> None:
        self._grammar = grammar
        self.rng = grammar.rng
        sources = grammar.sources()
        has_times = any(each.is_dated for each in sources)
        has_twins = any(map(grammar.twins, sources))
        self.kinds: dict[str, tuple[float, Callable[[], Expression]]] = {"aggregate": (1, self._drawn)}
        self._changes: dict[str, tuple[float, Change]] = {
            "span": (2.5 * has_times, self._other_span),
            "function": (1, self._other_function),
            "value": (1.5, self._other_value),
            "arithmetic": (0.8, self._with_arithmetic),
            "narrow": (2.5, self._narrowed),
            "filter": (1.5, self._other_filter),
            "source": (0.7, self._other_source),
            "inner": (1.5, self._other_inner),
        }
        self.operators: dict[str, tuple[float, Callable[[Expression, Expression], Expression]]] = {
            **{name: (odds, self._operator(change)) for name, (odds, change) in self._changes.items()},
            "contrast": (1.2, self._contrasted),
            "twin": (1.0 * has_twins, self._with_twin),
            "peers": (0.7, self._of_peers),
            "join": (1.5, self._joined),
            "cross": (0.2, lambda own, mate: genetics.crossed_expressions(own, mate, _is_whole)),
            "shrink": (0.3, lambda own, mate: genetics.shrunk_expression(own, _is_whole)),
        }

    def allows(self, expression: Expression) -> bool:
        return expression.size <= _MOST_SIZE and expression.reads_related_tables

    def inputs_of(self, expression: Expression) -> frozenset[str]:
        return expression.columns | {
            str(part.value) for part in expression.walk() if part.name in (ROWS, "text")
        }

    def neighbours(self, expression: Expression) -> list[Expression]:
        """Return the first aggregate over nearby spans, without each filter, and for the row's peers."""
        found = []
        for recipe in self._grammar.recipes_in(expression)[:1]:
            variants = [replace(recipe, span=span) for span in self._spans_near(recipe)]
            variants += [replace(recipe, filters=_without(recipe.filters, each)) for each in recipe.filters]
            found += [self._substituted(expression, recipe, each) for each in variants]
            ways = [way for way in self._ways_to_peers(recipe) if way[0] is recipe.source]
            found += [self._peers(recipe, *way, count=20) for way in ways]
        return found

    def _drawn(self) -> Expression:
        recipe = self._grammar.recipe(self._grammar.source())
        twins = self._grammar.twins(recipe.source)
        if twins and self.rng.random() < 0.7:
            return difference(self._grammar, recipe, self.rng.choice(twins))
        return self._grammar.made(recipe)

    def _operator(self, change: Change) -> Callable[[Expression, Expression], Expression]:
        def operator(own: Expression, mate: Expression) -> Expression:
            recipes = self._grammar.recipes_in(own)
            if not recipes:
                return own
            recipe = self.rng.choice(recipes)
            donors = [
                each for each in self._grammar.recipes_in(mate) if each.source.table == recipe.source.table
            ]
            return self._substituted(own, recipe, change(recipe, self.rng.choice(donors or [recipe])))

        return operator

    def _substituted(self, expression: Expression, old: Recipe, new: Recipe) -> Expression:
        """Replace one aggregate. Its twins change with it, so a difference still compares like with like."""
        made = self._grammar.made
        substitutes = {old.expression: made(new)}
        for twin in self._grammar.twins(old.source) if new.source is old.source else ():
            substitutes[replace(old, source=twin).expression] = made(replace(new, source=twin))
        return rewritten(
            expression, lambda part: substitutes.get(part, part if part.name == AGGREGATE else None)
        )

    def _spans_near(self, recipe: Recipe) -> list[tuple[Expression, ...]]:
        ladders = self._grammar.spans(recipe.source)
        own = next((ladder for ladder in ladders if recipe.span in ladder), None)
        if own is None:
            return [ladder[place] for ladder in ladders for place in (len(ladder) // 2, -1)]
        place = own.index(recipe.span)
        others = [ladder[place * len(ladder) // len(own)] for ladder in ladders if ladder is not own]
        return [*own[max(0, place - 1) : place], *(own[place + 1 : place + 2] or [()]), *others]

    def _other_span(self, recipe: Recipe, donor: Recipe) -> Recipe:
        near = self._spans_near(recipe)
        span = self.rng.choice(near) if near and self.rng.random() < 0.6 else self._grammar.span(recipe.source)
        return replace(recipe, function="mean" if recipe.function == "last" else recipe.function, span=span)

    def _other_function(self, recipe: Recipe, donor: Recipe) -> Recipe:
        """Change the function. A share can become a count of the rows that meet its condition, and back."""
        value, filters = recipe.value, recipe.filters
        if value is None and filters and self.rng.random() < 0.6:
            return replace(recipe, function="mean", value=filters[-1], filters=filters[:-1], of_pauses=False)
        if value is not None and is_condition(value):
            recipe, value = replace(recipe, value=None, filters=(*filters, value)), None
        if value is not None:
            return replace(recipe, function=self._grammar.function(value))
        function = self.rng.choice(("count", "recency", "mean")) if recipe.source.is_dated else "count"
        return replace(recipe, function=function, of_pauses=function == "mean")

    def _other_value(self, recipe: Recipe, donor: Recipe) -> Recipe:
        is_borrowed = donor.value != recipe.value and self.rng.random() < 0.4
        value = donor.value if is_borrowed else self._grammar.number(recipe.source)
        if value is None:
            return recipe
        function = (
            recipe.function if recipe.value and recipe.function != "distinct" else self._grammar.function(value)
        )
        return replace(recipe, function=function, value=value, of_pauses=False)

    def _with_arithmetic(self, recipe: Recipe, donor: Recipe) -> Recipe:
        """Combine the value with another number, or damp its extremes."""
        value, other = recipe.value, self._grammar.number(recipe.source)
        if value is None or other is None:
            return recipe
        if self.rng.random() < 0.3 and not is_condition(value):
            damped = (
                applied("log", applied("add", value, constant(1))),
                applied("divide", value, applied("add", applied("abs", value), constant(2))),
                applied("abs", value),
            )
            return replace(recipe, value=self._grammar.pick(damped))
        return replace(recipe, value=applied(self.rng.choice(_OPERATIONS), value, other))

    def _narrowed(self, recipe: Recipe, donor: Recipe) -> Recipe:
        borrowed = [each for each in donor.filters if each not in recipe.filters]
        is_borrowed = borrowed and self.rng.random() < 0.4
        condition = self.rng.choice(borrowed) if is_borrowed else self._grammar.condition(recipe.source)
        if condition is None or len(recipe.filters) >= _MOST_FILTERS:
            return recipe
        return replace(recipe, filters=(*recipe.filters, condition))

    def _other_filter(self, recipe: Recipe, donor: Recipe) -> Recipe:
        """Drop a filter, or change one or the condition whose share is taken."""
        if recipe.value is not None and is_condition(recipe.value) and self.rng.random() < 0.6:
            return replace(recipe, value=self._other_condition(recipe.value, recipe))
        if not recipe.filters:
            return recipe
        old = self.rng.choice(recipe.filters)
        new = () if self.rng.random() < 0.25 else (self._other_condition(old, recipe),)
        return replace(recipe, filters=(*_without(recipe.filters, old), *new))

    def _other_condition(self, condition: Expression, recipe: Recipe) -> Expression:
        """Return another condition on the same value, its opposite, or either of the two."""
        terms = self._grammar.terms(recipe.source)
        term = next((each for each in terms if each.conditions and each.expression in condition.operands), None)
        inner = next((each for each in condition.operands if each.name == AGGREGATE), None)
        draw = self.rng.random()
        if inner is not None and draw > 0.15:
            return applied(self.rng.choice(("greater", "equal")), inner, constant(self.rng.randrange(4)))
        if term is None or draw <= 0.15:
            return negated(condition)
        other = self._grammar.condition_on(term)
        return applied("or", condition, other) if draw > 0.85 and other != condition else other

    def _other_source(self, recipe: Recipe, donor: Recipe) -> Recipe:
        """Move the aggregate to other rows that have the columns it reads."""
        read = {name for each in (recipe.value, *recipe.filters) if each for name in each.columns}
        sources = [
            each
            for each in self._grammar.sources(recipe.source.scope)
            if each.table == recipe.source.table or read <= set(self._grammar.schema[each.table].columns)
        ]
        return replace(recipe, source=self.rng.choices(sources, [each.odds for each in sources])[0])

    def _other_inner(self, recipe: Recipe, donor: Recipe) -> Recipe:
        """Mutate an aggregate inside this one's value or filters."""
        parts = [each for each in (recipe.value, *recipe.filters) if each]
        nested = [inner for each in parts for inner in self._grammar.recipes_in(each, recipe.source.table)]
        if not nested:
            return self._narrowed(recipe, donor)
        old = self.rng.choice(nested)
        odds, changes = zip(*self._changes.values(), strict=True)
        new = self.rng.choices(changes, odds)[0](old, old)
        filters = tuple(self._substituted(each, old, new) for each in recipe.filters)
        return replace(
            recipe, value=recipe.value and self._substituted(recipe.value, old, new), filters=filters
        )

    def _contrasted(self, own: Expression, mate: Expression) -> Expression:
        """Compare an aggregate with itself over another span, or without its filters."""
        recipes = self._grammar.recipes_in(own)
        if not recipes:
            return own
        recipe = self.rng.choice(recipes)
        if recipe.filters and (self.rng.random() < 0.5 or not recipe.source.is_dated):
            other = replace(recipe, filters=())
        else:
            other = self._other_span(recipe, recipe)
        is_amount = recipe.function in ("count", "sum", "distinct") or self.rng.random() < 0.3
        return applied("divide" if is_amount else "subtract", recipe.expression, self._grammar.made(other))

    def _with_twin(self, own: Expression, mate: Expression) -> Expression:
        """Return an aggregate for the other of two like parents, or the difference or sum for both."""
        recipes = [each for each in self._grammar.recipes_in(own) if self._grammar.twins(each.source)]
        if not recipes:
            return own
        recipe = self.rng.choice(recipes)
        twin = self._grammar.made(replace(recipe, source=self.rng.choice(self._grammar.twins(recipe.source))))
        operation = self.rng.choice(("subtract", "subtract", "add", None))
        return applied(operation, recipe.expression, twin) if operation else twin

    def _of_peers(self, own: Expression, mate: Expression) -> Expression:
        """Return the mean of an aggregate over the rows that the latest events link to.

        A team's form so becomes that of its latest opponents, which an Elo rating also takes into account.
        """
        recipes = self._grammar.recipes_in(own)
        if not recipes:
            return own
        recipe = self.rng.choice(recipes)
        ways = self._ways_to_peers(recipe)
        if not ways:
            return own
        outer, inner = self.rng.choices(ways, [outer.odds for outer, _ in ways])[0]
        return self._peers(recipe, outer, inner, self.rng.choice((3, 10, 20)))

    def _ways_to_peers(self, recipe: Recipe) -> list[tuple[Source, Source]]:
        """Return the example's sources, each with a source that has the recipe's rows for a linked row."""
        grammar = self._grammar
        return [
            (outer, inner)
            for outer in grammar.sources(EXAMPLES)
            if outer.is_plain and len(outer.route) == 1
            for inner in grammar.sources(outer.table)
            if inner.route == recipe.source.route
            and inner.anchor != (link_step(grammar.schema, *outer.route[0]),)
        ]

    def _peers(self, recipe: Recipe, outer: Source, inner: Source, count: int) -> Expression:
        peers = Recipe("mean", outer, self._grammar.made(replace(recipe, source=inner)), last(count))
        twins = self._grammar.twins(outer)
        return difference(self._grammar, peers, twins[0]) if twins else self._grammar.made(peers)

    def _joined(self, own: Expression, mate: Expression) -> Expression:
        """Combine two features by arithmetic, or one with a number of the example's own."""
        numbers = [each.expression for each in self._grammar.table_terms(EXAMPLES) if each.role == "number"]
        other = self.rng.choice(numbers) if numbers and self.rng.random() < 0.25 else mate
        return applied(self._grammar.pick(_OPERATIONS), own, other)


def _is_whole(expression: Expression) -> bool:
    return not expression.operands or expression.name in RELATED or paths.leads_to_rows(expression)


def _without(filters: tuple[Expression, ...], dropped: Expression) -> tuple[Expression, ...]:
    return tuple(each for each in filters if each != dropped)
