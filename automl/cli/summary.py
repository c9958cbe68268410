"""What `fit` prints at the end: the model's worth, its features, the warnings and the next commands."""

import math
import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console

from automl.cli.details import show_details
from automl.cli.features import feature_lines
from automl.cli.formulas import formula_lines, rival_lines
from automl.model.forecasting import inputs_to_give
from automl.model.model import Model
from automl.model.summarising import held_out_summary
from automl.printing import counted, figure, listed, printable
from game.template import Template
from game.templates.concrete import brief
from game.templates.notation import parse

_SHOWN_FEATURES = 5
_SHOWN_INPUTS = 8
_SHOWN_WARNINGS = 5
_SHOWN_FAILURES = 3
_SHOWN_LEARNERS = 4


def plain_console() -> Console:
    """Return a Rich console that interprets no markup, and that does not wrap lines in a file or a pipe."""
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 10_000
    return console


def show_model(model: Model, path: Path, details: bool = False, related: Path | str | None = None) -> None:
    """Print the summary of a model that was saved at `path`. `details` adds the trials and the templates.

    `related` is the path of the related tables, if the command was given one.
    """
    console = plain_console()

    def show(lines: list[str]) -> None:
        if lines:
            console.print(*map(printable, lines), "", sep="\n", soft_wrap=True)

    show(list(formula_lines(model)))
    show([*_result_lines(model), *_decision_lines(model)])
    show(feature_lines(model, _SHOWN_FEATURES))
    show(_warning_lines(model))
    if details:
        show_details(console, model)
    show(list(_model_lines(model, details)))
    console.print(*map(printable, _next_lines(model, path, related)), sep="\n", soft_wrap=True)


def _result_lines(model: Model) -> Iterator[str]:
    """Yield the estimated loss, and what it is worth against predictions that need no model."""
    if not model.validated:
        return
    error = f"with a standard error of {figure(model.estimated_loss_error, digits=2)}"
    yield f"Estimated loss ({model.loss_name}): {figure(model.estimated_loss)}, {error}"
    # Any forecast of series beats a constant by far, so the backtest's simple rule is the one to compare with.
    has_rule = model.backtest is not None and model.backtest.has_rule
    if 0 < model.constant_loss < math.inf and not has_rule:
        yield _against_constant(model.estimated_loss, model.constant_loss)
    if model.finish == "formula":
        yield from rival_lines(model)
    elif model.front and model.fit_history and model.fit_history.formula_gap is not None:
        yield _close_formula(model.front.chosen, model.fit_history.formula_gap)
    if (amounts := model.amounts) and amounts.actual:
        if amounts.glm and amounts.glm.deviance is not None and amounts.ours.deviance is not None:
            ours, glm = figure(amounts.ours.deviance), figure(amounts.glm.deviance)
            yield f"Held-out deviance: {ours}, against a GLM's {glm}"
        yield f"Held-out predictions add up to {amounts.ours.total / amounts.actual:.1%} of the actual total."
    if model.backtest:
        yield model.backtest.verdict
    if _forecasts(model) and (needed := inputs_to_give(model)):
        names = listed(needed, _SHOWN_INPUTS)
        yield f"These losses take {names} to be known ahead; leave out any input that is not, with --ignore."
    if forward := model.forward:
        later = f"The rows drift along {forward.column!r}. Estimated loss on later rows: {figure(forward.loss)}"
        yield f"{later}, with a standard error of {figure(forward.error, digits=2)}"


def _forecasts(model: Model) -> bool:
    timeline = model.schema.timeline
    return bool(timeline and timeline.is_series and timeline.known and not model.schema.related)


def _against_constant(loss: float, constant_loss: float) -> str:
    gain = 1 - loss / constant_loss
    if not gain >= 0.0005:
        return f"That is no better than a constant prediction, which loses {figure(constant_loss)}."
    # Rounding may neither hide a small gain, nor call a model perfect.
    if gain > 0.999:
        share = "over 99.9%"
    elif gain < 0.1 or gain > 0.99:
        share = f"{gain:.1%}"
    else:
        share = f"{gain:.0%}"
    return f"That is {share} less than a constant prediction's {figure(constant_loss)}."


