"""What the names of tables and columns suggest about keys, links and times. The rules are for English."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
_SURE_MARKS = frozenset({"id", "key", "uuid", "guid", "pk", "fk", "sk", "sku", "code", "ref"})
"""Words that make a column an identifier, and never a quantity."""
_MARKS = _SURE_MARKS | {"no", "nr", "num", "number"}
_DECORATIONS = frozenset({"dim", "fact", "fct", "tbl", "stg", "raw", "data", "dataset", "table", "export"})
_SHORTEST_ABBREVIATION = 3


def _vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


_OF_OWN_TABLE = _vocabulary(
    "parent manager supervisor boss mentor reports referrer referred invited inviter reply previous prev "
    "mother father original duplicate"
)
_OF_PEOPLE = _vocabulary(
    "by owner author creator editor assignee assigned reporter reviewer approver sender recipient receiver "
    "buyer seller payer payee follower followee friend caller callee host guest rep manager"
)
_PEOPLE = _vocabulary("user person employee staff member customer client account agent")
_THINGS = _vocabulary("item product device machine store shop patient player student visitor")
_OF_COUNTS = _vocabulary("n nb num number count cnt total per sort rank")
_BIRTH = _vocabulary("birth birthdate birthday dateofbirth born dob")
_REWRITTEN = _vocabulary(
    "updated update modified changed edited last latest final recent refreshed synced loaded"
)
_PLANNED = _vocabulary("due deadline expiry expires expiration scheduled planned expected estimated until next")
_BEGINNING = _vocabulary(
    "created creation create signup signed registered registration joined join opened open first since start "
    "started added inserted hired hire enrolled launched launch founded"
)
_ENDING = _vocabulary(
    "closed close end ended cancelled canceled cancellation churn churned deleted left terminated termination "
    "resolved completed finished death died discharged"
)
_OF_TOTALS = _vocabulary("lifetime ltv clv cumulative spent spend")
_OF_BUSINESS = _vocabulary("revenue sale sales sold paid value purchase purchases")
_OF_STATES = _vocabulary(
    "status state stage active inactive churn churned cancelled canceled closed deleted dormant lapsed current"
)
_TIME = _vocabulary("time date timestamp datetime ts dt at on utc epoch unix unixtime day hour created")
_PERIODS = _vocabulary("t day week month quarter year period step")
_OF_LENGTHS = _vocabulary("to per total avg mean spent elapsed lead lap response of in up is has full part")


def words_in(name: str) -> list[str]:
    """Split a name such as `OwnerUserId` or `order_date` into words in lower case."""
    return [word.lower() for word in _WORD.findall(name)]


def _stem(word: str) -> str:
    """Return a word without the ending by which its singular and plural differ."""
    word = {"people": "person", "children": "child"}.get(word, word)
    return word.rstrip("esyi") or word


def _joined(words: Collection[str]) -> str:
    return _stem("".join(map(_stem, words)))


@dataclass(frozen=True)
class Subject:
    """What a column's name says that it identifies: `other_atom_id` has the words `other` and `atom`."""

    words: tuple[str, ...]
    mark: str
    """The word, such as `id`, that marks the column as an identifier, or an empty string."""

    @property
    def is_identifier(self) -> bool:
        return self.mark in _SURE_MARKS

    @property
    def stem(self) -> str:
        return _joined(self.words)

    def ends_with(self, stem: str) -> bool:
        """Return whether the name is a role and then this stem, as `home_team` is, or has a number after it."""
        words = [word for word in self.words if not word.isdecimal()]
        return any(_joined(words[start:]) == stem for start in range(len(words)))

    @property
    def suggests_a_count(self) -> bool:
        """Whether the name is like `orders` or `order_count`, which say how many and not which."""
        last = self.words[-1] if self.words else ""
        is_plural = last.endswith("s") and not last.endswith(("ss", "us"))
        return not self.is_identifier and (is_plural or not _OF_COUNTS.isdisjoint(self.words))

    @property
    def suggests_own_table(self) -> bool:
        return not _OF_OWN_TABLE.isdisjoint(self.words)

    @property
    def suggests_a_person(self) -> bool:
        return not _OF_PEOPLE.isdisjoint(self.words)


