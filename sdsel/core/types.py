"""Type aliases."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
#: An array, a nested list, a sparse matrix or a data frame.
Table: TypeAlias = Any
#: A scikit-learn estimator. scikit-learn ships no types.
Estimator: TypeAlias = Any
Seed: TypeAlias = int | np.random.RandomState | None
#: A kernel's index. Unsigned ones spare numba a test for negative values.
Index: TypeAlias = Any
#: An element of a structured array, which a kernel reaches through one pointer.
Record: TypeAlias = Any
