"""The linear algebra that BlockFLD and DCV share.

It works on (samples, samples) or (features, features) products, whichever are smaller.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import linalg, sparse

from .._runtime.arrays import Array
from .._runtime.errors import InputError

#: A direction with less than this share of the largest variance is rounding error.
RANK_TOLERANCE = 1e-11
# Samples are centred in parts of about this many values, and of at least this many columns.
_PART_VALUES = 2**17
_LEAST_COLUMNS = 512


def encode_classes(estimator: object, y: Array) -> tuple[Array, Array]:
    """The sorted classes, of which there must be two or more, and each sample's index."""
    # scikit-learn's own check would warn of many small classes, which is what faces come in.
    if y.dtype.kind == "f" and np.any(y != y.round()):
        raise InputError("Unknown label type: continuous. y must hold classes")
    if y.dtype.kind == "O" and not all(isinstance(label, str) for label in y):
        raise InputError("Unknown label type: objects other than strings. y must hold classes")
    classes, members = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"{type(estimator).__name__} needs at least 2 classes, but got 1 class")
    return classes, members


def class_means(samples: Array, members: Array) -> Array:
    """The means (classes, features), where `members` is each sample's class, from 0."""
    shares = (1 / np.bincount(members)[members]).astype(samples.dtype)
    return sparse.csr_array((shares, (members, np.arange(len(members))))) @ samples


def pivoted_cholesky(gram: Array, floor: float) -> tuple[Array, Array]:
    """L (n, rank) and an order, such that gram[order][:, order] = L L' but for pivots to `floor`.

    Only the lower triangle is read.
    """
    if not gram.size or gram.diagonal().max() <= floor:
        return gram[:, :0], np.arange(len(gram))
    factor, order, rank, _ = linalg.lapack.dpstrf(gram, floor, 1)
    return np.tril(factor[:, :rank]), order - 1


def rank(gram: Array, tolerance: float) -> int:
    """The rank of a Gram matrix, which is overwritten.

    What is less than the share `tolerance` of its largest entry counts as zero.
    """
    (factorise,) = linalg.lapack.get_lapack_funcs(["pstrf"], [gram])
    return max(1, factorise(gram.T, tolerance * gram.diagonal().max(), 1, overwrite_a=True)[2])


def centred_columns(samples: Array, mean: Array) -> Iterator[tuple[slice, Array]]:
    """`samples - mean` in parts that stay in cache, each with its columns."""
    step = max(_LEAST_COLUMNS, _PART_VALUES // len(samples))
    for first in range(0, samples.shape[1], step):
        columns = slice(first, first + step)
        yield columns, samples[:, columns] - mean[columns]


def in_own_span(samples: Array, mean: Array) -> tuple[Array, Callable[[Array], Array]]:
    """`samples - mean` in an orthonormal basis of their span, and the way back for row vectors.

    With more samples than features there is nothing to gain, and the basis stays as it is.
    """
    if len(samples) > samples.shape[1]:
        return samples - mean, lambda vectors: vectors
    gram = np.zeros((len(samples), len(samples)), order="F")
    for _, part in centred_columns(samples, mean):
        linalg.blas.dsyrk(1, part.T, 1, gram, trans=True, lower=True, overwrite_c=True)
    factor, order = pivoted_cholesky(gram, RANK_TOLERANCE * gram.diagonal().max())
    rank = factor.shape[1]

    def to_features(vectors: Array) -> Array:
        weights = np.zeros((len(vectors), len(samples)))
        if vectors.size:
            weights[:, order[:rank]] = linalg.solve_triangular(factor[:rank].T, vectors.T).T
        return np.hstack([weights @ part for _, part in centred_columns(samples, mean)])

    return factor[np.argsort(order)], to_features


def outside_span(vectors: Array, rows: Array, floor: float) -> tuple[Array, int]:
    """What is left of `vectors` outside the span of `rows`, and that span's rank.

    A direction in which the rows scatter by no more than `floor` is not in it.
    """
    if len(rows) > rows.shape[1]:
        axes = principal_axes(rows, floor=floor)
        return vectors - vectors @ axes.T @ axes, len(axes)
    factor, order = pivoted_cholesky(rows @ rows.T, floor)
    rank = factor.shape[1]
    if rank == 0:
        return vectors, 0
    spanning = rows[order[:rank]]
    shares = linalg.cho_solve((factor[:rank], True), spanning @ vectors.T, check_finite=False)
    return vectors - shares.T @ spanning, rank


def principal_axes(rows: Array, most: int | None = None, floor: float = 0.0) -> Array:
    """Orthonormal rows that span `rows`, strongest first, each with a scatter above `floor`."""
    is_wide = len(rows) < rows.shape[1]
    gram = rows @ rows.T if is_wide else rows.T @ rows
    scatters, vectors = np.linalg.eigh(gram)
    count = np.sum(scatters > max(floor, RANK_TOLERANCE * scatters.max(initial=0)))
    # eigh gives the weakest first.
    scatters = scatters[::-1][:count][:most]
    axes = vectors.T[::-1][:count][:most].copy()
    if is_wide:  # The eigenvectors are then mixtures of the rows.
        return axes @ rows / np.sqrt(scatters)[:, None]
    return axes


def fix_signs(axes: Array) -> Array:
    """Make each row's largest entry positive, so that results repeat."""
    return axes * np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))


def supervised_transformer_tags(tags: Any) -> Any:
    """Tell scikit-learn that `fit` needs labels, and that float32 stays float32."""
    tags.target_tags.required = True
    tags.transformer_tags.preserves_dtype = ["float64", "float32"]
    return tags
