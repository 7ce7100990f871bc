"""extract_batches: the rows of a job, as a stream in Python."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import batched
from typing import Any

from sklearn.base import BaseEstimator, clone

from .._runtime.arrays import Array
from .._runtime.checks import check_choice, check_integer
from .._runtime.errors import ImageError
from ..faces.preparation import Preparation
from ..features.texture_base import TextureExtractor
from ..images.collection import Item, as_items, settled
from ..images.entries import Entry
from ..images.read_image import Reading
from ..inputs.pages import each_page
from ..inputs.shards import is_shard, list_shard
from .extraction import choose_extraction, divide_no_data
from .rows import make_rows
from .runners import ThreadRunner


def extract_batches(
    paths: Iterable[Any],
    extractor: Any,
    *,
    batch_size: int = 128,
    size: tuple[int, int] | None = None,
    illumination: str | None = None,
    detector: Any = None,
    counts: bool = False,
    pages: str | None = None,
    raw: bool | None = None,
    skip_bad: bool | Callable[[ImageError], object] = False,
    n_jobs: int | None = None,
) -> Iterator[tuple[list[Any], Array]]:
    """Stream the features of many images in order, decoding them in parallel.

    Memory stays that of one batch, however many images there are.

    Parameters
    ----------
    paths : iterable of paths, images or `Face`
        It is read as the stream advances, so it may be a generator. A .zip, .tar or .npy file
        stands for the images in it. The list of one archive's members is held at a time.
    extractor : transformer or LocalGaborRecognizer
        The features are those of its `transform`. A recogniser must be fitted and use BFLD. It
        gives the features of `embed`, and brings its own size and illumination.
    batch_size : int, default=128
        How many images are read for each batch.
    size : (height, width), optional
        Stretch or align each image to this size. By default it keeps its own.
    illumination : {"gamma", "tan-triggs"}, optional
        How to correct the lighting. By default it is left as it is.
    detector : {"opencv", "yunet"} or callable, optional
        Finds the eyes, by which each face is then aligned. It needs a size.
    counts : bool, default=False
        Give `LocalGaborPatterns.histograms`, flattened, which is a quarter the size.
        ``fastgabor extract`` uses ``size=(88, 80), illumination="gamma", counts=True``.
    pages : {"first", "all"}, optional
        Which pages to take of a TIFF that has several. By default such a file is refused for
        textures, and gives its first page otherwise.
    raw : bool, optional
        Take the values that the files store, as `read_array` does, and not what `read_image` shows.
        That is the default for a texture extractor, or a pipeline that has one.
    skip_bad : bool or callable, default=False
        Leave out images that cannot be used, with a warning for each. A callable is given each
        `ImageError` instead.
    n_jobs : int, optional
        The number of threads. By default, one for each usable core.

    Returns
    -------
    iterator of (list of length n, ndarray of shape (n, features))
        For each batch, the items of `paths` that were used, and one row for each. n is at most
        `batch_size`, and never 0. An image in a shard comes back as a name such as
        ``"shard.zip/ann/1.jpg"``, and a page as one such as ``"stack.tif/0"``.

    Raises
    ------
    ImageError
        When the stream reaches an image that cannot be used, unless `skip_bad` is set.

    Examples
    --------
    >>> import fastgabor as fg
    >>> images, _ = fg.generate_faces(2, 3)
    >>> for used, rows in fg.extract_batches(images, fg.GaborTexture(), batch_size=4):
    ...     print(len(used), rows.shape)
    4 (4, 80)
    2 (2, 80)
    """
    batch_size = check_integer("batch_size", batch_size)
    check_choice("pages", pages, (None, "first", "all"))
    of_textures = _has_textures(extractor)
    if raw is None:
        raw = of_textures
    reading = Reading(raw, one_page=of_textures and pages != "first")
    if isinstance(extractor, TextureExtractor):
        reading, no_data = divide_no_data(reading, extractor.no_data)
        extractor = clone(extractor).set_params(no_data=no_data)
    preparation = Preparation(size, illumination, detector, reading=reading)
    extraction = choose_extraction(extractor, preparation, counts, n_jobs)

    given = settled(paths) if isinstance(paths, Iterator) else as_items(paths)
    items = _each_image(given, bool(skip_bad))
    if pages == "all":
        items = (page for item in items for page in each_page(item, bool(skip_bad)))
    report = skip_bad if callable(skip_bad) else _warn_of

    # The checks above must not wait for the first batch, so only this is a generator.
    def batches() -> Iterator[tuple[list[Any], Array]]:
        for batch in batched(items, batch_size, strict=False):
            rows, skipped = make_rows(extraction, batch, bool(skip_bad), ThreadRunner(n_jobs))
            for error in skipped.values():
                report(error)
            if len(rows):
                used = [item for index, item in enumerate(batch) if index not in skipped]
                yield list(map(_as_given, used)), rows

    return batches()


def _has_textures(extractor: Any) -> bool:
    """Whether it is a texture extractor, or a pipeline or union with one."""
    parts = [extractor]
    if isinstance(extractor, BaseEstimator):
        parts += extractor.get_params().values()
    return any(isinstance(part, TextureExtractor) for part in parts)


def _each_image(given: Iterable[Item], skip_bad: bool) -> Iterator[Item]:
    """The items, with each shard replaced by the images in it."""
    for item in given:
        if is_shard(item):
            yield from list_shard(item, skip_bad)
        else:
            yield item


def _as_given(item: Item) -> Any:
    """An item as the caller knows it. An image in a shard has only a name."""
    return item.name if isinstance(item, Entry) else item


def _warn_of(error: ImageError) -> None:
    warnings.warn(f"skipped {error}", stacklevel=3)
