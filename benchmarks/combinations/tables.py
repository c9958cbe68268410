"""Generated tables with a known distribution, from which any number of test ("fresh") rows can be drawn."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from automl import Database

LABELS = ("good", "poor", "fair")
POSITIVE = "poor"
FIRST_DAY = pd.Timestamp("2023-01-02")
SHOPS = 10
HORIZON_DAYS = 12
# The names of the columns that options refer to.
WEIGHT = "weight"
GROUP = "household"
TIME = "day"
SERIES = "shop"
DIRECTED = "dose"
ACCOUNT = "account_id"
EXPOSURE = "years"
_ROWS_PER_GROUP = 4
_COPIES = 3
_USERS, _ITEMS = 170, 60
"""A search takes two keys for crossed if they have over 150 and 50 levels of several rows each."""
_WIDE_CELLS = 8_400_000
"""The number of cells in the wide sparse matrix. It is over the 8 million at which the engine condenses one."""
_WORDS = np.array(
    [first + second for first in ("mar", "tel", "bon", "kir", "sul") for second in ("ade", "ino", "ux", "emt")]
)


@dataclass
class Draft:
    """A table in the making. Each step adds columns and their effects, or says how the table is finished."""

    seed: int
    rows: int
    training_rows: int
    is_fresh: bool
    classes: int
    columns: dict[str, Any] = field(default_factory=dict)
    signal: Any = 0.0
    """The target before its noise. For classes, it is the log odds of `POSITIVE`."""
    noise: Any = 1.0
    exact_signal: np.ndarray | None = None
    """If set, an almost noise-free target that is used in place of `signal`."""
    copies: int = 1
    is_matrix: bool = False
    extra_matrix: Any = None
    secrets: list[str] = field(default_factory=list)
    """Private strings in the table, such as group names, that no file or server response may contain."""
    related: dict[str, pd.DataFrame] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.rng = self._generator("fresh rows" if self.is_fresh else "training rows")

    def _generator(self, name: str) -> np.random.Generator:
        """Return a random generator for this name, independent of other names' and of the engine's own."""
        return np.random.default_rng([self.seed, zlib.crc32(name.encode())])

    def effects(self, name: str, count: int) -> np.ndarray:
        """Return `count` standard normal effect sizes, which are the same for training rows and test rows."""
        return self._generator(name).normal(size=count)

    def add(self, name: str, values: Any, effect: Any = 0.0) -> None:
        self.columns[name] = values
        self.signal = self.signal + effect

    def day_numbers(self) -> np.ndarray:
        """Return each row's day, with one row a day for each shop. Test rows lie in the forecast horizon."""
        days = np.arange(self.rows) // SHOPS
        if self.is_fresh:
            return self.training_rows // SHOPS + days % HORIZON_DAYS
        return days


Step = Callable[[Draft], None]


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    """All named columns, with any weights and groups."""
    target: np.ndarray
    copies: int
    is_matrix: bool
    extra_matrix: Any
    secrets: list[str]
    related: dict[str, pd.DataFrame]
    """The related tables by name, if the rows have keys of any."""
    given: dict[str, Any]
    """The keyword arguments that go with these rows wherever they are given, which is any database."""

    def __len__(self) -> int:
        return len(self.target)

    @property
    def inputs(self) -> pd.DataFrame:
        return self.frame.drop(columns=[WEIGHT, GROUP], errors="ignore")

    @property
    def X(self) -> Any:
        """The inputs as they are passed to the estimator: a frame, or a sparse matrix."""
        if not self.is_matrix:
            return self.frame
        matrix = sparse.csr_matrix(self.inputs.to_numpy(float))
        if self.extra_matrix is None:
            return matrix
        return sparse.hstack([matrix, self.extra_matrix], format="csr")

    @property
    def named_inputs(self) -> pd.DataFrame:
        """The inputs under the names that the model knows, for a file or a request."""
        if self.is_matrix:
            return pd.DataFrame(self.X.toarray()).add_prefix("x")
        return self.inputs

    @property
    def weights(self) -> np.ndarray:
        return self.frame[WEIGHT].to_numpy() if WEIGHT in self.frame else np.ones(len(self))

    @property
    def independent_rows(self) -> float:
        """Kish's effective sample size, in which a group or a set of duplicate rows counts as one unit."""
        units = self.frame[GROUP] if GROUP in self.frame else np.arange(len(self)) // self.copies
        totals = pd.Series(self.weights).groupby(np.asarray(units)).sum()
        return float(totals.sum() ** 2 / (totals**2).sum())

    def key(self, name: str) -> str | int:
        """Return how an estimator argument refers to a column: by name, or by position in a matrix."""
        return list(self.inputs).index(name) if self.is_matrix else name

    def name(self, name: str) -> str:
        """Return the fitted model's name for a column. The columns of a matrix are called x0, x1 and so on."""
        return f"x{self.key(name)}" if self.is_matrix else name

    def role(self, name: str) -> Any:
        """Return the weights or the groups as `fit` takes them: by name, or as values beside a matrix."""
        if name not in self.frame:
            return None
        return self.frame[name].to_numpy() if self.is_matrix else name

    def take(self, rows: np.ndarray) -> "Table":
        extra = None if self.extra_matrix is None else self.extra_matrix[rows]
        frame = self.frame.iloc[rows].reset_index(drop=True)
        return replace(self, frame=frame, target=self.target[rows], extra_matrix=extra)


