"""Steps 6 to 8 of a fit whose model is one formula, which is searched for, written by hand or refitted.

The formula is the whole model, so it is not averaged over folds, calibrated, balanced or bounded.
"""

import math
from dataclasses import replace

import numpy as np

from automl.cores import one_thread
from automl.ensemble.choice import Chooser
from automl.ensemble.estimate import estimated
from automl.fitting.building import NO_LIMITS, build_model, setup_of, validated
from automl.fitting.formula_candidates import Candidate, Candidates, refitted, searched
from automl.fitting.formula_rivals import RivalPredictions, rival_predictions
from automl.fitting.formula_rows import FormulaRows
from automl.fitting.plan import Plan, selection_of
from automl.fitting.reference import with_amounts
from automl.fitting.run import Run
from automl.fitting.used_aggregates import with_importances, without_aggregates
from automl.model.front import MODEL_FIELDS, FormulaFront, Rival, SizedFormula
from automl.model.leaderboard import Entry
from automl.model.model import Model
from automl.model.printed import PrintedFormula
from automl.model.sizes import with_size
from automl.model.summarising import held_out_summary
from automl.notes import silently, warn
from automl.search.result import FEWEST_UNTOUCHED, Result, Validation
from automl.validation.scorer import Scorer
from evolution.formulas.smoothing import falling
from game.amounts import times_exposure

_SAMPLE_ROWS = 5000
"""The rows on which a formula's training loss, and the importance of its aggregates, are measured."""
_SAVING_SECONDS = 0.08
"""The time that is left for saving the model."""


def formula_model(plan: Plan, untouched: np.ndarray | None, run: Run) -> Model:
    """Return the model of the plan's formula, or of the one that a search chooses, with those of other sizes.

    `untouched` are the rows that had no part in choosing any aggregates.
    """
    rows = FormulaRows.of(plan)
    has_front = not plan.templates or bool(plan.earlier and plan.earlier.front)
    rivals = rival_predictions(rows, run) if has_front else []
    found = refitted(plan, rows, run) if plan.templates else searched(plan, rows, run)
    if untouched is not None:
        plan = _without_unread_aggregates(plan, found, rows, run)
        rows = FormulaRows.of(plan)

    judge = FormulaJudge(plan, rows, untouched, run)
    with one_thread(), np.errstate(over="ignore", under="ignore"):
        found = judge.smoothed(found) if found.has_stand_ins else found
        result = replace(judge.result(found.chosen), leaderboard=judge.leaderboard(found))
        if not (plan.templates or (result.validation and result.validation.estimate.beats_constant)):
            warn("No formula beats a constant by more than chance; give more time, or try the default search.")
        model = with_amounts(build_model(result, plan, run), result, None)
        model = replace(model, folds=len(plan.formula_folds), chunks=0)  # No model is trained on a chunk.
        model = with_importances(model, plan.table.data.values)
        if has_front:
            model = replace(model, front=judge.front(model, found, rivals))
    assert model.fit_history
    seconds = round(run.backend.clock() - run.start, 2)
    return replace(model, fit_history=replace(model.fit_history, seconds=seconds))


def resized(model: Model, size: int) -> Model:
    """Return `with_size`, with the importance that any aggregates have for that formula on made-up rows."""
    sized = with_size(model, size)
    if sized is model or not sized.schema.aggregates:
        return sized
    return with_importances(sized, sized.made_up(_SAMPLE_ROWS))


def _without_unread_aggregates(plan: Plan, found: Candidates, rows: FormulaRows, run: Run) -> Plan:
    columns = rows.learned.per_exposure.columns
    equations = [rows.binder.bound(each.template.formula) for each in found.front]
    read = {columns[each.place].name for equation in equations for each in equation.inputs}
    read |= set(plan.settings.monotone or ())
    return without_aggregates(plan, [name for name in plan.table.schema.aggregates if name not in read], run)


