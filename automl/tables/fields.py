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
from automl.tables.spelling.dates import ORDERS, moments_in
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
from game.history.calendar import Calendar
from game.history.date_parts import TIME, parts_of
from game.program.calendar import DATE_PARTS

MOST_LEVELS = 100_000
_LONGEST_KEY = 80
"""The longest value of a text column, in characters, that may also serve as a category level."""
_LEAST_KEYED_SHARE = 0.1
"""A text column is also encoded as a category if this share of its rows have short, repeated values."""
_MOSTLY_KEYED = 0.9
"""A text column gets fewer topics if more than this share of its rows have short, repeated values."""
_NUMBERS = frozenset({int, float, bool, np.float64, np.float32, np.int64, np.int32})
_EPOCH = datetime(1970, 1, 1)


@dataclass(frozen=True)
class Field:
    """How one of the user's columns is encoded as numbers.

    It is learned from the training table and stored in the model file.
    """

    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    """The levels of a category, or the repeated values of a text, most frequent first.

    A level's code is its position, and all other values share the code `len(levels)`.
    """
    parts: tuple[str, ...] = ()
    """The names of the numeric columns that are derived from a date or a text, such as `month`."""
    habit: str = ""
    """The format hint, which says how to read ambiguous cells, or an empty string if there is none.

    Examples are `dmy` for dates and `fraction` for percentages; `Expected.format_hint` lists them all.
    """
    unit: str = ""
    """The unit in which a number or a duration was written in training, such as `kg`.

    Cells to predict must have the same unit or none.
    """
    zone: str = ""
    """A date's time zone, in one of the forms that `zones` describes."""
    strays: bool = False
    """Whether the training column had unparsable cells, such as words among numbers.

    If so, they are tolerated in any row of a table to predict.
    """
    loose: bool = True
    """Whether cells are matched to levels by meaning, so that other spellings of a level match.

    If not, they are matched by their printed text, ignoring only case and leading zeros.
    """
    raw_times: bool = False
    """Whether Parquet's durations and periods were learned as the integers that store them."""
    topics: TextProjection | None = field(default=None, compare=False, repr=False)
    """The projection of a text's TF-IDF vector onto topics.

    It is None for other kinds of column, and for a text in a model of an earlier release, whose `parts` are
    common terms.
    """
    scores: Scores | None = field(default=None, compare=False, repr=False)
    scale_letters: str = USUAL_LETTERS
    """The letters that multiply the number before them, as in 3.4k."""
    dash_is_zero: bool = False
    """Whether the training column was in an accounting format, which writes zero as a dash between spaces."""
    keeps_order: bool = False
    """Whether the model is monotone in the column.

    If so, a huge or infinite value is clipped, and is not treated as missing.
    """
    earlier_rules: bool = False
    """Whether cells are read as releases before 0.3 read them, as `Reading.earlier_rules` describes."""
    periods: Calendar | None = None
    """For a time column of regular dates, its calendar. All dates of one period are encoded alike."""
    idle_parts: tuple[str, ...] = ()
    """The parts that `Column.is_idle` marks. In a column without parts, any entry marks the whole."""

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
                else Column(
                    f"{self.name} ({part})", source=self.name, part=part, is_idle=part in self.idle_parts
                )
                for part in self.parts
            ]
        levels = len(self.levels) + 1 if self.kind == "category" else 0
        return [Column(self.name, levels, labels=self.levels, is_idle=bool(self.idle_parts))]

    def date_parts(self, seconds: Any) -> list[Any]:
        """Return the `parts` of local times in seconds since 1970, given as numbers or traced for an export."""
        return parts_of(seconds, self.parts, self.periods)

    def encode(self, column: pd.Series) -> list[np.ndarray]:
        """Return the encoded values of a parsed column, as one array for each entry of `columns`."""
        if self.kind == "category":
            cells = self._cells(column)
            if self.loose and column.dtype.kind == "f":
                return [cells.by_row([self._code_of_float(key, column.dtype.type) for key in cells.keys])]
            return [cells.by_row(list(map(self._code, cells.keys)))]
        if self.kind == "text":
            texts, places = self.texts(column)
            return [part[places] for part in self._parts_of(texts)]
        if self.kind == "date":
            return self._encoded_dates(column)
        numbers = seconds_in(column) if self.kind == "duration" else numbers_in(column)
        if self.keeps_order:
            return [np.clip(numbers, -LARGEST, LARGEST)]
        return [np.where(np.isinf(numbers), np.nan, numbers)]

    def _encoded_dates(self, column: pd.Series) -> list[np.ndarray]:
        local = local_times(column, self.zone, "hour" in self.parts)
        places, dates = local.factorize(use_na_sentinel=False)  # A panel has each date many times.
        whole_seconds = (dates.to_numpy("datetime64[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        parts = dict(zip(self.parts, self.date_parts(whole_seconds), strict=True))
        if self.periods is None:
            parts[TIME] = days_since_1970(dates)
        return [parts[name][places] for name in self.parts]

    def texts(self, column: pd.Series) -> tuple[list[str], np.ndarray]:
        """Return the distinct texts of a column, and each row's index into them.

        The last text is the empty one, which stands for missing cells.
        """
        cells = self._cells(column)
        texts = ["" if key.lower() in NO_LABEL else key for key in cells.keys]
        return [*texts, ""], cells.places % (len(texts) + 1)

    def _cells(self, column: pd.Series) -> Cells:
        if not self.loose and needs_printing(column):
            column = column.astype(object).map(self._as_learned, na_action="ignore")
        return Cells.of(column)

    def _parts_of(self, texts: list[str]) -> list[np.ndarray]:
        """Return one array for each name in `parts`, with a value for each of the texts."""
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
        """Encode a single cell without pandas, as the fast path for predicting one row.

        The result equals that of `encode`, or is None if the cell is unusual and needs the general path.
        `order` is `dmy` or `mdy` if the order of day and month in dates is known.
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
            key = key_of(cell)
            return [self._code(key) if key else np.nan]
        if kind == "date" and self.zone in ("", NO_ZONE):
            moment = _plain_moment(cell, order)
            if moment is None:
                return None
            return self.date_parts((moment - _EPOCH).total_seconds())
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
        """Return a cell that is no plain value, such as bytes, in the form that an old model has as a level.

        The form that it had in a data frame is tried first, and otherwise the form that it had in a file is
        used.
        """
        as_in_frame = printed(cell, from_file=False)
        return as_in_frame if key_of(as_in_frame) in self._exact_codes else printed(cell, from_file=True)

    def _code(self, key: str) -> float:
        """Return the category code of a cell's text: NaN if it is missing, and `len(levels)` if it
        is unknown.
        """
        if self.loose:
            code = self._matcher.code_of(key)
        else:
            code = self._exact_codes.get(key, self._exact_codes.get(_folded(key)))
        if code is not None:
            return code
        return np.nan if key.lower() in NO_LABEL else len(self.levels)

    def _code_of_float(self, key: str, dtype: type[np.floating]) -> float:
        """Return the category code of a float cell.

        A long numeric level may have lost its last digits as a float, so it is matched after rounding. An error
        is raised if several levels match.
        """
        if abs(float(key)) < 2 ** (np.finfo(dtype).nmant + 1):
            return self._code(key)
        codes = self._matcher.rounded_to(float(key), dtype)
        if len(codes) > 1:
            raise InputError(
                f"The column {self.name!r} has long codes as floats, which cannot tell them apart; "
                "give them as whole numbers or as text."
            )
        return codes[0] if codes else len(self.levels)


def _plain_moment(cell: object, order: str) -> datetime | None:
    """Return a cell as a datetime, or None if it is ambiguous or has a time zone or fractions of a second."""
    if isinstance(cell, str) and not is_iso_date(cell):
        readings = moments_in(cell) if cell.isascii() else {}
        if order in readings:
            cell = readings[order]
        elif order not in ORDERS and len(set(readings.values())) == 1:
            [cell] = set(readings.values())
    if isinstance(cell, pd.Timestamp) and not cell.nanosecond and 1 <= cell.year <= 9999:
        cell = cell.to_pydatetime()
    elif isinstance(cell, str) and is_iso_date(cell):
        cell = datetime.fromisoformat(cell)
    return cell if type(cell) is datetime and not (cell.tzinfo or cell.microsecond) else None


def needs_printing(column: pd.Series) -> bool:
    """Return whether a column holds objects, such as bytes or decimals, that `printed` must convert."""
    cells = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    return pd.api.types.infer_dtype(cells) in ("bytes", "mixed", "decimal", "interval")


def printed(cell: object, from_file: bool) -> object:
    """Return a cell in the form in which model files of versions 1 and 2 stored it as a level.

    Those releases read files through DuckDB, whose types print differently from pandas's; `from_file` selects
    that form.
    """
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
    """Infer how to encode a training column.

    `said` is what is known of it beforehand. For a table that is streamed, `column` is only a part of the rows,
    and `counts` has the frequencies of the values in the longer column.
    """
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


def key_field_of(column: pd.Series, counts: Mapping[str, int] | None, said: Expected) -> Field:
    """Return the category that identifies series. Every value is a level, even if it is long or has one row."""
    cells = Cells.of(column)
    counts = counts or dict(zip(cells.keys, cells.counts.tolist(), strict=True))
    levels = _ranked(counts, bool((cells.places < 0).any()), said.format_hint)
    return Field(str(column.name), "category", tuple(levels))


def _text_field(name: str, keys: list[str], counts: Mapping[str, int]) -> Field:
    """Return the field of a text column: its length, its topics and, if values repeat, a category too."""
    short = {
        key: count for key, count in counts.items() if len(key) <= _LONGEST_KEY and key.lower() not in NO_LABEL
    }
    levels = _levels(short, False)
    keyed_share = sum(counts[level] for level in levels) / (sum(counts.values()) or 1)
    topics = topics_of(keys, MOST_TOPICS_OF_KEYS if keyed_share > _MOSTLY_KEYED else MOST_TOPICS)
    parts = (LENGTH, *numbered(TOPIC, len(topics.bias)))
    if keyed_share >= _LEAST_KEYED_SHARE:
        return Field(name, "text", levels, (VALUE, *parts), topics=topics)
    return Field(name, "text", (), parts, topics=topics)


def _zone(column: pd.Series, learned: str) -> str:
    """Return the time zone that the model has already `learned`, in a refit, or else the column's own."""
    return zone_of(column) if learned in ("", NO_ZONE) else learned


def _levels(counts: Mapping[str, int], has_empty_cells: bool, format_hint: str = "") -> tuple[str, ...]:
    """Return the values that occur more than once, most frequent first, as the levels of a category."""
    repeated = [key for key in _ranked(counts, has_empty_cells, format_hint) if counts[key] > 1]
    return tuple(repeated[:MOST_LEVELS])


def _ranked(counts: Mapping[str, int], has_empty_cells: bool, format_hint: str) -> list[str]:
    """Return a category's values, most frequent first, without those that mean missing.

    A word such as NA usually means missing. It is kept as a level if the column also marks missing values in
    another way, or if it stands among short codes such as countries. `format_hint` can settle what NA means.
    """
    words = [key for key in counts if key.lower() in NO_LABEL]
    among_codes = words == ["NA"] and are_short_codes(counts)
    missing = words if len(words) == 1 and not (has_empty_cells or among_codes) else []
    if format_hint == NA_IS_LABEL:
        missing = [word for word in missing if word.lower() != "na"]
    elif format_hint == NA_IS_MISSING:
        missing += [word for word in words if word.lower() == "na"]
    return [key for _, key in sorted((-count, key) for key, count in counts.items() if key not in missing)]
