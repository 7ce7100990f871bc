"""How prepared pixels become features: one class for each sort of row that a job can write."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone

from .._runtime.arrays import Array
from .._runtime.errors import ImageError, InputError
from ..faces.preparation import Preparation
from ..features.base import Extractor
from ..features.local_patterns import LocalGaborPatterns
from ..features.texture_base import TextureExtractor
from ..images.collection import Images, Item
from ..images.missing import NoData, check_no_data, is_mark
from ..images.pixels import could_be_bands
from ..images.read_image import Reading
from ..recognition.base import Recognizer
from ..recognition.local import LocalGaborRecognizer
from .loading import Loaded, load_whole
from .record import digest_of, settings_of
from .regions import load_segmented
from .stacks import Stack


@dataclass(frozen=True)
class Extraction:
    """A row is what the extractor's `transform` gives. It pickles, for a cluster's workers."""

    preparation: Preparation
    extractor: Any

    #: Whether many images may share one call of `describe`.
    takes_stacks: ClassVar[bool] = True
    #: Whether the rows are counts, whose dtype depends on the size of the image.
    counts: ClassVar[bool] = False
    #: Whether the number of features is the same for images of any size.
    has_fixed_length: ClassVar[bool] = False
    #: Whether an image gives a row for each of its regions.
    by_region: ClassVar[bool] = False

    @property
    def bands(self) -> int | None:
        """How many bands of each image are described apart, if any are."""
        return getattr(self.preparation, "bands", None)

    def loader(self) -> Callable[[Item], Loaded]:
        """What loads an item. It goes to worker processes, so it must not hold the extractor."""
        return partial(load_whole, self.preparation)

    def describe(self, stack: Stack, items: Sequence[Item], n_jobs: int | None) -> Array:
        """The rows of a stack, which was loaded from some of the `items`."""
        # Each band is described as an image of its own.
        images: Images = stack.pixels.reshape(-1, *stack.pixels.shape[-2:])
        if could_be_bands(images.shape):  # A list cannot be taken for one image with bands.
            images = list(images)
        return np.asarray(self._features(images, n_jobs)).reshape(len(stack.pixels), -1)

    def _features(self, images: Images, n_jobs: int | None) -> Array:
        return self.extractor.transform(images)

    def finish(self, rows: Array, n_jobs: int | None) -> Array:
        """A last step, which is given the rows of many stacks at once."""
        return rows

    def blank_row(self, features: Array) -> Array:
        """A blank row as `make_rows` gives them, from blank features."""
        return features

    def column_names(self, image_shape: tuple[int, ...]) -> list[str]:
        """The names of the features that an image of this shape gives."""
        names = self._names_in_a_band(image_shape)
        if self.bands is None:
            return names
        return [f"band{band}_{name}" for band in range(self.bands) for name in names]

    def _names_in_a_band(self, image_shape: tuple[int, ...]) -> list[str]:
        # Some extractors learn from an image how many features there are.
        fitted = clone(self.extractor).fit([np.zeros(image_shape, np.uint8)])
        return list(fitted.get_feature_names_out())

    def parameters(self) -> dict[str, Any]:
        """For a job's record: all that decides the rows, other than the inputs."""
        parameters = self._extractor_parameters()
        for name in "size", "illumination", "detector":
            parameters[name] = getattr(self.preparation, name)
        # These are named only if they are on.
        if self.preparation.reading.raw:
            parameters["raw"] = True
        if self.bands:
            parameters["bands"] = self.bands
        if self.by_region:
            parameters["regions"] = True
        return parameters

    def _extractor_parameters(self) -> dict[str, Any]:
        return settings_of(self.extractor) | {"counts": self.counts}


class ForeignExtraction(Extraction):
    """The rows of a user's own transformer.

    It gets one image at a time, since it may use no threads, or let one image change another's row.
    """

    takes_stacks = False

    def _features(self, images: Images, n_jobs: int | None) -> Array:
        return self.extractor.transform(list(images))


class CountExtraction(Extraction):
    """A row is a `LocalGaborPatterns`' histograms, which take less room than its features."""

    counts = True

    def _features(self, images: Images, n_jobs: int | None) -> Array:
        return self.extractor.histograms(images)


class EmbeddingExtraction(Extraction):
    """A row is a model's embedding. The extractor is the model's `BfldMatcher`."""

    def _features(self, images: Images, n_jobs: int | None) -> Array:
        return replace(self.extractor.layout.coder, n_jobs=n_jobs).histograms(images)

    def finish(self, rows: Array, n_jobs: int | None) -> Array:
        # Each call reads the whole projection from memory, so there should be few.
        return self.extractor.embed(rows, n_jobs)

    def _names_in_a_band(self, image_shape: tuple[int, ...]) -> list[str]:
        return [f"embedding{at}" for at in range(self.extractor.width)]

    def _extractor_parameters(self) -> dict[str, Any]:
        matcher = self.extractor
        parts = [repr((matcher.layout, self.preparation.framing)).encode()]
        for array in matcher.mean, matcher.scales, *matcher.components:
            parts.append(array.tobytes())
        return {"features": "embedding", "projection_sha256": digest_of(parts)}