def _close_formula(size: int, gap: float) -> str:
    # The gap is rounded up, so that the sentence is true.
    verdict = f"within {math.ceil(100 * gap)}% of" if gap > 0 else "as good as"
    return f"A formula of {counted(size, 'part')} is {verdict} this model."


def _decision_lines(model: Model) -> Iterator[str]:
    if model.threshold is not None:
        positive = f"Positive class: {model.target.label_list[model.positive]!r}"
        yield f"{positive}, predicted above a probability of {model.threshold:.3g}"
    if model.costs is not None and (summary := held_out_summary(model)):
        ours, constant = summary.score("cost")
        yield f"Held-out cost: {ours:.4g} a row, against {constant:.4g} for the best constant decision"
    if quantiles := model.quantiles:
        levels = ", ".join(map("{:g}".format, quantiles.levels))
        yield f"Quantiles {levels}: an estimated pinball loss of {figure(quantiles.loss)}"
    if monotone := model.settings.get("monotone"):
        directions = [f"{name} ({'+' if sign > 0 else '-'})" for name, sign in monotone.items() if sign]
        yield f"Monotone in {', '.join(directions)}"


def _warning_lines(model: Model) -> list[str]:
    """Return the fit's warnings again, since the progress has scrolled them away, and why trials failed."""
    warnings = model.fit_history.warnings if model.fit_history else []
    lines = [f"  {each}" for each in warnings[:_SHOWN_WARNINGS]]
    if len(warnings) > _SHOWN_WARNINGS:
        lines.append(f"  The report lists {len(warnings) - _SHOWN_WARNINGS:,} more.")
    causes = Counter(entry.cause for entry in model.leaderboard if entry.status == "failed")
    for cause, count in causes.most_common(_SHOWN_FAILURES):
        lines.append(f"  {counted(count, 'trial')} failed: {cause}")
    return ["Warnings:", *lines] if lines else []


def _model_lines(model: Model, details: bool) -> Iterator[str]:
    if not (details or model.finish == "formula"):
        yield f"Model: {_composition(model)}. The report, or --details, shows the templates."
    if model.fit_history and model.fit_history.last_gain_sentence:
        yield model.fit_history.last_gain_sentence
    # A user who gave a template with wildcards asked for these two.
    if model.general and (details or model.settings.get("template")):
        general = model.general
        yield f"Best concrete template: {brief(parse(model.best_template))}"
        yield f"Best general template:  {brief(parse(general.template))}"
        rule = model.settings["schema_fitness"]
        yield f"  ({rule} first-stage loss {figure(general.loss)} of {general.draws} draws)"


def _composition(model: Model) -> str:
    """Describe the ensemble in a few words, such as `5 members from 84 trials, made of 70% GBM, 30% NN`."""
    weights: dict[str, float] = {}
    for text, weight in model.members.items():
        learners = _learners_in(parse(text))
        for name in learners:
            weights[name] = weights.get(name, 0.0) + weight / len(learners)
    heaviest = sorted(weights, key=weights.__getitem__, reverse=True)
    shares = [f"{weights[name]:.0%} {name}" for name in heaviest[:_SHOWN_LEARNERS] if weights[name] >= 0.01]
    if len(heaviest) > len(shares):
        shares.append("others")
    trials = counted(sum(entry.origin != "baseline" for entry in model.leaderboard), "trial")
    return f"{counted(len(model.members), 'member')} from {trials}, made of {', '.join(shares)}"


def _learners_in(template: Template) -> list[str]:
    return [part.name for part in template.walk() if not part.children]


def _next_lines(model: Model, path: Path, related: Path | str | None) -> Iterator[str]:
    quoted = shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))
    yield f"Saved {path} ({path.stat().st_size / 1e6:.2g} MB). Next:"
    if model.front:
        yield f"  automl formulas {quoted}"
    yield f"  automl report {quoted} --out report.html"
    tables = f" --related {shlex.quote(str(related or 'TABLES'))}" if model.schema.related else ""
    if model.schema.related and model.schema.related.question:
        yield f"  automl predict {quoted}{tables} --out scores.csv"
        return
    if _forecasts(model):
        yield f"  automl forecast {quoted}{' --data FUTURE.csv' if inputs_to_give(model) else ''}"
    yield f"  automl evaluate {quoted} TEST.csv{tables}"
    yield f"  automl predict {quoted} NEW.csv{tables}"
