"""Discriminative common vectors (Cevikalp et al. 2005; paper 2, equations 3 to 10)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from .._runtime.arrays import Array
from .._runtime.errors import InputError
from .._runtime.threads import blas_threads
from . import subspaces


class DCV(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Project onto directions in which the samples of each class do not vary at all.

    Each class's training samples collapse to one point, its common vector. Such directions
    exist only with more features than samples - classes.

    Parameters
    ----------
    n_jobs : int, optional
        Threads; by default every usable core.

    Attributes
    ----------
    classes_ : array (classes,)
    mean_ : array (features,)
        What `transform` subtracts, so that the mean common vector lies at zero.
    components_ : array (at most classes - 1, features)
        The principal axes of the common vectors.

    References
    ----------
    .. [1] Thangairulappan and Jeyasingh, "Face Representation Using Combined Method of Gabor
       Filters, Wavelet Transformation and DCV and Recognition Using RBF", 2012,
       equations 3 to 10.
    .. [2] H. Cevikalp, M. Neamtu, M. Wilkes and A. Barkana, "Discriminative Common Vectors for Face
       Recognition", IEEE TPAMI 27(1), 2005.

    Examples
    --------
    >>> import numpy as np
    >>> import fastgabor as fg
    >>> X, y = np.random.default_rng(0).random((6, 10)), [0, 0, 1, 1, 2, 2]
    >>> points = fg.DCV().fit_transform(X, y)
    >>> bool(np.allclose(points[0], points[1]))
    True
    """

    def __init__(self, *, n_jobs: int | None = None) -> None:
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the common vectors and their axes.

        Parameters
        ----------
        X : array (n, features)
        y : array (n,)
            Each sample's class.

        Returns
        -------
        self

        Examples
        --------
        >>> import numpy as np
        >>> import fastgabor as fg
        >>> X, y = np.random.default_rng(0).random((6, 10)), [0, 0, 1, 1, 2, 2]
        >>> fg.DCV().fit(X, y).components_.shape
        (2, 10)
        """
        samples, y = validate_data(self, X, y, dtype=[np.float64, np.float32])
        classes, members = subspaces.encode_classes(self, np.asarray(y))
        with blas_threads(self.n_jobs):
            # Every class counts alike, whatever its size.
            shares = 1 / (len(classes) * np.bincount(members)[members])
            mean = (shares.astype(samples.dtype) @ samples).astype(np.float64)
            points, to_features = subspaces.in_own_span(samples, mean)
            means = subspaces.class_means(points, members)
            floor = subspaces.RANK_TOLERANCE * np.sum(points**2, axis=1).max()
            # A class's deviations from its mean sum to zero, so its first one adds nothing.
            firsts = np.unique(members, return_index=True)[1]
            deviations = np.delete(points - means[members], firsts, axis=0)
            common, rank = subspaces.outside_span(means - means.mean(axis=0), deviations, floor)
            if rank == samples.shape[1]:
                raise InputError(
                    "DCV needs a null space of the within-class scatter, but"
                    f" {len(samples)} samples of {len(classes)} classes vary in all"
                    f" {samples.shape[1]} feature(s):"
                    " it takes more features than samples - classes"
                )
            axes = subspaces.principal_axes(common, len(classes) - 1, floor)
            if not len(axes):
                raise InputError("DCV cannot tell the classes apart: they have one common vector")
            components = subspaces.fix_signs(to_features(axes).astype(samples.dtype))
        self.classes_ = classes
        self.mean_ = mean.astype(samples.dtype)
        self.components_ = components
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Project samples onto `components_`.

        Parameters
        ----------
        X : array (n, features)

        Returns
        -------
        array (n, components)
            float32 stays float32.

        Examples
        --------
        >>> import numpy as np
        >>> import fastgabor as fg
        >>> X, y = np.random.default_rng(0).random((6, 10)), [0, 0, 1, 1, 2, 2]
        >>> fg.DCV().fit(X, y).transform(X[:4]).shape
        (4, 2)
        """
        check_is_fitted(self)
        options = {"dtype": [np.float64, np.float32], "reset": False}
        samples = validate_data(self, X, ensure_all_finite=False, **options)
        out = np.zeros((len(samples), len(self.components_)), samples.dtype)
        with blas_threads(self.n_jobs), np.errstate(invalid="ignore"):
            for columns, part in subspaces.centred_columns(samples, self.mean_):
                out += part @ self.components_[:, columns].T
        if not np.isfinite(out).all():  # Checking every sample would take as long as the product.
            validate_data(self, X, **options)
        return out

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Any:
        return subspaces.supervised_transformer_tags(super().__sklearn_tags__())
