"""The candidates that are listed and not drawn: the plain list, and what a data scientist would try next."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import combinations, islice, product, zip_longest

from evolution.aggregates.grammar import Grammar, Selectors, decay, last, window, year_before
from evolution.aggregates.sources import Recipe, Source
from game.expressions import paths
from game.expressions.algebra import applied, rewritten
from game.expressions.expression import AGE, ROWS, Expression, column
from game.related.schema import EXAMPLES
from game.related.tables import DAY

_MOST_LISTED = 600
_MOST_PAIRS = 6
_MOST_PAIRED_LEVELS = 6
_MOST_PIVOTED = 3
_MOST_PIVOTED_LEVELS = 14


def own_values(grammar: Grammar) -> list[Expression]:
    """Return the columns of the rows that the examples name, and of those rows' parents."""
    terms = grammar.table_terms(EXAMPLES)
    return [each.expression for each in terms if each.parent_step and each.role in ("number", "category")]


def plain_list(grammar: Grammar) -> list[Expression]:
    """Return each source's count and recency, and each column's sum, mean, extremes and last value."""
    sources = [each for each in grammar.sources() if each.is_plain]
    listed = in_turns([map(grammar.made, _plain_recipes(grammar, each)) for each in sources])
    return [*own_values(grammar), *listed]


def _plain_recipes(grammar: Grammar, source: Source) -> Iterator[Recipe]:
    spans = [(), *map(window, _spread(source.windows, 3))]
    numbers = _own_numbers(grammar, source)
    yield from (Recipe("count", source, span=span) for span in spans)
    if source.is_dated and grammar.schema.examples.time:
        yield Recipe("recency", source)
    for span in spans:
        yield from (Recipe(function, source, each, span) for each in numbers for function in ("mean", "sum"))
    for function in ("last", "max", "min") if source.is_dated else ("max", "min"):
        yield from (Recipe(function, source, each) for each in numbers)
    for term in grammar.terms(source, "category"):
        if not term.parent_step:
            yield Recipe("distinct", source, term.expression)
            if source.is_dated:
                yield Recipe("last", source, term.expression)


def second_list(grammar: Grammar) -> list[Expression]:
    """Return aggregates beyond the plain list that often pay. They are the first generation of the search.

    Where the example has two parents in one table, such as two teams, their difference is listed.
    """
    listed, odds = [list(_ratios(grammar))], [max((each.odds for each in grammar.sources()), default=1.0)]
    for source in grammar.sources():
        recipes = in_turns(
            kind(grammar, source) for kind in (_of_numbers, _of_conditions, _of_times, _by_category)
        )
        twins = grammar.twins(source)
        if twins and grammar.sources().index(twins[0]) < grammar.sources().index(source):
            continue
        if source.odds < 0.1:
            recipes = recipes[:6]
        listed.append(
            [difference(grammar, each, twins[0]) if twins else grammar.made(each) for each in recipes]
        )
        odds.append(source.odds)
    # The nearer a source is, the more of its aggregates come early.
    turns = [
        (place / own_odds, each)
        for own, own_odds in zip(listed, odds, strict=True)
        for place, each in enumerate(own)
    ]
    merged = dict.fromkeys(each for _, each in sorted(turns, key=lambda pair: pair[0]))
    return list(merged)[:_MOST_LISTED]


def difference(grammar: Grammar, recipe: Recipe, twin: Source) -> Expression:
    return applied("subtract", grammar.made(recipe), grammar.made(replace(recipe, source=twin)))


def _of_numbers(grammar: Grammar, source: Source) -> Iterator[Recipe]:
    numbers = _own_numbers(grammar, source)
    decays = [decay(each) for each in _spread(source.windows, 3)]
    recent = [last(count) for count in (3, 10) if source.is_dated and count < source.most_rows]
    for span in [*decays, *recent] if source.is_plain else [*recent, *decays, last(1)]:
        yield from (Recipe("mean", source, each, span) for each in numbers)
    for span in map(window, _spread(source.windows, 2)[-1:]):
        yield from (Recipe(function, source, each, span) for each in numbers for function in ("min", "max"))
    pairs = list(islice(combinations(numbers, 2), _MOST_PAIRS))
    for span in decays[-2:] or [()]:
        yield from (Recipe("sum", source, each, span) for each in numbers)
        for pair in pairs:
            yield Recipe("sum", source, applied("multiply", *pair), span)
            yield Recipe("mean", source, applied("subtract", *pair), span)
    for term in grammar.terms(source, "number"):
        if term.parent_step:
            yield Recipe("mean", source, term.expression, recent[-1] if recent else ())
    for function in ("std", "trend") if source.is_dated else ("std",):
        yield from (Recipe(function, source, each, recent[-1] if recent else ()) for each in numbers)


