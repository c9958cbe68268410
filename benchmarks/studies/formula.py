"""Measures `search="formula"` against Operon, LightGBM and a logistic regression, and on physical laws.

`--system` limits what is measured now. The findings show all that the journal holds.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.formulas import measuring
from benchmarks.formulas.draw import drawn_laws, drawn_tables
from benchmarks.formulas.measuring import DRAWING, ENGINE, LARGE, LIGHTGBM, LOGISTIC, OPERON, RECOVERED, SIZES
from benchmarks.formulas.texts import available_programs
from benchmarks.markdown import markdown
from benchmarks.study import Study, chosen_among
from benchmarks.tables import Table

_SECONDS, _QUICK_SECONDS = 10.0, 0.5
_PATIENCE = 10
"""Operon also runs for this multiple of the time."""
_NOISY_TABLES = 10
_EQUAL = 1e-6
"""A text equals `predict` if it differs by less than this share of the largest prediction."""
_LOSS = f"loss {LARGE}"
_NOT_RUN = "not run"
Verdict = tuple[str, str, str]


def _seconds(study: Study) -> float:
    return study.seconds or (_QUICK_SECONDS if study.quick else _SECONDS)


def _is_chosen(study: Study, system: str) -> bool:
    if study.quick and system == OPERON and not study.systems:  # It would have to be installed.
        return False
    return system in chosen_among(study.systems, measuring.SYSTEMS, "system")


def _results(
    study: Study, system: str, seconds: float, cases: dict[str, Callable[[], dict[str, Any]]]
) -> pd.DataFrame:
    """Return a system's figures with a row for each case. If it is chosen, measure the missing ones."""
    rows = []
    for name, measure in cases.items():
        key = {"case": name, "system": system, "budget": seconds}
        rows.append(
            study.remembered(key, measure) if _is_chosen(study, system) else study.journal.find(key) or {}
        )
    figures = [f"{kind} {size}" for kind in ("loss", "clipped loss", "text") for size in SIZES]
    figures += ["r2", "best r2", "size ratio", "size", "text", "seconds", "difference"]
    return pd.DataFrame(rows, index=list(cases)).reindex(columns=figures)


def _tables(study: Study, task: str) -> list[Table]:
    tables = study.tables("corpus")
    return [each for each in tables if each.task == task] if study.table_names else drawn_tables(tables, task)


def _on_tables(study: Study, task: str, system: str, patience: int = 1) -> pd.DataFrame:
    seconds = patience * _seconds(study)
    cases = {
        each.name: partial(measuring.on_table, study, each, system, seconds) for each in _tables(study, task)
    }
    return _results(study, system, seconds, dict(cases))


def _on_laws(study: Study, system: str) -> pd.DataFrame:
    laws, seconds = drawn_laws()[: 1 if study.quick else None], _seconds(study)
    cases = {each.name: partial(measuring.on_law, study, each, system, seconds) for each in laws}
    return _results(study, system, seconds, dict(cases))


def _ratios(ours: pd.Series, theirs: pd.Series) -> str:
    """Describe the ratios of two systems' losses. They are not clipped."""
    ratios = (ours / theirs).dropna()
    if not len(ratios):
        return _NOT_RUN
    means = f"{np.exp(np.log(ratios).mean()):.3f} in the geometric mean, {ratios.median():.3f} in the median"
    return f"{means}; lower on {(ratios < 1).sum()} of {len(ratios)}"


def _count(holds: pd.Series, figures: pd.Series) -> str:
    return f"{holds.sum()} of {figures.count()}" if figures.count() else _NOT_RUN


def _recovered(r2: pd.Series) -> str:
    return _count(r2 >= RECOVERED, r2)


def _findings(verdicts: Sequence[Verdict], details: dict[str, pd.Series]) -> str:
    by_case = pd.DataFrame(details).dropna(axis=1, how="all").astype(object).fillna(_NOT_RUN)
    frames = pd.DataFrame(verdicts, columns=["what", "figure", "target"]), by_case.reset_index(names="case")
    return "\n".join(map(markdown, frames))


def _regressions(study: Study) -> str:
    ours, operon, booster = (_on_tables(study, "regression", each) for each in (ENGINE, OPERON, LIGHTGBM))
    verdicts = []
    details: dict[str, pd.Series] = {}
    for size in SIZES:
        own, theirs = ours[f"loss {size}"], operon[f"loss {size}"]
        verdicts += [
            (f"test RMSE over Operon's, within {size}", _ratios(own, theirs), "0.85; lower on 18 of 20"),
            (
                "the same, if only Operon is clipped to the targets' range",
                _ratios(own, operon[f"clipped loss {size}"]),
                "none",
            ),
        ]
        details |= {f"ours, {size}": own, f"Operon, {size}": theirs}
    against_booster = _ratios(ours[_LOSS], booster[_LOSS])
    verdicts.append((f"over default LightGBM's, within {LARGE}", against_booster, "1.10 or less in the median"))
    details |= {"LightGBM": booster[_LOSS], "seconds": ours["seconds"], "formula": ours[f"text {LARGE}"]}
    return _findings(verdicts, details)


