"""Short names for the models of a results table."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

import pandas as pd

_LONGEST = 70
_PREFIXES = {"nthreads": "threads ", "repeat": "repeat ", "subset": "subset "}


def labelled(frame: pd.DataFrame, group_by: Sequence[str]) -> pd.Series:
    """Return a short label for each row's group, made only of the values that differ between groups."""
    keys = [tuple(map(str, row)) for row in frame[list(group_by)].itertuples(index=False)]
    groups = dict(zip(keys, frame.to_dict("records"), strict=True))
    varying = [name for name in group_by if frame[name].nunique(dropna=False) > 1] or list(group_by[:1])
    labels = {}
    used = Counter[str]()
    for key, row in groups.items():
        siblings = [other for other in groups.values() if other.get("model") == row.get("model")]
        parts = [
            _params(row, siblings) if name == "params" else f"{_PREFIXES.get(name, '')}{row[name]}"
            for name in varying
        ]
        label = ", ".join(filter(None, parts)) or str(row.get("model", "all"))
        label = label if len(label) <= _LONGEST else f"{label[: _LONGEST - 1]}…"
        used[label] += 1
        labels[key] = label if used[label] == 1 else f"{label} ({used[label]})"
    return pd.Series([labels[key] for key in keys], frame.index)


def _params(row: dict[str, Any], siblings: list[dict[str, Any]]) -> str:
    try:
        own, *others = (dict(json.loads(each["params"])) for each in (row, *siblings))
    except (ValueError, TypeError):
        return str(row["params"])
    differing = {name: value for name, value in own.items() if any(each.get(name) != value for each in others)}
    if "model_config" in differing:  # Pages of XML.
        return str(row.get("template") or "").removeprefix("ClassifierModel{<outputs>x ").removesuffix("}")
    return ", ".join(f"{name}={value}" for name, value in differing.items())
