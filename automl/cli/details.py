"""What `fit --details` adds to the summary: the leaderboard, and the ensemble as a tree of templates."""

import math
from collections import Counter

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.tree import Tree

from automl.model.leaderboard import Entry
from automl.model.model import Model
from automl.printing import counted, figure
from game.template import Template
from game.templates.concrete import abridged
from game.templates.notation import parse

_SHOWN_TRIALS = 10


def show_details(console: Console, model: Model) -> None:
    _show_leaderboard(console, model)
    console.print()
    _show_ensemble(console, model)
    console.print()


def _show_leaderboard(console: Console, model: Model) -> None:
    entries = model.leaderboard
    statuses = Counter(entry.status for entry in entries)
    troubles = "".join(f", {statuses[status]} {status}" for status in ("failed", "timeout") if statuses[status])
    shown = f"the best {_SHOWN_TRIALS} of " if len(entries) > _SHOWN_TRIALS else ""
    console.print(f"Leaderboard: {shown}{counted(len(entries), 'trial')}{troubles}")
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


def _cells(entry: Entry) -> tuple[str, ...]:
    loss = "-" if math.isnan(entry.loss) else figure(entry.loss)
    figures = (loss, f"{entry.weight:.0%}", f"{entry.seconds:.2f}", f"{entry.rows:,}")
    remark = f"  [{entry.cause}]" if entry.cause and entry.status != "failed" else ""
    return (*figures, entry.origin, entry.status, f"{abridged(parse(entry.template))}{remark}")


def _show_ensemble(console: Console, model: Model) -> None:
    title = f"Ensemble: {counted(len(model.members), 'member')}"
    if model.finish == "folds":
        title += f", each a mean of up to {model.folds} fold models"
    if model.finish == "refit":
        title += ", refitted on all rows as time allowed"
    if model.chunks:
        title += f", with the rows in {counted(model.chunks, 'chunk')}"
    if model.corrections:
        title += "; the signed shares are a second layer's corrections"
    tree = Tree(title)
    for text in sorted(model.members, key=lambda text: -model.members[text]):
        _add_branch(tree, abridged(parse(text)), model.weight_text(text))
    console.print(tree)


def _add_branch(tree: Tree, template: Template, prefix: str) -> None:
    branch = tree.add(prefix + template.head)
    for child in template.children:
        _add_branch(branch, child, f"{template.count}x " if template.count else "")