def drawn(steps: Sequence[Step], draft: Draft) -> Table:
    for step in (_common_columns, *steps):
        step(draft)
    target = _labels(draft) if draft.classes else _numbers(draft) * draft.columns.get(EXPOSURE, 1)
    copies = 1 if draft.is_fresh else draft.copies
    given = {"related": Database(draft.related)} if draft.related else {}
    table = Table(
        pd.DataFrame(draft.columns),
        target,
        copies,
        draft.is_matrix,
        draft.extra_matrix,
        draft.secrets,
        draft.related,
        given,
    )
    return table.take(np.arange(draft.rows).repeat(copies))


def _numbers(draft: Draft) -> np.ndarray:
    """Return a numeric target, on a scale unlike any input's so that a leaked value can be recognised."""
    noise = draft.rng.normal(size=draft.rows)
    if draft.exact_signal is not None:
        return 5000 + 170 * (draft.exact_signal + 1e-6 * noise)
    return 5000 + 170 * (draft.signal + draft.noise * noise)


def _labels(draft: Draft) -> np.ndarray:
    if draft.exact_signal is not None:
        score = draft.exact_signal
    else:
        score = draft.signal + draft.rng.logistic(size=draft.rows)
    labels = np.where(score > 0.5, POSITIVE, LABELS[0]).astype(object)
    if draft.classes == 3:
        labels[(score > -1) & (score <= 0.5)] = LABELS[2]
    return labels


def _common_columns(draft: Draft) -> None:
    """Add the columns `dose` and `age`, which every table has.

    The dose's effect rises overall but dips in the middle, and a monotone model must not follow that dip.
    """
    dose, age = draft.rng.uniform(-2, 2, (2, draft.rows))
    draft.add(DIRECTED, dose, 1.2 * dose - np.sin(2.5 * dose))
    draft.add("age", age, 0.6 * age)
    draft.noise = 0.7 + 0.2 * age


def numbers(draft: Draft) -> None:
    """Add whole numbers that hardly repeat, a skewed amount with missing values, and a constant."""
    area = draft.rng.integers(500, 60_500, draft.rows)
    draft.add("sqft", area, (area - 30_500) / 20_000)
    log_amount = draft.rng.normal(size=draft.rows)
    amount = np.where(draft.rng.random(draft.rows) < 0.1, np.nan, 1e6 * np.exp(log_amount))
    draft.add("amount", amount, 0.4 * log_amount)
    draft.add("version", np.full(draft.rows, 3.0))


def categories(draft: Draft) -> None:
    """Add a few common levels with missing values, and many levels of which most are rare."""
    codes = draft.rng.integers(4, size=draft.rows)
    draft.add(
        "region", np.array(["north", "south", "Île", None])[codes], 0.7 * draft.effects("region", 4)[codes]
    )
    codes = draft.rng.zipf(1.3, draft.rows) % 80
    draft.add("brand", np.char.add("brand ", codes.astype(str)), 0.5 * draft.effects("brand", 80)[codes])


def crossed_keys(draft: Draft) -> None:
    """Add users as whole numbers and items as texts, and the product of a user's taste and an item's style."""
    users, items = draft.rng.integers(_USERS, size=draft.rows), draft.rng.integers(_ITEMS, size=draft.rows)
    liking = draft.effects("taste", _USERS)[users] * draft.effects("style", _ITEMS)[items]
    draft.add("user_id", users, 0.5 * draft.effects("user", _USERS)[users] + liking)
    draft.add("item", np.char.add("item ", items.astype(str)))


def text(draft: Draft) -> None:
    words = draft.rng.integers(len(_WORDS), size=(draft.rows, 7))
    effect = 0.3 * draft.effects("note", len(_WORDS))[words].sum(axis=1)
    draft.add("note", [" ".join(row).capitalize() for row in _WORDS[words]], effect - effect.mean())


def dates(draft: Draft) -> None:
    moments = FIRST_DAY + pd.to_timedelta(draft.rng.integers(700 * 24, size=draft.rows), unit="h")
    draft.add("opened", moments, np.where(moments.day_of_week >= 5, 0.7, -0.3))


def series(draft: Draft) -> None:
    shops = np.arange(draft.rows) % SHOPS
    weekly = 0.5 * np.sin(2 * np.pi * draft.day_numbers() / 7)
    draft.add(SERIES, shops + 1, 0.7 * draft.effects(SERIES, SHOPS)[shops] + weekly)


