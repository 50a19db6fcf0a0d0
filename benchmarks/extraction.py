"""PCA, LDA, the expansion and ``AffineMap``, beside scikit-learn."""

from functools import partial

import numpy as np
from sklearn import decomposition
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import sdsel
from benchmarks.data import generate
from benchmarks.timing import Row, measure, peak_megabytes


def _race(work, ours, theirs, target, calls=1):
    seconds, peer_seconds = (
        measure(lambda run=run: [run() is None for _ in range(calls)], seconds=1)[0]
        / calls
        for run in (ours, theirs)
    )
    note = f"peak {peak_megabytes(ours):.0f} MB, peer {peak_megabytes(theirs):.0f} MB"
    return Row(work, "scikit-learn", peer_seconds, seconds, target, note)


def _pca(shape, target, shift=0):
    X = np.random.default_rng(0).normal(size=shape) + shift
    ours, theirs = (partial(cls(0.95).fit, X) for cls in (sdsel.PCA, decomposition.PCA))
    work = f"PCA(0.95) on {shape[0]:,} x {shape[1]:,}{', shifted' * bool(shift)}"
    return _race(work, ours, theirs, target)


def _lda(shape):
    X, y = generate(*shape)
    ours, theirs = (
        partial(cls().fit, X, y) for cls in (sdsel.LDA, LinearDiscriminantAnalysis)
    )
    return _race(f"LDA on {shape[0]:,} x {shape[1]}", ours, theirs, 5)


def _expansion():
    X = np.random.default_rng(0).normal(size=(100_000, 30))
    ours, theirs = (
        partial(cls(2).fit_transform, X)
        for cls in (sdsel.PolynomialExpansion, PolynomialFeatures)
    )
    return _race("degree-2 expansion of 100,000 x 30", ours, theirs, 4)


def _one_row():
    X, y = generate(2000, 50)
    steps = StandardScaler(), decomposition.PCA(10), LinearDiscriminantAnalysis()
    pipeline = make_pipeline(*steps).fit(X, y)
    affine = sdsel.AffineMap.from_estimator(pipeline)
    ours, theirs = (partial(each.transform, X[:1]) for each in (affine, pipeline))
    return _race("one row through an AffineMap", ours, theirs, 25, calls=200)


def extraction(data):
    """Projections, the expansion and the shipped map."""
    yield _pca((100, 20_000), 4)
    yield _pca((3000, 1500), 3)
    yield _pca((100_000, 100), 1)
    yield _pca((100_000, 100), 1, shift=1e9)
    yield _lda((100_000, 100))
    yield _lda((20_000, 500))
    yield _expansion()
    yield _one_row()