def _patient_operon(study: Study) -> str:
    ours, operon = _on_tables(study, "regression", ENGINE), _on_tables(study, "regression", OPERON, _PATIENCE)
    verdicts = []
    details: dict[str, pd.Series] = {}
    for size in SIZES:
        own, theirs = ours[f"loss {size}"], operon[f"loss {size}"]
        what = f"test RMSE over that of Operon given {_PATIENCE * _seconds(study):g} s, within {size}"
        verdicts.append((what, _ratios(own, theirs), "under 1 in the geometric mean"))
        details |= {f"ours, {size}": own, f"Operon, {size}": theirs}
    return _findings(verdicts, details)


def _classes(study: Study) -> str:
    ours, logistic, booster = (_on_tables(study, "binary", each) for each in (ENGINE, LOGISTIC, LIGHTGBM))
    verdicts = [
        ("log loss over the logistic regression's", _ratios(ours[_LOSS], logistic[_LOSS]), "lower on 17 of 20"),
        ("over default LightGBM's", _ratios(ours[_LOSS], booster[_LOSS]), "1.03 or less in the median"),
    ]
    details = {"ours": ours[_LOSS], "logistic": logistic[_LOSS], "LightGBM": booster[_LOSS]}
    return _findings(verdicts, details | {"seconds": ours["seconds"], "formula": ours[f"text {LARGE}"]})


def _laws(study: Study) -> str:
    ours, operon = _on_laws(study, ENGINE), _on_laws(study, OPERON)

    def median_of(ratios: pd.Series) -> str:
        return f"{ratios.median():.2f}" if ratios.count() else _NOT_RUN

    sizes = ours["size ratio"]
    verdicts = [
        ("laws recovered", _recovered(ours["r2"]), "more than Operon"),
        ("by Operon", _recovered(operon["r2"]), "none"),
        ("by any member of Operon's front, chosen with hindsight", _recovered(operon["best r2"]), "none"),
        ("size over the law's, in the median", median_of(sizes), "at most 1.5"),
        ("the same, of the recovered laws", median_of(sizes[ours["r2"] >= RECOVERED]), "at most 1.5"),
    ]
    details = {"our R²": ours["r2"], "Operon's R²": operon["r2"], "size ratio": sizes, "formula": ours["text"]}
    return _findings(verdicts, details)


def _breeding(study: Study) -> str:
    bred, drawn = (_on_tables(study, "regression", each)[_LOSS] for each in (ENGINE, DRAWING))
    by_breeding, by_drawing = (_on_laws(study, each)["r2"] for each in (ENGINE, DRAWING))
    verdicts = [
        ("test RMSE of breeding over that of drawing", _ratios(bred, drawn), "0.95"),
        ("laws recovered by breeding", _recovered(by_breeding), "twice as many as by drawing"),
        ("by drawing", _recovered(by_drawing), "none"),
    ]
    details = {"breeding": pd.concat([bred, by_breeding]), "drawing": pd.concat([drawn, by_drawing])}
    return _findings(verdicts, details)


def _noise(study: Study) -> str:
    seeds, seconds = range(1 if study.quick else _NOISY_TABLES), _seconds(study)
    cases = {f"noise {seed}": partial(measuring.on_noise, study, seed, seconds) for seed in seeds}
    found = _results(study, ENGINE, seconds, dict(cases))
    verdict = ("a constant on pure noise", _count(found["size"] == 1, found["size"]), "9 of 10")
    return _findings([verdict], {"formula": found["text"]})


def _texts(study: Study) -> str:
    """Evaluate the texts of the regressions' formulas on test rows, with each program that is installed."""
    _on_tables(study, "regression", ENGINE)
    seconds, programs = _seconds(study), available_programs()
    verdicts, details = [], {}
    for program in ("SymPy", "DuckDB", "LibreOffice"):
        figure = "not installed"
        if program in programs:
            cases = {
                f"{each.name} in {program}": partial(
                    measuring.text_difference,
                    measuring.model_file(study, each, seconds),
                    each,
                    programs[program],
                )
                for each in _tables(study, "regression")
            }
            details[program] = differences = _results(study, ENGINE, seconds, dict(cases))["difference"]
            figure = _count(differences < _EQUAL, differences)
        verdicts.append((f"the text in {program} equals predict", figure, "all"))
    return _findings(verdicts, {"relative difference": pd.concat(details.values())})


def run(study: Study) -> str:
    parts = {
        "regressions": _regressions,
        "classes": _classes,
        "laws": _laws,
        "noise": _noise,
        "texts": _texts,
        "breeding": _breeding,
        "patient-operon": _patient_operon,
    }
    paired = "The paired run of default fits, whose target is to be no worse, is the study `release`.\n"
    return f"{study.findings_of('Formulas', parts)}\n{paired}"
