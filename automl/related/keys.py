"""Reads keys and categories as integer codes, so that 7, 7.0 and "7" are one key and "007" is another."""

import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute as pc

from automl.tables.cells import MISSING, NO_LABEL, are_short_codes, key_of, text_of
from game.errors import InputError
from game.related.tables import Categories

_INTEGER = r"^(0|-?[1-9][0-9]{0,18})$"
_NOT_PLAIN = r"[^ -~]|^ | $|^[-0-9.,' ]+[.,' ][0-9]+$|^(?i:true|false)$"
"""Matches the texts that `_plain_key` may change. Looking for them first spares a Python call for most keys."""
_FORMATTED_INTEGER = re.compile(r"(-?\d{1,3}(?:[,' ]\d{3})+|-?\d+)(?:[.,]00?)?")
_MOST_COMPARED = 1000


def keys_in(column: pd.Series) -> Categories:
    """Return a column of keys, whose levels are integers if all of them are whole numbers, or else texts."""
    return _factorised(column, _plain_key)


def labels_in(column: pd.Series) -> Categories:
    """Return a column of categories, whose levels are always texts."""
    if column.dtype.kind == "f":  # Unlike a key, a label may be a float of any size.
        column = column.astype("category").cat.rename_categories(text_of)
    labels = _factorised(column, key_of)
    return Categories(labels.codes, as_texts(labels.levels))


def _factorised(column: pd.Series, plain: Callable[[str], str]) -> Categories:
    """Return a column's codes and levels. Texts are one level if `plain` makes them equal."""
    if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
        column = column.map(_cell_as_text, na_action="ignore")
    codes, distinct = pd.factorize(column)
    if isinstance(distinct.dtype, pd.CategoricalDtype):
        distinct = distinct.astype(distinct.dtype.categories.dtype)
    if distinct.dtype.kind in "iuf":
        numbers = distinct.to_numpy(getattr(distinct.dtype, "numpy_dtype", distinct.dtype))
        if numbers.dtype.kind == "f":
            _refuse_rounded(numbers, column.name)
        if (numbers % 1 == 0).all() and numbers.max(initial=0) <= np.iinfo(np.int64).max:
            return Categories(codes, numbers.astype(np.int64))
    if not pd.api.types.is_string_dtype(distinct):
        distinct = pd.Index([_cell_as_text(value) for value in distinct.tolist()], dtype=object)
    merged, levels = _normalised(pyarrow.array(distinct, pyarrow.large_string()), plain)
    return Categories(np.append(merged, -1)[codes], levels)


def _cell_as_text(cell: object) -> str:
    if isinstance(cell, bytes):  # Binary keys, such as UUIDs, are seldom valid text.
        with suppress(UnicodeDecodeError):
            return cell.decode()
        return cell.hex()
    return text_of(cell).removesuffix(" 00:00:00")


def _refuse_rounded(numbers: np.ndarray, name: object) -> None:
    if np.abs(numbers).max(initial=0) >= 2 ** (np.finfo(numbers.dtype).nmant + 1):
        raise InputError(
            f"The column {name!r} has long keys as floats, which cannot tell them apart; "
            "give them as whole numbers or as text."
        )


def _plain_key(text: str) -> str:
    """Return a key without padding, and an integer without the separators and decimals of a spreadsheet."""
    key = key_of(text)
    found = _FORMATTED_INTEGER.fullmatch(key)
    return re.sub("[,' ]", "", found[1]) if found else key


def _normalised(
    texts: pyarrow.Array | pyarrow.ChunkedArray, plain: Callable[[str], str]
) -> tuple[np.ndarray, np.ndarray]:
    """Merge the texts that are one key. Return each text's code, or -1 if it means missing, and the levels."""
    if isinstance(texts, pyarrow.ChunkedArray):
        texts = texts.combine_chunks()
    is_odd = pc.match_substring_regex(texts, _NOT_PLAIN)
    if is_odd.true_count:
        rewritten = pyarrow.array(map(plain, texts.filter(is_odd).to_pylist()), texts.type)
        texts = pc.replace_with_mask(texts, is_odd, rewritten)
    folded = pc.ascii_lower(texts)
    is_missing = pc.is_in(folded, pyarrow.array(MISSING, texts.type))
    others = texts.filter(pc.invert(is_missing))
    are_integers = pc.match_substring_regex(others, _INTEGER).false_count == 0
    if not (are_integers and len(others)):
        # Among texts, words such as "none" are labels, and so is NA among codes such as DE and FR.
        words = {"", *NO_LABEL}
        if are_short_codes(others[:_MOST_COMPARED].to_pylist()):
            words.remove("na")
        is_missing = pc.is_in(folded, pyarrow.array(words, texts.type))
        are_integers = is_missing.false_count == 0
    encoded = pc.if_else(is_missing, None, texts).dictionary_encode()
    levels = encoded.dictionary
    if are_integers:
        with suppress(pyarrow.ArrowInvalid):  # Beyond 64 bits, they stay texts.
            levels = levels.cast(pyarrow.int64())
    return encoded.indices.fill_null(-1).to_numpy(), levels.to_numpy(zero_copy_only=False)


