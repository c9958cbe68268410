"""The exposure column, to which the expected target is proportional: finding it, and checking its values."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from automl.tables.cells import numbers_in
from automl.tables.names import found_as, name_or_position
from automl.tables.reading import Expected
from automl.tables.target import is_missing
from game.errors import InputError


def expected_of_exposure(
    given: str | int,
    inputs: list[str],
    taken: Collection[str],
    times: pd.Series | None,
    expected: Mapping[str, Expected],
) -> dict[str, Expected]:
    """Return the exposure's name among the `inputs`, with how to read it. `taken` columns have other roles."""
    other_roles = [*taken] if times is None else [*taken, str(times.name)]
    if found_as([str(given)], other_roles):
        raise InputError(
            f"The exposure {given!r} is also the target, the weight, the group, the time or ignored; give it "
            "one role. An exposure already makes a row count more."
        )
    name = name_or_position(str(given), inputs)
    said = expected.get(name, Expected("number"))
    if said.kind != "number":
        raise InputError(
            f"The exposure {name!r} has to hold numbers, and cannot be a {said.kind}; drop its type."
        )
    return {name: replace(said, insists=True, is_exposure=True)}


def is_valid(exposure: np.ndarray | float) -> np.ndarray:
    return np.isfinite(exposure) & (exposure >= 0)


def exposed_rows(column: pd.Series, answers: pd.Series, counted: np.ndarray) -> np.ndarray:
    """Return a mask of the training rows that have some exposure. The others say nothing, and are left out.

    Among the rows that the mask `counted` selects, an exposure that is missing or negative is an error, and so
    is a claim on no exposure.
    """
    exposure = numbers_in(column)
    is_answered = counted & ~is_missing(answers)
    bad = np.flatnonzero(is_answered & ~is_valid(exposure))
    if len(bad):
        raise _refusal(str(column.name), exposure[bad], f" (the first is row {column.index[bad[0]] + 1})")
    empty = answers[is_answered & (exposure == 0)]
    claims = pd.to_numeric(empty, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    refuse_claims_without_exposure(str(column.name), str(answers.name), empty.index[np.abs(claims) > 0])
    return exposure > 0


def refuse_claims_without_exposure(name: str, target: str, rows: np.ndarray | pd.Index) -> None:
    """Raise an error if there are any `rows`, which have a target other than zero on an exposure of zero."""
    if len(rows):
        others = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
        raise InputError(
            f"The exposure {name!r} is zero in row {rows[0] + 1}{others}, but {target!r} is not, which no rate "
            "can explain; correct the exposure, or remove such rows."
        )


def require_valid(name: str, exposure: np.ndarray) -> None:
    """Raise an error if a row to predict has an exposure that is missing or negative."""
    bad = exposure[~is_valid(exposure)]
    if len(bad):
        raise _refusal(name, bad, "")


def _refusal(name: str, bad: np.ndarray, place: str) -> InputError:
    faults = {"negative": bad < 0, "missing": np.isnan(bad), "infinite": bad == np.inf}
    found = " or ".join(fault for fault, rows in faults.items() if rows.any())
    rows = "1 row" if len(bad) == 1 else f"{len(bad):,} rows"
    return InputError(f"The exposure {name!r} is {found} in {rows}{place}; give numbers of zero or more.")
