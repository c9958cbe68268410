"""A model across chunks: of the given templates, or of the winners of a search on a sample."""

import math
import time
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral

import numpy as np

from automl.chunks.dealing import Dealt, dealt
from automl.chunks.holding import Held, held, held_beside
from automl.chunks.sizing import cells_that_fit, chunk_count
from automl.chunks.training import Chunks, Trained, Training
from automl.cores import one_thread
from automl.fitting.job import Job, best_general
from automl.fitting.scorers import metric_for
from automl.model.bounding import bounded
from automl.model.forward import forward_of
from automl.model.held_out import held_out_sample
from automl.model.leaderboard import Entry, entries_of
from automl.model.model import Model
from automl.model.profile import Profile
from automl.model.story import Story, parents_of
from automl.notes import warn
from automl.search.run import Progress, run
from automl.search.store import file_bytes
from automl.tables.examples import Examples, TargetFor
from automl.tables.given import Given
from automl.temporary import removed_if_killed, temporary_folder
from automl.validation.checks import warn_of_leaks
from automl.validation.choice import Choice, Chooser
from automl.validation.drift import Drift
from automl.validation.estimate import estimated
from automl.validation.folds import validation_rows
from automl.validation.forward_check import drift_in
from automl.validation.selection import MOST_BYTES, Judge
from game.chunks import LOTS, DealtRows, chunk_lots
from game.dataset import Dataset
from game.errors import InputError
from game.forms.composite import Average
from game.templates.concrete import brief, modelled_cost
from game.templates.notation import parse
from game.templates.tree import Template

_MOST_SAMPLE_ROWS = 50_000
_SEARCH_SHARE, _SHARE_WITHOUT_CHUNKS = 0.35, 0.9
_MOST_WINNERS = 3
_READING_SHARE = 0.5
_PROFILE_CELLS = 500_000


def fit_in_chunks(given: Given, target_for: TargetFor, job: Job) -> Model:
    settings, now = job.settings, time.monotonic()
    with temporary_folder() as folder, removed_if_killed(folder):
        until = now + _READING_SHARE * (job.deadline - now)
        table = dealt(given, target_for, job.seed, folder, until, screens=not job.released)
        job.announce(table.schema, table.target, table.shape.rows)
        cells = cells_that_fit(settings.memory_limit, job.venue.cores)
        chunks = settings.chunks or ("auto" if job.validates else 1)
        count = chunk_count(table.shape, cells) if chunks == "auto" else int(chunks)
        return ChunkedFit(table, count, cells, job, given.held_out(table.schema)).model()


