"""Reads YAML as plain data with line numbers, for error messages. Nothing that a tag names is imported."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from game.errors import InputError, advice

MOST_BYTES = 2_000_000
MOST_VALUES = 100_000
"""The most values that a YAML document may hold once all its aliases are expanded."""
_PYTHON_NAME = "tag:yaml.org,2002:python/name:"
_MERGE = "tag:yaml.org,2002:merge"


class Section(dict[str, Any]):
    """A YAML mapping, with its tag and the file and line ("place") of itself and of each key."""

    tag: str
    place: str
    places: dict[Any, str]


class Listing(list[Any]):
    places: dict[Any, str]


class PlacedError(InputError):
    """An input error whose message already starts with the file and line of the mistake."""


@contextmanager
def at(holder: object, key: object = None) -> Iterator[None]:
    """Prefix an `InputError` with the file and line of `holder[key]`, if `holder` was read from a file."""
    try:
        yield
    except PlacedError:
        raise
    except InputError as error:
        if place := getattr(holder, "places", {}).get(key) or getattr(holder, "place", ""):
            raise PlacedError(f"{place}: {error}") from None
        raise


def checked_keys(given: Any, what: str, known: Collection[str], needed: Collection[str] = ()) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise InputError(f"{what} cannot be {str(given)[:60]!r}; give keys such as {next(iter(known))!r}.")
    for key in given:
        with at(given, key):
            if key not in known:
                raise InputError(f"{what} has no key {key!r}; {advice(key, known)}")
    with at(given):
        if lacking := [key for key in needed if key not in given]:
            raise InputError(f"{what} lacks the key {lacking[0]!r}; add it.")
    return given


def read_document(path: Path, tags: Collection[str]) -> Section:
    if not path.is_file():
        raise InputError(f"{path} does not exist; give the path of a YAML file.")
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is larger than the limit of {MOST_BYTES / 1e6:g} MB; give a smaller file.")
    try:
        root = yaml.compose(path.read_bytes(), yaml.SafeLoader)
        if not isinstance(root, yaml.MappingNode):
            raise InputError(f"{path} holds no keys; give a YAML file such as those in the docs.")
        return _Builder(path, tags).value_of(root)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"{path}, line {line}: this is not valid YAML ({error.problem}); correct it."
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not UTF-8 text; save it as that.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply, or contains itself; flatten it.") from None


class _Builder:
    def __init__(self, path: Path, tags: Collection[str]) -> None:
        self._path = path
        self._tags = tags
        self._safe = yaml.SafeLoader("")
        self._count = 0

    def _place(self, node: yaml.Node) -> str:
        return f"{self._path}, line {node.start_mark.line + 1}"

    def value_of(self, node: yaml.Node) -> Any:
        self._count += 1
        if self._count > MOST_VALUES:
            raise InputError(f"{self._path} expands to more than {MOST_VALUES:,} values; use fewer aliases.")
        if node.tag.startswith(_PYTHON_NAME):
            return node.tag.removeprefix(_PYTHON_NAME)
        if node.tag not in self._tags and node.tag not in self._safe.yaml_constructors:
            tag = node.tag.replace("tag:yaml.org,2002:", "!!")
            raise InputError(f"{self._place(node)}: There is no tag {tag!r}; {advice(tag, self._tags)}")
        if isinstance(node, yaml.MappingNode):
            return self._section(node)
        if isinstance(node, yaml.SequenceNode):
            listing = Listing(map(self.value_of, node.value))
            listing.places = dict(enumerate(map(self._place, node.value)))
            return listing
        if node.tag.endswith((":timestamp", ":binary")):
            return node.value
        try:
            return self._safe.construct_object(node)
        except (ValueError, KeyError):
            raise InputError(
                f"{self._place(node)}: {node.value!r} does not suit its tag; correct it."
            ) from None

    def _section(self, node: yaml.MappingNode) -> Section:
        section = Section()
        own = set()
        section.tag = node.tag if node.tag in self._tags else ""
        section.place = self._place(node)
        section.places = {}
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode) or (key.value in own and key.tag != _MERGE):
                what = (
                    f"{key.value!r} is given twice" if isinstance(key, yaml.ScalarNode) else "a key is no word"
                )
                raise InputError(f"{self._place(key)}: {what}; correct that.")
            own.add(key.value)
        merged = yaml.MappingNode(node.tag, list(node.value))
        self._safe.flatten_mapping(merged)
        for key, value in merged.value:
            section[key.value], section.places[key.value] = self.value_of(value), self._place(key)
        return section
