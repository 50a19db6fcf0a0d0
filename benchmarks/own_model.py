"""How well the user's own model does on each method's columns, on unseen rows."""

import json
from functools import partial

import numpy as np
from scipy.stats import gmean, rankdata

import sdsel
from benchmarks import own_model_peers as peers
from benchmarks.own_model_tasks import MODELS, SIZES, TUNING, UNSEEN, trials
from benchmarks.report import skip

#: The peers whose choice does not depend on the model.
PEERS = {
    "lasso path": peers.lasso,
    "forest importance": partial(peers.importance, kind="forest"),
    "LightGBM's gain": partial(peers.importance, kind="LightGBM"),
    "SHAP elimination": peers.shap_elimination,
    "mRMR": peers.mrmr,
    "F": peers.f,
}


class Results:
    """Computes each choice and score once, and keeps them in a folder if given one."""

    def __init__(self, folder):
        self._path, self._known = folder and folder / "own_model.jsonl", {}
        if self._path and self._path.exists():
            lines = self._path.read_text(encoding="utf-8").splitlines()
            self._known = dict(map(json.loads, lines))

    def get(self, trial, title, compute):
        """Return ``compute(trial)``."""
        if (key := f"{trial.name}, {trial.seed}, {title}") not in self._known:
            self._known[key] = compute(trial)
            if self._path:
                with self._path.open("a", encoding="utf-8") as file:
                    print(json.dumps([key, self._known[key]]), file=file)
        return self._known[key]

    def score(self, trial, kind, columns):
        """Return a model's test score on some columns, or 0 if that is more.

        One outlier can take a linear model's R² to -50, and would decide every mean.
        """
        title = f"{kind} on {sorted(columns)}"
        return max(self.get(trial, title, lambda trial: trial.score(kind, columns)), 0)


def _ours(trial, kind, **settings):
    selector = sdsel.RankingSelector(trial.model(kind), scoring=trial.scoring)
    selector.set_params(random_state=trial.seed, **settings)
    return selector.fit(trial.tables(kind)[0], trial.y).selected_.tolist()


def _ours_at_each_size(trial, kind):
    return [_ours(trial, kind, n_features_to_select=size) for size in SIZES]


#: The methods that decide how many features to keep for the linear model.
ANY_SIZE = {
    "RankingSelector": partial(_ours, kind="linear"),
    "F, ReliefF or NCA, parsimony=0": partial(
        _ours, kind="linear", ranker=["f", "relieff", "nca"], parsimony=0
    ),
    "LassoCV": peers.lasso_cv,
}


def own_model(data, cache=None):
    """Yield tables as (name, columns, rows). Each task counts alike."""
    if not data.has_tasks():
        return skip("own_model", "it needs --data with a folder tasks/")
    results = Results(cache)
    tasks = [list(trials(data, name)) for name in TUNING + UNSEEN]
    rows = {name: [name] for name in ("RankingSelector", "RFE", *PEERS)}
    leads = []
    for kind in MODELS:
        methods = {
            f"RankingSelector for {kind}": partial(_ours_at_each_size, kind=kind),
            f"RFE of {kind}": partial(peers.rfe, kind=kind),
            **PEERS,
        }
        scores = np.array(
            [
                [_mean_score(results, task, kind, *method) for task in tasks]
                for method in methods.items()
            ]
        )
        ranks = rankdata(-scores, axis=0).mean(axis=1)
        for row, own, rank in zip(rows.values(), scores, ranks, strict=True):
            row.append(f"{own.mean():.1f} ({rank:.1f})")
        leads.append([kind, *_leads(scores, list(rows))])
    yield "own_model", ["method", *MODELS], rows.values()
    halves = "all tasks", "tuning tasks", "other tasks"
    yield "own_model_leads", ["model", *halves], leads
    rows = (_any_size(results, tasks, *method) for method in ANY_SIZE.items())
    yield "own_model_sizes", ["method", *halves], rows


def _halves(values):
    return values, values[..., : len(TUNING)], values[..., len(TUNING) :]


def _mean_score(results, task, kind, name, choose):
    return np.mean(
        [
            results.score(trial, kind, columns)
            for trial in task
            for columns in results.get(trial, name, choose)
        ]
    )


def _leads(scores, names):
    """Compare the first method with the best of the others, task by task."""
    for part in _halves(scores):
        best = 1 + part[1:].mean(axis=1).argmax()
        leads = part[0] - part[best]
        error = leads.std(ddof=1) / np.sqrt(len(leads))
        yield f"{leads.mean():+.1f} ± {error:.1f} on {names[best]}"


def _any_size(results, tasks, name, choose):
    def outcome(trial):
        columns = results.get(trial, name, choose)
        return results.score(trial, "linear", columns), len(columns)

    means = np.transpose([np.mean(list(map(outcome, task)), axis=0) for task in tasks])
    return [name, *(f"{s.mean():.1f} ({gmean(n):.0f})" for s, n in _halves(means))]
