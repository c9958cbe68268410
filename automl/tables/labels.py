"""The words of a target: which of them mean missing, and which are spellings of one class."""

from collections import defaultdict
from collections.abc import Mapping

import pandas as pd

from automl.notes import warn
from automl.tables.cells import NO_ANSWER, are_short_codes, key_of

_SHORT_WORDS = {"no", "ok"}
_INITIALS = ({"y", "n"}, {"t", "f"}, {"m", "f"})
_ANSWERS = {"YES", "GOOD", "BAD", "HIGH", "LOW", "PASS", "FAIL", "POS", "NEG", "OK"}
"""Beside one of these, NA is no code of a country or a region."""


def words_for_missing(values: list[object]) -> list[object]:
    """Return the values that mean missing. None does if fewer than two classes would be left."""
    keys = {value: key_of(value) for value in values}
    words = [value for value, key in keys.items() if isinstance(value, str) and key.lower() in NO_ANSWER]
    others = {key for key in keys.values() if key and key.lower() not in NO_ANSWER}
    if len(others) < 2:
        return []
    among_codes = are_short_codes(others) and not others & _ANSWERS
    return [word for word in words if keys[word] != "Na" and not (among_codes and keys[word] == "NA")]


def respellings(counts: Mapping[object, int]) -> dict[object, object]:
    """Map each word for missing to None, and each rarer spelling of a class to the commonest."""
    missing = dict.fromkeys(words_for_missing(list(counts)))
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


def tidied(answers: pd.Series, counts: Mapping[object, int] | None = None) -> pd.Series:
    """Return the answers with one spelling for each class, and with gaps for the words for missing."""
    if not (changes := respellings(counts or counts_of(answers))):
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
