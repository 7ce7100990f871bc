"""What all extractors share: scikit-learn's contract, for a transformer that needs no `fit`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError

from .._runtime.arrays import Array
from .._runtime.keywords import images_and_labels
from ..filtering.bank import GaborBank, with_changed_bank
from ..images.collection import Images, as_items


class Extractor(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A scikit-learn transformer of images, whose features depend on nothing that is learnt.

    scikit-learn's own wrapper for `set_output` names the columns by what `fit` saw, and computes
    a lazy result. So it is turned off, and each `transform` ends in `_as_output` instead.
    """

    #: What `bank=None` stands for, in an extractor that has a bank.
    _default_bank: ClassVar[GaborBank | None] = None

    def __init_subclass__(cls, **options: Any) -> None:
        # scikit-learn would wrap each subclass afresh.
        options["auto_wrap_output_keys"] = None
        super().__init_subclass__(**options)

    def checked(self) -> Any:
        """The parameters, validated.

        :meta private:
        """
        raise NotImplementedError

    def _learn_shape(self, images: Images) -> None:
        """Note whatever about the first image decides the number of features."""

    def _learnt(self, name: str) -> Any:
        """An attribute that `_learn_shape` sets."""
        if not hasattr(self, name):
            raise NotFittedError(
                f"the number of this {type(self).__name__}'s features depends on the images:"
                " call fit with a list or array of them first"
            )
        return getattr(self, name)

    @images_and_labels
    def fit(self, X: Images = None, y: Any = None) -> Self:
        """Check the parameters. `transform` works without this.

        Where the number of features depends on the images, it is learnt from the first one, for
        `get_feature_names_out`.

        Parameters
        ----------
        X : array (n, H, W), or a sequence of images, optional
            It may also be called `images`. An iterator, or a stream that cannot seek, is not read.
        y : ignored

        Returns
        -------
        self

        Examples
        --------
        >>> import numpy as np
        >>> import fastgabor as fg
        >>> fg.GaborWaveletFeatures().fit(np.zeros((1, 24, 20))).image_size_
        (24, 20)
        """
        self.checked()
        if X is not None and not _reads_only_once(X):
            self._learn_shape(X)
        return self

    @images_and_labels
    def fit_transform(self, X: Images, y: Any = None, **options: Any) -> Array:
        """`fit`, and then `transform`.

        Parameters
        ----------
        X : array (n, H, W), or a sequence of images
            It may also be called `images`.
        y : ignored
        **options
            For `transform`: a texture extractor's `mask`.

        Returns
        -------
        float32 array (n, features)

        Examples
        --------
        >>> import numpy as np
        >>> import fastgabor as fg
        >>> fg.LocalBinaryPatterns().fit_transform(np.zeros((2, 24, 20))).shape
        (2, 54)
        """
        images = as_items(X) if isinstance(X, Iterator) else X
        return self.fit(images).transform(images, **options)

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as in scikit-learn.

        Parameters
        ----------
        **params
            The extractor's own, or its bank's, such as `bank__n_scales`. Those replace `bank`
            with a changed copy of it or, if it is None, of the default bank.

        Returns
        -------
        self

        Examples
        --------
        >>> import fastgabor as fg
        >>> fg.LocalGaborPatterns().set_params(bank__n_scales=3).bank
        GaborBank(3, 8, window=33)
        """
        if self._default_bank is not None:
            params = with_changed_bank(params, self.bank, self._default_bank)
        return super().set_params(**params)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose what `transform` and `fit_transform` give, as in scikit-learn.

        Parameters
        ----------
        transform : "default", "pandas", "polars" or None
            An array, or a data frame with named columns and, for a pandas Series of images, its
            index. None changes nothing. A Dask array always gives a lazy Dask array.

        Returns
        -------
        self

        Examples
        --------
        >>> import numpy as np
        >>> import fastgabor as fg
        >>> extractor = fg.LocalBinaryPatterns().set_output(transform="pandas")
        >>> extractor.transform(np.zeros((1, 24, 20))).columns[0]
        'lbp_p8_r1_code0'
        """
        if transform is not None:
            self._sklearn_output_config = {"transform": transform}  # The name that `clone` copies.
        return self

    def _as_output(
        self, rows: Array, images: Images, names: Callable[[], Sequence[str] | Array]
    ) -> Any:
        """`rows` in the container that `set_output` or `sklearn.set_config` asks for."""
        chosen = getattr(self, "_sklearn_output_config", {}).get("transform")
        container = chosen or get_config()["transform_output"]
        is_lazy = hasattr(rows, "__dask_graph__")
        if container == "default" or is_lazy:
            return rows
        return _FinishedRows(rows, names).set_output(transform=container).transform(images)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags


def _reads_only_once(images: Images) -> bool:
    """Whether looking at the first image would take it away from `transform`."""
    if isinstance(images, list | tuple) and images:
        return hasattr(images[0], "seekable") and not images[0].seekable()
    return isinstance(images, Iterator)


@dataclass
class _FinishedRows(TransformerMixin):
    """A transformer that gives one call's rows, so that scikit-learn puts them in a data frame."""

    rows: Array
    names: Callable[[], Sequence[str] | Array]

    def transform(self, X: Images) -> Array:
        return self.rows

    def get_feature_names_out(self) -> Array:
        return np.array(self.names(), object)
