"""The radial basis function network of paper 2 (equations 11 to 14)."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .._runtime.arrays import Array
from .._runtime.checks import check_choice, check_integer, check_number
from .._runtime.errors import InputError
from .._runtime.threads import blas_threads
from . import subspaces

SOLVERS = ("direct", "delta")
# A squared distance below this share of the largest is rounding.
_ROUNDING = 1e-13
# The normal equations keep about six digits while their reciprocal condition is above this.
_LEAST_CONDITION = 1e-10


class RBFNetwork(ClassifierMixin, BaseEstimator):
    """One Gaussian hidden unit for each class, centred on its mean, and linear outputs.

    Parameters
    ----------
    width : "median" or float
        A unit is ``exp(-|x - centre|^2 / width^2)``. "median" takes width^2 to be the median
        squared distance between centres.
    solver : "direct" or "delta"
        Least squares, or the paper's delta rule from random weights.
    normalize : bool
        First scale each sample to [-1, 1] by its own least and greatest feature (equation 11).
    max_epochs : int
        The most passes over the samples that the delta rule makes.
    tol : float
        The delta rule stops once the mean squared error is at most `tol` or falls no further.
    random_state : int, RandomState or None
        For the delta rule's first weights. Samples are taken in the order given.
    n_jobs : int, optional
        Threads; by default every usable core.

    Attributes
    ----------
    classes_ : array (classes,)
    centers_ : array (classes, features)
    width_ : float
    weights_ : array (hidden units, classes)
    n_epochs_ : int
        Of the delta rule; 0 for the direct solver.

    References
    ----------
    .. [1] Thangairulappan and Jeyasingh, "Face Representation Using Combined Method of Gabor
       Filters, Wavelet Transformation and DCV and Recognition Using RBF", 2012,
       equations 11 to 14.

    Examples
    --------
    >>> import fastgabor as fg
    >>> X, y = [[0, 0], [0, 1], [5, 5], [5, 6]], ["a", "a", "b", "b"]
    >>> fg.RBFNetwork().fit(X, y).score(X, y)
    1.0
    """

    def __init__(
        self,
        *,
        width: str | float = "median",
        solver: str = "direct",
        normalize: bool = False,
        max_epochs: int = 10_000,
        tol: float = 1e-3,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.width = width
        self.solver = solver
        self.normalize = normalize
        self.max_epochs = max_epochs
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Place the hidden units, and learn the output weights.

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
        >>> import fastgabor as fg
        >>> fg.RBFNetwork().fit([[0], [2], [7]], [0, 0, 1]).centers_.tolist()
        [[1.0], [7.0]]
        """
        check_choice("solver", self.solver, SOLVERS)
        check_integer("max_epochs", self.max_epochs)
        check_number("tol", self.tol, 0)
        samples, y = validate_data(self, X, y, dtype=np.float64)
        self.classes_, members = subspaces.encode_classes(self, np.asarray(y))
        samples = self._normalized(samples)
        self.centers_ = subspaces.class_means(samples, members)
        if isinstance(self.width, str):
            check_choice("width", self.width, ("median",))
            with blas_threads(self.n_jobs):
                self.width_ = _median_distance(self.centers_)
        else:
            self.width_ = check_number("width", self.width, 0, exclude_low=True)
        with blas_threads(self.n_jobs):
            hidden = self._hidden(samples)
            if self.solver == "direct":
                self.weights_ = _least_squares(hidden, members)
                self.n_epochs_ = 0
            else:
                targets = np.eye(len(self.classes_))[members]
                self.weights_, self.n_epochs_ = self._delta_rule(hidden, targets)
        return self

    def _normalized(self, samples: Array) -> Array:
        if not self.normalize:
            return samples
        if samples.shape[1] < 3:
            raise InputError(
                f"normalize=True leaves nothing of {samples.shape[1]} feature(s): it needs 3,"
                " which after DCV means 4 classes"
            )
        low = samples.min(axis=1, keepdims=True)
        high = samples.max(axis=1, keepdims=True)
        return (2 * samples - low - high) / np.where(high > low, high - low, 1)

    def _hidden(self, samples: Array) -> Array:
        exponents = _squared_distances(samples, self.centers_)
        exponents *= -1 / self.width_**2
        return np.exp(exponents, out=exponents)

    def _delta_rule(self, hidden: Array, targets: Array) -> tuple[Array, int]:
        """The output weights, and how many epochs they took."""
        random = check_random_state(self.random_state)
        weights = random.uniform(-0.1, 0.1, (hidden.shape[1], targets.shape[1]))
        fastest = 1 / max(np.sum(hidden**2, axis=1).max(), 1e-300)
        halvings = 0
        error = np.inf
        keep, add = _epoch(hidden, targets, fastest)
        for epoch in range(1, self.max_epochs + 1):
            weights = keep @ weights + add
            before = error
            error = np.mean((hidden @ weights - targets) ** 2)
            if error <= self.tol or halvings > 20:
                return weights, epoch
            if error > before * (1 - 1e-7):
                # Where no weights fit exactly, a fixed rate circles the best ones for ever.
                halvings += 1
                keep, add = _epoch(hidden, targets, fastest / 2**halvings)
        warnings.warn(
            f"the delta rule's error was still {error:.2g} after {self.max_epochs} epochs",
            ConvergenceWarning,
            stacklevel=3,
        )
        return weights, self.max_epochs

    def outputs(self, X: ArrayLike) -> Array:
        """The output layer: near 1 for a sample's class, and near 0 for the others.

        Parameters
        ----------
        X : array (n, features)

        Returns
        -------
        array (n, classes), in the order of `classes_`

        Examples
        --------
        >>> import fastgabor as fg
        >>> network = fg.RBFNetwork().fit([[0.0], [1.0]], ["a", "b"])
        >>> network.outputs([[0.1]]).round(1)
        array([[1. , 0.1]])
        """
        check_is_fitted(self, "weights_")
        samples = validate_data(self, X, dtype=np.float64, reset=False)
        with blas_threads(self.n_jobs):
            return self._hidden(self._normalized(samples)) @ self.weights_

    def decision_function(self, X: ArrayLike) -> Array:
        """`outputs`, in the shape that scikit-learn expects.

        Parameters
        ----------
        X : array (n, features)

        Returns
        -------
        array (n, classes)
            For two classes it is (n,): the second's output less the first's.

        Examples
        --------
        >>> import fastgabor as fg
        >>> network = fg.RBFNetwork().fit([[0.0], [1.0]], ["a", "b"])
        >>> network.decision_function([[0.0], [1.0]]).round(1)
        array([-1.,  1.])
        """
        outputs = self.outputs(X)
        return outputs[:, 1] - outputs[:, 0] if len(self.classes_) == 2 else outputs

    def predict(self, X: ArrayLike) -> Array:
        """The class with the greatest output.

        Parameters
        ----------
        X : array (n, features)

        Returns
        -------
        array (n,)

        Examples
        --------
        >>> import fastgabor as fg
        >>> network = fg.RBFNetwork().fit([[0.0], [1.0]], ["a", "b"])
        >>> network.predict([[0.2], [0.9]]).tolist()
        ['a', 'b']
        """
        best = self.outputs(X).argmax(axis=1)
        return self.classes_[best]


