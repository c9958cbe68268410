"""Infers which columns hold the keys of which tables, from their names and from their values.

Values alone prove little where keys are the integers from 1 upwards, since those contain every count and every
other table's keys. So the less a name says, the more the values have to show.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from automl.notes import warn
from automl.related.keys import Dictionary
from automl.related.naming import Names
from automl.related.profiles import Profile
from automl.tables.names import found_as
from game.errors import InputError

_LEAST_SHARE_FOR_ROLE = 0.8
_LEAST_SHARE_UNNAMED = 0.95
_LEAST_SHARE_UNREMARKED = 0.95
_FEWEST_TEXTS = 3
_FEWEST_INTEGERS = 20
_CHANCE = 1e-6
_MOST_ROWS_OF_UNNAMED_PARENT = 2_000_000


class Evidence(IntEnum):
    """How strongly a column's name points to a table."""

    NONE = 0
    HINT = 1
    """A word such as `author` for `users`, or `parent` for the column's own table."""
    ROLE = 2
    """The table's name in a longer or shorter form, as in `home_team` and `cust_id`."""
    NAMED = 3


@dataclass
class LinkInference:
    profiles: Mapping[str, Profile]
    keys: Mapping[str, str | None]
    names: Names
    all_keys: Callable[[str], Dictionary]
    """Returns every key of a table, and not only those of its sample."""
    doubts: list[str] = field(default_factory=list)
    """Remarks on columns that may be links, but were not taken as such."""

    def parent_of(self, table: str, column: str) -> str | None:
        """Return the table that a column links to, or None."""
        evidence = {parent: self._evidence(table, column, parent) for parent, key in self.keys.items() if key}
        if column == self.keys[table]:
            named = [parent for parent in evidence if evidence[parent] == Evidence.NAMED]
            evidence = {parent: Evidence.NAMED for parent in named if self._extends(table, parent)}
        for level in sorted(set(evidence.values()), reverse=True):
            candidates = [parent for parent in evidence if evidence[parent] == level]
            fitting = [parent for parent in candidates if self._fits(table, column, parent, level)]
            if level == Evidence.NAMED:
                # Of tables that share a key, such as customers and their profiles, one is the real parent.
                fitting = [own for own in fitting if not any(self._extends(own, other) for other in fitting)]
            if len(fitting) > 1:
                fitting = [parent for parent in fitting if self._spans(table, column, parent)] or fitting
            if len(fitting) == 1:
                return fitting[0]
            if fitting:
                self.doubts.append(
                    f"{table}.{column} may link to {' or '.join(fitting)}; if it does, add it to the links."
                )
                return None
        return None

    def check(self, table: str, column: str, parent: str) -> None:
        """Raise an error if a link matches no key or spells them differently, and warn if it misses many."""
        key = self.keys[parent]
        if key is None:
            raise InputError(
                f"The link {table}.{column} leads to {parent!r}, which has no key; name one in keys, "
                f"as in keys={{{parent!r}: {column!r}}}."
            )
        values = self.profiles[table].keys(column)
        keys = self.all_keys(parent)
        if not len(values.levels) or not len(keys):
            return
        is_known = keys.find(values.levels) >= 0
        unknown = values.levels[~is_known]
        keys.refuse_other_spelling(unknown, f"The link {table}.{column}", f"{parent}.{key}")
        if not is_known.any():
            raise InputError(
                f"The link {table}.{column} matches no key of {parent!r}: it has {unknown[:1].tolist()[0]!r}, "
                f"and {parent}.{key} has {keys.levels[:1].tolist()[0]!r}; write the keys alike in both, or say "
                f"that it is no link with links={{{f'{table}.{column}'!r}: None}}."
            )
        share = is_known[values.codes[values.codes >= 0]].mean()
        if share < _LEAST_SHARE_UNREMARKED:
            warn(f"The link {table}.{column} matches no key of {parent!r} in {1 - share:.0%} of its rows.")

    def _evidence(self, table: str, column: str, parent: str) -> Evidence:
        names = self.names
        subject, key = names.subject(column), names.subject(str(self.keys[parent]))
        is_keys_name = bool(found_as([column], [str(self.keys[parent])]))
        # Many tables have an `id` or a `name` of their own, but a `sku` is the same thing wherever it is.
        is_specific = key.mark == "sku" or (bool(key.words) and key.words != ("name",))
        if names.is_exactly(subject, parent) or (is_specific and (is_keys_name or subject == key)):
            return Evidence.NAMED if parent != table else Evidence.ROLE
        if names.resembles(subject, parent) or (key.words and subject.ends_with(key.stem)):
            return Evidence.ROLE
        if subject.suggests_own_table and parent == table:
            return (
                Evidence.ROLE if not subject.suggests_a_person or names.lists_people(table) else Evidence.NONE
            )
        return Evidence.HINT if subject.suggests_a_person and names.lists_people(parent) else Evidence.NONE

    def _extends(self, table: str, parent: str) -> bool:
        """Return whether a table that shares its key with another holds further columns of that one's rows."""

        def rank(name: str) -> tuple[bool, int, int]:
            is_named = self.names.is_exactly(self.names.subject(str(self.keys[name])), name)
            return is_named, self.profiles[name].rows, -list(self.profiles).index(name)

        return rank(table) < rank(parent)

    def _fits(self, table: str, column: str, parent: str, evidence: Evidence) -> bool:
        """Return whether the values bear out a link, given what the name says."""
        profile = self.profiles[table]
        subject, key = self.names.subject(column), str(self.keys[parent])
        is_keys_name = bool(found_as([column], [key]))
        names_other_column = not is_keys_name and bool(found_as([column], self.profiles[parent].kinds))
        is_surely_key = subject.mark == "id" or (is_keys_name and subject.is_identifier)
        if evidence == Evidence.NAMED and is_surely_key and not names_other_column:
            return True  # If its values do not match, that is an error to report.
        if column not in profile.possible_keys or not len(profile.keys(column).levels):
            return False
        if evidence == Evidence.NONE and self.profiles[parent].rows > _MOST_ROWS_OF_UNNAMED_PARENT:
            return False
        values, keys = profile.keys(column).levels, self.all_keys(parent)
        if values.dtype != object and keys.holds_texts and not subject.mark:
            return False
        is_known = keys.find(values) >= 0
        if evidence == Evidence.NAMED and is_keys_name:
            keys.refuse_other_spelling(values[~is_known], f"The link {table}.{column}", f"{parent}.{key}")
            return bool(is_known.mean() >= 0.5)
        if is_known.mean() < (_LEAST_SHARE_FOR_ROLE if evidence else _LEAST_SHARE_UNNAMED):
            return False
        if parent == table and np.mean(profile.keys(column).decoded() == profile.keys(key).decoded()) > 0.5:
            return False  # A copy of the key, such as another system's id.
        if keys.holds_texts:
            return evidence > Evidence.NONE or len(values) >= _FEWEST_TEXTS
        if values.dtype == object:
            return evidence > Evidence.NONE
        if _is_beyond_chance(values[is_known], keys.levels):
            return True
        if subject.suggests_a_count or (names_other_column and parent != table):
            return False
        if evidence == Evidence.NONE:
            is_plausible = subject.mark == "id" and bool(subject.words) and self._spans(table, column, parent)
            if is_plausible and parent != table:
                self.doubts.append(f"{table}.{column} may link to {parent}; if it does, add it to the links.")
            return False
        is_relation = subject.words[-1:] in (("by",), ("to",)) or (
            parent == table and subject.suggests_own_table
        )
        return bool(subject.mark) or is_relation or self._spans(table, column, parent)

    def _spans(self, table: str, column: str, parent: str) -> bool:
        """Return whether a column's many integers cover the range of a table's keys, as draws would."""
        values, keys = self.profiles[table].keys(column).levels, self.all_keys(parent).levels
        if (
            object in (values.dtype, keys.dtype)
            or not len(keys)
            or len(values) < min(_FEWEST_INTEGERS, len(keys))
        ):
            return False
        share_in_range = np.mean((keys >= values.min()) & (keys <= values.max()))
        return bool(values.max() <= keys.max() and share_in_range >= 1 - 5 / max(len(values), _FEWEST_INTEGERS))


def _is_beyond_chance(values: np.ndarray, keys: np.ndarray) -> bool:
    """Return whether the keys are so sparse that arbitrary integers would not all be among them."""
    # The middle half is judged, so that one key such as 9999 does not make dense keys look sparse.
    ordered = np.sort(values)
    middle = ordered[len(ordered) // 4 : len(ordered) - len(ordered) // 4]
    density = np.sum((keys >= middle[0]) & (keys <= middle[-1])) / (float(middle[-1]) - float(middle[0]) + 1)
    return bool(density < 0.5 and density ** len(middle) < _CHANCE)
