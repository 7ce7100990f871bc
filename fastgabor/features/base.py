"""What the three extractors share."""

from typing import Any, Self

from sklearn.base import BaseEstimator, TransformerMixin

from ..images.collection import Images


class Extractor(TransformerMixin, BaseEstimator):
    """A scikit-learn transformer of images that has nothing to learn."""

    def checked(self) -> Any:
        """The parameters, validated."""
        raise NotImplementedError

    def fit(self, images: Images = None, y: Any = None) -> Self:
        """Check the parameters. `transform` works without this."""
        self.checked()
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags
