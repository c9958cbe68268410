"""Tunes the wildcard parameters of one template. Given the same results, a tuner proposes the same trials."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from evolution.space import Space, chosen_nodes
from evolution.trial import Proposer, Prospect, RunState, Trial
from evolution.tuning.domain import Domain
from evolution.tuning.hyperband import ETA, Hyperband
from evolution.tuning.named import INTENSIFYING, SAMPLERS, sampler_named
from evolution.tuning.tuner import Tuner
from game.errors import InputError, advice
from game.shape import Shape
from game.template import WILDCARD, Template

_PER_SECOND = "_per_second"
TUNERS = (
    *("default", "random", *SAMPLERS, "hyperband"),
    *(name + _PER_SECOND for name in ("tpe", "gaussian_process", "smac")),
)
_RUNGS = 3
_DEFAULT_COUNT = 5
Measure = Callable[[Template, int, float], tuple[float | None, float]]
"""A function from (template, trial number, share of the rows) to (loss or None on failure, seconds)."""


def check_tuner(name: Any) -> None:
    if name not in TUNERS:
        raise InputError(f"There is no tuner {name!r}; {advice(name, TUNERS)}")


def with_defaults(pattern: Template) -> Template:
    return replace(
        pattern,
        parameters=tuple(pair for pair in pattern.parameters if pair[1] != WILDCARD),
        children=tuple(map(with_defaults, pattern.children)),
        count=_DEFAULT_COUNT if pattern.count == WILDCARD else pattern.count,
    )


def tune(name: str, pattern: Template, shape: Shape, trials: int, seed: int, measure: Measure) -> None:
    """Run the named tuner on a template's wildcards, calling `measure` for each fit.

    The budget is `trials` full fits, and a fit on a third of the rows counts as a third. Tuners that prune
    start their trials on a ninth of the rows.
    """
    if name == "default":
        measure(with_defaults(pattern), 1, 1.0)
        return
    proposer = _proposer(name, Domain(Space(shape, chosen_nodes(None, shape), pattern)), seed)
    seen: set[Template] = set()
    held: list[Trial] = []
    spent = 0.0

    def fit(trial: Trial) -> float:
        stage = trial.next_stage
        loss, seconds = measure(trial.template, trial.number, share := float(ETA) ** (stage + 1 - _RUNGS))
        trial.cost = seconds / share
        if loss is None:
            trial.record(status="failed")
        else:
            trial.close_stage(loss, loss)
        if loss is None or share == 1:
            proposer.tell(trial)
        else:
            held.append(trial)
        return share

    def promoted(insists: bool) -> Trial | None:
        for trial in list(held):
            if trial.pruner and (insists or trial.pruner.can_decide(trial)):
                held.remove(trial)
                if trial.pruner.promotes(trial, Prospect()):
                    return trial
                proposer.tell(trial)
        return None

    def started() -> Trial | None:
        if trial := proposer.ask(RunState(lambda template, pruner, parent=None: template not in seen)):
            seen.add(trial.template)
            trial.number = len(seen)
            trial.first_stage = trial.first_stage if trial.pruner else _RUNGS - 1
        return trial

    while spent < trials - 1e-6 and (trial := promoted(insists=False) or started() or promoted(insists=True)):
        spent += fit(trial)


def _proposer(name: str, domain: Domain, seed: int) -> Proposer:
    rng = np.random.default_rng(seed)
    plain = name.removesuffix(_PER_SECOND)
    if name == "hyperband":
        return Hyperband(domain, _RUNGS, rng)
    sampler = sampler_named("roar" if name == "random" else plain, domain.box, rng, per_second=name != plain)
    return Tuner(domain, sampler, rng, intensifies=plain in INTENSIFYING)
