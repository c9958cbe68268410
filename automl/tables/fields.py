"""How one of the user's columns becomes numbers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from automl.tables.cells import (
    LARGEST,
    NO_LABEL,
    Cells,
    are_short_codes,
    days_since_1970,
    is_iso_date,
    key_of,
    numbers_in,
    seconds_in,
)
from automl.tables.kinds import kind_of_cells, kind_of_dtype
from automl.tables.levels import Levels, unwrapped
from automl.tables.reading import NA_IS_LABEL, NA_IS_MISSING, Expected, Kind
from automl.tables.spelling.dates import moments_in
from automl.tables.spelling.evidence import Learned
from automl.tables.spelling.scales import USUAL_LETTERS
from automl.tables.text.common_words import features_of
from automl.tables.text.parts import LENGTH, SCORE, TOPIC, VALUE, numbered
from automl.tables.text.scores import Scores
from automl.tables.text.tfidf import TextProjection, in_blocks
from automl.tables.text.topics import MOST_TOPICS, MOST_TOPICS_OF_KEYS, topics_of
from automl.tables.zones import NO_ZONE, local_times, zone_of
from game.dataset import Column
from game.errors import InputError
from game.program.calendar import DATE_PARTS, date_parts

MOST_LEVELS = 100_000
_LONGEST_KEY, _LEAST_KEYED_SHARE = 80, 0.1
"""A text is a category too if so many rows have a repeated value of up to so many characters."""
_MOSTLY_KEYED = 0.9
"""Beyond this share, the category says most, and the text gets fewer topics."""
_NUMBERS = frozenset({int, float, bool, np.float64, np.float32, np.int64, np.int32})
_EPOCH = datetime(1970, 1, 1)


@dataclass(frozen=True)
class Field:
    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    """A category's values, or a text's repeated ones, commonest first. Others share the code after the last."""
    parts: tuple[str, ...] = ()
    """What is taken from a date or a text."""
    habit: str = ""
    """How ambiguous cells are taken, as in `Expected`."""
    unit: str = ""
    """The unit that a number or a duration was written in, such as `kg`; a later one must have it, or none."""
    zone: str = ""
    """A date's time zone, in one of the forms that `zones` describes."""
    strays: bool = False
    """Whether the training column had stray words, so that a later one may have them in any row."""
    loose: bool = True
    """Whether cells match by what they mean. If not, they match as printed, but for case and leading zeros."""
    raw_times: bool = False
    """Whether Parquet's durations and periods were learned as the integers that store them."""
    topics: TextProjection | None = field(default=None, compare=False, repr=False)
    """A text that has none is of an earlier model, whose `parts` are its common terms."""
    scores: Scores | None = field(default=None, compare=False, repr=False)
    scale_letters: str = USUAL_LETTERS
    """The letters that multiply the number before them, as in 3.4k."""
    dash_is_zero: bool = False
    """Whether the training column was in an accounting format, which writes zero as a dash between spaces."""
    keeps_order: bool = False
    """Whether the model is monotone in the column, so that a huge or infinite value may not be missing."""
    earlier_rules: bool = False
    """Whether cells are read as releases before 0.3 read them, as `Reading.earlier_rules` describes."""

    @property
    def learned(self) -> Learned:
        return Learned(
            self.kind,
            self.habit,
            earlier_rules=self.earlier_rules,
            unit=self.unit,
            zone=self.zone,
            had_unparsable=self.strays,
            raw_times=self.raw_times,
            scale_letters=self.scale_letters,
            dash_is_zero=self.dash_is_zero,
            keeps_order=self.keeps_order,
        )

    @property
    def columns(self) -> list[Column]:
        if self.parts:
            return [
                Column(f"{self.name} {part}", len(self.levels) + 1, None, self.name, part, self.levels)
                if part == VALUE
                else Column(f"{self.name} ({part})", source=self.name, part=part)
                for part in self.parts
            ]
        return [Column(self.name, len(self.levels) + 1 if self.kind == "category" else 0, labels=self.levels)]

    def encode(self, column: pd.Series) -> list[np.ndarray]:
        if self.kind == "category":
            cells = self._cells(column)
            if self.loose and column.dtype.kind == "f":
                return [cells.by_row([self._code_of_float(key, column.dtype.type) for key in cells.keys])]
            return [cells.by_row(list(map(self._code, cells.keys)))]
        if self.kind == "text":
            texts, places = self.texts(column)
            return [part[places] for part in self._parts_of(texts)]
        if self.kind == "date":
            dates = local_times(column, self.zone, "hour" in self.parts)
            whole_seconds = (dates.to_numpy("datetime64[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "s")
            parts = date_parts(whole_seconds) | {"time": days_since_1970(dates)}
            return [parts[name] for name in self.parts]
        numbers = seconds_in(column) if self.kind == "duration" else numbers_in(column)
        if self.keeps_order:
            return [np.clip(numbers, -LARGEST, LARGEST)]
        return [np.where(np.isinf(numbers), np.nan, numbers)]

    def texts(self, column: pd.Series) -> tuple[list[str], np.ndarray]:
        """Return a column's different texts with an empty one last, and each row's place among them."""
        cells = self._cells(column)
        texts = ["" if key.lower() in NO_LABEL else key for key in cells.keys]
        return [*texts, ""], cells.places % (len(texts) + 1)

    def _cells(self, column: pd.Series) -> Cells:
        if not self.loose and needs_printing(column):
            column = column.astype(object).map(self._as_learned, na_action="ignore")
        return Cells.of(column)

    def _parts_of(self, texts: list[str]) -> list[np.ndarray]:
        if not self.topics:
            return list(features_of(texts, self.parts).T)
        projections = [self.topics, *([self.scores.projection] if self.scores else [])]
        blocks = [[own.lengths, *(each.applied(own) for each in projections)] for own in in_blocks(texts)]
        lengths, topics, *scored = map(np.concatenate, zip(*blocks, strict=True))
        parts = {LENGTH: lengths} | dict(zip(numbered(TOPIC, topics.shape[1]), topics.T, strict=True))
        if self.scores:
            scores = self.scores.settled(texts, *scored)
            parts |= zip(numbered(SCORE, scores.shape[1]), scores.T, strict=True)
        if VALUE in self.parts:
            parts[VALUE] = np.array([self._code(text) if text else np.nan for text in texts], dtype=float)
        return [parts[name] for name in self.parts]

    def encoded_cell(self, cell: Any, order: str) -> list[float] | None:
        """Return what `encode` gives for one usual cell, and None for any other.

        `order` says whether a date has the day or the month first, if that is known.
        """
        kind, is_missing = self.kind, cell is None or (type(cell) in _NUMBERS and cell != cell)
        if kind == "number" and type(cell) in _NUMBERS and abs(cell) < 1e30:
            return [float(cell)]
        if kind == "text" and (is_missing or isinstance(cell, str)):
            key = "" if is_missing else key_of(cell)
            return [part[0] for part in self._parts_of(["" if key.lower() in NO_LABEL else key])]
        if is_missing:
            return [np.nan] * (len(self.parts) or 1)
        if kind == "category" and (isinstance(cell, str) or type(cell) in (int, bool)):
            return [self._code(key) if (key := key_of(cell)) else np.nan]
        if kind == "date" and self.zone in ("", NO_ZONE) and (moment := _plain_moment(cell, order)):
            parts = date_parts((moment - _EPOCH).total_seconds())
            return [parts[name] for name in self.parts]
        return None

    @cached_property
    def _matcher(self) -> Levels:
        return Levels(self.levels)

    @cached_property
    def _exact_codes(self) -> dict[str, int]:
        codes = list(enumerate(self.levels))
        return {_folded(level): code for code, level in reversed(codes)} | {
            level: code for code, level in codes
        }

    def _as_learned(self, cell: object) -> object:
        """Return the cell as a frame's was printed if that is a level, and else as a file's was."""
        return own if key_of(own := printed(cell, False)) in self._exact_codes else printed(cell, True)

    def _code(self, key: str) -> float:
        if self.loose:
            code = self._matcher.code_of(key)
        else:
            code = self._exact_codes.get(key, self._exact_codes.get(_folded(key)))
        if code is not None:
            return code
        return np.nan if key.lower() in NO_LABEL else len(self.levels)

    def _code_of_float(self, key: str, dtype: type[np.floating]) -> float:
        """Return the code of a float, which may have lost the last digits of a long level."""
        if abs(float(key)) < 2 ** (np.finfo(dtype).nmant + 1):
            return self._code(key)
        if len(codes := self._matcher.rounded_to(float(key), dtype)) > 1:
            raise InputError(
                f"The column {self.name!r} has long codes as floats, which cannot tell them apart; "
                "give them as whole numbers or as text."
            )
        return codes[0] if codes else len(self.levels)


def _plain_moment(cell: object, order: str) -> datetime | None:
    """Return the time in a cell, if it is in whole seconds and without a zone, and can be read only one way."""
    if isinstance(cell, str) and not is_iso_date(cell):
        readings = moments_in(cell) if cell.isascii() else {}
        if order in readings:
            cell = readings[order]
        elif not order and len(set(readings.values())) == 1:
            [cell] = set(readings.values())
    if isinstance(cell, pd.Timestamp) and not cell.nanosecond and 1 <= cell.year <= 9999:
        cell = cell.to_pydatetime()
    elif isinstance(cell, str) and is_iso_date(cell):
        cell = datetime.fromisoformat(cell)
    return cell if type(cell) is datetime and not (cell.tzinfo or cell.microsecond) else None


def needs_printing(column: pd.Series) -> bool:
    cells = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    return pd.api.types.infer_dtype(cells) in ("bytes", "mixed", "decimal", "interval")


def printed(cell: object, from_file: bool) -> object:
    """Return a cell as models of versions 1 and 2 saw it. A file's came in DuckDB's types."""
    if from_file and isinstance(cell, Decimal):
        return float(cell)
    if from_file and isinstance(cell, pd.Interval):
        return str(dict(zip(("left", "right"), np.array([cell.left, cell.right]).tolist(), strict=True)))
    if isinstance(cell, bytes):
        return str(bytearray(cell) if from_file else cell)
    return str(cell) if isinstance(cell, list | tuple | set | np.ndarray) else cell


def _folded(key: str) -> str:
    return (key.lstrip("0") or "0") if key.isdigit() else unwrapped(key).casefold()


FieldFor = Callable[[pd.Series, Mapping[str, int] | None, Expected], Field]


def field_of(column: pd.Series, counts: Mapping[str, int] | None, said: Expected) -> Field:
    """Return the column's field. A column with the counts of its keys stands for a longer one."""
    name, kind = str(column.name), said.kind or kind_of_dtype(column)
    if kind in (None, "category", "text"):
        cells = Cells.of(column)
        counts = counts or dict(zip(cells.keys, cells.counts.tolist(), strict=True))
        kind = kind or kind_of_cells(name, cells, counts, isinstance(column.dtype, pd.CategoricalDtype))
        if kind == "category":
            return Field(name, kind, _levels(counts, bool((cells.places < 0).any()), said.format_hint))
        if kind == "text":
            return _text_field(name, cells.present, counts)
    assert kind
    learned = said if isinstance(said, Learned) else Learned(kind)
    if kind == "date":
        return Field(name, kind, parts=DATE_PARTS, zone=_zone(column, learned.zone))
    return Field(
        name,
        kind,
        unit=learned.unit,
        raw_times=learned.raw_times,
        scale_letters=learned.scale_letters,
        dash_is_zero=learned.dash_is_zero,
    )


def _text_field(name: str, keys: list[str], counts: Mapping[str, int]) -> Field:
    short = {
        key: count for key, count in counts.items() if len(key) <= _LONGEST_KEY and key.lower() not in NO_LABEL
    }
    levels = _levels(short, False)
    keyed_share = sum(counts[level] for level in levels) / (sum(counts.values()) or 1)
    is_key, topics = (
        keyed_share >= _LEAST_KEYED_SHARE,
        topics_of(keys, MOST_TOPICS_OF_KEYS if keyed_share > _MOSTLY_KEYED else MOST_TOPICS),
    )
    parts = (VALUE,) * is_key + (LENGTH, *numbered(TOPIC, len(topics.bias)))
    return Field(name, "text", levels if is_key else (), parts, topics=topics)


def _zone(column: pd.Series, learned: str) -> str:
    """Return the column's zone, or in a refit the model's, if it had one."""
    return zone_of(column) if learned in ("", NO_ZONE) else learned


def _levels(counts: Mapping[str, int], has_empty_cells: bool, habit: str = "") -> tuple[str, ...]:
    """A word such as NA is a label if the column says missing in another way too, or if it is among codes."""
    words = [key for key in counts if key.lower() in NO_LABEL]
    among_codes = words == ["NA"] and are_short_codes(counts)
    missing = words if len(words) == 1 and not (has_empty_cells or among_codes) else []
    if habit == NA_IS_LABEL:
        missing = [word for word in missing if word.lower() != "na"]
    elif habit == NA_IS_MISSING:
        missing += [word for word in words if word.lower() == "na"]
    ranked = sorted((-count, key) for key, count in counts.items() if count > 1 and key not in missing)
    return tuple(key for _, key in ranked[:MOST_LEVELS])
