"""The knowledge file. docs/knowledge.md describes it; every version that was ever released has to open."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from automl.archive import opened_format, write_format
from automl.model.migrations import fitted_to_version_3
from game.fitted.packing import pack, unpack
from game.shape import MANY_LEVELS
from metafeatures.experience import Experience
from metafeatures.filtering import Filter
from metafeatures.knowledge import DEFAULT_LEVEL, Knowledge
from metafeatures.likeness import Alike
from metafeatures.predictors import Predictor

KIND = "knowledge"
VERSION = 2
_LISTED = ("name", "family", "optima", "winners", "rows", "has_codes", "payoffs")
SHIPPED = Path(__file__).with_name("shipped.knowledge")


def save_knowledge(knowledge: Knowledge, path: Path) -> None:
    arrays: dict[str, np.ndarray] = {}
    tables, names = knowledge.tables, list(knowledge.tables[0].metafeatures)
    # The distances between models are small beside their errors, so half the bits keep what matters.
    products = np.array([table.products for table in tables], float)
    squares = np.diagonal(products, 0, -2, -1)
    gaps = squares[..., None] + squares[..., None, :] - 2 * products

    def packed(fields: dict[str, Any]) -> dict[str, Any]:
        return {name: pack(value, arrays) for name, value in fields.items()}

    figures = {
        "metafeatures": np.array([[table.metafeatures[name] for name in names] for table in tables]),
        "seconds": np.array([table.seconds for table in tables], np.float32),
        "squares": squares.astype(np.float32),
        "distances": np.sqrt(np.maximum(gaps[..., *np.triu_indices(len(squares.T), 1)], 0)).astype(np.float16),
    }
    manifest = {
        "tables": [{key: getattr(each, key) for key in _LISTED} for each in tables],
        "metafeatures": names,
        "pool": knowledge.pool,
        "figures": packed(figures),
        "filter": packed(vars(knowledge.filter)),
        "predictors": [packed(vars(predictor)) for predictor in knowledge.predictors],
    }
    write_format(path, KIND, VERSION, manifest, arrays)


def load_knowledge(path: Path) -> Knowledge:
    with opened_format(path, KIND, VERSION) as (manifest, array_named):
        knowledge = _knowledge(manifest, array_named)
        # Used once here, so that damage shows as such and not in the middle of a fit.
        first = knowledge.tables[0]
        knowledge.advice(first.metafeatures, DEFAULT_LEVEL)
        Alike.among((first,), knowledge.pool, first.metafeatures, first.rows, False).portfolio(bool)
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
    named = [dict(zip(manifest["metafeatures"], row, strict=True)) for row in figures["metafeatures"].tolist()]
    parts = manifest["tables"], named, figures["seconds"], _products(figures, size)
    return Knowledge(
        tuple(_experience(*each) for each in zip(*parts, strict=True)),
        tuple(map(str, manifest["pool"])),
        Filter(**unpacked(manifest["filter"])),
        tuple(Predictor(**unpacked(each)) for each in manifest["predictors"]),
    )


def _products(figures: dict[str, np.ndarray], size: int) -> np.ndarray:
    """Return each table's error products. Version 1 has them as they are, on and above the diagonal."""
    kept = figures["products"] if "products" in figures else np.square(figures["distances"], dtype=np.float32)
    places = np.zeros((size, size), dtype=int)
    places[np.triu_indices(size, "products" not in figures)] = np.arange(kept.shape[-1])
    matrices = kept.take(np.maximum(places, places.T), axis=-1)
    if "products" in figures:
        return matrices
    matrices *= np.float32(-0.5) * ~np.eye(size, dtype=bool)
    matrices += figures["squares"][..., None] / 2
    matrices += figures["squares"][..., None, :] / 2
    return matrices


def _experience(
    table: dict[str, Any], metafeatures: dict[str, float], seconds: np.ndarray, products: np.ndarray
) -> Experience:
    """Version 1 measured its pool on two thirds of the sample that has the meta-features, with no features."""
    payoffs = table.get("payoffs")
    return Experience(
        str(table["name"]),
        str(table["family"]),
        metafeatures,
        table["optima"],
        tuple(map(str, table["winners"])),
        seconds,
        products,
        int(table.get("rows", 2 * metafeatures["rows"] / 3)),
        bool(table.get("has_codes", metafeatures["max_of_levels"] > MANY_LEVELS)),
        None if payoffs is None else {str(kind): float(own) for kind, own in dict(payoffs).items()},
    )
