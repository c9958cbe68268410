"""The words of a target: which of them mean missing, and which are spellings of one class."""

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
"""Beside one of these, NA is no code of a country or a region."""
_OTHER_ANSWERS = {"NO", "TRUE", "FALSE", "POSITIVE", "NEGATIVE", "MALE", "FEMALE"}
_LARGE_SHARE, _LEAST_CLASS_ROWS = 0.1, 5


def words_for_missing(values: list[object], na: str = "") -> list[object]:
    """Return the values that mean missing. None does if fewer than two classes would be left.

    `na` is what the user has said of the word NA, if anything.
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
    """Refuse to drop the rows whose target is NA if they are enough for a class, such as North America."""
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
    """Return whether the classes are numbers or such as yes and no, beside which NA can only mean missing."""
    if {key.casefold() for key in keys} in _INITIALS or sum(map(is_quantity, keys)) > len(keys) / 2:
        return True
    return any(key.upper() in _ANSWERS or key.upper() in _OTHER_ANSWERS for key in keys)


def respellings(counts: Mapping[object, int], na: str = "") -> dict[object, object]:
    """Map each word for missing to None, and each rarer spelling of a class to the commonest."""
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
    """A mixture such as AaBb is a code, unless spaces or the like part it into words."""
    return len(key) > 2 and (not key.isalpha() or key in (key.lower(), key.upper(), key.capitalize()))


def tidied(answers: pd.Series, counts: Mapping[object, int], na: str = "") -> pd.Series:
    """Return the answers with one spelling for each class, and with gaps for the words for missing."""
    if not (changes := respellings(counts, na)):
        return answers
    told = [
        f"{value!r} as {'missing' if to is None else repr(to)}"
        for value, to in sorted(changes.items(), key=str)
        if key_of(value) != key_of(to)
    ]
    if told:
        listed = ", ".join(told[:5]) + ", and so on" * (len(told) > 5)
        warn(f"The target {answers.name!r} is read with {listed}.")
    tidy = pd.Series([changes.get(value, value) for value in answers], answers.index, object, answers.name)
    return tidy.astype("category") if isinstance(answers.dtype, pd.CategoricalDtype) else tidy


def counts_of(answers: pd.Series) -> dict[object, int]:
    """Return the rows of each value, or nothing if the answers have no words."""
    if answers.dtype.kind != "O":
        return {}
    if pd.api.types.infer_dtype(answers) == "mixed" and not all(map(pd.api.types.is_hashable, answers)):
        return {}
    return {value: count for value, count in answers.value_counts(sort=False).items() if count}