def _squared_distances(samples: Array, centers: Array) -> Array:
    """(samples, centers), by one matrix product. Moving the origin among them keeps its digits."""
    origin = centers.mean(axis=0)
    samples = samples - origin
    centers = centers - origin
    squares = samples @ (-2 * centers).T
    squares += np.einsum("ij,ij->i", samples, samples)[:, None]
    squares += np.einsum("ij,ij->i", centers, centers)
    return np.maximum(squares, 0, out=squares)


def _median_distance(centers: Array) -> float:
    """Between centres that differ, or 1 if none do."""
    squares = _squared_distances(centers, centers)
    is_counted = np.tri(len(centers), k=-1, dtype=bool) & (squares > _ROUNDING * squares.max())
    return float(np.sqrt(np.median(squares[is_counted]))) if is_counted.any() else 1.0


def _least_squares(hidden: Array, members: Array) -> Array:
    """The weights that best give 1 for each sample's class, and 0 for the others."""
    gram = hidden.T @ hidden
    factor, has_failed = linalg.lapack.dpotrf(gram)
    if has_failed or linalg.lapack.dpocon(factor, gram.sum(axis=0).max())[0] < _LEAST_CONDITION:
        # Units that overlap so much need the singular values, which take several times as long.
        return np.linalg.lstsq(hidden, np.eye(len(gram))[members], 1e-10)[0]
    class_sums = subspaces.class_means(hidden, members) * np.bincount(members)[:, None]
    return np.ascontiguousarray(linalg.lapack.dpotrs(factor, class_sums.T)[0])


def _epoch(hidden: Array, targets: Array, rate: float) -> tuple[Array, Array]:
    """A and B such that W -> A W + B is one epoch of W += rate h (target - h W), sample by sample.

    Each step is affine in W, so they compose once and every later epoch is one product.
    """
    keep = np.eye(hidden.shape[1])
    add = np.zeros((hidden.shape[1], targets.shape[1]))
    for unit, target in zip(hidden, targets, strict=True):
        keep -= np.outer(rate * unit, unit @ keep)
        add += np.outer(rate * unit, target - unit @ add)
    return keep, add
