"""Reproduces the thesis's sections 4.2 and 5.2: tuners against defaults, ensemble sizes and tuning cost."""

from dataclasses import replace
from pathlib import Path

import joblib
import pandas as pd

from benchmarks.comparing.figures import draw_comparison
from benchmarks.comparing.statistics import Comparison
from benchmarks.experiments.running import run_experiment
from benchmarks.experiments.spec import Experiment, ModelConfig
from benchmarks.experiments.tuning import TUNERS
from benchmarks.markdown import markdown
from benchmarks.plots.drawing import draw
from benchmarks.plots.spec import named_plot
from benchmarks.study import Study
from benchmarks.thesis import scenarios

_LEARNERS = {
    "GLM": "GLM(alpha=?, scaling=?)",
    "GBM": "GBM(leaves=?, rate=?, min_leaf=?, columns=?)",
    "RandomForest": "RandomForest(trees=?, min_leaf=?, columns=?)",
    "NN": "NN(width=?, rate=?, decay=?, dropout=?)",
}
_COUNTS = ModelConfig("cascade", "CascadeGenProb{?x Boosting{?x SigmoidNorm}}")
_WEIGHED = "_per_second"


def run(study: Study) -> str:
    tuners = ("default", "smac", "smac_per_second") if study.quick else TUNERS
    learners = [ModelConfig(*pair) for pair in _LEARNERS.items()][: 1 if study.quick else None]
    trials = 2 if study.quick else 20
    offered = scenarios(study)
    experiments = [
        Experiment(name, models=learners, subsets=[0.1], tuners=tuners, trials=trials, **offered[name])
        for name in ("higgs", "departure-with-DepTime")
    ]
    # A tuner fits one model at a time, on one thread, so each table has a core to itself.
    results = pd.concat(
        joblib.Parallel(1 if study.quick else min(len(experiments), joblib.cpu_count()))(
            joblib.delayed(_tuned)(each, study.out / each.name) for each in experiments
        ),
        ignore_index=True,
    )
    results.to_csv(study.out / "results.csv", index=False)
    whole = results[results["subset"] == results["subset"].max()]
    runs = ["name", "model", "tuner"]
    best = whole.sort_values("logloss_validation", kind="stable").drop_duplicates(runs).sort_index()
    learned = best[best["model"] != _COUNTS.name]
    accuracies = learned.pivot_table("accuracy_test", ["name", "model"], "tuner", sort=False)[list(tuners)]
    typical = whole.pivot_table("accuracy_test", ["name", "model"], "tuner", "median", sort=False)[list(tuners)]
    comparison = Comparison(1 - accuracies)
    draw_comparison(comparison, study.out)
    return "\n".join(
        [
            f"# Tuning\n\nTest accuracy of the trial that is best on validation, of {trials}.",
            "A fit has one thread, and the two tables run side by side if there are two cores.\n",
            markdown(accuracies.reset_index(), 3),
            f"Friedman's p is {comparison.friedman['p']:.3g}.\n\n![Ranks](critical-difference.png)\n",
            "## The median trial on all of the subset's rows\n",
            markdown(typical.dropna().reset_index(), 3),
            "## Member counts\n",
            markdown(
                best.loc[
                    best["model"] == _COUNTS.name, ["name", "tuner", "template", "accuracy_test", "trainTime"]
                ],
                3,
            ),
            "## Weighing time\n\nMeans over the learners and tables.\n",
            markdown(_weighed(results[results["model"] != _COUNTS.name], learned), 3),
            "## Best so far, and the spread of trials\n",
            *_pictures(study, results),
        ]
    )


def _tuned(experiment: Experiment, out: Path) -> pd.DataFrame:
    run_experiment(experiment, out, verbose=True)
    counting = replace(experiment, models=[_COUNTS], tuners=("default", "random"))
    return run_experiment(counting, out, verbose=True)


def _weighed(results: pd.DataFrame, best: pd.DataFrame) -> pd.DataFrame:
    seconds = results.groupby(["tuner", "name", "model"])["trainTime"].sum().groupby("tuner").mean()
    figures = best.groupby("tuner")[["accuracy_test", "logloss_test"]].mean().assign(seconds_of_fitting=seconds)
    weighed = [name for name in figures.index if name.endswith(_WEIGHED)]
    return figures.loc[[each for name in weighed for each in (name.removesuffix(_WEIGHED), name)]].reset_index()


def _pictures(study: Study, results: pd.DataFrame) -> list[str]:
    links = []
    for (name, model), own in results[results["model"] != _COUNTS.name].groupby(["name", "model"], sort=False):
        for kind, plot in (
            ("best", "$accuracyTest_x_elapsedTime_best_log"),
            ("spread", "$accuracyTest_x_tuner_violins"),
        ):
            titled = replace(named_plot(plot), title=f"{model} on {name}", chosen_by="logloss_validation")
            draw(titled, own, study.out / f"{name}-{model}-{kind}")
            links.append(f"![{model} on {name}]({name}-{model}-{kind}.png)\n")
    return links