def _of_conditions(grammar: Grammar, source: Source) -> Iterator[Recipe]:
    own_first = sorted(grammar.terms(source), key=lambda each: (bool(each.parent_step), each.role == "number"))
    by_term = [
        each.levels if each.role != "number" else each.levels[:2] + each.thresholds[1:3] for each in own_first
    ]
    spans: list[Selectors] = [decay(each) for each in _spread(source.windows, 1)] or [()]
    for condition in [*grammar.matches(source)[:3], *in_turns(by_term)]:
        yield Recipe("mean", source, condition, spans[0])
        yield Recipe("count", source, filters=(condition,))
        if source.windows:
            yield Recipe("recency", source, filters=(condition,))
    # Without time, what there is to learn lies in which kinds of row occur together.
    by_term = [each.levels[:_MOST_PAIRED_LEVELS] for each in own_first if not source.is_dated]
    for pair in in_turns(product(*levels) for levels in combinations(by_term, 2)):
        yield Recipe("count", source, filters=pair)


def _by_category(grammar: Grammar, source: Source) -> Iterator[Recipe]:
    """Yield a pivot table: each common category's rows and totals, such as the sum of the withdrawals."""
    numbers = _own_numbers(grammar, source)[:_MOST_PIVOTED]
    categories = [each for each in grammar.terms(source, "category") if len(each.levels) > 1]
    spans: list[Selectors] = [decay(each) for each in _spread(source.windows, 2)] or [()]
    for condition in in_turns(each.levels for each in categories)[:_MOST_PIVOTED_LEVELS]:
        for span in spans:
            yield Recipe("count", source, None, span, (condition,))
            yield from (Recipe("sum", source, each, span, (condition,)) for each in numbers)
        yield from (Recipe("mean", source, each, (), (condition,)) for each in numbers)


def _of_times(grammar: Grammar, source: Source) -> Iterator[Recipe]:
    windows = [window(each) for each in _spread(source.windows, 2)]
    has_years = bool(source.windows) and source.windows[-1] >= 365 * DAY
    if has_years:
        yield Recipe("count", source, span=year_before(grammar.horizon))
    yield from (Recipe("count", source, span=decay(each)) for each in source.windows)
    for term in grammar.terms(source, "link", "name"):
        yield from (Recipe("distinct", source, term.expression, span) for span in [*windows, ()])
    if source.is_dated:
        yield from (Recipe(function, source, of_pauses=True) for function in ("mean", "max", "last"))
    if source.windows and (time := grammar.schema[source.table].time):
        yield Recipe("max", source, Expression(AGE, column(time)), last(2))
        yield from (Recipe("distinct", source, applied("floor", column(time)), span) for span in [*windows, ()])
    for number in _own_numbers(grammar, source) if has_years else ():
        yield Recipe("sum", source, number, year_before(grammar.horizon))


def _ratios(grammar: Grammar) -> Iterator[Expression]:
    """Yield how overdue the next event is, the rate of events, and how the recent past compares with all."""
    for source in grammar.sources():
        if not source.windows or not source.is_plain:
            continue
        count = grammar.made(Recipe("count", source))
        usual_pause = grammar.made(Recipe("mean", source, of_pauses=True))
        yield applied("divide", grammar.made(Recipe("recency", source)), usual_pause)
        for length in _spread(source.windows, 2):
            yield applied("divide", grammar.made(Recipe("count", source, span=decay(length))), count)
        if time := grammar.schema[source.table].time:
            tenure = Expression(AGE, grammar.made(Recipe("first", source, column(time))))
            yield tenure
            yield applied("divide", count, tenure)
            for number in _own_numbers(grammar, source):
                yield applied("divide", grammar.made(Recipe("sum", source, number)), tenure)


def past_versions(question: Expression) -> list[Expression]:
    """Return a question, and each aggregate in it, asked of the past in place of the future."""

    def looking_back(expression: Expression, factor: float) -> Expression:
        def change(part: Expression) -> Expression | None:
            if part.name != ROWS or "next" not in (given := paths.selectors_of(part)):
                return None
            kept = [each for each in part.operands if each.name not in ("next", "skip")]
            return paths.rows(str(part.value), *window(factor * float(given["next"])), *kept)

        return rewritten(expression, change)

    parts = [question, *(each for each in question.walk() if each.name == paths.AGGREGATE)]
    return [
        looking_back(part, factor) for part in parts for factor in (1, 3, 12) if part != looking_back(part, 1)
    ]


def _own_numbers(grammar: Grammar, source: Source) -> list[Expression]:
    return [
        each.expression
        for each in grammar.terms(source, "number")
        if not each.parent_step and not each.is_derived
    ]


def _spread(windows: tuple[int, ...], count: int) -> list[int]:
    """Return up to `count` of the windows, evenly spread over them."""
    places = [int((place + 0.5) * len(windows) / count) for place in range(count)] if windows else []
    return [windows[place] for place in dict.fromkeys(places)]


def in_turns(lists: Iterable[Iterable]) -> list:
    """Take from the lists in turn, so that each has its first items in whatever part there is time for."""
    merged = (item for items in zip_longest(*lists) for item in items if item is not None)
    return list(islice(dict.fromkeys(merged), _MOST_LISTED))
