"""The ADS paper's claim: predicted hyperparameters do as well as tuned ones, in a fraction of the time."""

from benchmarks.ads.intervals import intervals
from benchmarks.ads.speed import speed
from benchmarks.ads.systems import systems
from benchmarks.study import Study


def run(study: Study) -> str:
    return study.findings_of("ADS", {"intervals": intervals, "systems": systems, "speed": speed})
