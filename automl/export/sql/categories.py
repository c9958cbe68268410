"""Matches a cell to one of a category's levels, as `automl.tables.levels` does.

A cell is looked up as it is written, then as a number, then without its letter case, and then also without
accents, outer punctuation and differences of spacing. The engines know Unicode to different degrees, so the
query itself lists the characters beyond ASCII that could matter for these levels.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from itertools import chain

import numpy as np
import pandas as pd

from automl.export.sql.cells import cell_of, number_spelt, unless_found
from automl.export.sql.lookups import is_among, looked_up
from automl.export.sql.terms import Range, Term, Writer
from automl.tables.cells import NO_LABEL, key_of
from automl.tables.fields import Field
from automl.tables.levels import value_of

_MOST_LISTED_TWICE = 200
"""A category with more levels lists a plain level only in its loose form, which halves the query's size."""
_COMPATIBILITY_BLOCKS = (
    range(0xA0, 0x100),
    range(0x2000, 0x2190),
    range(0x2212, 0x2213),
    range(0x2460, 0x2474),
    range(0x3000, 0x3001),
    range(0x3220, 0x3400),
    range(0xFB00, 0xFB07),
    range(0xFF00, 0xFFF0),
)
"""Where people's tables have characters that NFKC replaces: spaces, signs, ligatures and full-width forms."""
_ACCENTED_LATIN = range(0xC0, 0x180)
_ACCENTS = "".join(map(chr, (*range(0x300, 0x30D), 0x323, 0x327, 0x328)))
_VOICING_MARKS = "\u3099\u309a"
_ANSWERS = dict.fromkeys(("yes", "y", "t"), "true") | dict.fromkeys(("no", "n", "f"), "false")
_MIDNIGHTS = (" 00:00:00", "t00:00:00")
_JOINTS = ((" - ", " "), ("_", " "), ("\t", " "), ("   ", " "), ("  ", " "), ("  ", " "), ("-", " "))
_FINAL_MARKS = ".,;:!'\" "
_QUOTES = "'\""


def code_in(writer: Writer, field: Field, seen: Iterable[str] = ()) -> Term:
    """Return the code of the cell's level: NULL if it is missing, and `len(field.levels)` if it is unknown.

    `seen` has further spellings of the levels that the query should recognise.
    """
    dialect = writer.dialect
    codes = {level: code for code, level in enumerate(field.levels) if dialect.can_hold(level)}
    by_number = _codes_by_number(field, codes)
    by_loose_form = _codes_by_loose_form(field, codes)
    loosely_known = {*by_number.values(), *by_loose_form.values()}

    text = in_usual_characters(writer, writer.term(dialect.text, cell_of(writer, field.name)), codes)
    text = writer.term("NULLIF({0},'')", writer.term(dialect.trimmed, text))
    found = []
    unmatched = text
    if exact := _codes_by_spelling(field, codes, loosely_known, filter(dialect.can_hold, seen)):
        found.append(looked_up(writer, text, exact))
        unmatched = unless_found(writer, found[0], text)
    folded = writer.term("lower({0})", _mapped(writer, unmatched, _case_foldings(codes)))
    if by_folded := _codes_by_folded_form(codes, set(by_loose_form.values())):
        found.append(looked_up(writer, folded, by_folded))
    if by_number:
        found.append(looked_up(writer, number_spelt(writer, folded), by_number))
    if by_loose_form:
        found.append(looked_up(writer, _loosened(writer, folded, codes), by_loose_form))
    if answers := _codes_of_truths(codes):
        is_boolean = writer.term(dialect.is_boolean, cell_of(writer, field.name))
        found.append(writer.term("CASE WHEN {0} THEN {1} END", is_boolean, looked_up(writer, folded, answers)))
    is_missing = is_among(writer, folded, list(NO_LABEL))
    found.append(writer.term("CASE WHEN NOT {0} THEN {1} END", is_missing, writer.number(len(field.levels))))
    return writer.term("{0}", writer.first_present(found), range=Range(0, len(field.levels), True, 1))


def in_usual_characters(writer: Writer, text: Term, levels: Collection[str]) -> Term:
    """Return the text in Unicode's form NFKC, as far as that can make it equal to one of the levels."""
    return _mapped(writer, text, _compatibility_forms(levels))


def _codes_by_spelling(
    field: Field, codes: Mapping[str, int], loosely_known: Collection[float], seen: Iterable[str]
) -> dict[str, float]:
    """Return the codes of the texts that are looked up as they are written."""
    exact: dict[str, float] = {}
    for level, code in codes.items():
        is_plain = level.isascii() and level.isalnum() and code in loosely_known
        if len(codes) <= _MOST_LISTED_TWICE or not is_plain:
            exact[level] = code
        if code not in loosely_known and level.lstrip("-").isdecimal():
            exact[f"{level}.0"] = code
    others = sorted({each.strip() for each in seen if not each.isascii()} - codes.keys())
    for spelling, matched in zip(others, _encoded(field, others), strict=True):
        if matched < len(field.levels):  # Any other text is the user's data, and no part of the model.
            exact[spelling] = exact[key_of(spelling)] = matched
    return exact


def _codes_by_number(field: Field, codes: Mapping[str, int]) -> dict[float, float]:
    """Return the codes of the levels that spell a number, unless another level spells the same one."""
    values = {level: value_of(level) for level in codes}
    numbers = {level: float(value) for level, value in values.items() if value is not None}
    counts = Counter(numbers.values())
    by_number: dict[float, float] = {
        number: codes[level]
        for level, number in numbers.items()
        if counts[number] == 1 and abs(number) < 2**53 and (field.loose or number.is_integer())
    }
    for number, code in list(by_number.items()):
        single = float(np.float32(number))
        if not number.is_integer() and single not in counts:  # A column may have been stored as float32.
            by_number.setdefault(single, code)
    return by_number


