"""A date's columns in ONNX, from its seconds since 1970 on the local clock."""

from typing import Any

import numpy as np

_DAYS_FROM_MARCH_0000 = 719_468


def date_parts(seconds: Any) -> dict[str, Any]:
    """Years are counted from March, so that a leap day comes last, in eras of 400 years."""
    days = np.floor(time := seconds / 86_400)
    of_era = _remainder(days + _DAYS_FROM_MARCH_0000, 146_097)
    year = np.floor(
        (of_era - np.floor(of_era / 1460) + np.floor(of_era / 36_524) - np.floor(of_era / 146_096)) / 365
    )
    of_year = of_era - (365 * year + np.floor(year / 4) - np.floor(year / 100))
    from_march, minutes = np.floor((5 * of_year + 2) / 153), np.floor((seconds - days * 86_400) / 60)
    return {
        "time": time,
        "month": _remainder(from_march + 2, 12) + 1,
        "day": of_year - np.floor((153 * from_march + 2) / 5) + 1,
        "weekday": _remainder(days + 3, 7),
        "hour": np.floor(minutes / 60) + _remainder(minutes, 60) / 60,
    }


def _remainder(values: Any, divisor: int) -> Any:
    return values - divisor * np.floor(values / divisor)
