"""Saving and loading knowledge files. docs/knowledge.md describes the format.

Files of every version that was ever released must still open.
"""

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
from metafeatures.panels import PanelExperience, PanelTraits, forecast_portfolio
from metafeatures.predictors import Predictor

KIND = "knowledge"
VERSION = 2
_LISTED = ("name", "family", "optima", "winners", "rows", "has_codes", "payoffs")
SHIPPED = Path(__file__).with_name("shipped.knowledge")


def save_knowledge(knowledge: Knowledge, path: Path) -> None:
    arrays: dict[str, np.ndarray] = {}
    tables, names = knowledge.tables, list(knowledge.tables[0].metafeatures)
    # Store the distances between the models' residuals, not their products. The distances are small beside
    # the residuals themselves, so 16-bit floats keep what matters.
    products = np.array([table.products for table in tables], float)
    squares = np.diagonal(products, 0, -2, -1)
    squared_distances = squares[..., None] + squares[..., None, :] - 2 * products
    above_diagonal = squared_distances[..., *np.triu_indices(len(squares.T), 1)]

    def packed(fields: dict[str, Any]) -> dict[str, Any]:
        return {name: pack(value, arrays) for name, value in fields.items()}

    figures = {
        "metafeatures": np.array([[table.metafeatures[name] for name in names] for table in tables]),
        "seconds": np.array([table.seconds for table in tables], np.float32),
        "squares": squares.astype(np.float32),
        "distances": np.sqrt(np.maximum(above_diagonal, 0)).astype(np.float16),
    }
    manifest = {
        "tables": [{key: getattr(each, key) for key in _LISTED} for each in tables],
        "metafeatures": names,
        "pool": knowledge.pool,
        "figures": packed(figures),
        "filter": packed(vars(knowledge.filter)),
        "predictors": [packed(vars(predictor)) for predictor in knowledge.predictors],
        "forecast_pool": knowledge.forecast_pool,
        "panels": [packed(vars(panel)) for panel in knowledge.panels],
    }
    write_format(path, KIND, VERSION, manifest, arrays)


def load_knowledge(path: Path) -> Knowledge:
    with opened_format(path, KIND, VERSION) as (manifest, array_named):
        knowledge = _knowledge(manifest, array_named)
        # Used once here, so that damage shows as such and not in the middle of a fit.
        first = knowledge.tables[0]
        knowledge.advice(first.metafeatures, DEFAULT_LEVEL)
        Alike.among((first,), knowledge.pool, first.metafeatures, first.rows, False).portfolio(bool)
        if knowledge.panels:
            forecast_portfolio(
                knowledge.panels, knowledge.forecast_pool, knowledge.panels[0].traits, True, bool
            )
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

    figures = unpacked(manifest["figures"])
    size = len(manifest["pool"]) + 1
    named = [dict(zip(manifest["metafeatures"], row, strict=True)) for row in figures["metafeatures"].tolist()]
    parts = manifest["tables"], named, figures["seconds"], _products(figures, size)
    return Knowledge(
        tuple(_experience(*each) for each in zip(*parts, strict=True)),
        tuple(map(str, manifest["pool"])),
        Filter(**unpacked(manifest["filter"])),
        tuple(Predictor(**unpacked(each)) for each in manifest["predictors"]),
        tuple(_panel(**unpacked(each)) for each in manifest.get("panels", ())),
        tuple(map(str, manifest.get("forecast_pool", ()))),
    )


def _panel(name: str, family: str, traits: tuple[Any, ...], **figures: np.ndarray) -> PanelExperience:
    return PanelExperience(str(name), str(family), PanelTraits(*traits), **figures)


def _products(figures: dict[str, np.ndarray], size: int) -> np.ndarray:
    """Rebuild, for each table, the symmetric matrices of mean products between the models' residuals.

    A version 1 file stores the upper triangles of the matrices. Later versions store the diagonals and the
    pairwise distances, from which a.b = (a.a + b.b - distance ** 2) / 2.
    """
    is_version_1 = "products" in figures
    kept = figures["products"] if is_version_1 else np.square(figures["distances"], dtype=np.float32)
    places = np.zeros((size, size), dtype=int)
    places[np.triu_indices(size, 0 if is_version_1 else 1)] = np.arange(kept.shape[-1])
    matrices = kept.take(np.maximum(places, places.T), axis=-1)
    if is_version_1:
        return matrices
    matrices *= np.float32(-0.5) * ~np.eye(size, dtype=bool)
    matrices += figures["squares"][..., None] / 2
    matrices += figures["squares"][..., None, :] / 2
    return matrices


def _experience(
    table: dict[str, Any], metafeatures: dict[str, float], seconds: np.ndarray, products: np.ndarray
) -> Experience:
    """Return the measurements of one table, from its entry in a knowledge file.

    Version 1 files lack some fields, which get defaults. That version fitted its templates without evolved
    features, on two thirds of the sample that the meta-features describe.
    """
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
