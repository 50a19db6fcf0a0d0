"""Our searches beside scikit-learn's, mlxtend's, or a plain loop of fit and score."""

from functools import partial

import numpy as np
from mlxtend.feature_selection import ExhaustiveFeatureSelector
from mlxtend.feature_selection import SequentialFeatureSelector as MlxtendSelector
from sklearn import decomposition
from sklearn.base import clone, is_classifier
from sklearn.discriminant_analysis import (
    LinearDiscriminantAnalysis,
    QuadraticDiscriminantAnalysis,
)
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.parallel import Parallel, delayed

import sdsel
from benchmarks.data import generate
from benchmarks.timing import Row, measure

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


def fastest(contenders, one_job=()):
    """Time each ``run(n_jobs)`` with one job and two. Return the best of all."""
    results = [
        (*measure(partial(run, n_jobs)), f"{name}, {n_jobs} job{'s' * (n_jobs > 1)}")
        for name, run in contenders.items()
        for n_jobs in ((1,) if name in one_job else (1, 2))
    ]
    return min(results, key=lambda result: result[0])


class Contest:
    """One estimator on one data set, with the splits and scorer that all sides get."""

    def __init__(self, data, name, estimator=ONE_NN, label="1-NN", cv=None):
        self.X, self.y = data.load(name) if isinstance(name, str) else name[1:]
        self.title = (
            f"{label} on {data.title(name) if isinstance(name, str) else name[0]}"
        )
        self.estimator = estimator
        cv = cv or sdsel.HoldOut(n_repeats=1, random_state=0)
        self.settings = {
            "cv": list(cv.split(self.X, self.y)),
            "scoring": "balanced_accuracy" if is_classifier(estimator) else "r2",
        }

    def runner(self, cls, **params):
        """Return ``run(n_jobs)``, which fits a selector of any of the libraries."""
        params |= self.settings
        return lambda n_jobs: cls(self.estimator, n_jobs=n_jobs, **params).fit(
            self.X, self.y
        )

    def sequential(self, direction, size, target):
        """Race a forward or backward search."""
        forward = direction == "forward"
        cls = sdsel.ForwardSelector if forward else sdsel.BackwardSelector
        peers = {
            "scikit-learn": self.runner(
                SequentialFeatureSelector,
                n_features_to_select=size,
                direction=direction,
            ),
            "mlxtend": self.runner(MlxtendSelector, k_features=size, forward=forward),
        }
        return self.race(
            f"{direction} to {size}",
            self.runner(cls, n_features_to_select=size),
            target,
            peers,
        )

    def race(self, work, run, target, peers=None):
        """Time both sides. With no `peers`, the other is a loop over our subsets."""
        seconds, ours, jobs = fastest({"sdsel": run})
        peers = peers or {
            "plain loop": partial(self._loop, ours.get_evaluations()["subset"])
        }
        # scikit-learn shares out only the splits, so a second job cannot help with one.
        one_job = ["scikit-learn"] * (len(self.settings["cv"]) == 1)
        peer_seconds, theirs, peer = fastest(peers, one_job)
        note = f"{jobs.partition(', ')[2]}; {self._agreement(ours, theirs)}"
        return Row(f"{self.title}, {work}", peer, peer_seconds, seconds, target, note)

    def _loop(self, subsets, n_jobs):
        score = partial(_refit, self.estimator, self.X, self.y, **self.settings)
        if n_jobs == 1:
            return score(subsets)
        halves = Parallel(n_jobs)(delayed(score)(subsets[i::2]) for i in (0, 1))
        scores = np.empty(len(subsets))
        scores[::2], scores[1::2] = halves
        return scores

    def _agreement(self, ours, theirs):
        """Say whether the results match, and if not whether ties can be why."""
        if isinstance(theirs, np.ndarray):
            same = np.allclose(theirs, ours.get_evaluations()["score"], equal_nan=True)
        elif isinstance(theirs, GridSearchCV):
            same = np.allclose(
                theirs.cv_results_["mean_test_score"], ours.history_["score"]
            )
        else:
            same = np.array_equal(theirs.transform(self.X), ours.transform(self.X))
        if same:
            return "same result"
        if (
            isinstance(theirs, GridSearchCV)
            and theirs.estimator[0].svd_solver == "auto"
        ):
            return "differs, as that solver is randomised"
        return "differs on ties" if self._meets_ties(ours) else "DIFFERS"

    def _meets_ties(self, ours):
        """Look for a step with several best candidates, or for tied neighbours."""
        if isinstance(ours, sdsel.PCACV):
            return False
        table = ours.get_evaluations(subsets=False)
        for size in np.unique(table["n_features"]):
            scores = table["score"][table["n_features"] == size]
            if np.sum(scores >= np.nanmax(scores) - 1e-12) > 1:
                return True
        repeats = any(len(np.unique(column)) < len(column) for column in self.X.T)
        return ours.engine_ == "neighbors" and repeats


