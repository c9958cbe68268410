"""Measures how fast the thesis's templates fit, and how they scale with rows, cores and chunks."""

from dataclasses import asdict, dataclass
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.markdown import markdown
from benchmarks.scaling import generated
from benchmarks.scaling.timing import Fit, command_seconds, timed
from benchmarks.study import Study, chosen_among
from benchmarks.thesis import AIRLINE_COLUMNS, CASCADE
from game.registry import all_nodes

_CURVES = (
    *("Exponential", "Gauss", "GaussNorm", "GaussMulti", "Linear"),
    *("Polynomial", "Sigmoid", "SigmoidNorm", "Sin", "SinNorm"),
)
_NUMERIC = [name for name in AIRLINE_COLUMNS if name not in ("UniqueCarrier", "Origin", "Dest")]
_TITLES = {
    "airlines": "Airlines' numeric columns, half the rows, one thread",
    "spirals": "Two spirals, 400 rows",
    "chunks": "From Parquet, in chunks",
    "command": "`automl fit` in chunks, with start-up and reading",
    "cluster": "A Dask worker killed in mid-fit",
}
_UNIT_ACCURACY = 0.99
_UNIT_SPEED_UP = 5
Rows = list[dict[str, Any]]


def run(study: Study) -> str:
    scaling = _Scaling(study)
    parts = {"airlines": scaling.airlines, "spirals": scaling.spirals, "chunks": scaling.large}
    parts |= {"command": scaling.command} | ({"cluster": scaling.cluster} if find_spec("distributed") else {})
    sections = [
        f"## {_TITLES[name]}\n\n{markdown(pd.DataFrame(parts[name]()))}"
        for name in chosen_among(study.parts, parts, "part")
    ]
    key = f"The cascade is `{CASCADE}`. Loss is test log loss. Equal predictions have equal hashes.\n"
    return "\n".join(["# Scaling\n", key, *sections])


