"""Store what a release's users may have stored, and what it answered.

Run it in a checkout of that release: ``python -m tests.stored.record FOLDER``. With
``--new``, it stores only the cases that no folder beside that one has.
"""

import argparse
import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import sdsel


def load_table():
    X, y = load_wine(return_X_y=True, as_frame=True)
    return X.iloc[:, [0, 1, 4, 6, 9, 10, 12]], y


def estimators():
    seed = {"random_state": 0}
    return {
        "forward": sdsel.ForwardSelector(**seed),
        "forward_steered": sdsel.ForwardSelector(
            GaussianNB(),
            cv=sdsel.HoldOut(0.3, n_repeats=2),
            fixed="hue",
            feature_groups=[["alcohol", "malic_acid"]],
            initial=sdsel.IndividualSelector(),
            **seed,
        ),
        "forward_criterion": sdsel.ForwardSelector(
            criterion="fisher", n_features_to_select=3
        ),
        "backward": sdsel.BackwardSelector(**seed),
        "backward_regression": sdsel.BackwardSelector(Ridge(), cv=3),
        "individual": sdsel.IndividualSelector(n_features_to_select="best", **seed),
        "random": sdsel.RandomSelector(n_subsets=20, **seed),
        "floating": sdsel.FloatingSelector(n_subsets=20, **seed),
        "sequential_floating": sdsel.SequentialFloatingSelector(**seed),
        "exhaustive": sdsel.ExhaustiveSelector(n_features_to_select=(1, 2), **seed),
        "genetic": sdsel.GeneticSelector(population_size=6, n_generations=3, **seed),
        "manual": sdsel.ManualSelector(["hue"], pattern="^m"),
        "tree": sdsel.TreeSelector(**seed),
        "pca": sdsel.PCA(3, whiten=True),
        "pcacv": sdsel.PCACV(**seed),
        "lda": sdsel.LDA(),
        "expansion": sdsel.PolynomialExpansion(3),
        "ranking": sdsel.RankingSelector(**seed),
        "ranking_listed": sdsel.RankingSelector(
            GaussianNB(), ranker=["f", "mrmr"], fixed="hue", parsimony="1se", **seed
        ),
        "relevance": sdsel.RelevanceSelector(fixed="hue", **seed),
        "stability": sdsel.StabilitySelector(n_resamples=4, **seed),
        "forward_pipeline": sdsel.ForwardSelector(
            make_pipeline(
                make_column_transformer(
                    (MinMaxScaler(), ["hue", "proline"]), remainder=StandardScaler()
                ),
                LogisticRegression(),
            ),
            scoring="neg_log_loss",
            n_features_to_select=3,
            shortlist=3,
            **seed,
        ),
    }


def displays(stored, X, y):
    """Each display without its figure, which only matplotlib can promise to open."""
    drawn = {
        "search": sdsel.SearchDisplay.from_estimator(stored["forward"]),
        "stability": sdsel.StabilityDisplay.from_estimator(stored["stability"]),
        "projection": sdsel.ProjectionDisplay.from_estimator(stored["lda"], X, y),
        "assessment": sdsel.AssessmentDisplay.from_assessment(stored["assessment"]),
    }
    return {f"{name}_display": replace(each) for name, each in drawn.items()}


def texts(display):
    axes = display.plot().figure_.axes
    return [[ax.get_title(), ax.get_xlabel(), ax.get_ylabel()] for ax in axes]


def answers(estimator, X):
    return {
        "summary": estimator.summary(),
        "names": estimator.get_feature_names_out().tolist(),
        "output": np.asarray(estimator.transform(X[::60])).tolist(),
        "scores": list(getattr(estimator, "history_", {}).get("score", [])),
    }


def predictions(model, X):
    return [each.predict_proba(X[::60]).tolist() for each in (model, model.pipeline_)]


def record(folder, only_new):
    X, y = load_table()
    stored = {name: each.fit(X, y) for name, each in estimators().items()}
    expected = {name: answers(each, X) for name, each in stored.items()}
    stored["assessment"] = sdsel.assess(stored["forward"], X, y)
    expected["assessment"] = repr(stored["assessment"])
    for name, display in displays(stored, X, y).items():
        stored[name], expected[name] = display, texts(replace(display))
    stored["holdout"] = sdsel.HoldOut(0.1, n_repeats=2, random_state=0)
    expected["holdout"] = [held.tolist() for _, held in stored["holdout"].split(X, y)]
    steps = make_pipeline(
        StandardScaler(), sdsel.ManualSelector([0, 3, 4]), sdsel.LDA()
    )
    stored["map"] = sdsel.AffineMap.from_estimator(steps.fit(X, y))
    expected["map"] = steps.transform(X[::60]).tolist()
    model = sdsel.SelectedModel(estimators()["forward_steered"]).fit(X, y)
    stored["model"], expected["model"] = model, predictions(model, X)
    stored["explanation"] = sdsel.explain(model, X, y, random_state=0)
    expected["explanation"] = repr(stored["explanation"])
    for other in folder.parent.glob("*/expected.json") if only_new else ():
        if other.parent != folder:
            for name in json.loads(other.read_text()).keys() & stored.keys():
                del stored[name], expected[name]
    folder.mkdir(exist_ok=True)
    for name, each in stored.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(each, protocol=4))
    if "map" in stored:
        (folder / "map.json").write_text(json.dumps(stored["map"].to_dict()))
    (folder / "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--new", action="store_true")
    arguments = parser.parse_args()
    record(arguments.folder, arguments.new)