def _refit(estimator, X, y, subsets, cv, scoring):
    scorer, scores = get_scorer(scoring), []
    for subset in subsets:
        part = X[:, subset]
        fits = ((clone(estimator).fit(part[a], y[a]), b) for a, b in cv)
        scores.append(np.mean([scorer(model, part[b], y[b]) for model, b in fits]))
    return np.array(scores)


def _both_ways(contest, name, targets):
    up, _, down, _ = SEQUENTIAL[name]
    yield partial(contest.sequential, "forward", up, targets[0])
    yield partial(contest.sequential, "backward", down, targets[1])


def neighbors(data):
    """Forward and backward searches with the default 1-NN."""
    for name, settings in SEQUENTIAL.items():
        yield from _both_ways(Contest(data, name), name, settings[1::2])


def more_neighbors(data):
    """Forward and backward searches with k-NN."""
    for name, k in [
        ("tall", 15),
        ("letter", 3),
        ("satellite", 5),
        ("spambase", 7),
        ("madelon", 15),
        ("sonar", 3),
    ]:
        contest = Contest(data, name, KNeighborsClassifier(k), f"{k}-NN")
        yield from _both_ways(contest, name, [t / 2 for t in SEQUENTIAL[name][1::2]])


def linear(data):
    """Gaussian and least-squares models."""
    lda = LinearDiscriminantAnalysis()
    for name in ("sonar", "satellite", "spambase", "madelon"):
        yield from _both_ways(Contest(data, name, lda, "LDA"), name, (200, 100))
    others = {
        "QDA": QuadraticDiscriminantAnalysis(reg_param=0.01),
        "naive Bayes": GaussianNB(),
        "nearest mean": NearestCentroid(),
        "least squares": LinearRegression(),
        "scaled ridge classifier": make_pipeline(StandardScaler(), RidgeClassifier()),
    }
    for label, estimator in others.items():
        for name in ("sonar", "satellite"):
            yield from _both_ways(
                Contest(data, name, estimator, label), name, (100, 100)
            )


def pcacv(data):
    """PCACV against a grid search over the sizes."""
    half = sdsel.HoldOut(0.5, n_repeats=1, random_state=0)
    contest = Contest(data, "phoneme", LinearDiscriminantAnalysis(), "LDA", half)
    yield partial(_pcacv, contest, "auto", 200)
    yield partial(_pcacv, contest, "covariance_eigh", None)


def _pcacv(contest, solver, target):
    def grid(n_jobs):
        pca = decomposition.PCA(svd_solver=solver, random_state=0)
        sizes = {"pca__n_components": range(1, contest.X.shape[1] + 1)}
        pipeline = make_pipeline(pca, contest.estimator)
        search = GridSearchCV(pipeline, sizes, n_jobs=n_jobs, **contest.settings)
        return search.fit(contest.X, contest.y)

    work, run = f"PCACV against svd_solver={solver}", contest.runner(sdsel.PCACV)
    return contest.race(work, run, target, {"GridSearchCV": grid})


