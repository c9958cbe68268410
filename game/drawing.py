"""Draws a template in HTML as a tree of boxes. Styles are inline, since a notebook may drop a style sheet."""

from collections.abc import Sequence
from html import escape
from typing import Protocol

_LINE = "1px solid #8894a3"
_BOX = f"display:inline-block;border:{_LINE};border-radius:5px;padding:2px 8px;overflow-wrap:anywhere"


class Drawable(Protocol):
    """The attributes of a template that are needed to draw it as a tree."""

    @property
    def name(self) -> str: ...
    @property
    def settings(self) -> str: ...
    @property
    def count(self) -> int | str | None: ...
    @property
    def children(self) -> Sequence["Drawable"]: ...


def drawn(template: Drawable, before: str = "") -> str:
    """Return the template as HTML."""
    count = f"{template.count}× " if template.count else ""
    return branching(
        before + template.name, template.settings, [drawn(child, count) for child in template.children]
    )


def branching(title: str, remark: str, branches: Sequence[str]) -> str:
    """Return the HTML of a box over its branches. The title and remark are text; the branches are HTML."""
    shade = "background:rgba(60,120,190,.14)" if branches else ""
    parts = [f'<div style="{_BOX};{shade}"><b>{escape(title)}</b> <small>{escape(remark)}</small></div>']
    for number, branch in enumerate(branches, 1):
        stem = "1px solid transparent" if number == len(branches) else _LINE
        elbow = f"flex:none;width:14px;height:18px;margin-left:-1px;border-left:{_LINE};border-bottom:{_LINE}"
        parts.append(
            f'<div style="display:flex;margin-left:12px;border-left:{stem}"><div style="{elbow}"></div>'
            f'<div style="padding-top:5px;min-width:0">{branch}</div></div>'
        )
    return f'<div style="text-align:left">{"".join(parts)}</div>'
