"""Block-based Fisher discriminants (paper 1, section 3)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from .._runtime.arrays import Array
from .._runtime.checks import check_integer, check_number
from .._runtime.errors import InputError
from .._runtime.threads import blas_threads, parallel_map, thread_count
from . import subspaces

# The most that the groups in progress may hold together, in bytes.
_WORKING_MEMORY = 2**31
#: The default `regularization`.
REGULARIZATION = 0.3
# Single precision is twice as fast, and is enough for float32 samples with at least this much
# regularization.
_FLOAT32_REGULARIZATION = 0.05
# In single precision, a direction with less than this share of the variance is rounding error.
_FLOAT32_TOLERANCE = 1e-5


class BlockFLD(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A regularised Fisher projection for each group of features.

    `transform` gives unit vectors whose dot product is the mean, over the groups, of the cosine
    between two samples' projections.

    Parameters
    ----------
    groups : array (features,), optional
        Each feature's group, as from `LocalGaborPatterns.feature_groups`. By default there is one.
    n_components : int
        The most dimensions for a group. There are never more than classes - 1.
    regularization : float
        This times the mean eigenvalue of the within-class scatter, in the span of the samples,
        is added to that scatter's diagonal.
    n_jobs : int, optional
        Threads; by default every usable core.

    Attributes
    ----------
    classes_ : array (classes,)
    mean_ : array (features,)
    columns_ : list of arrays
        The features of each group, in the sorted order of the groups.
    components_ : list of arrays (dimensions, group's features)

    References
    ----------
    .. [1] S. Randive and A. Gonde, "A Novel Approach for Face Recognition Using Fusion of Local
       Gabor Patterns", IJECE 2(3), 2012, section 3.

    Examples
    --------
    >>> import numpy as np
    >>> import fastgabor as fg
    >>> X, y = np.random.default_rng(0).random((6, 10)), [0, 0, 1, 1, 2, 2]
    >>> fld = fg.BlockFLD(groups=[0] * 5 + [1] * 5).fit(X, y)
    >>> [part.shape for part in fld.components_]
    [(2, 5), (2, 5)]
    """

    def __init__(
        self,
        groups: ArrayLike | None = None,
        *,
        n_components: int = 200,
        regularization: float = REGULARIZATION,
        n_jobs: int | None = None,
    ) -> None:
        self.groups = groups
        self.n_components = n_components
        self.regularization = regularization
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn a projection for each group.

        Parameters
        ----------
        X : array (n, features)
        y : array (n,)
            Each sample's class. At least one class must have two samples.

        Returns
        -------
        self

        Examples
        --------
        >>> import numpy as np
        >>> import fastgabor as fg
        >>> X, y = np.random.default_rng(0).random((6, 10)), [0, 0, 1, 1, 2, 2]
        >>> fg.BlockFLD().fit(X, y).classes_
        array([0, 1, 2])
        """
        most = check_integer("n_components", self.n_components)
        regularization = check_number("regularization", self.regularization, 0)
        samples, y = validate_data(self, X, y, dtype=_precision_of(X))
        classes, members = subspaces.encode_classes(self, np.asarray(y))
        if len(classes) == len(samples):
            raise InputError("BlockFLD needs two or more samples of at least one class")
        columns = group_columns(self.groups, samples.shape[1])
        mean = samples.mean(axis=0, dtype=np.float64)

        precision = samples.dtype if regularization >= _FLOAT32_REGULARIZATION else np.float64

        def learn(group: int) -> Array:
            centred = samples.take(columns[group], axis=1) - mean[columns[group]].astype(precision)
            return _fisher(centred, members, most, regularization).astype(samples.dtype, order="C")

        # On matrices this small, a thread for each group is quicker than BLAS's own threads. Using
        # both would be many times slower than either. A group takes about 40 bytes for each value.
        affordable = _WORKING_MEMORY // (40 * len(samples) * max(map(len, columns)))
        threads = min(thread_count(self.n_jobs), len(columns), max(1, affordable))
        with blas_threads(1 if threads > 1 else self.n_jobs) as held:
            if not held:  # Another call has set BLAS's threads, so they may be many.
                threads = 1
            components = parallel_map(len(columns), learn, threads)
        if not any(map(len, components)):
            raise InputError("BlockFLD cannot tell the classes apart: all have the same mean")
        self.classes_ = classes
        self.mean_ = mean.astype(samples.dtype)
        self.columns_ = columns
        self.components_ = components
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Project samples.

        Parameters
        ----------
        X : array (n, features)

        Returns
        -------
        array (n, dimensions)
            Unit vectors that hold the projections, group after group. They are float32 if `X`
            is, or holds integers.

        Examples
        --------
        >>> import numpy as np
        >>> import fastgabor as fg
        >>> X, y = np.random.default_rng(0).random((6, 10)), [0, 0, 1, 1, 2, 2]
        >>> vectors = fg.BlockFLD().fit(X, y).transform(X)
        >>> vectors.shape, bool(np.allclose(np.linalg.norm(vectors, axis=1), 1))
        ((6, 2), True)
        """
        check_is_fitted(self)
        samples = validate_data(self, X, dtype=_precision_of(X), reset=False)
        with blas_threads(self.n_jobs):
            parts = [
                (samples.take(columns, axis=1) - self.mean_[columns]) @ components.T
                for columns, components in zip(self.columns_, self.components_, strict=True)
            ]
        sizes = np.array([len(components) for components in self.components_])
        joined = np.concatenate(parts, axis=1, dtype=samples.dtype)
        return as_cosines(joined, sizes, np.ones(len(sizes)))

    @property
    def _n_features_out(self) -> int:
        return sum(map(len, self.components_))

    def __sklearn_tags__(self) -> Any:
        return subspaces.supervised_transformer_tags(super().__sklearn_tags__())