def other_searches(data):
    """Individual, random, floating, exhaustive and genetic searches."""
    for name, target, most in [("tall", 10, 4), ("sonar", 100, 2)]:
        for label, estimator in [
            ("1-NN", ONE_NN),
            ("LDA", LinearDiscriminantAnalysis()),
        ]:
            contest = Contest(data, name, estimator, label)
            for search in ("Individual", "Random", "Floating", "Genetic"):
                run = contest.runner(
                    getattr(sdsel, f"{search}Selector"), random_state=0
                )
                yield partial(contest.race, search.lower(), run, target)
            size = min(contest.X.shape[1] - 1, 20)
            run = contest.runner(
                sdsel.SequentialFloatingSelector, n_features_to_select=size
            )
            peer = contest.runner(MlxtendSelector, k_features=size, floating=True)
            yield partial(
                contest.race, f"SFFS to {size}", run, target, {"mlxtend": peer}
            )
            run = contest.runner(
                sdsel.ExhaustiveSelector, n_features_to_select=(1, most)
            )
            peer = contest.runner(
                ExhaustiveFeatureSelector, max_features=most, print_progress=False
            )
            yield partial(
                contest.race, f"exhaustive to {most}", run, target, {"mlxtend": peer}
            )


def refit(data):
    """Estimators that have no fast engine."""
    cheap = Contest(data, "sonar", LogisticRegression(), "logistic regression")
    yield partial(cheap.sequential, "forward", 20, 2)
    forest = RandomForestClassifier(20, random_state=0)
    costly = Contest(data, "tall", forest, "random forest")
    yield partial(costly.sequential, "forward", 4, 1)

    def second_core():
        run = costly.runner(sdsel.ForwardSelector, n_features_to_select=4)
        one, two = (measure(partial(run, n_jobs))[0] for n_jobs in (1, 2))
        return Row(
            f"{costly.title}, forward to 4", "sdsel, 1 job", one, two, 1.7, "2 jobs"
        )

    yield second_core


def unusual(data):
    """Repeated splits, and data unlike the other tables'."""
    X, y = generate(5000, 24, random_state=1)
    rare = generate(5000, 24, n_classes=2, weights=[0.98], random_state=2)
    sets = [
        "breast cancer",
        "digits",
        ("binary columns", (X > 0) * 1.0, y),
        ("five-valued columns", (X / X.std(axis=0)).round().clip(-2, 2), y),
        ("heavy tails", np.exp(2 * X / X.std(axis=0)), y),
        ("98:2 classes", *rare),
        ("100 classes", *generate(5000, 24, 16, 100, random_state=3)),
        ("60 x 1000", *generate(60, 1000, random_state=4)),
        ("50,000 x 8", *generate(50_000, 8, 5, random_state=5)),
    ]
    for name in sets:
        contest = Contest(
            data,
            name,
            cv=sdsel.HoldOut(
                n_repeats=1 if name[0] == "60 x 1000" else "auto", random_state=0
            ),
        )
        contest.X = contest.X[:, np.ptp(contest.X, axis=0) > 0]
        n_columns = contest.X.shape[1]
        yield partial(
            contest.sequential,
            "forward",
            2 if n_columns > 100 else 5,
            None,
        )
        yield partial(
            contest.sequential,
            "backward",
            n_columns - (1 if n_columns > 10 else 4),
            None,
        )
    for label, estimator in ("1-NN", ONE_NN), ("LDA", LinearDiscriminantAnalysis()):
        contest = Contest(
            data, "sonar", estimator, label, sdsel.HoldOut(random_state=0)
        )
        for search in ("Individual", "Random", "Genetic"):
            run = contest.runner(getattr(sdsel, f"{search}Selector"), random_state=0)
            yield partial(contest.race, search.lower(), run, None)