class FormulaJudge:
    """Makes results and models of formulas, from their held-out predictions."""

    def __init__(self, plan: Plan, rows: FormulaRows, untouched: np.ndarray | None, run: Run) -> None:
        self._plan, self._rows, self._untouched, self._run = plan, rows, untouched, run
        # An ensemble's metric may clip predictions to the targets' range, but a formula's never are.
        self._scorer = Scorer.on(rows.scored, replace(plan.metric, limits=None)) if plan.metric else None
        learned = rows.learned
        self._training = learned.take(np.arange(0, len(learned), len(learned) // _SAMPLE_ROWS + 1))

    def _judging_rows(self, predictions: np.ndarray) -> np.ndarray:
        """Return the held-out rows, without any that chose the aggregates unless too few would be left."""
        rows = np.flatnonzero(~np.isnan(predictions[:, 0]))
        untouched = rows if self._untouched is None else np.intersect1d(rows, self._untouched)
        return untouched if len(untouched) >= FEWEST_UNTOUCHED else rows

    def _loss(self, predictions: np.ndarray | None, rows: np.ndarray | None = None) -> float:
        if self._scorer is None or predictions is None:
            return math.nan
        rows = self._judging_rows(predictions) if rows is None else rows
        return self._scorer.of(rows).loss(predictions[rows])

    def smoothed(self, found: Candidates) -> Candidates:
        """Smooth the front's losses under the user's metric, as the search has smoothed its own loss."""
        constant, *formulas = found.front
        losses = [self._loss(each.predictions) for each in formulas]
        changes = np.nan_to_num(falling(losses) - losses).tolist()
        front = [constant, *(replace(each, smoothing=by) for each, by in zip(formulas, changes, strict=True))]
        return replace(found, front=front, chosen=front[found.front.index(found.chosen)])

    def result(self, candidate: Candidate, is_quick: bool = False) -> Result:
        """Return a formula with its estimated loss. `is_quick` takes fewer resamples for the standard error."""
        plan, scored, predictions = self._plan, self._rows.scored, candidate.predictions
        fitted = times_exposure(self._rows.binder.bound(candidate.template.formula), self._rows.learned)
        result = Result(fitted, "formula", {str(candidate.template): 1.0}, ())
        if predictions is None or self._scorer is None:
            return result

        def is_late() -> bool:
            return is_quick or self._run.backend.clock() > self._run.deadline

        rows = self._judging_rows(predictions)
        scorer, library = self._scorer.of(rows), [predictions[rows]]
        chooser = Chooser(selection_of(plan.settings), self._run.seed, prescribed=np.ones(1))
        choice = chooser.chosen(scorer, library, is_late)
        estimate = estimated(scorer, library, chooser, choice, scored.per_exposure.prior, is_late)
        estimate = estimate.raised_by(candidate.smoothing, estimate.error)
        training = self._training
        in_sample = fitted.predict(training.values) * (1 if choice.decision is None else choice.decision)
        naive_loss = scorer.metric.loss(training.target, in_sample, training.row_weights)
        untouched = None if self._untouched is None else rows
        return replace(
            result, validation=Validation(estimate, scored, predictions, choice.decision, untouched, naive_loss)
        )

    def leaderboard(self, found: Candidates) -> tuple[Entry, ...]:
        """Return an entry for each formula: the chosen one, and then the others by their loss."""
        origin = "user" if self._plan.templates else "formula"
        rows = len(self._rows.learned)
        entries = [
            Entry(
                str(each.template),
                origin,
                "ok",
                rows,
                self._loss(each.predictions) + each.smoothing,
                0.0,
                float(each is found.chosen),
                "",
            )
            for each in (*found.front, *found.beaten)
        ]
        return tuple(sorted(entries, key=lambda each: (-each.weight, np.nan_to_num(each.loss, nan=np.inf))))

    def front(self, model: Model, found: Candidates, rivals: list[RivalPredictions]) -> FormulaFront:
        """Return the front to store in `model`, which is the chosen formula or an ensemble of the same fit."""
        chosen = _sized(model if model.finish == "formula" else self._model(model, found.chosen))
        others = self._other_sizes(model, [each for each in found.front if each is not found.chosen])
        assert found.chosen.predictions is not None
        rows = self._judging_rows(found.chosen.predictions)
        compared = tuple(Rival(each.name, self._loss(each.predictions, rows), each.rows) for each in rivals)
        return FormulaFront(_pareto_front(chosen, others), chosen.size, compared)

    def _other_sizes(self, like: Model, candidates: list[Candidate]) -> list[SizedFormula]:
        """Return the models of as many of these formulas, by rising size, as there is time for.

        The smallest is always made. The largest comes next, and then the others, spread over the sizes.
        """
        clock, end = self._run.backend.clock, self._run.deadline - _SAVING_SECONDS
        larger = candidates[:0:-1]
        made: list[SizedFormula] = []
        seconds = 0.0
        for candidate in [*candidates[:1], *larger[::4], *larger[2::4], *larger[1::2]]:
            start = clock()
            if made and start + seconds > end:
                break
            made.append(_sized(self._model(like, candidate)))
            seconds = clock() - start
        return made

    def _model(self, like: Model, candidate: Candidate) -> Model:
        """Return a model of the same table as `like`, with all that held-out rows say of this formula."""
        result, plan = self.result(candidate, is_quick=True), self._plan
        assert result.validation
        if plan.earlier and candidate.earlier_size:  # Each size inherits its own selection bias.
            plan = replace(plan, earlier=with_size(plan.earlier, candidate.earlier_size))
        setup = setup_of(plan, result.validation.decision)
        model = replace(like, fitted=result.fitted, members=result.members, setup=setup, bounds=None)
        with silently():
            # The worst slices of every size would take longer than all the rest.
            model = validated(model, result.validation, plan, NO_LIMITS, finds_slices=False)
        if self._run.backend.clock() > self._run.deadline:  # The report's charts are not worth being late.
            return replace(model, held_out=None, summary=None, amounts=None)
        return with_amounts(model, result, None)


def _pareto_front(chosen: SizedFormula, others: list[SizedFormula]) -> tuple[SizedFormula, ...]:
    """Return the chosen formula, and each other one that has a lower estimated loss than all smaller ones.

    The search's own front is by the smooth loss, and may differ under the user's metric or after a refit.
    """
    formulas = [chosen, *(each for each in others if each.size != chosen.size)]
    front: list[SizedFormula] = []
    for formula in sorted(formulas, key=lambda each: (each.size, each.estimated_loss)):
        is_beaten = any(smaller.estimated_loss <= formula.estimated_loss for smaller in front)
        if formula is chosen or not is_beaten:
            front.append(formula)
    return tuple(front)


def _sized(model: Model) -> SizedFormula:
    printed = PrintedFormula.of(model)
    assert printed
    [template] = model.members
    own = {name: getattr(model, name) for name in MODEL_FIELDS}
    own["summary"] = held_out_summary(model)
    return SizedFormula(printed.size, template, model.setup.decision, **own)