@dataclass(frozen=True)
class _Scaling:
    study: Study

    @cached_property
    def _folder(self) -> Path:
        (self.study.out / "tables").mkdir(parents=True, exist_ok=True)
        return self.study.out / "tables"

    def _file(self, name: str, frame: pd.DataFrame) -> str:
        frame.to_parquet(path := self._folder / f"{name}.parquet", index=False)
        return str(path)

    def _wide(self, rows: int) -> tuple[str, str]:
        path = self._folder / f"wide-{rows}.parquet"
        if not path.exists():
            generated.write_wide(path, rows)
        return str(path), self._file("wide-test", generated.wide(1000 if self.study.quick else 100_000, 0))

    def _row(self, name: str, fit: Fit, *shown: str) -> dict[str, Any]:
        key = asdict(fit) | {"train": Path(fit.train).name, "test": Path(fit.test).name}
        row = self.study.remembered(key, lambda: timed(fit))
        return {"fit": name} | {figure: row[figure] for figure in ("seconds", "accuracy", "loss", *shown)}

    def airlines(self) -> Rows:
        """Time LightGBM and the thesis's templates on the airlines table, or on a generated stand-in."""
        if self.study.data is None:
            table = generated.wide(600, 0)
        else:
            table = pd.read_parquet(self.study.tables("bench", ["airlines"])[0].path)
            table = table[_NUMERIC].assign(y=pd.factorize(table["IsDepDelayed"], sort=True)[0])
        half = table.sample(frac=0.5, random_state=0)
        test = self._file("airlines-test", table.drop(half.index))
        files = {
            "": self._file("airlines", half),
            ", sorted by class": self._file("airlines-sorted", half.sort_values("y", kind="stable")),
        }
        repeats = 1 if self.study.quick else 15
        fits = {
            "default LightGBM": Fit(
                "LGBMClassifier", files[""], test, {"n_jobs": 1, "verbose": -1}, False, repeats
            ),
            "SigmoidNorm": Fit(
                "TemplateClassifier", files[""], test, {"template": "SigmoidNorm", "n_jobs": 1}, False, repeats
            ),
        }
        for chunks in [] if self.study.quick else [1, 8]:
            for order, train in files.items():
                arguments = {"template": CASCADE, "chunks": chunks, "n_jobs": 1}
                fits[f"cascade, chunks={chunks}{order}"] = Fit(
                    "TemplateClassifier", train, test, arguments, True
                )
        rows = [self._row(name, fit) for name, fit in fits.items()]
        lightgbm, unit = rows[:2]
        speed_up = lightgbm["seconds"] / unit["seconds"]
        is_met = unit["accuracy"] >= _UNIT_ACCURACY and speed_up >= _UNIT_SPEED_UP
        target = f"accuracy {_UNIT_ACCURACY}, {_UNIT_SPEED_UP} times as fast: {'met' if is_met else 'missed'}"
        return [
            row
            | {
                "times as fast as LightGBM": lightgbm["seconds"] / row["seconds"],
                "target": target if row is unit else "",
            }
            for row in rows
        ]

    def spirals(self) -> Rows:
        train = self._file("spirals", generated.spirals(400, 1))
        test = self._file("spirals-test", generated.spirals(5000, 0))
        ensembles = [node.name for node in all_nodes() if node.kind == "ensemble"]
        searches: dict[str, dict[str, Any]] = {
            "any node": {"time_budget": 20},
            "curves and ensembles": {"time_budget": 60, "nodes": [*_CURVES, *ensembles]},
        }
        short = {"time_budget": 1} if self.study.quick else {}
        return [
            self._row(name, Fit("AutoMLClassifier", train, test, arguments | short))
            for name, arguments in searches.items()
        ]

    def large(self) -> Rows:
        """Time chunked fits on large generated files. Ten times the rows get ten times the chunks."""
        rows, chunks = (600, 2) if self.study.quick else (1_000_000, 8)
        runs = [("cascade", 1, 1), ("cascade", 1, 2), ("cascade", 10, 2), ("GBM", 1, 2), ("GBM", 10, 2)]
        found = []
        for name, scale, cores in runs[:2] if self.study.quick else runs:
            arguments = {
                "template": CASCADE if name == "cascade" else name,
                "chunks": scale * chunks,
                "n_jobs": cores,
            }
            fit = Fit("TemplateClassifier", *self._wide(scale * rows), arguments, streams=True)
            title = f"{name}, {scale * rows:,} rows, chunks={scale * chunks}, n_jobs={cores}"
            found.append(self._row(title, fit, "process_mb", "predictions"))
        return found

    def command(self) -> Rows:
        """Time `automl fit` on one core and on two. The runs alternate, so machine load affects both alike."""
        rows, chunks, turns = (600, 2, 1) if self.study.quick else (1_000_000, 8, 3)
        gbm_turns = 0 if self.study.quick else 1
        given = ["fit", self._wide(rows)[0], "--target", "y", "--chunks", chunks, "--time", 3600]
        given += ["--out", self._folder / "chunks.automl"]

        def seconds(template: str, jobs: int) -> dict[str, float]:
            return {"seconds": command_seconds(*given, "--template", template, "--jobs", jobs)}

        runs = pd.DataFrame(
            self.study.remembered(
                {"command": name, "rows": rows, "jobs": jobs, "turn": turn}, partial(seconds, template, jobs)
            )
            for name, template, repeats in [("cascade", CASCADE, turns), ("GBM", "GBM", gbm_turns)]
            for turn in range(repeats)
            for jobs in (1, 2)
        )
        medians = runs.pivot_table("seconds", "command", "jobs", "median", sort=False)
        return [
            {"template": name, "one core": one, "two": two, "times as fast": one / two}
            for name, one, two in medians.itertuples()
        ]

    def cluster(self) -> Rows:
        files = self._wide(600 if self.study.quick else 200_000)
        arguments = {"template": CASCADE, "chunks": 8}
        return [
            self._row(
                name,
                Fit("TemplateClassifier", *files, arguments, True, 1, dies),
                "workers_killed",
                "predictions",
            )
            for name, dies in (("local", False), ("on Dask", True))
        ]
