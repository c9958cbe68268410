"""A template from text in either of its notations."""

from game.template import Template
from game.templates import notation
from game.templates.fake_xml import parse_xml


def parse(text: str) -> Template:
    """Read a template from its text.

    Parameters
    ----------
    text : str
        ``Node(parameter=value){child, child}``, where ``5x`` before the children is a count of members and
        ``?`` is a wildcard; or FAKE GAME's XML. The command `automl nodes` lists the nodes.

    Returns
    -------
    Template
        The tree.

    Raises
    ------
    ValueError
        If the text is malformed, or names an unknown node or parameter.

    Examples
    --------
    >>> from game import parse
    >>> template = parse("Bagging{5x GBM(leaves=?)}")
    >>> template.name, template.count, template.children[0]["leaves"]
    ('Bagging', 5, '?')
    """
    return parse_xml(text.strip()) if text.lstrip().startswith("<") else notation.parse(text)
