"""FAKE GAME's XML configurations, as templates."""

import warnings
from dataclasses import replace
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from game.errors import InputError, advice
from game.node import RULE, Node
from game.registry import known_names
from game.template import PER_CLASS, Template, Value
from game.templates.notation import MAX_DEPTH, parse

MAX_XML_CHARACTERS = 2_000_000
_DEFAULT_COUNT = 5
_PARAMETERS = {
    "threshold": ("threshold", "tr"),
    "modelsSpecialization": ("spec",),
    "area": ("area",),
    "clusterSizeMultiplier": ("mult",),
    "maxDegree": ("degree",),
    "numberOfTrees": ("trees",),
    "nearestNeighbours": ("k",),
    "firstLayerNeurons": ("width",),
    "trainingCycles": ("epochs",),
    "generations": ("generations",),
    "maxSurvivals": ("survivors",),
    "maxLayers": ("layers",),
    "computationTime": ("seconds",),
}
"""This maps each XML field to the parameters that it may stand for."""
_REMARKS = ("classRef", "name", "description")


def parse_xml(text: str) -> Template:
    if len(text) > MAX_XML_CHARACTERS:
        raise InputError(f"The template's XML is longer than {MAX_XML_CHARACTERS:,} characters; shorten it.")
    try:
        root = fromstring(text, forbid_dtd=True)
    except DefusedXmlException:
        raise InputError(
            "The template's XML declares a DTD or entities, which are refused; remove them."
        ) from None
    except ParseError as error:
        raise InputError(f"The template's XML is malformed ({error}); correct it.") from None
    unused: set[str] = set()
    template = parse(str(_template(root, unused, 1)))
    if unused:
        listed = ", ".join(sorted(unused))
        warnings.warn(f"These FAKE GAME settings have no counterpart and are ignored: {listed}.", stacklevel=2)
    return template


class _Fields:
    """The children of an XML element, by tag.

    Reading one removes it, so `left` ends up with the unused ones.
    """

    def __init__(self, element: Element) -> None:
        self.left = {child.tag: child for child in element if child.tag not in _REMARKS}
        self.left |= {child.tag: child for child in element.findall("evolutionStrategyConfig/maxSurvivals")}

    def _present(self, tags: tuple[str, ...]) -> str:
        return next((tag for tag in tags if tag in self.left), tags[0])

    def element(self, *tags: str) -> Element | None:
        return self.left.pop(self._present(tags), None)

    def text(self, *tags: str) -> str:
        element = self.element(*tags)
        return "" if element is None else (element.text or "").strip()

    def number(self, *tags: str, default: float = 0) -> float:
        tag = self._present(tags)
        text = self.text(tag)
        try:
            return float(text.replace(",", ".") or default)
        except ValueError:
            raise InputError(f"The template's <{tag}> holds {text[:40]!r}; give it a number.") from None

    def count(self, *tags: str, default: int = 0) -> int:
        tag = self._present(tags)
        number = self.number(tag, default=default)
        if not (number.is_integer() and abs(number) < 1e9):
            raise InputError(f"The template's <{tag}> holds {number:g}; give it a whole number.")
        return max(0, int(number))


def _template(element: Element, unused: set[str], depth: int) -> Template:
    if depth > MAX_DEPTH:
        raise InputError(f"The template is more than {MAX_DEPTH} levels deep; flatten it.")
    name = element.get("class", element.tag).rsplit(".", 1)[-1].removesuffix("Config")
    if name.startswith("Rapid"):  # Older files have these with and without an ending.
        name = name.removesuffix("Model").removesuffix("Classifier")
    node = known_names().get(name)
    if node is None:
        raise InputError(f"The template's XML has the unknown node {name!r}; {advice(name, known_names())}")
    fields = _Fields(element)
    rows, inputs = fields.count("maxLearningVectors"), fields.count("maxInputsNumber")
    template = Template(
        node.name, tuple((dict(node.presets.get(name, {})) | _parameters(node, fields)).items())
    )
    if node.kind == "feature":
        template = _connected(template, fields, unused, depth)
    elif node.kind != "leaf":
        template = _with_members(template, node, fields, unused, depth)
        members = tuple(_capped(member, 0, inputs) for member in template.children)
        template, inputs = replace(template, children=members), 0
    unused.update(fields.left)
    return _capped(template, rows, inputs)


def _capped(template: Template, rows: int, inputs: int) -> Template:
    caps = tuple((name, cap) for name, cap in (("rows", rows), ("inputs", inputs)) if cap)
    return Template("Cap", caps, (template,)) if caps else template


def _parameters(node: Node, fields: _Fields) -> dict[str, Value]:
    values: dict[str, Value] = {}
    for tag, names in _PARAMETERS.items():
        for name in names:
            if name in node.writable and tag in fields.left:
                values[name] = fields.number(tag)
    if "validation" in node.writable:
        percent = fields.number("validationPercent", "learnValidRatio")
        if percent:
            values["validation"] = 0 if fields.text("validationEnabled") == "false" else percent / 100
    if "weights" in node.writable:
        weighted = fields.text("weightedVote")
        if weighted:
            values["weights"] = "distance" if weighted == "true" else "uniform"
    if "width" in values:
        second = fields.count("secondLayerNeurons")
        values |= {"layers": 2 if second else 1, "width": max(float(values["width"]), second)}
    for name, value in values.items():
        if not node.writable[name].accepts(value):
            raise InputError(
                f"The template's {node.name} has a {name} of {value}; give {node.writable[name].allowed()}."
            )
    return values


def _connected(template: Template, fields: _Fields, unused: set[str], depth: int) -> Template:
    config = fields.element("config")
    if config is None:
        raise InputError("The template's XML has a Connectable node without a <config>; add one.")
    child, selected = _template(config, unused, depth + 1), fields.element("selectedInputs")
    flags = [] if selected is None else [(each.text or "").strip() for each in selected]
    mask = "".join("1" if flag == "true" else "0" for flag in flags)
    return replace(template, children=(child,)).with_parameters(mask=mask) if "0" in mask else child


def _with_members(template: Template, node: Node, fields: _Fields, unused: set[str], depth: int) -> Template:
    listed = fields.element("baseClassifiersCfgs", "baseModelCfgs")
    if listed is None or not len(listed):
        raise InputError(f"The template's XML has a {node.name} without members; add one.")
    members = tuple(_template(member, unused, depth + 1) for member in listed)
    rule = fields.text("baseClassifiersDef", "baseModelsDef").lower() or RULE.default
    if not RULE.accepts(rule):
        raise InputError(f"The template's XML has the unknown rule {rule!r}; {advice(rule, RULE.options)}")
    number = fields.count("classifiersNumber", "modelsNumber", default=_DEFAULT_COUNT)
    if rule == "predefined":
        return replace(template, children=members)
    template = replace(template, children=members, count=PER_CLASS if node.kind == "adapter" else number)
    return template if rule == RULE.default or len(members) == 1 else template.with_parameters(rule=rule)
