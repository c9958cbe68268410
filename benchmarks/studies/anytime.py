"""The thesis's section 4.1: test accuracy against rows and against time."""

from dataclasses import replace

import joblib

from benchmarks.experiments.running import run_experiment
from benchmarks.experiments.spec import Experiment, ModelConfig
from benchmarks.markdown import markdown
from benchmarks.peers.real_h2o import add_h2o_rows
from benchmarks.plots.drawing import draw
from benchmarks.plots.spec import named_plot
from benchmarks.querying import queried
from benchmarks.study import Study, chosen_among
from benchmarks.thesis import CASCADE, scenarios

_MODELS = {
    "SigmoidNorm": "SigmoidNorm",
    "GLM": "GLM",
    "cascade of sigmoids": CASCADE,
    "boosted polynomials": "BoostingRT(tr=0.1){5x Polynomial(degree=2)}",
    "boosted trees": "Boosting{4x Boosting{6x DecisionTree(columns=0)}}",
    **{name: name for name in ("NaiveBayes", "GBM", "RandomForest", "NN")},
    "Super Learner": "SuperLearner(folds=3){GLM, RandomForest(trees=50), GBM, NN}",
}


def run(study: Study) -> str:
    default_systems = ["engine"] if study.quick else ["engine", "h2o"]
    systems = chosen_among(study.systems or default_systems, ("engine", "h2o"), "system")
    models = [ModelConfig(*pair) for pair in _MODELS.items()][: 3 if study.quick else None]
    parts, offered = ["# Anytime learning\n"], scenarios(study)
    for name in chosen_among(
        study.table_names or list(offered)[: 2 if study.quick else None], offered, "table"
    ):
        experiment = Experiment(
            name,
            models=models,
            train_ratio=0.4,
            validation_ratio=0.5,
            subsets=(0.3, 1) if study.quick else (0.01, 0.03, 0.1, 0.3, 1),
            nthreads=1 if study.quick else joblib.cpu_count(),
            **offered[name],
        )
        if "engine" in systems:
            run_experiment(experiment, study.out, verbose=True)
        if "h2o" in systems:
            add_h2o_rows(experiment, study.out)
        results = queried(study.out)
        own = results[results["name"] == name]
        accuracies = own.pivot(index="model", columns="rows", values="accuracy_test").rename(
            columns="{:,} rows".format
        )
        accuracies["seconds on all"] = own[own["subset"] == 1].set_index("model")["trainTime"]
        accuracies = accuracies.sort_values(accuracies.columns[-2], ascending=False).reset_index()
        parts += [f"## {name}\n\nTest accuracy.\n", markdown(accuracies, 3)]
        for x in ("rows", "trainTime"):
            draw(replace(named_plot(f"$accuracyTest_x_{x}_log"), title=name), own, study.out / f"{name}-{x}")
            parts.append(f"![Accuracy against {x}]({name}-{x}.png)\n")
    return "\n".join(parts)