class TextureExtraction(Extraction):
    """The extractor is a list of texture extractors, whose columns follow in turn in each band."""

    has_fixed_length = True
    #: The axis of bands in what the extractors are given.
    _channel_axis: ClassVar[int | None] = None

    @classmethod
    def of(
        cls,
        extractors: Sequence[TextureExtractor],
        preparation: Preparation,
        no_data: NoData,
        n_jobs: int | None,
    ) -> Self:
        """The extraction that treats pixels of the value `no_data` as missing."""
        reading, no_data = divide_no_data(preparation.reading, no_data)
        parts = [
            _own_copy(part, n_jobs).set_params(no_data=no_data, channel_axis=cls._channel_axis)
            for part in extractors
        ]
        return cls(replace(preparation, reading=reading), parts)

    def _features(self, images: Images, n_jobs: int | None) -> Array:
        return np.hstack([part.transform(images) for part in self.extractor])

    def _names_in_a_band(self, image_shape: tuple[int, ...]) -> list[str]:
        names: list[str] = []
        for part in self.extractor:
            names.extend(clone(part).set_params(channel_axis=None).get_feature_names_out())
        return names

    def parameters(self) -> dict[str, Any]:
        parameters = super().parameters()
        if self.preparation.reading.no_data is not None:
            parameters["no_data"] = self.preparation.reading.no_data
        return parameters

    def _extractor_parameters(self) -> dict[str, Any]:
        parts = list(map(settings_of, self.extractor))
        if len(parts) == 1:
            return parts[0] | {"counts": False}
        return {"features": parts, "counts": False}


class RegionExtraction(TextureExtraction):
    """Its items are `Segmented`, and each gives a row for every region.

    A row is a single record: the item's number, the region's id and the features.
    """

    takes_stacks = False
    by_region = True
    # The extractors get all the bands together, so that they find the regions only once.
    _channel_axis = 0

    def loader(self) -> Callable[[Item], Loaded]:
        return partial(load_segmented, self.preparation)

    def describe(self, stack: Stack, items: Sequence[Item], n_jobs: int | None) -> Array:
        (index,) = stack.indices
        (pixels,) = stack.pixels
        bands = self.bands or 1
        tables = []
        for part in self.extractor:
            ids, table = part.regions(pixels, stack.label_image)
            tables.append(table.reshape(len(ids), bands, table.shape[1] // bands))
        if len(ids) and ids[-1] > np.iinfo(np.int64).max:
            raise ImageError(f"the label {ids[-1]} is too large for a table's 64-bit integers")
        by_band = np.concatenate(tables, axis=2)
        length = bands * by_band.shape[2]
        rows = np.empty(len(ids), _region_record(length))
        rows["number"] = items[index].number
        rows["region"] = ids
        rows["features"] = by_band.reshape(len(ids), length)
        return rows[:, None]

    def blank_row(self, features: Array) -> Array:
        return np.zeros(1, _region_record(len(features)))


def _region_record(length: int) -> np.dtype:
    return np.dtype([("number", "i8"), ("region", "i8"), ("features", "f4", (length,))])


def choose_extraction(
    extractor: Any, preparation: Preparation, counts: bool, n_jobs: int | None
) -> Extraction:
    """The extraction for a transformer, or for a recogniser, whose own preparation is used."""
    if isinstance(extractor, LocalGaborRecognizer):
        state = extractor.fitted_state()
        detector = preparation.detector or extractor.detector
        theirs = replace(state.preparation, detector=detector, reading=preparation.reading)
        return EmbeddingExtraction(theirs, state.required_projection())
    if isinstance(extractor, Recognizer):
        raise InputError("embeddings need a model of the patterns method, with BFLD")
    if not hasattr(extractor, "transform"):
        raise InputError(f"extractor must be a transformer or a recogniser, not {extractor!r}")
    if counts:
        if not isinstance(extractor, LocalGaborPatterns):
            raise InputError("only LocalGaborPatterns gives counts")
        return CountExtraction(preparation, _own_copy(extractor, n_jobs))
    if isinstance(extractor, Extractor):
        return Extraction(preparation, _own_copy(extractor, n_jobs))
    return ForeignExtraction(preparation, extractor)


def _own_copy(extractor: Any, n_jobs: int | None) -> Any:
    """A copy of one of our extractors that has been checked, and gives arrays."""
    copy = clone(extractor).fit().set_output(transform="default")
    return copy.set_params(n_jobs=n_jobs or copy.n_jobs)


def divide_no_data(reading: Reading, no_data: NoData) -> tuple[Reading, NoData]:
    """The reading for a texture extractor, and the `no_data` that is left to the extractor.

    A reading of stored values takes it over, since it sees them before any greying or resizing.
    """
    no_data = check_no_data(no_data)
    reading = reading._replace(no_data=no_data)
    if reading.raw:
        return reading, False
    if is_mark(no_data):
        raise InputError("`no_data=` is a stored value, so the files cannot be scaled")
    return reading, no_data
