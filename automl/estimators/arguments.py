"""The constructor arguments of the AutoML estimators and of the single-template estimators."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from automl.estimators.base import Estimator
from automl.settings import Settings
from game.template import Template


class Searching(Estimator):
    """An estimator that searches for an ensemble, with the arguments and the fitted attributes of a search.

    Parameters
    ----------
    time_budget : float, optional
        The seconds for the whole of `fit`. It is 60 if neither this nor `max_trials` is given.
    max_trials : int, optional
        The most templates to try. Without `time_budget`, the same `random_state` then gives the same model at
        any `n_jobs`.
    search : str, default="evolution"
        What proposes templates after the portfolio: "evolution" (genetic programming), "random", "portfolio"
        (nothing more), or a tuner of `template`'s wildcards: "grid", "tpe", "gaussian_process", "roar", "smac"
        or "hyperband". "ads" fits a fixed library around the predicted hyperparameters. "formula" gives
        no ensemble, but one short formula that a person can read. "scorecard" gives such a formula for two
        classes, which only adds up points for conditions.
    template : str, Path or game.Template, optional
        A template, or a file with its text. With wildcards, as in ``"Bagging{?x GBM(leaves=?)}"``, the search
        stays inside it. Without, it is fitted on the folds as it stands.
    nodes : list of str, optional
        The only nodes to use, such as ``["GBM", "NN"]``, or those to leave out, such as ``["-KNN"]``. The
        command `automl nodes` lists them.
    knowledge : str, Path or None, default="default"
        The meta-learning knowledge base, which supplies the starting portfolio of templates and predicts
        hyperparameters: "default" for the shipped one, a file from `automl learn`, or None to use none.
    interval_level : float, default=0.9
        The confidence level of the intervals around predicted hyperparameters. It does not affect
        `predict_interval`.
    acquisition : str, default="expected_improvement"
        How "gaussian_process" and "smac" choose the next trial: "expected_improvement",
        "probability_of_improvement" or "confidence_bound".
    per_second : bool, default=False
        Whether "gaussian_process", "smac" and "tpe" rank candidates by improvement per second of fitting.
    cv : int, splitter or list of splits, optional
        A number of folds, a scikit-learn splitter, or pairs of training and held-out positions. By default
        there are 3 to 10 folds, or one holdout, as time allows.
    run_dir : str or Path, optional
        A folder in which every trial is journalled. A fit with the same folder and data goes on where the last
        one stopped.
    ensemble_size : int, default=30
        The number of greedy picks, with replacement, in each bag of Caruana's ensemble selection. 1 keeps the
        best model alone.
    ensemble_initial : int, default=1
        How many of the best models start each bag.
    ensemble_bags : int, default=10
        How many bags there are. Ensemble selection runs once in each, and the results are averaged.
    ensemble_inclusion : float, default=0.8
        The share of the fitted models that each bag may pick from.
    schema_fitness : {"mean", "best"}, default="mean"
        Whether a template with wildcards is scored by the mean or by the best loss of the concrete templates
        that were drawn from it.
    memory_limit : str or float, optional
        The most memory for all processes, in bytes or as text such as "4GB". By default it is the free memory.
        A table that would not fit is fitted in chunks.
    verbose : int, default=0
        Above 0, progress is shown on standard error.
    max_latency_us : float, optional
        The most microseconds that predicting may take for each row of a large batch, on one core.
    exportable : {"onnx", "sql"} or bool, default=False
        Keeps the model to what `export_onnx` or `to_sql` can write. True is "onnx". With "sql", the query
        stays under 2 MB, and a text column is read as categories if its values repeat, and else left out.
    keep_rows : bool, default=False
        Whether a searched model may hold training rows. Otherwise `KNN`, `SVM` and the like store centres of
        five rows or more. A `template` without wildcards keeps what it needs either way. Only with this are
        the held-out rows' targets and `oof_predictions_` saved.
    quantiles : list of float, optional
        For a numeric target, the quantile levels that `predict_quantiles` gives, such as ``[0.1, 0.5, 0.9]``.
        The last 35% of the time goes to them.
    max_size : int, default=40
        The most numbers, names and operators in a formula that is searched for.

    Attributes
    ----------
    estimated_loss_ : float
        The loss to expect on new rows, corrected for the selection bias of choosing among many trials. A score
        such as AUC counts as 1 - score.
    estimated_loss_error_ : float
        The standard error of `estimated_loss_`.
    forward_loss_ : float
        The loss to expect on rows later than all training rows. It is absent unless the rows drift along a
        date.
    forward_loss_error_ : float
        The standard error of `forward_loss_`, and absent with it.
    oof_predictions_ : ndarray of shape (n_rows,) or (n_rows, n_classes)
        The ensemble's out-of-fold numbers or probabilities, with NaN for a row that was never held out. It is
        absent after a fit in chunks or with `validation_data`. A file or a pickle holds it only with
        `keep_rows`, and a file 300,000 values at most.
    readiness_ : dict
        How similar the table is to those in the knowledge base, as in `automl.inspect`. It is absent if no
        knowledge was used.
    """

    _validates = True

    def __init__(
        self,
        time_budget: float | None = None,
        *,
        max_trials: int | None = None,
        metric: Any = None,
        pos_label: Any = None,
        search: str = Settings.search,
        template: str | Path | Template | None = None,
        nodes: Sequence[str] | None = None,
        knowledge: str | Path | None = Settings.knowledge,
        interval_level: float = Settings.interval_level,
        acquisition: str = Settings.acquisition,
        per_second: bool = False,
        cv: Any = None,
        time_column: str | int | None = None,
        series: str | Sequence[str] | None = None,
        horizon: Any = None,
        column_types: Mapping[Any, str] | None = None,
        read_options: Mapping[str, Any] | None = None,
        run_dir: str | Path | None = None,
        ensemble_size: int = Settings.ensemble_size,
        ensemble_initial: int = Settings.ensemble_initial,
        ensemble_bags: int = Settings.ensemble_bags,
        ensemble_inclusion: float = Settings.ensemble_inclusion,
        schema_fitness: str = Settings.schema_fitness,
        chunks: int | str | None = None,
        vote: str = Settings.vote,
        memory_limit: str | float | None = None,
        cluster: Any = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
        max_latency_us: float | None = None,
        exportable: bool | str = False,
        keep_rows: bool = False,
        monotone: Mapping[Any, int] | None = None,
        costs: Mapping[tuple[Any, Any], float] | None = None,
        quantiles: Sequence[float] | None = None,
        exposure: str | int | None = None,
        tweedie_power: float = Settings.tweedie_power,
        max_size: int = Settings.max_size,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})


class OneTemplate(Estimator):
    """An estimator that fits one template on all rows.

    Parameters
    ----------
    template : str, Path or game.Template, default="GBM"
        A tree of learners, such as ``"Bagging{5x GBM(leaves=15)}"``, or a file with its text. Wildcards (``?``)
        are drawn once. The command `automl nodes` lists the nodes and their parameters.
    """

    _validates = False

    def __init__(
        self,
        template: str | Path | Template = "GBM",
        *,
        time_column: str | int | None = None,
        series: str | Sequence[str] | None = None,
        horizon: Any = None,
        column_types: Mapping[Any, str] | None = None,
        read_options: Mapping[str, Any] | None = None,
        chunks: int | str | None = None,
        vote: str = Settings.vote,
        cluster: Any = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
        monotone: Mapping[Any, int] | None = None,
        costs: Mapping[tuple[Any, Any], float] | None = None,
        exposure: str | int | None = None,
        tweedie_power: float = Settings.tweedie_power,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})
