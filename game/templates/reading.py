"""A template from text in either of its forms."""

from game.template import Template
from game.templates import notation
from game.templates.fake_xml import parse_xml


def parse(text: str) -> Template:
    """The template that `text` spells, such as `Bagging{5x GBM(leaves=?)}`, or FAKE GAME's XML for one."""
    return parse_xml(text.strip()) if text.lstrip().startswith("<") else notation.parse(text)