@dataclass
class ChunkedFit:
    table: Dealt
    count: int
    fitting_cells: float
    job: Job
    validation: Examples | None = None
    _drift: Drift | None = None

    def model(self) -> Model:
        if self.count > self.table.shape.rows:
            raise InputError(
                f"{self.table.shape.rows:,} rows cannot fill {self.count:,} chunks; ask for fewer."
            )
        if not isinstance(self.job.settings.cv, Integral | None):
            raise InputError("A splitter cannot divide a table that is fitted in chunks; give cv a number.")
        recipe = self.job.recipe(self.table.shape)
        rows = self.table.shape.rows
        sample = self.table.rows.between(
            range(LOTS)[: math.ceil(LOTS * _PROFILE_CELLS / rows / (len(self.table.schema.columns) or 1))]
        )
        profile = Profile.of(sample.values) if len(sample) else None
        self.job = self.job.knowing(self.table.target, sample)
        if self.job.validates:
            warn_of_leaks(sample, self.table.schema)
            self._drift = drift_in(sample, self.table.schema, recipe, self.job.seed)
        model = self._prescribed(recipe) if recipe else self._searched()
        setup, story = self.job.setup(sample, model.decision), replace(model.story or Story(), rows=rows)
        model = replace(model, setup=setup, profile=profile, story=story)
        if not self.job.is_searched(self.table.shape):
            return model
        lowest = self.table.shape.lowest_target
        return bounded(model, sample, self.job.deadline, (lowest, float(sample.target.max(initial=lowest))))

    @cached_property
    def _held(self) -> Held:
        table = self.table
        if not self.job.validates:
            return Held(table.rows, range(LOTS), None)
        if self.validation is None:
            return held(table)
        sample = self._sample_of(table.rows, range(LOTS))
        holdout = validation_rows(self.validation, table.schema, table.target, self.job.settings.cv, sample)
        return (
            Held(table.rows, range(LOTS), holdout) if self.job.released else held_beside(table, holdout, sample)
        )

    def _sample_of(self, rows: DealtRows, lots: range) -> Dataset:
        shape, journal = self.table.shape, self.job.journal
        size = min(_MOST_SAMPLE_ROWS, self.fitting_cells / max(1, shape.columns))
        if journal:  # Free memory differs from run to run, and the sample may not.
            size = journal.facts.get("sample_rows", size)
            journal.note(sample_rows=size)
        return rows.between(lots[: round(LOTS * size / shape.rows)])

    @property
    def _holdout(self) -> Dataset:
        assert self._held.holdout is not None
        return self._held.holdout

    def _finished(self, model: Model, library: list[np.ndarray], chooser: Chooser, choice: Choice) -> Model:
        late, judge = self.job.deadline, self._judge
        estimate = estimated(
            judge, library, chooser, choice, self._holdout.prior, lambda: time.monotonic() > late
        )
        outputs = choice.predictions(library)
        held_out, held_values = held_out_sample(self._holdout, outputs)
        return replace(
            model,
            held_out=held_out,
            held_values=held_values,
            forward=forward_of(self._drift, self._holdout, outputs, judge.metric, choice.decision),
            loss_name=judge.metric.loss_name,
            estimated_loss=estimate.loss,
            estimated_loss_error=estimate.error,
            setup=replace(model.setup, decision=choice.decision),
            chunks=self.count,
        )

    @cached_property
    def _judge(self) -> Judge:
        settings, holdout = self.job.settings, self._holdout
        metric = metric_for(settings.metric, self.job.positive, self.table.target, holdout)
        return Judge.on(holdout, metric)

    @property
    def _hard(self) -> bool:
        return self.job.settings.vote == "hard" and bool(self.table.shape.classes)

    def _train(
        self, templates: list[Template], progress: Progress, most_bytes: float = math.inf
    ) -> list[Trained]:
        job, trained = self.job, [Trained(template) for template in templates]
        chunks = Chunks(self._held.rows, chunk_lots(self._held.lots, self.count), self._held.holdout)
        left = job.deadline - time.monotonic()
        shape = replace(self.table.shape, rows=max(1, self.table.shape.rows // self.count))
        expected = min(left, self.count * sum(modelled_cost(template, shape) for template in templates))

        def report(done: float) -> None:
            share = progress.share_done + done * (1 - progress.share_done)
            seconds_left = job.deadline - time.monotonic()
            job.report(
                replace(
                    progress,
                    seconds_left=seconds_left,
                    share_done=share,
                    chunks=(int(done * self.count), self.count),
                )
            )

        Training(
            chunks,
            trained,
            job.venue,
            job.seed,
            job.deadline - min(0.5, 0.1 * left),
            job.stop,
            job.keeps_rows(self.table.shape),
            most_bytes,
        ).run(expected, report)
        return trained

    def _entry(self, trained: Trained, origin: str, weight: float) -> Entry:
        judged = trained.models and self.job.validates
        loss = self._judge.loss(trained.held_out(self._hard)) if judged else math.nan
        status, cause = "ok", f"across {len(trained.outcomes)} of {self.count} chunks"
        if trained.mishap and (trained.mishap.status == "failed" or not trained.models):
            status, cause = trained.mishap.status, trained.mishap.cause
        elif not trained.models:
            status, cause = "timeout", "no chunk was finished in time"
        return Entry(str(trained.template), origin, status, trained.rows, loss, trained.seconds, weight, cause)

    def _prescribed(self, recipe: dict[Template, float]) -> Model:
        loss_name = self._judge.metric.loss_name if self.job.validates else ""
        trained = self._train(list(recipe), Progress(len(recipe), math.nan, loss_name, math.inf, 0))
        entries = tuple(self._entry(each, "user", recipe[each.template]) for each in trained)
        for each, entry in zip(trained, entries, strict=True):
            if entry.status != "ok":
                failure = f"{brief(each.template)} could not be fitted ({entry.cause})"
                raise InputError(f"{failure}; give more time or more chunks.")
        if (done := min(len(each.outcomes) for each in trained)) < self.count:
            warn(f"Only {done} of {self.count} chunks were fitted in time; give more for all.")
        weights = list(recipe.values())
        fitted = Average.of([each.fitted(self._hard) for each in trained], weights)
        members = {str(template): weight for template, weight in recipe.items()}
        model = Model(self.table.schema, self.table.target, fitted, members, entries, chunks=self.count)
        if not self.job.validates:
            return model
        library = [each.held_out(self._hard) for each in trained]
        chooser = Chooser(self.job.settings.selection, self.job.seed, prescribed=np.array(weights))
        return self._finished(model, library, chooser, chooser.chosen(self._judge, library, lambda: False))

    @property
    def _search_share(self) -> float:
        return _SEARCH_SHARE if self.job.settings.max_latency_us is None else _SHARE_WITHOUT_CHUNKS

    def _sampled(self) -> Model:
        """The ensemble that a search finds on a sample."""
        job, table, now = self.job, self.table, time.monotonic()
        sample = self._sample_of(self._held.rows, self._held.lots)
        plan = job.plan(sample, table.schema, table.target, now + self._search_share * (job.deadline - now))
        if job.journal:
            job.journal.note(in_chunks=True)

        def report(progress: Progress) -> None:
            left, share = job.deadline - time.monotonic(), self._search_share * progress.share_done
            job.report(replace(progress, seconds_left=left, share_done=share))

        result = run(sample, plan, report)
        members = {str(template): weight for template, weight in result.members.items()}
        entries = entries_of(result.trials, plan.schedule, len(sample))
        return Model(
            self.table.schema,
            self.table.target,
            result.fitted,
            members,
            entries,
            general=best_general(plan),
            insight=plan.insight,
            story=Story(parents=parents_of(result.trials)),
        )

    def _searched(self) -> Model:
        """The holdout weighs the winners across chunks against each other and the sample's ensemble."""
        job, judge, sampled = self.job, self._judge, self._sampled()
        with one_thread(), np.errstate(over="ignore", under="ignore"):
            library, sizes = [sampled.fitted.predict(self._holdout.values)], [file_bytes(sampled.fitted)]
        progress = Progress(
            len(sampled.leaderboard) - 1, judge.loss(library[0]), judge.metric.loss_name, 0, self._search_share
        )
        winners = [parse(text) for text, _ in Counter(sampled.members).most_common(_MOST_WINNERS)]
        # The sample's ensemble has used up a limit on latency, and a model per chunk would multiply it.
        room = max(MOST_BYTES - sizes[0], MOST_BYTES / 2)
        trained = [] if job.settings.max_latency_us else self._train(winners, progress, room)
        usable = [each for each in trained if each.models]
        library += [each.held_out(self._hard) for each in usable]
        chooser = Chooser(
            job.settings.selection, job.seed, sizes=np.array(sizes + [each.size for each in usable])
        )
        choice = chooser.chosen(judge, library, lambda: time.monotonic() > job.deadline)
        weights = choice.weights
        share = dict(zip(usable, weights[1:].tolist(), strict=True))
        origins = {entry.template: entry.origin for entry in sampled.leaderboard}
        entries = [self._entry(each, origins[str(each.template)], share.get(each, 0.0)) for each in trained]
        entries.sort(key=lambda entry: np.nan_to_num(entry.loss, nan=np.inf))
        entries += [replace(entry, weight=entry.weight * float(weights[0])) for entry in sampled.leaderboard]
        members: Counter[str] = Counter()
        for entry in entries:
            members.update({entry.template: entry.weight} if entry.weight else {})
        models = [sampled.fitted, *(each.fitted(self._hard) for each in usable)]
        model = replace(
            sampled,
            fitted=Average.of(
                [models[each] for each in np.flatnonzero(weights)], weights[weights > 0].tolist()
            ),
            members=dict(members),
            leaderboard=tuple(entries),
        )
        return self._finished(model, library, chooser, choice)
