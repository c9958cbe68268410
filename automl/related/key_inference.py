"""Infers each table's key from the names of its columns and from which of them are unique."""

from collections.abc import Mapping

from automl.notes import warn
from automl.related.keys import Dictionary
from automl.related.naming import Names
from automl.related.profiles import Profile
from automl.tables.names import found_as

_NEARLY_UNIQUE = 0.9
_REPEATED_BY_DESIGN = 0.4
_MOSTLY_KNOWN = 0.5
_MOST_ROWS_WITH_IDLE_KEY = 2_000_000
"""A longer log gets no key unless another table names it. Its key would only order ties, at a high cost."""


def inferred_key(profile: Profile, profiles: Mapping[str, Profile], names: Names) -> str | None:
    """Return the column that identifies a table's rows, or None.

    A column that is clearly meant as the key is returned even if it has duplicates, for the caller to report.
    """
    others = [other for other in profiles.values() if other is not profile]
    key = _named_after_table(profile, others, names)
    if key is None or not _is_referred_to(profile, key, others, names):
        # Beside its own id, a table may have the code by which the others know it, such as a sku.
        other = _unique_identifier(profile, others, names)
        if key is None or (other and _repeats_elsewhere(profile, other, others)):
            key = other
    if key and profile.rows > _MOST_ROWS_WITH_IDLE_KEY and not _is_referred_to(profile, key, others, names):
        return None
    return key


def _named_after_table(profile: Profile, others: list[Profile], names: Names) -> str | None:
    """Return a column such as `customer_id`, `id` or `customer` in the table `customers`."""
    ranked = []
    for place, column in enumerate(profile.kinds):
        subject = names.subject(column)
        is_bare_id = not subject.words and subject.mark in ("id", "uuid", "guid", "pk")
        if not (is_bare_id or names.is_exactly(subject, profile.name)):
            continue
        if subject.is_identifier or column in profile.possible_keys:
            is_shared = any(found_as([column], other.kinds) for other in others) and not is_bare_id
            ranked.append((subject.mark != "id", not subject.mark, not is_shared, place, column))
    candidates = [column for *_, column in sorted(ranked)]
    for column in candidates:
        # A column `amount` of `amounts` is a quantity that may be unique by chance.
        is_label = bool(names.subject(column).mark) or profile.kinds[column] != "number"
        is_referred_to = _is_referred_to(profile, column, others, names)
        if profile.distinct_share(column) == 1 and (is_label or is_referred_to):
            return column
    for column in candidates:
        is_nearly_unique = profile.distinct_share(column) >= _NEARLY_UNIQUE
        is_id = names.subject(column).mark == "id"
        is_meant_as_key = is_nearly_unique or (is_id and not _repeats_by_design(profile, column))
        if is_meant_as_key and _is_referred_to(profile, column, others, names):
            return column
        if is_id and is_nearly_unique:
            warn(
                f"The column {profile.name}.{column} has duplicates, so it is not the table's key. If the same "
                "row was exported twice, it is counted twice."
            )
    return None


def _repeats_by_design(profile: Profile, name: str) -> bool:
    """Return whether a table has a column of this name that repeats more than a doubled export would."""
    columns = found_as([name], profile.possible_keys).values()
    return any(profile.distinct_share(column) <= _REPEATED_BY_DESIGN for column in columns)


def _is_referred_to(profile: Profile, key: str, others: list[Profile], names: Names) -> bool:
    """Return whether a column of another table is named after this table or its key."""
    own = names.subject(key)
    for other in others:
        for column in other.kinds:
            subject = names.subject(column)
            if (subject.mark or not own.mark) and names.resembles(subject, profile.name):
                return True
            if subject == own and (own.words or own.mark == "sku"):
                return True
    return False


def _unique_identifier(profile: Profile, others: list[Profile], names: Names) -> str | None:
    """Return a unique column that comes first, is named a little like the table, or is shared with others."""
    ranked = []
    for place, column in enumerate(profile.kinds):
        subject = names.subject(column)
        namesakes = [other for other in others if names.is_exactly(subject, other.name)]
        # It is that table's key, unless that table only lists such things' members or periods.
        if not profile.is_unique(column) or not all(_repeats_by_design(other, column) for other in namesakes):
            continue
        is_label = bool(subject.mark) or profile.kinds[column] == "category"
        is_named_alike = bool(subject.mark) and names.resembles(subject, profile.name)
        repeats_elsewhere = _repeats_elsewhere(profile, column, others)
        is_first = place == 0
        if is_named_alike or (is_label and is_first) or (repeats_elsewhere and (is_label or is_first)):
            ranked.append((not repeats_elsewhere, not is_named_alike, not subject.mark, place, column))
    return min(ranked)[-1] if ranked else None


def _repeats_elsewhere(profile: Profile, column: str, others: list[Profile]) -> bool:
    """Return whether another table has a column of this name, in which this one's values repeat."""
    keys = Dictionary(profile.keys(column).levels)
    least_share = _MOSTLY_KNOWN * len(profile.sample) / max(1, profile.rows)
    for other in others:
        for own in found_as([column], other.possible_keys).values():
            is_known = keys.find(other.keys(own).levels) >= 0
            if other.distinct_share(own) < 1 and is_known.mean() >= least_share:
                return True
    return False
