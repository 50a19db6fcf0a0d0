"""An inverse Hessian, held as a sum of terms ``factor * v v'``.

In this form a term is all that it takes to add a coefficient or to pin one at zero,
and two terms make a BFGS update. So a candidate appends to its parent's inverse.
"""

from typing import NamedTuple

from sdsel.core.types import Array
from sdsel.kernels.compiled import inlined
from sdsel.kernels.vectors import add_up, load, spread, store

#: Every vector of coefficients is padded with zeros to a multiple of this length.
WIDTH = 8


class Inverse(NamedTuple):
    """Room for the terms, of which a range is in use."""

    vectors: Array
    factors: Array
    #: How much of each vector counts. What follows its padding is left over.
    lengths: Array


@inlined
def dot(a: Array, b: Array, length: int) -> float:
    """Return the inner product of two padded vectors."""
    total = spread(0.0, WIDTH)
    for q in range(0, length, WIDTH):
        total += load(a, (q,), WIDTH) * load(b, (q,), WIDTH)
    return float(add_up(total))


@inlined
def combine(out: Array, a: Array, factor: float, b: Array, length: int) -> None:
    """Set `out` to ``a + factor * b``."""
    for q in range(0, length, WIDTH):
        store(out, (q,), load(a, (q,), WIDTH) + factor * load(b, (q,), WIDTH))


@inlined
def multiply(out: Array, a: Array, b: Array, length: int) -> None:
    """Set `out` to ``a * b``."""
    for q in range(0, length, WIDTH):
        store(out, (q,), load(a, (q,), WIDTH) * load(b, (q,), WIDTH))


@inlined
def clear(out: Array, length: int) -> None:
    """Set a vector and its padding to zero."""
    for q in range(0, length, WIDTH):
        store(out, (q,), spread(0.0, WIDTH))


@inlined
def add_terms(inverse: Inverse, start: int, stop: int, x: Array, out: Array) -> None:
    """Add the product of some of the terms and `x` to `out`."""
    for term in range(start, stop):
        vector, length = inverse.vectors[term], inverse.lengths[term]
        combine(
            out, out, inverse.factors[term] * dot(vector, x, length), vector, length
        )


@inlined
def add_coefficient(
    inverse: Inverse, start: int, term: int, q: int, spare: Array
) -> float:
    """Turn the Hessian's row `q`, held in place of a term, into its vector.

    This is block inversion: for a row ``(h, d)`` the vector is ``(H^-1 h, -1)``,
    and the factor is one over the pivot ``d - h' H^-1 h``, which is returned.
    """
    row = inverse.vectors[term]
    clear(spare, q + 1)
    add_terms(inverse, start, term, row, spare)
    spare[q] = -1.0
    pivot = -dot(spare, row, q + 1)
    combine(row, spare, 0.0, spare, q + 1)
    inverse.lengths[term] = q + 1
    return pivot


@inlined
def pin_coefficient(
    inverse: Inverse, term: int, q: int, coefs: Array, size: int, spare: Array
) -> None:
    """Add the term that keeps coefficient `q` from moving, and move it to zero.

    The other coefficients follow along ``H^-1 e_q``, which makes up for it best.
    """
    vector = inverse.vectors[term]
    clear(vector, size)
    clear(spare, size)
    spare[q] = 1.0
    add_terms(inverse, 0, term, spare, vector)
    factor = -1 / vector[q] if vector[q] > 0 else 0.0
    inverse.factors[term], inverse.lengths[term] = factor, size
    combine(coefs, coefs, factor * coefs[q], vector, size)
