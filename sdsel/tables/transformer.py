"""What every estimator in the package shares."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from sdsel.core.messages import listing
from sdsel.core.migrations import Versioned
from sdsel.core.types import Array, Table
from sdsel.tables.reading import as_table, column_labels, plain_label


class Transformer(Versioned, TransformerMixin, BaseEstimator):
    """A transformer that knows its input columns, and is fitted wholly or not at all.

    Fitted attributes end in an underscore, private ones too, and hold only arrays,
    built-ins and public classes, so that pickles outlive our internals.
    """

    n_features_in_: int

    def summary(self) -> str:
        """Describe the fitted transformer in one line.

        Returns
        -------
        str
            The class, the numbers of features in and out, and the main figure.
        """
        check_is_fitted(self)
        return f"{type(self).__name__} {self.n_features_in_} -> {self._outcome()}"

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted_" in vars(self)

    def _outcome(self) -> str:
        """Return what follows the arrow in the summary."""
        raise NotImplementedError

    def _learn_columns(self, X: Table) -> Table:
        """Check the table given to ``fit``, and note its columns."""
        X = as_table(X)
        validate_data(self, X, "no_validation", skip_check_array=True)
        # scikit-learn keeps names only if they are strings.
        self._other_labels_ = _other_labels(X)
        return X

    def _match_columns(self, X: Table) -> Table:
        """Check that a table has the columns that ``fit`` saw."""
        X = as_table(X)
        names = getattr(self, "feature_names_in_", None)
        labels = _other_labels(X)
        if labels is not None or self._other_labels_ is not None:
            given = labels or column_labels(X)
            fitted = self._other_labels_ if names is None else list(names)
            if given and fitted and given != fitted:
                raise ValueError(
                    f"X has the columns {listing(given)}, but {type(self).__name__} "
                    f"was fitted on {listing(fitted)}. Pass the same columns in the "
                    "same order."
                )
        validate_data(self, X, "no_validation", reset=False, skip_check_array=True)
        return X

    def _input_names(self, input_features: Any = None) -> Array:
        """Return the input's names, ``x0, x1, ...`` if it had none."""
        check_is_fitted(self)
        names: Array = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return names

    def _forget(self, keep: tuple[str, ...] = ()) -> None:
        for name in list(vars(self)):
            if name.endswith("_") and not name.startswith("__") and name not in keep:
                delattr(self, name)


def _other_labels(X: Table) -> list[Any] | None:
    labels = column_labels(X)
    if labels is None or all(isinstance(label, str) for label in labels):
        return None
    return list(map(plain_label, labels))


_Fit = TypeVar("_Fit", bound=Callable[..., Any])


def all_or_nothing(fit: _Fit) -> _Fit:
    """Make a ``fit`` start afresh, and leave the estimator unfitted if it raises."""

    @functools.wraps(fit)
    def guarded(self: Transformer, *args: Any, **kwargs: Any) -> Transformer:
        self._forget()
        try:
            fit(self, *args, **kwargs)
        except BaseException as error:
            # The steps that a search finished let the user resume after Ctrl-C.
            self._forget(("_record_",) if isinstance(error, KeyboardInterrupt) else ())
            raise
        self._fitted_ = True
        return self

    return cast(_Fit, guarded)
