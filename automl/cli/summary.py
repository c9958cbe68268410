"""What `fit` prints at the end: the leaderboard, the ensemble as a tree, and the next command."""

import math
import shlex
from collections import Counter
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.tree import Tree

from automl.cli.features import feature_lines
from automl.model.leaderboard import Entry
from automl.model.model import Model
from automl.model.summarising import held_out_summary
from automl.printing import printable
from game.template import Template
from game.templates.concrete import abridged, brief
from game.templates.notation import parse

_SHOWN_TRIALS = 10
_SHOWN_FAILURES = 3
_SHOWN_FEATURES = 5


def plain_console() -> Console:
    """Return a Rich console that interprets no markup, and that does not wrap lines in a file or a pipe."""
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 10_000
    return console


def show_model(model: Model, path: Path) -> None:
    console = plain_console()
    _show_leaderboard(console, model)
    console.print()
    folds = f", each a mean of up to {model.folds} fold models" if model.finish == "folds" else ""
    if model.finish == "refit":
        folds += ", refitted on all rows as time allowed"
    folds += f", with the rows in {_counted(model.chunks, 'chunk')}" if model.chunks else ""
    folds += "; the signed shares are a second layer's corrections" if model.corrections else ""
    tree = Tree(f"Ensemble: {_counted(len(model.members), 'member')}{folds}")
    for text in sorted(model.members, key=lambda text: -model.members[text]):
        _add_branch(tree, abridged(parse(text)), model.weight_text(text))
    console.print(tree)
    console.print()
    if lines := feature_lines(model, _SHOWN_FEATURES):
        console.print(*lines, "", sep="\n", soft_wrap=True)
    if general := model.general:
        draws = (
            f"{model.settings['schema_fitness']} first-stage loss {general.loss:.5g} of {general.draws} draws"
        )
        console.print(f"Best concrete template: {brief(parse(model.best_template))}", soft_wrap=True)
        console.print(f"Best general template:  {brief(parse(general.template))}", soft_wrap=True)
        console.print(f"  ({draws})")
    if model.validated:
        error = f"with a standard error of {model.estimated_loss_error:.2g}"
        console.print(f"Estimated loss ({model.loss_name}): {model.estimated_loss:.5g}, {error}")
    if rule := model.best_rule:
        console.print(
            f"The best simple rule, {brief(parse(rule.template))}, loses {rule.loss:.5g} on the folds."
        )
    if forward := model.forward:
        later = f"The rows drift along {forward.column!r}. Estimated loss on later rows: {forward.loss:.5g}"
        console.print(printable(f"{later}, with a standard error of {forward.error:.2g}"), soft_wrap=True)
    if model.threshold is not None:
        positive = f"Positive class: {model.target.label_list[model.positive]!r}"
        console.print(printable(f"{positive}, predicted above a probability of {model.threshold:.3g}"))
    if model.costs is not None and (summary := held_out_summary(model)):
        ours, constant = summary.score("cost")
        console.print(f"Held-out cost: {ours:.4g} a row, against {constant:.4g} for the best constant decision")
    if quantiles := model.quantiles:
        levels = ", ".join(map("{:g}".format, quantiles.levels))
        console.print(f"Quantiles {levels}: an estimated pinball loss of {quantiles.loss:.5g}")
    if monotone := model.settings.get("monotone"):
        directions = [f"{name} ({'+' if sign > 0 else '-'})" for name, sign in monotone.items() if sign]
        console.print(printable(f"Monotone in {', '.join(directions)}"), soft_wrap=True)
    quoted = shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))
    console.print(f"Saved {path} ({path.stat().st_size / 1e6:.2g} MB). Next:", soft_wrap=True)
    console.print(f"  automl report {quoted} --out report.html", soft_wrap=True)
    console.print(f"  automl evaluate {quoted} TEST.csv\n  automl predict {quoted} NEW.csv", soft_wrap=True)


def _show_leaderboard(console: Console, model: Model) -> None:
    entries = model.leaderboard
    statuses = Counter(entry.status for entry in entries)
    troubles = "".join(f", {statuses[status]} {status}" for status in ("failed", "timeout") if statuses[status])
    shown = f"the best {_SHOWN_TRIALS} of " if len(entries) > _SHOWN_TRIALS else ""
    console.print(f"Leaderboard: {shown}{_counted(len(entries), 'trial')}{troubles}")
    names = ("loss", "weight", "seconds", "rows", "origin", "status", "template")
    rows = [_cells(entry) for entry in entries[:_SHOWN_TRIALS]]
    if console.is_terminal:
        table = Table(*map(Column, names), box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 0))
        table.columns[-1].overflow = "fold"
        for row in rows:
            table.add_row(*row)
        console.print(table)
    else:
        for row in (names, *rows):
            console.print("".join(f"{cell:<10} " for cell in row[:-1]) + row[-1])
    causes = Counter(entry.cause for entry in entries if entry.status == "failed")
    for cause, count in causes.most_common(_SHOWN_FAILURES):
        console.print(printable(f"{count} failed: {cause}"))


def _cells(entry: Entry) -> tuple[str, ...]:
    loss = "-" if math.isnan(entry.loss) else f"{entry.loss:.5g}"
    figures = (loss, f"{entry.weight:.0%}", f"{entry.seconds:.2f}", f"{entry.rows:,}")
    remark = f"  [{entry.cause}]" if entry.cause and entry.status != "failed" else ""
    return (*figures, entry.origin, entry.status, f"{abridged(parse(entry.template))}{remark}")


def _add_branch(tree: Tree, template: Template, prefix: str) -> None:
    branch = tree.add(prefix + template.head)
    for child in template.children:
        _add_branch(branch, child, f"{template.count}x " if template.count else "")


def _counted(count: int, noun: str) -> str:
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"
