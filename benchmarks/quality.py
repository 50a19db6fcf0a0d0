"""How good each method's choice is, on rows that it never saw."""

import json
import re
import time

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import gmean
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import sdsel
from benchmarks import quality_methods as methods
from benchmarks.report import duration

#: Few rows make selection matter, and keep the peers affordable.
MOST_TRAINING_ROWS = 400
#: Splits of a set, and of one so small that a test row is worth several points.
REPEATS, REPEATS_IF_SMALL = 8, 32
#: The models that are fitted to the chosen columns.
MODELS = {
    "1-NN": KNeighborsClassifier(1),
    "SVC": SVC(),
    "forest": RandomForestClassifier(random_state=0),
}
TABLES = "credit_data", "wa_churn"


def split(X, y, name, seed):
    """Return standardised training and test rows, and their classes."""
    size = len(y) * 3 // 4
    size = size if name == "madelon" else min(size, MOST_TRAINING_ROWS)
    X, X_test, y, y_test = train_test_split(
        X, y, train_size=size, stratify=y, random_state=seed
    )
    scaler = StandardScaler().fit(X)
    return scaler.transform(X), scaler.transform(X_test), y, y_test


def errors(columns, X, X_test, y, y_test):
    """Return each model's balanced error in percent, on some columns."""
    fitted = {name: clone(m).fit(X[:, columns], y) for name, m in MODELS.items()}
    return {
        name: 100 - 100 * balanced_accuracy_score(y_test, m.predict(X_test[:, columns]))
        for name, m in fitted.items()
    }


def _trial(method, seed, X, X_test, y, y_test):
    """Time a method's choice, in a worker that joblib holds to one thread."""
    start = time.process_time()
    columns = np.sort(method.choose(X, y, seed))
    seconds = time.process_time() - start
    return {
        "columns": columns.tolist(),
        "seconds": method.estimate(X, y, columns) if method.estimate else seconds,
        **errors(columns, X, X_test, y, y_test),
    }


def trials(data, name, method, cache=None):
    """Run a method on the splits of one set, unless `cache` holds the results."""
    path = cache and cache / re.sub(r"\W+", "_", method.name) / f"{name}.json"
    if path and path.exists():
        return json.loads(path.read_text(encoding="utf-8"))
    X, y = data.load(name)
    repeats = REPEATS_IF_SMALL if len(y) < MOST_TRAINING_ROWS else REPEATS
    results = Parallel(-1)(
        delayed(_trial)(method, seed, *split(X, y, name, seed))
        for seed in range(repeats // 4 if method.slow else repeats)
    )
    if path:
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(results), encoding="utf-8")
    return results


def _stability(results, n_columns):
    """Return Nogueira's index. Keeping every column in every split counts as 1."""
    chosen = np.array([np.isin(range(n_columns), r["columns"]) for r in results])
    by_chance = chosen.mean() * (1 - chosen.mean())
    return 1 - chosen.var(axis=0, ddof=1).mean() / by_chance if by_chance else 1.0


def _size(results):
    return np.mean([len(result["columns"]) for result in results])


def _summary(method, sets, widths):
    """Average over the sets: geometrically for sizes and times, which vary widely."""
    means = [
        np.mean([np.mean([r[model] for r in results]) for results in sets])
        for model in MODELS
    ]
    stability = np.mean(list(map(_stability, sets, widths)))
    seconds = gmean([np.median([r["seconds"] for r in results]) for results in sets])
    return [
        method.name.removesuffix(", ten"),
        *(f"{mean:.1f}" for mean in means),
        f"{gmean(list(map(_size, sets))):.0f}",
        *(
            ["", ""]
            if method is methods.ALL
            else [f"{stability:.2f}", duration(seconds)]
        ),
    ]


def _cell(results):
    values = [result["1-NN"] for result in results]
    return (
        f"{np.mean(values):.1f} ± {np.std(values, ddof=1):.1f} ({_size(results):.0f})"
    )


def quality(data, cache=None):
    """Yield tables as (name, columns, rows)."""
    names = data.names()
    widths = [data.load(name)[0].shape[1] for name in names]
    results = {
        method: [trials(data, name, method, cache) for name in names]
        for method in (*methods.ANY_SIZE, *methods.SLOW, *methods.TEN)
    }
    quarters = {
        method: [each if method.slow else each[: len(each) // 4] for each in sets]
        for method, sets in results.items()
    }
    columns = ["method", *MODELS, "features", "stability", "CPU time"]
    for title, chosen, source in [
        ("quality", methods.ANY_SIZE, results),
        ("quality_slow", [methods.ALL, methods.RANKING, *methods.SLOW], quarters),
        ("quality_ten", methods.TEN, results),
    ]:
        yield title, columns, [_summary(m, source[m], widths) for m in chosen]
    chosen = [methods.ALL, methods.RANKING, methods.FORWARD, methods.SKLEARN_FORWARD]
    rows = [[n, *(_cell(results[m][i]) for m in chosen)] for i, n in enumerate(names)]
    yield "quality_sets", ["data", *(method.name for method in chosen)], rows
    if all(map(data.has_table, TABLES)):
        peers = ["SelectKBest", "SelectKBest, whole categories", "all features"]
        columns = ["data", "features", "RankingSelector", *peers]
        yield "quality_tables", columns, _business_tables(data)


def _business_tables(data):
    """Yield the ROC AUC of logistic regression on tables with categories and gaps."""
    for name in TABLES:
        X, y = data.table(name)
        for size in 3, 5, 10:
            aucs = [_table_trial(X, y, size, seed) for seed in range(REPEATS)]
            yield [name, str(size), *(f"{auc:.3f}" for auc in np.mean(aucs, axis=0))]


def _table_trial(X, y, size, seed):
    X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=seed)
    encoder = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    model = make_pipeline(encoder, LogisticRegression())
    selector = sdsel.RankingSelector(
        model, scoring="roc_auc", n_features_to_select=size, random_state=seed
    )
    # SelectKBest sees encoded columns. To get as many features as we do, a category
    # comes whole, with the F of its best level.
    f = [
        np.nanmax(SelectKBest(k="all").fit(encoded, y).scores_)
        for encoded in (clone(encoder).fit_transform(X[[column]]) for column in X)
    ]
    plain = make_pipeline(encoder, SelectKBest(k=size), LogisticRegression())

    def auc(model, columns=X.columns):
        fitted = clone(model).fit(X[columns], y)
        return roc_auc_score(y_test, fitted.decision_function(X_test[columns]))

    return [
        auc(model, selector.fit(X, y).get_feature_names_out()),
        auc(plain),
        auc(model, X.columns[np.argsort(f)[-size:]]),
        auc(model),
    ]


def known_answers(data):
    """Check LDA against the vowel errors in The Elements of Statistical Learning."""
    frame = data.frame("vowel")
    train, y = frame.pop("split") == "train", frame.pop("class")
    X = frame.drop(columns="speaker")
    for size, rows, label, published in [
        (10, train, "training", 167),
        (10, ~train, "test", 257),
        (2, ~train, "test", 227),
    ]:
        lda = sdsel.LDA(size).fit(X[train], y[train])
        model = NearestCentroid().fit(lda.transform(X[train]), y[train])
        errors = np.sum(model.predict(lda.transform(X[rows])) != y[rows])
        if errors != published:
            raise AssertionError(
                f"{errors} {label} errors in {size} dimensions, not {published}."
            )
        yield [
            f"vowel, {label} errors in {size} dimensions",
            str(errors),
            str(published),
        ]
