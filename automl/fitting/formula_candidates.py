"""Gets the formulas of a fit with their held-out predictions: from a search, or by fitting given ones."""

import math
from dataclasses import dataclass, replace

import numpy as np

from automl.cores import one_thread
from automl.fitting.formula_rows import FormulaRows
from automl.fitting.known_terms import with_known_terms
from automl.fitting.plan import Plan
from automl.fitting.run import Run
from automl.runs.formulas import keep_formulas, kept_formulas
from automl.search.formulas import run_formula_search
from evolution.formulas.front import Front, Member
from evolution.formulas.search import Limits
from game.context import FitContext
from game.expressions.size import EXPOSURE_SIZE
from game.fitted.equation import Equation
from game.formulas.template import formula_template
from game.formulas.writing import written
from game.registry import node_named
from game.template import FORMULA, Template
from game.templates.notation import parse

BREEDS = True
"""Whether the search breeds its terms. A study turns this off, to compare with drawing them at random."""
_TRIALS_PER_EFFORT = 40
"""`max_trials` counts the search's work in units of about a quarter of a second on one core."""
_MOST_SHARE_FOR_SIZES = 0.25
"""The most of the spare time that is kept for making the models of the sizes that are not chosen."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A formula whose numbers are final."""

    template: Template
    predictions: np.ndarray | None
    """Its held-out prediction for each scored row, or NaN. It is None if the fit holds out no rows."""
    earlier_size: int | None = None
    """In a refit, the size that the formula had."""
    smoothing: float = 0.0
    """What is added to the loss of those predictions, if a front's losses are smoothed over its sizes."""


@dataclass(frozen=True, eq=False)
class Candidates:
    front: list[Candidate]
    chosen: Candidate
    beaten: tuple[Candidate, ...] = ()
    """The formulas that a resumed search, or a holdout, has shown to be worse than one that is no larger."""
    has_stand_ins: bool = False
    """Whether the held-out predictions are those of other formulas, which were bred on the folds."""


def _printed(member: Member, rows: FormulaRows) -> Member:
    """Return the member with the printed formula, link and all, in place of its raw scores."""
    formula = written(member.scores, member.link, rows.learned.columns)
    return replace(member, scores=rows.binder.bound(formula).expressions, link="identity")


def _candidate(printed: Member, rows: FormulaRows, held_out_rows: np.ndarray) -> Candidate:
    return Candidate(formula_template(printed.scores), rows.by_row(held_out_rows, printed.held_out))


def searched(plan: Plan, rows: FormulaRows, run: Run) -> Candidates:
    """Search for formulas, and return them together with those that a resumed run had found before."""
    settings, journal = plan.settings, run.journal
    facts = journal.facts if journal else {}
    spent, attempt = facts.get("formula_trials", 0), facts.get("formula_attempts", 0)
    max_size = max(1, settings.max_size - (EXPOSURE_SIZE if plan.table.schema.exposure else 0))
    earlier = kept_formulas(journal) if journal else []
    members = [each for each in earlier if each.size <= max_size or not each.reads_columns]
    held_out_rows = np.concatenate([scored for _, scored in rows.folds])

    effort = ((settings.max_trials or math.inf) - spent) / _TRIALS_PER_EFFORT
    if effort > 0 or not members:
        limits = Limits(max_size, max(effort, 1 / _TRIALS_PER_EFFORT), BREEDS, settings.search == "scorecard")
        deadline = _end_of_search(rows, len(held_out_rows), run)
        splits = None if rows.has_holdout else list(rows.folds)
        front = run_formula_search(rows.learned, limits, run.seed, run, deadline, attempt, splits)
        found = [_printed(each, rows) for each in front.members]
        if rows.has_holdout:
            values = rows.scored.per_exposure.values[held_out_rows]
            found = [replace(each, held_out=rows.binder.bound(each.scores).predict(values)) for each in found]
        members = list({each.scores: each for each in [*found, *members]}.values())
    if journal:
        keep_formulas(journal, members)
        left = run.deadline - run.backend.clock()
        is_finished = not run.stop.requested
        journal.note(
            formula_attempts=attempt + 1,
            formula_trials=max(spent, settings.max_trials or 1) if is_finished else spent,
            finished=is_finished,
            seconds_left=left if math.isfinite(left) else None,
        )

    front = Front.of(members, held_out_rows, rows.scored, is_cross_validated=len(rows.folds) > 1)
    by_scores = {each.scores: _candidate(each, rows, held_out_rows) for each in members}
    kept = [by_scores.pop(each.scores) for each in front.members]
    chosen = kept[front.members.index(front.chosen)]
    return Candidates(kept, chosen, tuple(by_scores.values()), front.is_cross_validated)


def _end_of_search(rows: FormulaRows, held_out_rows: int, run: Run) -> float:
    """Return when the search has to end, so that the models are ready by the fit's deadline.

    Choosing a formula and making its model cannot be cut short. The other sizes get only as much as is left.
    """
    width = rows.scored.loss.width
    cells = len(rows.scored) * width
    end = run.deadline - (0.12 + 5e-6 * held_out_rows + 5e-7 * cells)
    # A model's summary uses 10,000 rows at most.
    for_sizes = 0.1 + (5e-5 + 1e-5 * width) * min(held_out_rows, 10_000) + 3e-7 * cells
    return end - min(for_sizes, _MOST_SHARE_FOR_SIZES * max(0.0, end - run.backend.clock()))


def refitted(plan: Plan, rows: FormulaRows, run: Run) -> Candidates:
    """Fit the numbers of the plan's formula, and in a refit those of the earlier model's other sizes too."""
    [template] = plan.templates or {}
    earlier = plan.earlier
    front = earlier.front if earlier else None
    chosen = replace(_fitted(template, rows, run), earlier_size=front.chosen if front else None)
    listed = [chosen]
    for each in front.formulas if front and earlier else ():
        if each.size != chosen.earlier_size:
            known = with_known_terms(parse(each.template), plan.table, earlier, warns=False)
            listed.append(replace(_fitted(known, rows, run), earlier_size=each.size))
    if run.journal:
        run.journal.note(finished=True)
    return Candidates(listed, chosen)


def _fitted(template: Template, rows: FormulaRows, run: Run) -> Candidate:
    learned = rows.learned.per_exposure

    def fit(train: np.ndarray | None) -> Equation:
        # The node is called directly, so that not even a constant target replaces the formula.
        data = learned if train is None else learned.take(train)
        equation = node_named(FORMULA).fit(template, data, FitContext(run.seed, seed=run.seed))
        assert isinstance(equation, Equation)
        return equation

    with one_thread():
        final = replace(template, formula=fit(None).expressions)
        return Candidate(final, rows.cross_validated(fit) if rows.folds else None)
