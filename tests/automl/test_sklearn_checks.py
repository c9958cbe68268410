import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from automl import AutoMLClassifier, AutoMLRegressor, FeatureEvolver, TemplateClassifier, TemplateRegressor

SEARCH = {"max_trials": 2, "cv": 2, "n_jobs": 1}
REPEATS = "Folds and early stopping divide rows, so a weight of two is not the same as two rows."
DECLARED = {
    "check_sample_weight_equivalence_on_dense_data": REPEATS,
    "check_sample_weight_equivalence_on_sparse_data": REPEATS,
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [
        AutoMLClassifier(**SEARCH),
        AutoMLRegressor(**SEARCH),
        TemplateClassifier(),
        TemplateRegressor(),
        FeatureEvolver(),
    ],
    expected_failed_checks=lambda estimator: {} if isinstance(estimator, FeatureEvolver) else DECLARED,
)
def test_scikit_learns_check(estimator, check):
    check(estimator)