def as_texts(levels: np.ndarray) -> np.ndarray:
    return levels if levels.dtype == object else levels.astype(str).astype(object)


def _loosely(key: object) -> str:
    # Zero is left as it is, since it often stands for no key at all.
    return str(key).lstrip("0").casefold() or str(key)


class Dictionary:
    """Numbers distinct values in the order of their arrival. They are integers until the first text comes."""

    def __init__(self, levels: np.ndarray | None = None) -> None:
        self._set(np.empty(0, np.int64) if levels is None else levels)

    def _set(self, levels: np.ndarray) -> None:
        self.levels = levels
        self._index = pd.Index(levels, dtype=levels.dtype, copy=False)
        self._loose: dict[str, object] | None = None

    def __len__(self) -> int:
        return len(self.levels)

    @property
    def holds_texts(self) -> bool:
        return self.levels.dtype == object

    def find(self, values: np.ndarray) -> np.ndarray:
        """Return the code of each value, or -1 if it is unknown."""
        if self.holds_texts:
            return self._index.get_indexer(pd.Index(as_texts(values), dtype=object))
        if values.dtype != object:
            return self._index.get_indexer(values)
        codes = np.full(len(values), -1)
        is_integer = np.array(
            [bool(re.match(_INTEGER, text)) and abs(int(text)) < 2**63 for text in values], dtype=bool
        )
        codes[is_integer] = self._index.get_indexer(values[is_integer].astype(np.int64))
        return codes

    def encode(self, column: Categories) -> np.ndarray:
        """Add the column's new values, and return each row's code, or -1 if it is missing."""
        if column.levels.dtype == object and not self.holds_texts:
            self._set(as_texts(self.levels))
        values = as_texts(column.levels) if self.holds_texts else column.levels
        # Ascending ids, as a log has, are all new, and need no hash table of the millions before them.
        are_ascending = not self.holds_texts and len(values) and len(self) and values.min() > self.levels.max()
        codes = np.full(len(values), -1) if are_ascending else self.find(values)
        is_new = codes < 0
        if is_new.any():
            codes[is_new] = len(self) + np.arange(is_new.sum())
            self._set(np.concatenate([self.levels, values[is_new]]))
        return np.append(codes, -1).astype(np.int32)[column.codes]

    def refuse_other_spelling(self, unknown: np.ndarray, theirs: str, ours: str) -> None:
        """Raise an error if most of the `unknown` values are known but for leading zeros or letter case.

        `theirs` says where those values are, and `ours` where this dictionary's are.
        """
        if not len(unknown) or (unknown.dtype != object and not self.holds_texts):
            return
        if self._loose is None:
            self._loose = {_loosely(level): level for level in self.levels.tolist()}
        compared = unknown[:_MOST_COMPARED].tolist()
        alike = [value for value in compared if _loosely(value) in self._loose]
        if len(alike) >= len(compared) / 2:
            raise InputError(
                f"{theirs} has the key {alike[0]!r} where {ours} has {self._loose[_loosely(alike[0])]!r}; "
                "write the keys alike in both, as text if they have leading zeros."
            )


def refuse_duplicates(table: str, column: str, keys: Categories) -> None:
    """Raise an error that names the commonest key, if any occurs more than once."""
    counts = np.bincount(keys.codes[keys.codes >= 0])
    if counts.max(initial=0) > 1:
        key = keys.levels[[counts.argmax()]].tolist()[0]
        raise InputError(
            f"The key {column!r} of the table {table!r} has duplicates: {key!r} is in {counts.max():,} rows; "
            "keep one row for each key, name another key, or say that there is none with "
            f"keys={{{table!r}: None}}, which in a schema.yaml is keys: {{{table}: null}}"
        )