class Names:
    """Matches the names of columns with those of a database's tables."""

    def __init__(self, tables: Collection[str]) -> None:
        words = {table: words_in(table) for table in tables}
        # A word that all names have, such as that of the company, tells no table from another.
        shared = set.intersection(*map(set, words.values())) if len(words) > 1 else set()
        if any(set(own) <= shared for own in words.values()):
            shared = set()
        noise = shared | _DECORATIONS
        self._words = {
            table: [word for word in own if word not in noise and not word.isdecimal()] or own or [table]
            for table, own in words.items()
        }

    def stem(self, table: str) -> str:
        return _joined(self._words[table])

    def subject(self, column: str) -> Subject:
        words = words_in(column)
        if len(words) > 1 and words[-1].isdecimal() and words[-2] in _MARKS:  # As in user_id_2.
            words = [*words[:-2], words[-1], words[-2]]
        if words and words[-1] in _MARKS:
            return Subject(tuple(words[:-1]), words[-1])
        if words and words[0] in ("id", "fk", "pk"):
            return Subject(tuple(words[1:]), words[0])
        for mark in ("id", "key", "code", "no"):  # As in customerid and custkey, but not in paid.
            start = words[-1].removesuffix(mark) if words else ""
            if words and start != words[-1] and any(self._begins(start, table) for table in self._words):
                return Subject((*words[:-1], start), mark)
        return Subject(tuple(words), "")

    def _begins(self, word: str, table: str) -> bool:
        return len(word) >= _SHORTEST_ABBREVIATION and self.stem(table).startswith(_stem(word))

    def is_exactly(self, subject: Subject, table: str) -> bool:
        """Return whether a column is named after the table, as `customer_id` is after `customers`."""
        return subject.stem == self.stem(table)

    def resembles(self, subject: Subject, table: str) -> bool:
        """Return whether an identifier shortens the table's name, or adds a role to it.

        Examples are `cust_id` and `billing_customer_id` for `customers`, and `item_id` for `order_items`.
        """
        if subject.ends_with(self.stem(table)):
            return True
        if not subject.words or not subject.mark:
            return False
        own = self._words[table]
        if len(own) > 1:
            return subject.stem == _stem(own[-1])
        return self._begins(subject.words[-1], table)

    def lists_people(self, table: str) -> bool:
        return _stem(self._words[table][-1]) in set(map(_stem, _PEOPLE))


def names_an_entity(subject: Subject) -> bool:
    """Return whether a column's name is like `user_id` or `customer`, which say whom a row is about."""
    is_plain_noun = len(subject.words) == 1 and subject.words[0] in _PEOPLE | _THINGS
    return bool(subject.words and subject.mark) or is_plain_noun


def is_birth(column: str) -> bool:
    return not _BIRTH.isdisjoint(words_in(column))


def is_rewritten(column: str) -> bool:
    """Return whether a date's name says that it is overwritten as time passes, as `updated_at` is."""
    return not _REWRITTEN.isdisjoint(words_in(column))


def is_planned(column: str) -> bool:
    return not _PLANNED.isdisjoint(words_in(column))


def is_ending(column: str) -> bool:
    return not _ENDING.isdisjoint(words_in(column))


def is_running_total(column: str, recorded: Iterable[str]) -> bool:
    """Return whether a number's name is like `total_spent` or `order_count`, and not like `num_employees`.

    `recorded` has the names of the tables and the columns of events that it could add up.
    """
    words = words_in(column)
    if not _OF_TOTALS.isdisjoint(words):
        return True
    things = {word.removesuffix("s") for name in recorded for word in words_in(name)} | _OF_BUSINESS
    counted = {word.removesuffix("s") for word in words if word not in _OF_COUNTS}
    return not (_OF_COUNTS.isdisjoint(words) or things.isdisjoint(counted))


def is_state(column: str) -> bool:
    """Return whether a column's name is like `status` or `is_active`, which change as time passes."""
    return not _OF_STATES.isdisjoint(words_in(column))


def is_rows_own_time(column: str, table: str) -> bool:
    """Return whether a date's name says that its row began then, as `created_at` and `order_date` do."""
    others = [word for word in words_in(column) if word not in _TIME]
    return not others or not _BEGINNING.isdisjoint(others) or _joined(others) == _joined(words_in(table))


def suggests_a_time(column: str) -> bool:
    """Return whether a column's name is that of a point in time, such as `ts` or `paid_at`."""
    words = [word for word in words_in(column) if word not in ("s", "ms", "us", "ns", "key", "id")]
    if not words or not _OF_LENGTHS.isdisjoint(words):
        return False
    return (
        words[-1] in _TIME - {"hour"}
        or words[0] in ("date", "timestamp", "ts")
        or words[-1].endswith("timestamp")
    )


def suggests_a_period(column: str) -> bool:
    """Return whether a column's whole name is that of a numbered period, such as `week`."""
    words = [word for word in words_in(column) if word not in ("no", "num", "number", "index", "id")]
    return len(words) == 1 and words[0] in _PERIODS
