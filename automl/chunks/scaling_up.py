"""Plans the long fits: which templates of a search learn from more rows, from how many, and how.

The search has measured each template on a sample. Its learning curve says whether more rows would pay, and its
seconds correct the nodes' cost formulas, which then say how many rows fit in the time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from automl.search.learning_curves import LearningCurve
from evolution.features.downstream import downstream_of
from game.expressions.expression import Expression
from game.registry import node_named
from game.shape import Shape
from game.template import FEATURES, Template
from game.templates.concrete import modelled_cost

BOOSTER, NETWORK, FACTORS = "GBM", "NN", "Factors"
_PASS_STREAMS_ON = {FEATURES, "TargetEncode", "LogTarget", "Residual"}
"""The nodes whose last member gets their `Dataset.stream`."""
_ROW_STEP, _RATE_STEP = 1.2, 0.8
_LEAST_GROWTH = 1.5
"""A long fit is not worth making unless it has this many times the rows or the time of the fit before it."""
_FASTEST_BOOSTING, _SLOWEST_BOOSTING = 0.3, 0.03
_SLOWEST_NETWORK = 0.002
_MOST_LEAVES, _MOST_WIDTH = 255, 256
_OVERRUNS = {NETWORK: 4.0, BOOSTER: 3.0, None: 0.6}
"""A learner gets rows and settings with which it would need this many times its seconds to stop by itself.

Most of the gain of a network or a booster comes early, so one that is cut short on more rows beats one that
finishes on fewer. Other learners may not heed a deadline, and need a margin.
"""
_OVERRUN_AT_A_LOWER_RATE = 1.2
"""A lower rate pays only near the end, so a booster gets one only if it can nearly finish."""
_OVERRUN_OF_FACTORS = 1.5
"""Latent factors heed a deadline, and gain more from further rows than from their last sweeps."""
_LEAST_COST_RATIO = 0.5
"""A fit that was far quicker than its cost formula may have been cut short, or have run out of rows."""
_HEAVY, _MAIN = 0.2, 0.5
"""With the first weight, a member is promising whatever its curve says. With the second, it goes first."""
_MOST_SHORTFALL = 0.3
"""A learner is promising if its curve comes within this share of the best learner's gain over a constant."""


@dataclass(frozen=True)
class Measured:
    """What the search on a sample has found out."""

    curves: Sequence[LearningCurve]
    constant_loss: float
    """The loss of a constant prediction, in the units of the curves."""
    features: Sequence[Expression] = ()
    """The features that it has confirmed, even if it had no time left to try them."""


@dataclass(frozen=True)
class Room:
    """The limits on a long fit's rows."""

    shape: Shape
    """The dimensions of all training rows."""
    in_memory: int
    """The most rows that a learner may hold as floats."""
    binned: int
    """The most rows that a booster may hold in its own compact form."""


@dataclass(frozen=True)
class LongFit:
    """A template with settings for more rows than its search had, and those rows."""

    curve: LearningCurve
    template: Template
    rows: int
    pace: float
    """The factor on its learning rates, which is below one only if there is time to spare."""
    modelled_seconds: float
    """What the nodes' cost formulas give for it, before any correction by measurement."""


def streaming_learner(template: Template) -> str | None:
    """Return the name of the template's learner that can read a stream of rows, or None if it has none."""
    while template.name in _PASS_STREAMS_ON:
        template = template.children[-1]
    return template.name if template.name in (BOOSTER, NETWORK) else None


def _learners(template: Template) -> set[str]:
    return {part.name for part in template.walk() if not part.children}


def has_booster(template: Template) -> bool:
    return BOOSTER in _learners(template)


def _kind(template: Template) -> frozenset[str]:
    learner = streaming_learner(template)
    return frozenset([learner] if learner else _learners(template))


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def scaled(template: Template, growth: float, pace: float = 1.0) -> Template:
    """Return the template with settings for `growth` times the rows, and its learning rates times `pace`.

    More rows carry a larger model and need less regularisation. A booster also gets a higher rate, since for
    the same time, more rows in fewer steps lose less than the reverse.
    """
    if template.name == BOOSTER:
        rate = max(template["rate"], min(template["rate"] * growth**0.5, _FASTEST_BOOSTING))
        return template.with_parameters(
            leaves=max(template["leaves"], min(round(template["leaves"] * growth**0.3), _MOST_LEAVES)),
            min_leaf=round(template["min_leaf"] * growth**0.5),
            rate=_rounded(max(rate * pace, min(rate, _SLOWEST_BOOSTING))),
        )
    if template.name == NETWORK:
        width = 8 * round(template["width"] * (growth / pace) ** 0.25 / 8)
        rate = template["rate"] * (pace / growth) ** 0.25
        return template.with_parameters(
            width=max(template["width"], min(width, _MOST_WIDTH)),
            rate=_rounded(max(rate, min(template["rate"], _SLOWEST_NETWORK))),
            decay=_rounded(template["decay"] / growth**0.5),
            dropout=round(template["dropout"] / growth**0.5, 2),
            networks=max(1, round(template["networks"] / growth)),
            noise=round(template["noise"] / growth**0.5, 2),
        )
    return replace(template, children=tuple(scaled(child, growth, pace) for child in template.children))


