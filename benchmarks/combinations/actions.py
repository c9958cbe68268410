"""The actions that the combination study performs on a model, such as refitting, exporting and serving.

Each action checks what it writes, and returns the `Subject` for the next action.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from sklearn.base import clone

from automl import load
from automl.model.file import load_model
from automl.related.opening import Join
from benchmarks.combinations import answers, contents
from benchmarks.combinations.privacy import check_private
from benchmarks.combinations.subject import BrokenInvariant, Subject, fit_arguments
from benchmarks.combinations.watching import interrupting

_MOST_BODY_BYTES = 10_000_000
_DISTILLED_HELD_OUT_SHARE = 0.2
_MOST_COLUMNS_FOR_DEFAULT_STUDENT = 12
_QUICK_STUDENT = "GBM(leaves=8, rate=0.25, rounds=40)"


def fit(subject: Subject) -> Subject:
    return subject.holding(subject.estimator.fit(**fit_arguments(subject.training)))


def interrupted_fit(subject: Subject) -> Subject:
    with interrupting() as interrupter:
        try:
            subject = fit(subject)
        except KeyboardInterrupt:
            if not interrupter.has_fired:
                raise
            raise BrokenInvariant("Ctrl-C lost the model that had finished") from None
    if not interrupter.has_fired:
        raise BrokenInvariant("the fit never reported a loss, so it could not be interrupted")
    return subject


def resume(subject: Subject) -> Subject:
    earlier = subject.estimator
    subject = fit(replace(subject, estimator=clone(earlier).set_params(max_trials=earlier.max_trials + 2)))
    board = earlier.leaderboard()
    finished = board.loc[board["weight"] > 0, "template"]
    if lost := set(finished) - set(subject.estimator.leaderboard()["template"]):
        raise BrokenInvariant(f"the resumed run has lost the trial {min(lost)}")
    return subject


def save_and_load(subject: Subject) -> Subject:
    path = subject.folder / "model.automl"
    subject.estimator.save(path)
    loaded = load(path).set_params(n_jobs=1)
    answers.check_same(subject, "the loaded model", answers.answers_of(subject, loaded, subject.probe.X))
    if subject.training.extra_matrix is None:  # A model of a wide sparse matrix takes no files.
        answers.check_command(subject, path)
    return subject.holding(loaded)


def check_model_file(subject: Subject) -> None:
    path = subject.folder / "model.automl"
    subject.estimator.save(path)
    check_private(subject, "the model file", contents.of_model_file(path))


def refit(subject: Subject) -> Subject:
    """Refit the model on its own training rows, where the search's selection bias is greatest."""
    return subject.holding(subject.estimator.refit(**fit_arguments(subject.training)))


def distill(subject: Subject) -> Subject:
    """Distill the model into a smaller student, and return the subject that holds the student.

    A loaded model keeps no rows, so it is given the training rows. If the engine cannot estimate the student's
    loss on those without bias, the student is distilled again on a part of the test rows.
    """
    teacher = subject.estimator
    training = subject.training
    fresh = subject.fresh
    is_slow = len(teacher._model.columns) > _MOST_COLUMNS_FOR_DEFAULT_STUDENT
    template = _QUICK_STUDENT if is_slow else None
    if teacher._model.training_rows:
        student = teacher.distill(template=template)
    else:
        student = teacher.distill(training.X, training.target, template=template, **training.given)
        if np.isnan(getattr(student, "estimated_loss_", np.nan)):
            others = fresh.take(np.arange(len(training) // training.copies))
            fresh = fresh.take(np.arange(len(others), len(fresh)))
            student = teacher.distill(others.X, others.target, template=template, **others.given)
    held_out_share = min(_DISTILLED_HELD_OUT_SHARE, subject.held_out_share)
    return replace(subject.holding(student), fresh=fresh, held_out_share=held_out_share, is_student=True)


def export(subject: Subject) -> Subject:
    path = subject.folder / "model.onnx"
    subject.estimator.export_onnx(path)
    answers.check_onnx(subject, path)
    check_private(subject, "the ONNX file", contents.of_onnx_file(path))
    return subject


class _Listening(Exception):
    """Raised to stop the server as soon as it has accepted the model and begun to listen."""


def serve(subject: Subject) -> Subject:
    from automl.serving import app

    def stop(address: str) -> None:
        raise _Listening

    path = subject.folder / "served.automl"
    subject.estimator.save(path)
    model = load_model(path, trust=False)
    related = model.schema.related
    join = Join.of(related, subject.probe.given["related"]) if related else None
    with suppress(_Listening):
        app.serve(model, "127.0.0.1", 0, _MOST_BODY_BYTES, stop, join)
    application = app.application(model, _MOST_BODY_BYTES, join)
    check_private(subject, "the response", contents.of_json(answers.check_server(subject, application)))
    check_private(subject, "/openapi.json", contents.of_json(answers.requested(application, "/openapi.json")))
    return subject


def report(subject: Subject) -> Subject:
    path = subject.folder / "report.html"
    subject.estimator.report(path)
    check_private(subject, "the report", contents.of_page(path))
    subject.estimator.report(path, subject.probe.X, subject.probe.target, **subject.probe.given)
    check_private(subject, "the report on new rows", contents.of_page(path))
    return subject


def reasons(subject: Subject) -> Subject:
    probe = subject.probe
    found = subject.estimator.reasons(probe.X, n=2, **probe.given)
    if len(found) != len(probe) or not np.isfinite(found["effect_1"]).all():
        raise BrokenInvariant("some rows have no reason with a finite effect")
    inputs = {*probe.inputs, *subject.estimator._model.schema.aggregates}
    if not probe.is_matrix and (unknown := set(found["reason_1"]) - inputs):
        raise BrokenInvariant(f"the reason {min(unknown)} is no input")
    alone = subject.estimator.reasons(probe.X[:1], n=2, **probe.given)
    if not np.isclose(alone["effect_1"].iloc[0], found["effect_1"].iloc[0], rtol=1e-3, atol=1e-5):
        raise BrokenInvariant("a row's reasons are not the same alone as in a batch")
    return subject
