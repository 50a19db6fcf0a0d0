"""Fisher's linear discriminants, as a projection."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from sdsel.core.linalg import leading_signs, sums_of_squares
from sdsel.core.parameters import is_real, require, require_count
from sdsel.core.types import Array, Table
from sdsel.extraction.projection import Projection
from sdsel.extraction.row_blocks import centred_blocks
from sdsel.extraction.spectrum import Spectrum, decompose
from sdsel.tables.reading import as_numbers
from sdsel.tables.suspects import warn_of_misaligned_index
from sdsel.tables.targets import encode_classes, read_targets
from sdsel.tables.transformer import all_or_nothing

#: The least within-class share of a direction's scatter. It keeps the weight of a
#: perfectly separating direction finite.
_FLOOR = 1e-6


class LDA(Projection):
    """Project onto the directions that best separate the classes.

    The output is centred, and has unit pooled within-class variance (divisor rows
    minus classes; with shrinkage, as the shrunk scatter estimates it). Rescaling a
    column changes nothing but signs. Singular and wide data work, and a column that
    separates the classes perfectly leads with a finite weight.

    Parameters
    ----------
    n_components : int, default=None
        None is the most there are: the rank of the centred data or one less than the
        number of classes, whichever is smaller.
    shrinkage : "auto", "ledoit-wolf" or float, default="auto"
        How far the within-class scatter of the standardised columns is pulled towards
        a scaled identity, from 0 (a plain pseudo-inverse) to 1. "auto" is Ledoit-Wolf
        when rows - classes < 3 * varying features, where plain LDA overfits, else 0.
    priors : array-like of shape (n_classes,) or dict, default=None
        Positive weights of the class means, in the order of ``classes_`` or by label.
        None is the classes' shares of the rows.

    Attributes
    ----------
    scalings_ : ndarray of shape (n_features, n_components)
        The projection.
    mean_ : ndarray of shape (n_features,)
        What is subtracted first: the class means, weighted by the priors.
    means_ : ndarray of shape (n_classes, n_features)
        The class means.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each component's share of the separation.
    shrinkage_ : float
        The shrinkage used.
    n_components_ : int
        The number of components.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if those were all strings.

    See Also
    --------
    sklearn.discriminant_analysis.LinearDiscriminantAnalysis : The classifier.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sdsel import LDA
    >>> X, y = load_iris(return_X_y=True)
    >>> LDA().fit(X, y).explained_variance_ratio_.round(4)
    array([0.9912, 0.0088])
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        shrinkage: float | str | None = "auto",
        priors: Any = None,
    ) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage
        self.priors = priors

    @all_or_nothing
    def fit(self, X: Table, y: Any) -> Self:
        """Find the discriminants.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The data.
        y : array-like of shape (n_samples,)
            The class labels.

        Returns
        -------
        self
            The fitted transformer.
        """
        require_count(self.n_components, "n_components", optional=True)
        amount: Any = self.shrinkage
        named = amount in ("auto", "ledoit-wolf")
        valid = named or (is_real(amount) and 0 <= amount <= 1)
        expected = "'auto', 'ledoit-wolf' or a number from 0 to 1"
        require(valid, "shrinkage", expected, amount)
        table = self._learn_columns(X)
        X = as_numbers(table, finite=False)
        labels = read_targets(y, len(X))
        self.classes_, codes = encode_classes(labels, suspect_counts=True)
        warn_of_misaligned_index(table, y)
        counts = np.bincount(codes)
        priors = self._read_priors(counts)
        spectrum = decompose(table, X, standardise=True)
        spectrum.warn_of_lost_columns()
        available = min(len(spectrum.squares), len(counts) - 1)
        self.n_components_ = self.n_components or available
        if self.n_components_ > available:
            raise ValueError(
                f"n_components={self.n_components}, but {len(counts)} classes in "
                f"{X.shape[1]} feature(s) of rank {len(spectrum.squares)} give only "
                f"{available}."
            )

        # From here on, coordinates are along the principal axes of the standardised
        # columns, which leaves out what the pseudo-inverse of their scatter would.
        offsets = _class_sums(X, spectrum.origin, codes) / counts[:, None]
        offsets -= spectrum.mean - spectrum.origin
        means = (offsets * spectrum.scale) @ spectrum.axes.T
        means -= counts @ means / len(X)
        within = np.diag(spectrum.squares) - (means.T * counts) @ means
        n_varying, freedom = np.count_nonzero(spectrum.scale), len(X) - len(counts)
        if amount == "auto" and freedom >= 3 * n_varying:
            amount = 0
        if isinstance(amount, str):
            amount = _ledoit_wolf(X, spectrum, offsets, codes, within)
        identity = np.eye(len(within)) * max(within.trace(), 0) / n_varying
        within = (1 - amount) * within + amount * identity
        between = (means - priors @ means) * np.sqrt(len(X) * priors)[:, None]
        directions, separations = _discriminants(within, between, available)

        loadings = directions[: self.n_components_] @ spectrum.axes
        loadings *= leading_signs(loadings)[:, None] * np.sqrt(max(freedom, 1))
        self.scalings_: Array = (loadings * spectrum.scale).T
        self.means_ = spectrum.mean + offsets
        self.mean_ = spectrum.mean + priors @ offsets
        shares = separations / (separations.sum() or 1.0)
        self.explained_variance_ratio_ = shares[: self.n_components_]
        self.shrinkage_ = float(amount)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _read_priors(self, counts: Array) -> Array:
        priors = counts if self.priors is None else self.priors
        if hasattr(priors, "keys") and set(priors.keys()) == set(self.classes_):
            priors = [priors[label] for label in self.classes_]
        priors = np.asarray(priors)
        valid = (
            priors.shape == counts.shape
            and priors.dtype.kind in "iuf"
            and (np.isfinite(priors) & (priors > 0)).all()
        )
        expected = f"{len(counts)} positive numbers, one per class"
        require(valid, "priors", expected, self.priors)
        return np.asarray(priors / priors.sum(dtype=np.float64))

    def _weights(self) -> Array:
        return self.scalings_

    def _outcome(self) -> str:
        return f"{self.n_components_}, {len(self.classes_)} classes"


