"""Every search, with nearest neighbours and the Gaussian and least-squares models."""

import numpy as np
from mlxtend.feature_selection import ExhaustiveFeatureSelector
from mlxtend.feature_selection import SequentialFeatureSelector as MlxtendSelector
from sklearn import decomposition
from sklearn.discriminant_analysis import (
    LinearDiscriminantAnalysis,
    QuadraticDiscriminantAnalysis,
)
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sdsel
from benchmarks.contest import Contest
from benchmarks.data import generate
from benchmarks.timing import measure_ours

LDA = LinearDiscriminantAnalysis()
ONE_NN = KNeighborsClassifier(1)
#: Each set's final size and target, forward and then backward.
SEQUENTIAL = {
    "tall": (10, 30, 1, 15),
    "letter": (15, 30, 1, 15),
    "satellite": (35, 50, 1, 25),
    "spambase": (30, 70, 40, 30),
    "madelon": (10, 300, 498, 150),
    "sonar": (59, 250, 1, 250),
}


def _both_ways(data, name, label, estimator, targets):
    contest = Contest.on(data, name, label, estimator)
    up, _, down, _ = SEQUENTIAL[name]
    yield contest.forward(up, targets[0])
    yield contest.backward(down, targets[1])


def _against_a_loop(contest, search, target=None):
    run = contest.ours(getattr(sdsel, f"{search}Selector"), random_state=0)
    return contest.race(search.lower(), measure_ours(run), target)


def neighbors(data):
    """Forward and backward searches with 1-NN on the raw columns."""
    for name, settings in SEQUENTIAL.items():
        yield from _both_ways(data, name, "1-NN", ONE_NN, settings[1::2])


def more_neighbors(data):
    """Forward and backward searches with k-NN."""
    for name, k in zip(SEQUENTIAL, (15, 3, 5, 7, 15, 3), strict=True):
        targets = [target / 2 for target in SEQUENTIAL[name][1::2]]
        yield from _both_ways(data, name, f"{k}-NN", KNeighborsClassifier(k), targets)


def linear(data):
    """Gaussian and least-squares models."""
    for name in ("sonar", "satellite", "spambase", "madelon"):
        yield from _both_ways(data, name, "LDA", LDA, (200, 100))
    others = {
        "QDA": QuadraticDiscriminantAnalysis(reg_param=0.01),
        "naive Bayes": GaussianNB(),
        "nearest mean": NearestCentroid(),
        "least squares": LinearRegression(),
        "scaled ridge classifier": make_pipeline(StandardScaler(), RidgeClassifier()),
    }
    for label, estimator in others.items():
        for name in ("sonar", "satellite"):
            yield from _both_ways(data, name, label, estimator, (100, 100))


def pcacv(data):
    """PCACV against a grid search over the sizes."""
    half = sdsel.HoldOut(0.5, n_repeats=1, random_state=0)
    contest = Contest.on(data, "phoneme", "LDA", LDA, cv=half)
    ours = measure_ours(contest.ours(sdsel.PCACV))
    for solver, target in ("auto", 200), ("covariance_eigh", None):
        peers = {"GridSearchCV": _grid_search(contest, solver)}
        work = f"PCACV against svd_solver={solver}"
        yield contest.race_in_full(work, ours, target, peers)


def _grid_search(contest, solver):
    pca = decomposition.PCA(svd_solver=solver, random_state=0)
    pipeline = make_pipeline(pca, contest.estimator)
    sizes = {"pca__n_components": range(1, contest.X.shape[1] + 1)}
    search = GridSearchCV(pipeline, sizes, **contest.shared)
    return lambda n_jobs: search.set_params(n_jobs=n_jobs).fit(contest.X, contest.y)


def other_searches(data):
    """Individual, random, floating, exhaustive and genetic searches."""
    for name, target, most in [("tall", 10, 4), ("sonar", 100, 2)]:
        for label, estimator in ("1-NN", ONE_NN), ("LDA", LDA):
            contest = Contest.on(data, name, label, estimator)
            for search in ("Individual", "Random", "Floating", "Genetic"):
                yield _against_a_loop(contest, search, target)
            yield _sffs(contest, min(contest.X.shape[1] - 1, 20), target)
            yield _exhaustive(contest, most, target)


def _sffs(contest, size, target):
    run = contest.ours(sdsel.SequentialFloatingSelector, n_features_to_select=size)
    peers = {"mlxtend": contest.theirs(MlxtendSelector, k_features=size, floating=True)}
    # mlxtend scores many subsets again, so ours are no sample of its work.
    return contest.race_in_full(f"SFFS to {size}", measure_ours(run), target, peers)


def _exhaustive(contest, most, target):
    run = contest.ours(sdsel.ExhaustiveSelector, n_features_to_select=(1, most))
    peer = contest.theirs(
        ExhaustiveFeatureSelector, max_features=most, print_progress=False
    )
    work = f"exhaustive to {most}"
    return contest.race(work, measure_ours(run), target, {"mlxtend": peer})


def unusual(data):
    """Repeated splits, and data unlike the other tables'."""
    for name, (X, y) in _unusual_sets(data).items():
        X = X[:, np.ptp(X, axis=0) > 0]
        n_columns = X.shape[1]
        cv = sdsel.HoldOut(n_repeats=1 if n_columns > 100 else "auto", random_state=0)
        contest = Contest(f"1-NN on {name}", ONE_NN, X, y, cv=cv)
        yield contest.forward(2 if n_columns > 100 else 5)
        yield contest.backward(n_columns - (1 if n_columns > 10 else 4))
    for label, estimator in ("1-NN", ONE_NN), ("LDA", LDA):
        cv = sdsel.HoldOut(random_state=0)
        contest = Contest.on(data, "sonar", label, estimator, cv=cv)
        for search in ("Individual", "Random", "Genetic"):
            yield _against_a_loop(contest, search)


def _unusual_sets(data):
    X, y = generate(5000, 24, random_state=1)
    return {
        "breast cancer": data.load("breast cancer"),
        "digits": data.load("digits"),
        "binary columns": ((X > 0) * 1.0, y),
        "five-valued columns": ((X / X.std(axis=0)).round().clip(-2, 2), y),
        "heavy tails": (np.exp(2 * X / X.std(axis=0)), y),
        "98:2 classes": generate(5000, 24, 8, 2, weights=[0.98], random_state=2),
        "100 classes": generate(5000, 24, 16, 100, random_state=3),
        "60 x 1000": generate(60, 1000, random_state=4),
        "50,000 x 8": generate(50_000, 8, 5, random_state=5),
    }


def sampling(data):
    """Check estimates from a sample against the peers' whole searches."""
    for name, label, estimator, size in [
        ("sonar", "LDA", LDA, 59),
        ("madelon", "1-NN", ONE_NN, 3),
        ("vehicle", "a small forest", RandomForestClassifier(10, random_state=0), 8),
    ]:
        contest = Contest.on(data, name, label, estimator)
        for contest.longest_peer in (0, np.inf):
            yield contest.forward(size)
