"""The knowledge file. docs/knowledge.md describes it; every version that was ever released has to open."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from automl.archive import opened_format, write_format
from automl.model.migrations import fitted_to_version_3
from game.fitted.packing import pack, unpack
from metafeatures.experience import KINDS, Experience
from metafeatures.filtering import Filter
from metafeatures.knowledge import DEFAULT_LEVEL, Knowledge
from metafeatures.portfolio import SIZES, portfolio_name
from metafeatures.predictors import Predictor

KIND = "knowledge"
VERSION = 2
SHIPPED = Path(__file__).with_name("shipped.knowledge")


def save_knowledge(knowledge: Knowledge, path: Path) -> None:
    arrays: dict[str, np.ndarray] = {}
    tables, names = knowledge.tables, list(knowledge.tables[0].metafeatures)
    above = np.triu_indices(len(knowledge.pool) + 1)

    def packed(fields: dict[str, Any]) -> dict[str, Any]:
        return {name: pack(value, arrays) for name, value in fields.items()}

    figures = {
        "metafeatures": np.array([[table.metafeatures[name] for name in names] for table in tables]),
        "seconds": np.array([table.seconds for table in tables], np.float32),
        "products": np.array([table.products[:, *above] for table in tables], np.float32),
    }
    manifest = {
        "tables": [
            {key: getattr(each, key) for key in ("name", "family", "optima", "winners")} for each in tables
        ],
        "metafeatures": names,
        "pool": knowledge.pool,
        "figures": packed(figures),
        "filter": packed(vars(knowledge.filter)),
        "predictors": [packed(vars(predictor)) for predictor in knowledge.predictors],
        "portfolios": knowledge.portfolios,
    }
    write_format(path, KIND, VERSION, manifest, arrays)


def load_knowledge(path: Path) -> Knowledge:
    with opened_format(path, KIND, VERSION) as (manifest, array_named):
        knowledge = _knowledge(manifest, array_named)
        # Used once here, so that damage shows as such and not in the middle of a fit.
        knowledge.advice(knowledge.tables[0].metafeatures, DEFAULT_LEVEL)
        if set(knowledge.portfolios) != {
            portfolio_name(kind, rows) for kind in KINDS for rows in SIZES.values()
        }:
            raise KeyError("portfolios")
        return knowledge


@cache
def shipped_knowledge() -> Knowledge:
    with opened_format(SHIPPED, KIND, VERSION) as (manifest, array_named):
        return _knowledge(manifest, array_named)


def knowledge_named(name: str | Path) -> Knowledge:
    return shipped_knowledge() if name == "default" else load_knowledge(Path(name))


def _knowledge(manifest: dict[str, Any], array_named: Callable[[str], np.ndarray]) -> Knowledge:
    def unpacked(fields: dict[str, Any]) -> dict[str, Any]:
        if manifest["version"] == 1:  # Its forests are those of a model file of version 2.
            fields = {name: fitted_to_version_3(value) for name, value in fields.items()}
        return {name: unpack(value, array_named, trust=False) for name, value in fields.items()}

    figures, size = unpacked(manifest["figures"]), len(manifest["pool"]) + 1
    places = np.zeros((size, size), dtype=int)
    places[np.triu_indices(size)] = np.arange(figures["products"].shape[-1])
    tables = [
        Experience(
            str(table["name"]),
            str(table["family"]),
            dict(zip(manifest["metafeatures"], values, strict=True)),
            table["optima"],
            tuple(map(str, table["winners"])),
            seconds,
            products,
        )
        for table, values, seconds, products in zip(
            manifest["tables"],
            figures["metafeatures"].tolist(),
            figures["seconds"],
            figures["products"].take(np.maximum(places, places.T), axis=-1),
            strict=True,
        )
    ]
    return Knowledge(
        tuple(tables),
        tuple(map(str, manifest["pool"])),
        Filter(**unpacked(manifest["filter"])),
        tuple(Predictor(**unpacked(each)) for each in manifest["predictors"]),
        {name: tuple(map(str, texts)) for name, texts in dict(manifest["portfolios"]).items()},
    )