def _class_sums(X: Array, origin: Array, codes: Array) -> Array:
    members = sparse.csc_array((np.ones(len(X)), codes, np.arange(len(X) + 1)))
    return np.asarray(
        sum(members[:, rows] @ block for rows, block in centred_blocks(X, origin))
    )


def _ledoit_wolf(
    X: Array, spectrum: Spectrum, offsets: Array, codes: Array, within: Array
) -> float:
    """Return Ledoit and Wolf's shrinkage for the standardised within-class rows."""
    fourth_powers = 0.0
    for rows, block in centred_blocks(X, spectrum.mean):
        lengths = sums_of_squares(((block - offsets[codes[rows]]) * spectrum.scale).T)
        fourth_powers += lengths @ lengths
    size = np.square(within).sum()
    noise = fourth_powers - size / len(X)
    distance = size - within.trace() ** 2 / np.count_nonzero(spectrum.scale)
    spherical = distance <= 1e-12 * size or within.trace() < _FLOOR
    return 0.0 if spherical else float(np.clip(noise / distance, 0, 1))


def _discriminants(within: Array, between: Array, count: int) -> tuple[Array, Array]:
    """Return directions of unit within-class scatter, and their between-class one."""
    factor = np.linalg.cholesky(within + between.T @ between)
    whitened = np.linalg.solve(factor, between.T)
    vectors, lengths, _ = np.linalg.svd(whitened, full_matrices=False)
    directions = np.linalg.solve(factor.T, vectors[:, :count]).T
    shares = lengths[:count] ** 2
    # Directions at the floor tie. The shortest has most separation per unit length.
    floored = shares > 1 - _FLOOR
    if floored.any():
        tied = directions[floored]
        directions[floored] = np.linalg.eigh(tied @ tied.T)[1].T @ tied
    rest = np.maximum(1 - shares, _FLOOR)
    return directions / np.sqrt(rest)[:, None], np.minimum(shares, 1 - _FLOOR) / rest