def _codes_by_folded_form(codes: Mapping[str, int], loosely_known: Collection[float]) -> dict[str, float]:
    counts = Counter(level.casefold() for level in codes)
    return {
        level.casefold(): code
        for level, code in codes.items()
        if counts[level.casefold()] == 1 and level.lower() != level.upper() and code not in loosely_known
    }


def _codes_by_loose_form(field: Field, codes: Mapping[str, int]) -> dict[str, float]:
    """Return the codes of the levels by their loose forms, for those that the model itself matches loosely."""
    forms = {level: _loose_form(level) for level in codes}
    matched = _encoded(field, [f"{form}!" for form in forms.values()])  # The mark rules out a closer match.
    return {
        form: code
        for (level, form), code in zip(forms.items(), matched, strict=True)
        if code == codes[level] and form and value_of(form) is None
    }


def _codes_of_truths(codes: Mapping[str, int]) -> dict[str, float]:
    """Return the codes of levels such as Yes and No, which a database reads from a file as booleans."""
    return {
        _ANSWERS[level.lower()]: code for level, code in reversed([*codes.items()]) if level.lower() in _ANSWERS
    }


def _encoded(field: Field, texts: list[str]) -> list[float]:
    [codes] = field.encode(pd.Series(texts, dtype=object))
    return np.nan_to_num(codes, nan=math.inf).tolist()


def _unaccented(text: str) -> str:
    decomposed = unicodedata.normalize("NFD", text.casefold())
    return unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", decomposed))


def _loose_form(level: str) -> str:
    """Return what `_loosened` makes of a level."""
    form = _unaccented(level)
    for midnight in _MIDNIGHTS:
        form = form.replace(midnight, "")
    form = form.rstrip(_FINAL_MARKS).lstrip(_QUOTES)
    for joint, space in _JOINTS:
        form = form.replace(joint, space)
    return form


def _loosened(writer: Writer, folded: Term, levels: Collection[str]) -> Term:
    """Return a text in lower case without accents and outer punctuation, and with one space between words."""
    string = writer.dialect.string
    letters = set(_unaccented("".join(levels)))
    accented = {*map(chr, _ACCENTED_LATIN), *"".join(levels).casefold()}
    plain = {each: _unaccented(each) for each in accented if not each.isascii()}
    plain = {each: form for each, form in plain.items() if form != each and letters.issuperset(form)}
    text = _mapped(writer, folded, plain | dict.fromkeys(_ACCENTS, ""))
    if any(re.search(r"\d{4}-\d\d-\d\d", level) for level in levels):
        text = _replaced(writer, text, [(midnight, "") for midnight in _MIDNIGHTS])
    text = writer.term("ltrim(rtrim({0},{1}),{2})", text, string(_FINAL_MARKS), string(_QUOTES))
    has_joints = any(" " in _loose_form(level) for level in levels)
    return _replaced(writer, text, _JOINTS) if has_joints else text


@cache
def _all_compatibility_forms() -> dict[str, str]:
    characters = map(chr, chain(*_COMPATIBILITY_BLOCKS))
    forms = {each: unicodedata.normalize("NFKC", each).replace("\N{MINUS SIGN}", "-") for each in characters}
    return {each: form for each, form in forms.items() if form != each}


def _compatibility_forms(levels: Collection[str]) -> dict[str, str]:
    """Return the replacements of NFKC that could turn a text into one of the levels."""
    text = "\n".join(levels)
    letters = {" ", *text.lower(), *unicodedata.normalize("NFD", text.lower())}
    forms = {
        each: form
        for each, form in _all_compatibility_forms().items()
        if (form.lower() in letters if len(form) == 1 else form in text)
    }
    decomposed = {unicodedata.normalize("NFD", each): each for each in set(text)}
    return forms | {
        parts: each for parts, each in decomposed.items() if parts[1:] and parts[-1] in _VOICING_MARKS
    }


def _case_foldings(levels: Collection[str]) -> dict[str, str]:
    """Return the case folding of the levels' letters beyond ASCII, in each of their cases."""
    text = "".join(levels)
    letters = {*text, *text.upper(), *text.lower()}
    return {each: each.casefold() for each in letters if not each.isascii() and each.casefold() != each}


def _mapped(writer: Writer, text: Term, replacements: Mapping[str, str]) -> Term:
    """Return the text with these replacements of characters beyond ASCII, which most texts can skip."""
    if not replacements:
        return text
    dialect = writer.dialect
    mapped = writer.term("CASE WHEN {0} THEN {1} END", writer.term(dialect.is_beyond_ascii, text), text)
    pairs = sorted(replacements.items(), key=lambda pair: (not pair[1], pair))  # Deletions come last.
    if singles := [(old, new) for old, new in pairs if len(old) == 1 and len(new) <= 1]:
        olds, news = (dialect.string("".join(side)) for side in zip(*singles, strict=True))
        mapped = writer.term(dialect.translated, mapped, olds, news)
    mapped = _replaced(writer, mapped, [(old, new) for old, new in pairs if len(old) > 1 or len(new) > 1])
    return writer.first_present([mapped, text])


def _replaced(writer: Writer, text: Term, pairs: Iterable[tuple[str, str]]) -> Term:
    for old, new in pairs:
        text = writer.term("replace({0},{1},{2})", text, writer.dialect.string(old), writer.dialect.string(new))
    return text