def sparse_matrix(draft: Draft) -> None:
    draft.is_matrix = True
    for place, effect in enumerate(draft.effects("sparse", 8)):
        values = np.where(draft.rng.random(draft.rows) < 0.15, draft.rng.uniform(0.5, 1.5, draft.rows), 0)
        draft.add(f"count {place}", values, 0.7 * effect * values)


def wide_sparse_matrix(draft: Draft) -> None:
    draft.is_matrix = True
    width = _WIDE_CELLS // draft.training_rows
    filled = 4
    common = 20
    places = draft.rng.integers(common, size=(draft.rows, filled))
    is_rare = draft.rng.random(places.shape) < 0.01
    places[is_rare] = draft.rng.integers(width, size=is_rare.sum())
    rows = np.arange(draft.rows).repeat(filled)
    draft.extra_matrix = sparse.csr_matrix((np.ones(len(rows)), (rows, places.ravel())), (draft.rows, width))
    draft.signal = draft.signal + draft.extra_matrix @ (0.3 * draft.effects("wide", width))


def copies(draft: Draft) -> None:
    draft.copies = _COPIES


def almost_perfect(draft: Draft) -> None:
    """Make the target a linear function of the dose and the age, with a margin between any classes."""
    signal = 1.2 * draft.columns[DIRECTED] + 0.6 * draft.columns["age"]
    if draft.classes:
        moved = np.where(signal > 0.5, 0.5, np.where(signal <= -1, -0.5, 0))
        draft.columns[DIRECTED] = draft.columns[DIRECTED] + moved
    draft.exact_signal = signal


def three_classes(draft: Draft) -> None:
    draft.classes = 3


def pure_noise(draft: Draft) -> None:
    draft.signal = 0.5
    for place in range(38):
        draft.add(f"noise {place}", draft.rng.normal(size=draft.rows))


def weights(draft: Draft) -> None:
    """Add sample weights that are higher for rows with higher targets.

    No input explains the difference, so a model that ignores the weights is biased.
    """
    is_heavy = draft.rng.random(draft.rows) < 0.5
    values = np.where(is_heavy, 19.0, 3.0) * draft.rng.uniform(0.8, 1.2, draft.rows)
    draft.add(WEIGHT, values, np.where(is_heavy, 0.4, -2.4))


def exposure(draft: Draft) -> None:
    """Add a column that a numeric target is multiplied by."""
    draft.add(EXPOSURE, draft.rng.uniform(0.7, 1.4, draft.rows))


def groups(draft: Draft) -> None:
    """Add groups whose rows share a random effect and an income that identifies the group.

    The test rows belong to new groups.
    """
    codes = np.arange(draft.rows) // _ROWS_PER_GROUP
    income, effect = draft.rng.normal(size=(2, codes[-1] + 1))
    draft.add("income", income[codes], 0.8 * effect[codes])
    if draft.is_fresh:
        codes = codes + draft.training_rows
    draft.add(GROUP, np.char.add("household-", codes.astype(str)))
    draft.secrets += sorted(set(draft.columns[GROUP]))
    if not draft.is_matrix:
        contacts = [f"desk {code % 3}" if code % 4 else f"person{code}@example.org" for code in codes]
        draft.add("contact", contacts)
        draft.secrets += sorted({contact for contact in contacts if "@" in contact})


def related(draft: Draft) -> None:
    """Give each row an account, whose number of visits matters. Test rows have accounts of their own.

    In time order the visits have dates, and as many lie after a row's day, where they say nothing.
    """
    first = draft.training_rows if draft.is_fresh else 0
    accounts = np.array([f"account-{number:05}" for number in range(first, first + draft.rows)], dtype=object)
    counts = draft.rng.poisson(draft.rng.uniform(0.5, 6, draft.rows))
    draft.add(ACCOUNT, accounts, 0.4 * (np.minimum(counts, 8) - 3))
    draft.secrets += accounts.tolist()
    rows = np.arange(draft.rows).repeat(counts)
    visits = pd.DataFrame({ACCOUNT: accounts[rows], "minutes": draft.rng.integers(1, 30, len(rows))})
    if TIME in draft.columns:
        days = draft.columns[TIME][rows]
        gaps = pd.to_timedelta(draft.rng.integers(1, 20, len(rows)), unit="D")
        later = visits.assign(**{ACCOUNT: accounts[::-1][rows]}, time=draft.columns[TIME][::-1][rows] + gaps)
        visits = pd.concat([visits.assign(time=days - gaps), later], ignore_index=True)
    draft.related = {"accounts": pd.DataFrame({ACCOUNT: accounts}), "visits": visits}


def time_order(draft: Draft) -> None:
    days = draft.day_numbers()
    draft.add(TIME, days + 1.0 if draft.is_matrix else FIRST_DAY + pd.to_timedelta(days, unit="D"))
