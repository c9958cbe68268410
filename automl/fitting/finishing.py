"""The final training step of a fit: one template on all rows, or templates on a large table's chunks."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from automl.chunks.long_fits import room_for, train_long
from automl.chunks.scaling_up import Measured
from automl.chunks.training import ChunkModels, Chunks, train_across
from automl.cores import one_thread
from automl.ensemble.choice import Chooser, Combination
from automl.ensemble.estimate import estimated
from automl.ensemble.selection import MOST_BYTES
from automl.execution.store import file_bytes
from automl.faults import surviving
from automl.fitting.plan import Plan, price_of, selection_of
from automl.fitting.run import Run
from automl.model.leaderboard import Entry
from automl.notes import warn
from automl.progress import Progress
from automl.search.result import Result, Validation
from automl.validation.scorer import Scorer
from game.context import FitContext
from game.errors import InputError
from game.fitted.amounts import Rescaled
from game.fitted.composite import Average
from game.fitted.row_cost import row_cost
from game.template import Template
from game.templates.concrete import brief
from game.templates.notation import parse

_MOST_WINNERS = 3
"""The number of ensemble members, those with the most weight, that are retrained on all chunks."""


def finish(found: Result | None, plan: Plan, run: Run) -> Result:
    """Do any training that remains after the search, and return the final result.

    `found` is the search's result, or None if there was no search. It is already final unless the table is
    fitted in chunks.
    """
    if chunks := plan.table.chunks:
        scorer = Scorer.on(plan.table.scored, plan.metric) if plan.metric else None
        across = _AcrossChunks(chunks, scorer, plan, run)
        return across.winners(found) if found else across.prescribed(plan.templates or {})
    return found or _on_all_rows(plan, run)


def _on_all_rows(plan: Plan, run: Run) -> Result:
    [template] = plan.templates or {}
    data = plan.table.data
    start = run.backend.clock()
    # Only LightGBM gets the threads, since its result does not depend on their number, and BLAS's does.
    with one_thread():
        fitted = FitContext(run.seed, threads=run.backend.cores).fit_child(template, data)
    entry = Entry(str(template), "user", "ok", len(data), math.nan, run.backend.clock() - start, 1.0, "")
    return Result(fitted, "all rows", {str(template): 1.0}, (entry,))


@dataclass(frozen=True)
class _AcrossChunks:
    """Trains the final model of a table that is fitted in chunks."""

    chunks: Chunks
    scorer: Scorer | None
    plan: Plan
    run: Run

    def prescribed(self, templates: dict[Template, float]) -> Result:
        """Fit the given templates on the chunks, and return their average under the given weights."""
        trained = self._trained(list(templates), len(templates), math.nan)
        weights = list(templates.values())
        entries = tuple(self._entry(each, "user", templates[each.template]) for each in trained)
        for template, entry in zip(templates, entries, strict=True):
            if entry.status != "ok":
                failure = f"{brief(template)} could not be fitted ({entry.cause})"
                raise InputError(f"{failure}; give more time or more chunks.")
        done = min(len(each.fits) for each in trained)
        if done < len(self.chunks.buckets):
            warn(f"Only {done} of {len(self.chunks.buckets)} chunks were fitted in time; give more for all.")
        fitted = Average.of([each.fitted(self._is_hard) for each in trained], weights)
        result = Result(fitted, "chunks", {entry.template: entry.weight for entry in entries}, entries)
        if not self.scorer:
            return result
        library = [each.held_out(self._is_hard) for each in trained]
        _, validation = self._chosen(library, prescribed=np.array(weights))
        return replace(result, validation=validation)

    def winners(self, sampled: Result) -> Result:
        """Retrain the main members of a search's ensemble on more rows, and return the final ensemble.

        `sampled` is the result of the search on a sample. Ensemble selection on the holdout combines that
        ensemble with the retrained members.
        """
        assert self.scorer
        start = self.run.backend.clock()
        with one_thread(), np.errstate(over="ignore", under="ignore"):
            library = [sampled.fitted.predict(self.plan.table.scored.values)]
            size = file_bytes(sampled.fitted)
        origins: dict[ChunkModels, str] = {}
        if self.plan.table.is_long:
            with surviving("the long fits"):
                # Building and saving the model predict and serialise as well, so they take about as long.
                origins = self._scaled_up(sampled, closing_seconds=self.run.backend.clock() - start)
        else:
            origins = self._on_each_chunk(sampled, self.scorer.loss(library[0]), size)
        trained = list(origins)
        usable = [each for each in trained if each.models]
        library += [each.held_out(self._is_hard) for each in usable]
        if usable and self.plan.table.shape.loss.link == "log":
            # The sample has few claims, so its total is mostly noise. The chunks' models have seen them all.
            totals = [float(self.scorer.weights @ each[:, 0]) for each in library]
            factor = fmean(totals[1:]) / totals[0] if totals[0] > 0 else 1.0
            sampled = replace(sampled, fitted=Rescaled(sampled.fitted, factor, 0.0))
            library[0] = factor * library[0]
        models = [sampled.fitted, *(each.fitted(self._is_hard) for each in usable)]
        costs: dict[str, Any] = {"sizes": np.array([size, *(each.size for each in usable)])}
        if self.plan.table.is_long:
            costs |= {"row_us": np.array(list(map(row_cost, models))), "price": price_of(self.plan)}
        choice, validation = self._chosen(library, **costs)
        if self.plan.table.is_long and not validation.estimate.beats_constant:
            warn(f"Nothing beats a constant on {self.scorer.metric.name} by more than chance.")
        weights = choice.weights
        own, *others = weights.tolist()
        shares = dict(zip(usable, others, strict=True))
        entries = [self._entry(each, origins[each], shares.get(each, 0.0)) for each in trained]
        entries.sort(key=lambda entry: np.nan_to_num(entry.loss, nan=np.inf))
        entries += [replace(entry, weight=entry.weight * own) for entry in sampled.leaderboard]
        members: Counter[str] = Counter()
        for entry in entries:
            if entry.weight:
                members.update({entry.template: entry.weight})
        fitted = Average.of([models[each] for each in np.flatnonzero(weights)], weights[weights > 0].tolist())
        return Result(fitted, "chunks", dict(members), tuple(entries), validation, sampled.parents)

    def _on_each_chunk(self, sampled: Result, loss: float, size: int) -> dict[ChunkModels, str]:
        """Fit the heaviest members on each chunk apart, and return their models with their origins.

        `loss` and `size` are those of the sample's ensemble.
        """
        # The sample's ensemble has used up a limit on latency or size, and a model per chunk would multiply it.
        heaviest = Counter(sampled.members).most_common(0 if self.plan.settings.limits_model else _MOST_WINNERS)
        room = max(MOST_BYTES - size, MOST_BYTES / 2)
        trained = self._trained([parse(text) for text, _ in heaviest], len(sampled.leaderboard) - 1, loss, room)
        origins = {entry.template: entry.origin for entry in sampled.leaderboard}
        return {each: origins[str(each.template)] for each in trained}

    def _scaled_up(self, sampled: Result, closing_seconds: float) -> dict[ChunkModels, str]:
        """Make the long fits of a long table, and return their models with their origins."""
        run, table, search = self.run, self.plan.table, self.plan.search
        assert self.scorer and search
        if run.stop.requested:
            return {}
        trials, name = len(sampled.leaderboard) - 1, self.scorer.metric.loss_name
        loss = run.history[-1][1] if run.history else math.nan
        # The run of a long table fills in the time that is left.
        report = partial(run.report, Progress(trials, loss, name, seconds_left=0, share_done=0))

        # The curves were measured on the held-out rows of the search's first fold.
        scorer = Scorer.on(search.data, search.metric).of(search.schedule.splits[0][1])
        constant_loss = scorer.surrogate_loss(scorer.predictions_of_constant(search.data.per_exposure.prior))
        features = search.features.breeder.findings.useful if search.features else ()
        room = room_for(table.shape, self.plan.settings.memory_limit, run.backend.cores)
        fits = train_long(
            self.chunks,
            Measured(sampled.curves, constant_loss, features),
            room,
            run.backend,
            run.stop,
            run.deadline,
            run.seed,
            self.plan.keep_rows,
            report,
            closing_seconds,
        )
        return {trained: curve.origin for curve, trained in fits}

    @property
    def _is_hard(self) -> bool:
        return self.plan.settings.vote == "hard" and bool(self.plan.table.shape.classes)

    def _is_late(self) -> bool:
        return self.run.backend.clock() > self.run.deadline

    def _trained(
        self, templates: Sequence[Template], trials: int, loss: float, room: float = math.inf
    ) -> list[ChunkModels]:
        """Fit the templates on the chunks within `room` bytes. `trials` and `loss` are shown as progress."""
        run = self.run
        count = len(self.chunks.buckets)
        clock = run.backend.clock
        before = (clock() - run.start) / (run.deadline - run.start)
        name = self.scorer.metric.loss_name if self.scorer else ""

        def report(done: float) -> None:
            left = run.deadline - clock()
            share = before + done * (1 - before)
            run.report(Progress(trials, loss, name, left, share, (int(done * count), count)))

        if not templates:
            return []
        keep_rows = self.plan.keep_rows
        return train_across(
            self.chunks, templates, run.backend, run.stop, run.deadline, run.seed, keep_rows, report, room
        )

    def _entry(self, trained: ChunkModels, origin: str, weight: float) -> Entry:
        loss = self.scorer.loss(trained.held_out(self._is_hard)) if trained.models and self.scorer else math.nan
        status, cause = "ok", f"across {len(trained.fits)} of {len(self.chunks.buckets)} chunks"
        if self.plan.table.is_long:
            cause = "scaled up from the search's sample"
        if trained.failure and (trained.failure.status == "failed" or not trained.models):
            status, cause = trained.failure.status, trained.failure.cause
        elif not trained.models:
            status, cause = "timeout", "no chunk was finished in time"
        return Entry(str(trained.template), origin, status, trained.rows, loss, trained.seconds, weight, cause)

    def _chosen(self, library: list[np.ndarray], **how: Any) -> tuple[Combination, Validation]:
        """Select an ensemble from the models' holdout predictions, and return it with its estimated loss."""
        assert self.scorer
        chooser = Chooser(selection_of(self.plan.settings), self.run.seed, **how)
        holdout = self.plan.table.scored
        choice = chooser.chosen(self.scorer, library, self._is_late)
        estimate = estimated(self.scorer, library, chooser, choice, holdout.per_exposure.prior, self._is_late)
        return choice, Validation(estimate, holdout, choice.predictions(library), choice.decision)
