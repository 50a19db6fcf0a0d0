"""scikit-learn's checks, on every public estimator."""

import re

import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import estimator_checks

import sdsel
from tests.helpers import ESTIMATORS, toy

pytestmark = pytest.mark.filterwarnings("ignore")

INSTANCES = [
    *(cls() for cls in ESTIMATORS if cls is not sdsel.StabilitySelector),
    sdsel.StabilitySelector(n_resamples=2),
    sdsel.StabilitySelector(SelectKBest(k=1), n_resamples=3, threshold=0.5),
    sdsel.RankingSelector(Ridge(), ranker=["mrmr", "importance"], cv=2),
    sdsel.IndividualSelector(criterion="fisher"),
    sdsel.IndividualSelector(DecisionTreeClassifier(), cv=sdsel.HoldOut(n_repeats=1)),
    sdsel.RandomSelector(Ridge(), n_subsets=5, n_features_to_select=0.5),
    sdsel.ForwardSelector(LinearDiscriminantAnalysis(), patience=1, parsimony="1se"),
    sdsel.BackwardSelector(
        make_pipeline(StandardScaler(), KNeighborsClassifier(2)), cv=2, fixed=0
    ),
    sdsel.FloatingSelector(
        GaussianNB(), initial=sdsel.IndividualSelector(), max_sweeps=2
    ),
    sdsel.SequentialFloatingSelector(
        direction="backward", scoring="f1_macro", n_jobs=2
    ),
    sdsel.ExhaustiveSelector(n_features_to_select=(1, 0.5), parsimony=0.1),
    sdsel.GeneticSelector(population_size=4, n_generations=2, initial=[0]),
    sdsel.TreeSelector(RandomForestClassifier(3), n_features_to_select=1),
    sdsel.ForwardSelector(LogisticRegression(), cv=2, max_time=99),
    sdsel.BackwardSelector(SVC(), cv=2, max_steps=2),
    sdsel.ForwardSelector(RandomForestClassifier(3), cv=2, shortlist=2),
    sdsel.ManualSelector([-1]),
    sdsel.PCA(0.9, whiten=True),
    sdsel.PCACV(GaussianNB(), sizes=[1, 0.9], whiten=True),
    sdsel.LDA(1, shrinkage=0.3),
    sdsel.PolynomialExpansion(3, products=False),
]
LEFT_OUT = [
    "check_dataframe_column_names_consistency",
    "check_get_feature_names_out_error",
    "check_transformer_get_feature_names_out",
    "check_transformer_get_feature_names_out_pandas",
    "check_set_output_transform",
    "check_set_output_transform_pandas",
    "check_global_output_transform_pandas",
    "check_set_output_transform_polars",
    "check_global_set_output_transform_polars",
    "check_inplace_ensure_writeable",
]


def test_every_public_estimator_is_checked():
    public = [getattr(sdsel, name) for name in sdsel.__all__]
    classes = [item for item in public if isinstance(item, type)]
    checked = {*ESTIMATORS, sdsel.SelectedModel}  # the last among its own tests
    assert {cls for cls in classes if issubclass(cls, BaseEstimator)} == checked


@pytest.mark.parametrize("cls", [*ESTIMATORS, sdsel.SelectedModel])
def test_help_lists_every_parameter_and_fitted_attribute(cls):
    X, y = toy()
    args = [sdsel.ForwardSelector()] if cls is sdsel.SelectedModel else []
    fitted = cls(*args).fit(pd.DataFrame(X, columns=list("abcd")), y)
    attributes = {name for name in dir(fitted) if re.fullmatch("[a-z].*_", name)}
    documented = set(re.findall(r"^ *([a-z]\w*) : ", cls.__doc__, flags=re.MULTILINE))
    assert documented == attributes | set(fitted.get_params(deep=False))


@estimator_checks.parametrize_with_checks([sdsel.ForwardSelector(), sdsel.PCACV()])
def test_standard_checks_of_the_shared_fit(estimator, check):
    check(estimator)


@pytest.mark.slow
@estimator_checks.parametrize_with_checks(INSTANCES)
def test_standard_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.parametrize("name", LEFT_OUT)
@pytest.mark.parametrize("estimator", INSTANCES, ids=lambda e: type(e).__name__)
def test_checks_that_the_standard_ones_leave_out(estimator, name):
    getattr(estimator_checks, name)(type(estimator).__name__, estimator)