def _options(curve: LearningCurve, room: Room) -> Iterator[LongFit]:
    """Yield ever costlier fits: first on more and more rows, and then on the most rows at ever lower rates."""
    learner = streaming_learner(curve.template)
    limits = {BOOSTER: room.binned, NETWORK: room.shape.rows, None: room.in_memory}
    most = min(room.shape.rows, limits[learner])

    def option(rows: float, pace: float) -> LongFit:
        template = scaled(curve.template, max(1, rows / curve.fold_rows), pace)
        seconds = modelled_cost(template, replace(room.shape, rows=int(rows)))
        return LongFit(curve, template, int(rows), pace, seconds)

    rows = _LEAST_GROWTH * curve.rows[-1]
    if rows > most:
        return
    while rows < most:
        yield option(rows, 1)
        rows *= _ROW_STEP
    pace = 1.0
    last = option(most, pace)
    yield last
    while learner:
        pace *= _RATE_STEP**2
        slower = option(most, pace)
        # The cost stops rising at a limit on the rate, or on the rounds, at which a fit would fall short.
        if slower.modelled_seconds < last.modelled_seconds / _RATE_STEP ** (1 if learner == BOOSTER else 0.25):
            return
        yield slower
        last = slower


def cost_ratio(curve: LearningCurve, room: Room) -> float:
    """Return the template's measured seconds over those that the cost formulas give."""
    modelled = modelled_cost(curve.template, replace(room.shape, rows=curve.fold_rows))
    return max(curve.fold_seconds / modelled, _LEAST_COST_RATIO)


def planned(
    curve: LearningCurve, room: Room, modelled_seconds: float, earlier: LongFit | None = None
) -> LongFit | None:
    """Return the template's costliest fit within `modelled_seconds`, or None if none is worth making.

    `earlier` is a long fit of the same template that has finished, and that the new one has to go well beyond.
    """
    learner = streaming_learner(curve.template)
    best = None
    for option in _options(curve, room):
        is_slowed = option.pace < 1 and learner == BOOSTER
        overrun = _OVERRUN_AT_A_LOWER_RATE if is_slowed else _OVERRUNS[learner]
        if curve.template.name == FACTORS:
            overrun = _OVERRUN_OF_FACTORS
        if option.modelled_seconds > overrun * modelled_seconds:
            break
        best = option
    if best is None or (earlier and best.modelled_seconds < _LEAST_GROWTH * earlier.modelled_seconds):
        return None
    # A network holds one block at a time, and a new row teaches it more than one that it has seen.
    return replace(best, rows=room.shape.rows) if learner == NETWORK else best


def ranked(measured: Measured, room: Room, seconds: float) -> tuple[list[LearningCurve], list[LearningCurve]]:
    """Return the templates that promise to gain from `seconds` on one core, and those for idle cores.

    The first list has the best template of each kind of learner whose curve leads near the best loss. The
    second has the other members of the search's ensemble. Both are in the order in which to start them.
    """
    curves, constant_loss = measured.curves, measured.constant_loss
    by_merit = sorted(curves, key=lambda curve: (-curve.weight, -curve.rows[-1], curve.losses[-1]))
    leaders: dict[frozenset[str], LearningCurve] = {}
    for curve in by_merit:
        if curve.weight or streaming_learner(curve.template) or _needs_all_rows(curve):
            leaders.setdefault(_kind(curve.template), curve)
    others = [curve for curve in by_merit if curve.weight and curve not in leaders.values()]

    expected = {}
    for curve in leaders.values():
        if measured.features and streaming_learner(curve.template):
            curve = _with_template(curve, downstream_of(measured.features, curve.template), room)
        if fit := planned(curve, room, seconds / cost_ratio(curve, room)):
            expected[curve] = curve.loss_at(fit.rows)
    # A steep curve from a few rows can promise anything, so the others are held against a measured loss.
    best = min((curve.losses[-1] for curve in curves), default=constant_loss)
    limit = best + _MOST_SHORTFALL * max(0.0, constant_loss - best)

    def is_promising(curve: LearningCurve) -> bool:
        if curve.weight >= _HEAVY:
            return True
        if streaming_learner(curve.template):
            return expected[curve] <= limit or len(curve.rows) == 1  # One point says nothing of the slope.
        return _needs_all_rows(curve) and expected[curve] <= limit

    def turn(curve: LearningCurve) -> tuple[bool, bool, bool, float]:
        grows = bool(streaming_learner(curve.template))
        return not _needs_all_rows(curve), curve.weight < _MAIN, not grows, expected[curve]

    ordered = sorted(expected, key=turn)
    return list(filter(is_promising, ordered)), [each for each in ordered if not is_promising(each)] + others


def _needs_all_rows(curve: LearningCurve) -> bool:
    """Return whether the template has a learner that a sample understates, and that gains most from rows."""
    return any(node_named(name).needs_all_rows for name in _learners(curve.template))


def _with_template(curve: LearningCurve, template: Template, room: Room) -> LearningCurve:
    """Return the curve for a like template that the search has not tried, with the cost corrected alike."""
    seconds = cost_ratio(curve, room) * modelled_cost(template, replace(room.shape, rows=curve.fold_rows))
    return replace(curve, template=template, fold_seconds=seconds)
