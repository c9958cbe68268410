"""Cleans a target's labels: finds the words that mean missing, and merges spellings of the same class."""

from collections import defaultdict
from collections.abc import Mapping
from statistics import median

import pandas as pd

from automl.notes import warn
from automl.tables.cells import NO_ANSWER, are_short_codes, is_quantity, key_of
from automl.tables.reading import NA_IS_LABEL, NA_IS_MISSING
from game.errors import InputError

_SHORT_WORDS = {"no", "ok"}
_INITIALS = ({"y", "n"}, {"t", "f"}, {"m", "f"})
_ANSWERS = {"YES", "GOOD", "BAD", "HIGH", "LOW", "PASS", "FAIL", "POS", "NEG", "OK"}
"""Class labels that look like short codes but are ordinary words. Next to them, NA means missing."""
_OTHER_ANSWERS = {"NO", "TRUE", "FALSE", "POSITIVE", "NEGATIVE", "MALE", "FEMALE"}
_LARGE_SHARE = 0.1
"""If over this share of a target's rows say NA, it may be a class, and the user is asked."""
_LEAST_CLASS_ROWS = 5
"""If fewer rows of a target than this say NA, it is read as missing without asking the user."""


def words_for_missing(values: list[object], na: str = "") -> list[object]:
    """Return those of a target's distinct values that mean missing, such as `N/A` and `?`.

    By default there are none if fewer than two classes would remain. `na` is `na-label` or `na-missing` if the
    user has said what the word NA means.
    """
    keys = {value: key_of(value) for value in values}
    words: list[object] = [
        value for value, key in keys.items() if isinstance(value, str) and key.lower() in NO_ANSWER
    ]
    others = {key for key in keys.values() if key and key.lower() not in NO_ANSWER}
    spellings_of_na = [word for word in words if keys[word].lower() == "na"]
    if na == NA_IS_LABEL and spellings_of_na:
        return [word for word in words if word not in spellings_of_na]
    if na == NA_IS_MISSING:
        return words
    if len(others) < 2:
        return []
    among_codes = are_short_codes(others) and not others & _ANSWERS
    return [word for word in words if keys[word] != "Na" and not (among_codes and keys[word] == "NA")]


def refuse_ambiguous_na(name: object, counts: Mapping[object, int]) -> None:
    """Raise an error if NA is so frequent in a target that it may be a class, such as North America."""
    missing = words_for_missing(list(counts))
    rows = sum(counts[word] for word in missing if key_of(word).lower() == "na")
    classes = {value: count for value, count in counts.items() if value not in missing and key_of(value)}
    if rows < _LEAST_CLASS_ROWS or _are_answers(set(map(key_of, classes))):
        return
    share = rows / sum(counts.values())
    if share > _LARGE_SHARE or rows >= median(classes.values()):
        as_label, as_missing = f"{name}={NA_IS_LABEL}", f"{name}={NA_IS_MISSING}"
        raise InputError(
            f"The target {name!r} is 'NA' in {rows:,} rows ({share:.0%}), which may be a class or missing; "
            f"give --type {as_label!r} to keep them, or --type {as_missing!r} to leave them out "
            f"(in Python, column_types={{{name!r}: {NA_IS_LABEL!r}}})."
        )


def _are_answers(keys: set[str]) -> bool:
    """Return whether the classes are numbers or answers like yes and no, among which NA must mean missing."""
    if {key.casefold() for key in keys} in _INITIALS or sum(map(is_quantity, keys)) > len(keys) / 2:
        return True
    return any(key.upper() in _ANSWERS or key.upper() in _OTHER_ANSWERS for key in keys)


def respellings(counts: Mapping[object, int], na: str = "") -> dict[object, object]:
    """Return replacements for a target's values, given the number of rows of each.

    A word for missing maps to None, and a rarer spelling of a class, such as `yes` for `Yes`, maps to the
    commonest.
    """
    missing = dict.fromkeys(words_for_missing(list(counts), na))
    keys = {value: key_of(value) for value in counts if isinstance(value, str) and value not in missing}
    are_initials = {key.casefold() for key in keys.values() if key} in _INITIALS
    classes: dict[str, list[str]] = defaultdict(list)
    for value in sorted(keys, key=lambda value: (-counts[value], value)):
        key = keys[value]
        # The case of a letter or two may be all that tells classes apart, as in a and A, or Aa and AA.
        is_word = are_initials or key.casefold() in _SHORT_WORDS or _is_word(key)
        classes[key.casefold() if is_word else key].append(value)
    if len(classes) < 2:
        return missing
    return missing | {value: spellings[0] for spellings in classes.values() for value in spellings[1:]}


def _is_word(key: str) -> bool:
    """Return whether a label is an ordinary word or phrase, whose letter case can be ignored.

    A label of one or two letters is not, and neither is a mixed-case code such as AaBb.
    """
    return len(key) > 2 and (not key.isalpha() or key in (key.lower(), key.upper(), key.capitalize()))


def tidied(answers: pd.Series, counts: Mapping[object, int], na: str = "") -> pd.Series:
    """Return the target with one spelling for each class, and with words such as `N/A` made missing."""
    changes = respellings(counts, na)
    if not changes:
        return answers
    told = [
        f"{value!r} as {'missing' if to is None else repr(to)}"
        for value, to in sorted(changes.items(), key=str)
        if key_of(value) != key_of(to)
    ]
    if told:
        listed = ", ".join(told[:5])
        if len(told) > 5:
            listed += ", and so on"
        warn(f"The target {answers.name!r} is read with {listed}.")
    tidy = pd.Series([changes.get(value, value) for value in answers], answers.index, object, answers.name)
    return tidy.astype("category") if isinstance(answers.dtype, pd.CategoricalDtype) else tidy


def counts_of(answers: pd.Series) -> dict[object, int]:
    """Return the number of rows of each target value, or an empty dict if its dtype cannot hold text labels."""
    if answers.dtype.kind != "O":
        return {}
    if pd.api.types.infer_dtype(answers) == "mixed" and not all(map(pd.api.types.is_hashable, answers)):
        return {}
    return {value: count for value, count in answers.value_counts(sort=False).items() if count}