def _precision_of(X: Any) -> list[type]:
    """For `validate_data`. Integers are counts, which float32 holds in half the memory."""
    is_counts = getattr(getattr(X, "dtype", None), "kind", "") in ("i", "u")
    return [np.float32] if is_counts else [np.float64, np.float32]


def group_columns(groups: ArrayLike | None, count: int) -> list[Array]:
    """The columns of each group, in the sorted order of the groups."""
    names = np.zeros(count, int) if groups is None else np.asarray(groups)
    if names.shape != (count,):
        raise InputError(f"groups must name one for each of {count} features, not {names.shape}")
    sizes = np.unique(names, return_counts=True)[1]
    return np.split(np.argsort(names, kind="stable"), np.cumsum(sizes)[:-1])


def as_cosines(joined: Array, sizes: Array, weights: Array) -> Array:
    """Scale groups of `sizes` columns so that rows' dot products are their weighted mean cosine."""
    weights = weights[sizes > 0]
    sizes = sizes[sizes > 0]
    norms = np.sqrt(np.add.reduceat(joined * joined, np.cumsum(sizes) - sizes, axis=1))
    scales = np.sqrt(weights / weights.sum()) / np.where(norms > 0, norms, np.inf)
    return joined * np.repeat(scales.astype(joined.dtype), sizes, axis=1)


def _fisher(centred: Array, members: Array, most: int, regularization: float) -> Array:
    """Fisher's discriminant directions (at most `most`, features), strongest first.

    `members` is the class of each of the `centred` samples. With S_b the scatter between classes,
    and S that within them plus a ridge on its diagonal, the directions solve S_b v = lambda S v
    with v' S v = 1. S_b = M' M, where M holds the class means, each times the root of its class's
    size. So each v is a mixture of the rows of M S^-1, given by an eigenvector of M S^-1 M', which
    is only (classes, classes).
    """
    tolerance = subspaces.RANK_TOLERANCE if centred.dtype == np.float64 else _FLOAT32_TOLERANCE
    sizes = np.bincount(members)
    total = float(np.vdot(centred, centred))
    if not total:
        return np.empty((0, centred.shape[1]))
    means = subspaces.class_means(centred, members)
    roots = np.sqrt(sizes, dtype=means.dtype)[:, None]
    # A class's deviations from its mean sum to zero, so one of them is redundant. Leaving out the
    # first sample, and measuring the rest from an anchor between it and the mean, gives the same
    # scatter from a smaller matrix, D.
    firsts = np.unique(members, return_index=True)[1]
    anchors = (centred[firsts] + roots * means) / (1 + roots)
    rest = np.delete(np.arange(len(members)), firsts)
    deviations = centred[rest]
    deviations -= anchors[members[rest]]
    means *= roots
    # Work with (samples, samples) or (features, features) products, whichever are smaller.
    if len(centred) <= centred.shape[1]:
        within = deviations @ deviations.T
        crossed = deviations @ means.T
        between = means @ means.T
        rank = subspaces.rank(np.block([[within, crossed], [crossed.T, between]]), tolerance)
    else:
        within = deviations.T @ deviations
        crossed = None
        rank = subspaces.rank(within + means.T @ means, tolerance)
    # A least ridge keeps S invertible where each class is one sample repeated, or regularization
    # is 0.
    ridge = max(
        regularization * float(np.trace(within)) / rank, tolerance * total / len(centred) ** 0.5
    )
    within[np.diag_indices_from(within)] += ridge
    factor = linalg.cho_factor(within.T, overwrite_a=True, check_finite=False)
    if crossed is None:
        solved = linalg.cho_solve(factor, means.T, check_finite=False).T
        strengths = solved @ means.T
    else:  # By Woodbury's identity, S^-1 = (I - D' (D D' + ridge)^-1 D) / ridge.
        weights = linalg.cho_solve(factor, crossed, check_finite=False).T
        strengths = (between - weights @ crossed) / ridge
    values, mixtures = np.linalg.eigh(strengths)
    count = min(most, len(sizes) - 1, np.sum(values > tolerance * max(1, values[-1])))
    mixtures = mixtures.T[::-1][:count] / np.sqrt(values[::-1][:count, None])
    if crossed is None:
        return subspaces.fix_signs(mixtures @ solved)
    return subspaces.fix_signs((mixtures @ means - mixtures @ weights @ deviations) / ridge)
