"""Writes docs/nodes.md from the registry: `python docs/node_table.py`."""

from pathlib import Path

from automl.fitting.search_node import provide_search_node
from game.registry import all_nodes
from game.template import value_text

PAGE = Path(__file__).with_name("nodes.md")
_HEADINGS = {"leaf": "Leaves", "ensemble": "Ensembles", "adapter": "Adapters", "feature": "Feature steps"}
_OPENING = """# Nodes

Nodes are the building blocks of [templates](templates.md), such as `Bagging{5x GBM(leaves=8)}`. To choose
which of them a search may use, give `--nodes GBM,NN`, or `--nodes=-KNN` for all but one.

Leaves are the learners; the other nodes take templates in braces. A monotone node can keep a
[column's direction](decisions.md#monotone-effects). `automl nodes` also gives each node's other names, and the
ranges that a search draws from. `python docs/node_table.py` writes this page.
"""


def page() -> str:
    provide_search_node()
    lines = [_OPENING]
    for kind, heading in _HEADINGS.items():
        lines += [f"## {heading}\n", "| node | tasks | monotone | what it is | defaults |", "|---" * 5 + "|"]
        for node in sorted((each for each in all_nodes() if each.kind == kind), key=lambda each: each.name):
            defaults = ", ".join(f"`{each.name}={value_text(each.default)}`" for each in node.parameters)
            tasks = "both" if len(node.tasks) > 1 else node.tasks[0]
            monotone = "yes" if node.keeps_monotone else ""
            summary = node.summary.replace("|", "\\|")
            lines.append(f"| `{node.name}` | {tasks} | {monotone} | {summary} | {defaults} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
