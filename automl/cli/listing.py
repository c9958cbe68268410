"""The command `automl nodes`, which lists the building blocks of templates with their hyperparameters."""

from rich.padding import Padding

from automl.cli.summary import plain_console
from automl.fitting.search_node import provide_search_node
from game.parameters import Choice, Parameter
from game.registry import all_nodes
from game.template import value_text

_HEADINGS = {"leaf": "Leaves", "ensemble": "Ensembles", "adapter": "Adapters", "feature": "Feature steps"}


def show_nodes() -> None:
    provide_search_node()
    console = plain_console()
    for kind, heading in _HEADINGS.items():
        console.print(heading, style="bold underline")
        for node in sorted((each for each in all_nodes() if each.kind == kind), key=lambda each: each.name):
            aliases = f"; also called {', '.join(node.names[1:])}" if node.names[1:] else ""
            console.print(f"\n{node.name} ({', '.join(node.tasks)}{aliases})", style="bold")
            for line in (node.summary, *map(_described, node.writable.values())):
                console.print(Padding(line, (0, 0, 0, 4), expand=False))
        console.print()
    console.print("A template nests them, and ? asks for a search: Bagging{?x Residual{GLM, GBM(leaves=?)}}")


def _described(parameter: Parameter) -> str:
    setting = f"{parameter.name}={value_text(parameter.default)}"
    values = "one of" if isinstance(parameter, Choice) else "? draws from"
    only = f" ({parameter.tasks[0]} only)" if len(parameter.tasks) == 1 else ""
    return f"{setting:<20} {values} {parameter.searched_range()}{only}"
