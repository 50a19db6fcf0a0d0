"""One of our searches beside scikit-learn's, mlxtend's, or a loop of fit and score."""

from functools import partial

import numpy as np
from mlxtend.feature_selection import SequentialFeatureSelector as MlxtendSelector
from sklearn.base import clone, is_classifier
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.metrics import get_scorer
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import scale
from sklearn.utils.parallel import Parallel, delayed

import sdsel
from benchmarks import sampling
from benchmarks.timing import Row, measure_ours, measure_peers


class Contest:
    """One estimator on one data set, with the splits and scorer that all sides get.

    Further `settings` go to our selectors only.
    """

    #: A peer is sampled if one job would need more seconds than this.
    longest_peer = 1.5

    def __init__(self, title, estimator, X, y, *, cv=None, scoring=None, **settings):
        self.title, self.estimator, self.X, self.y = title, estimator, X, y
        cv = cv or sdsel.HoldOut(n_repeats=1, random_state=0)
        scoring = scoring or ("balanced_accuracy" if is_classifier(estimator) else "r2")
        self.shared = {"cv": list(cv.split(X, y)), "scoring": scoring}
        self.settings = settings

    @classmethod
    def on(cls, data, name, label, estimator, *, standardised=False, **settings):
        """Set up a contest on a named data set."""
        X, y = data.load(name)
        title = f"{label} on {data.title(name)}"
        return cls(title, estimator, scale(X) if standardised else X, y, **settings)

    def theirs(self, cls, **params):
        """Return ``run(n_jobs)``, which fits a selector of any of the libraries."""
        build = partial(cls, self.estimator, **self.shared, **params)
        return lambda n_jobs: build(n_jobs=n_jobs).fit(self.X, self.y)

    def ours(self, cls, **params):
        """Return ``run(n_jobs)`` for one of our selectors, which never stops early."""
        if "patience" in cls().get_params():
            params["patience"] = None
        return self.theirs(cls, **params, **self.settings)

    def forward(self, size, target=None):
        """Race a forward search."""
        ours = measure_ours(self.ours(sdsel.ForwardSelector, n_features_to_select=size))
        peers = self.stepwise_peers("forward", size)
        return self.race(f"forward to {size}", ours, target, peers, n_steps=size)

    def backward(self, size, target=None):
        """Race a backward search."""
        run = self.ours(sdsel.BackwardSelector, n_features_to_select=size)
        peers, n_steps = self.stepwise_peers("backward", size), self.X.shape[1] - size
        work = f"backward to {size}"
        return self.race(work, measure_ours(run), target, peers, n_steps=n_steps)

    def stepwise_peers(self, direction, size):
        """Return each library's ``run(n_jobs)``."""
        return {
            "scikit-learn": self.theirs(
                SequentialFeatureSelector,
                n_features_to_select=size,
                direction=direction,
            ),
            "mlxtend": self.theirs(
                MlxtendSelector, k_features=size, forward=direction == "forward"
            ),
        }

    def race(self, work, ours, target, peers=None, *, n_steps=1):
        """Put our `Timing` beside the peers', or else a loop's over our subsets."""
        subsets = ours.result.get_evaluations()["subset"]
        score = self.scorer(cross_validate if peers else fit_and_score)
        seconds_each = sampling.seconds_for_one(score, subsets)
        if seconds_each * len(subsets) <= self.longest_peer:
            loop = {"plain loop": partial(_loop, score, subsets)}
            return self.race_in_full(work, ours, target, peers or loop)
        name, step = (
            ("mlxtend", len(subsets) // n_steps) if peers else ("plain loop", None)
        )
        return self.race_sample(work, ours, target, name, score, step, seconds_each)

    def race_in_full(self, work, ours, target, peers):
        """Run each peer to the end."""
        # scikit-learn shares out only the splits, so a second job cannot help with one.
        one_job = ["scikit-learn"] * (len(self.shared["cv"]) == 1)
        theirs = measure_peers(peers, one_job)
        note = f"{ours.label}; {self._agreement(ours.result, theirs.result)}"
        work = f"{self.title}, {work}"
        return Row(work, theirs.label, theirs.seconds, ours.seconds, target, note)

    def race_sample(self, work, ours, target, name, score, step, seconds_each=None):
        """Time a peer's `score` on a sample of the subsets that we scored."""
        table = ours.result.get_evaluations()
        subsets = table["subset"]
        seconds_each = seconds_each or sampling.seconds_for_one(score, subsets)
        drawn = sampling.draw(len(subsets), seconds_each)
        sample = [subsets[i] for i in drawn]
        theirs = sampling.estimate(score, sample, len(subsets), step)
        note = (
            f"{ours.label}; peer timed on {len(sample)} of {len(subsets):,} subsets; "
            + _compare_scores(table["score"][drawn], theirs.result)
        )
        work, peer = f"{self.title}, {work}", f"{name}, {theirs.label}"
        return Row(work, peer, theirs.seconds, ours.seconds, target, note)

    def scorer(self, route, estimator=None):
        """Return a function of a subset, which can be sent to a worker."""
        estimator = self.estimator if estimator is None else estimator
        return partial(route, estimator, self.X, self.y, **self.shared)

    def _agreement(self, ours, theirs):
        if isinstance(theirs, np.ndarray):
            return _compare_scores(ours.get_evaluations()["score"], theirs)
        if isinstance(ours, sdsel.PCACV):
            scores = theirs.cv_results_["mean_test_score"]
            return _compare_scores(ours.history_["score"], scores)
        same = np.array_equal(theirs.transform(self.X), ours.transform(self.X))
        return "same subset" if same else "another subset"


def cross_validate(estimator, X, y, subset, cv, scoring):
    """Score a candidate as the selectors of scikit-learn and mlxtend both do."""
    part = X.take(subset, axis=1) if hasattr(X, "iloc") else X[:, subset]
    return cross_val_score(estimator, part, y, cv=cv, scoring=scoring).mean()


def fit_and_score(estimator, X, y, subset, cv, scoring):
    """Score a candidate with no overhead."""
    part, scorer = X[:, subset], get_scorer(scoring)
    fits = ((clone(estimator).fit(part[a], y[a]), b) for a, b in cv)
    return np.mean([scorer(model, part[b], y[b]) for model, b in fits])


def _loop(score, subsets, n_jobs):
    def score_all(part):
        return [score(subset) for subset in part]

    parts = (delayed(score_all)(subsets[i::n_jobs]) for i in range(n_jobs))
    scores = np.empty(len(subsets))
    for i, part in enumerate(Parallel(n_jobs)(parts)):
        scores[i::n_jobs] = part
    return scores


def _compare_scores(ours, theirs):
    if np.allclose(ours, theirs, equal_nan=True):
        return "same scores"
    return f"scores differ by {np.mean(np.abs(ours - theirs)):.1g} on average"
