"""Turns files into rows of features, a batch at a time."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import batched, chain
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from .._runtime.arrays import Array
from .._runtime.checks import check_choice, check_integer
from .._runtime.errors import ImageError, InputError
from .._runtime.threads import for_each_image, parallel_for
from ..faces.preparation import Preparation
from ..features.base import Extractor
from ..features.local_patterns import LocalGaborPatterns
from ..features.measures import column_names
from ..features.texture_base import TextureExtractor
from ..images.collection import Item, as_items, name_of, settled
from ..images.entries import Entry
from ..images.missing import NoData, check_no_data, is_mark
from ..images.pixels import could_be_bands
from ..images.read_image import Reading
from ..inputs.pages import each_page
from ..inputs.shards import is_shard, list_shard
from ..matching.bfld import BfldMatcher
from ..recognition.base import Recognizer
from ..recognition.local import LocalGaborRecognizer
from .preparing import Skipped, Stack, attempt, find_bad, prepare, prepared_stacks, take_stacks

# Up to this many images wait to share a call of the extractor, each of up to this many bytes.
# A larger image is enough work for a call of its own.
_WAITING_IMAGES, _SMALL_BYTES = 256, 1 << 18


@dataclass(frozen=True)
class Extraction:
    """How an image becomes a row. It pickles, so that a cluster's workers can run it too."""

    preparation: Preparation
    #: A transformer of images, or the projection that makes embeddings.
    extractor: Any
    counts: bool = False

    #: What a worker process runs to make the stream for `run_prepared`.
    prepared = staticmethod(prepared_stacks)

    @classmethod
    def of(
        cls, extractor: Any, preparation: Preparation, counts: bool, n_jobs: int | None
    ) -> Extraction:
        """The extraction for a transformer, or for a recogniser, whose own preparation is used."""
        if isinstance(extractor, LocalGaborRecognizer):
            state = extractor.fitted_state()
            detector = preparation.detector or extractor.detector
            theirs = replace(state.preparation, detector=detector, reading=preparation.reading)
            return cls(theirs, state.required_projection())
        if isinstance(extractor, Recognizer):
            raise InputError("embeddings need a model of the patterns method, with BFLD")
        if not hasattr(extractor, "transform"):
            raise InputError(f"extractor must be a transformer or a recogniser, not {extractor!r}")
        if counts and not isinstance(extractor, LocalGaborPatterns):
            raise InputError("only LocalGaborPatterns gives counts")
        if isinstance(extractor, Extractor):
            extractor = clone(extractor).fit().set_output(transform="default")
            extractor.set_params(n_jobs=n_jobs or extractor.n_jobs)
        return cls(preparation, extractor, counts)

    @property
    def bands(self) -> int | None:
        """How many bands of each image are described apart, if any are."""
        return getattr(self.preparation, "bands", None)

    def feature_names(self) -> list[str] | None:
        """The columns' names, for a texture extractor or several joined."""
        parts = getattr(self.extractor, "parts", [self.extractor])
        if not isinstance(parts[0], TextureExtractor):
            return None
        return column_names([part.checked() for part in parts], self.bands)

    def row_of(self, features: Array) -> Array:
        """A blank row as `run` gives them, from blank features. Some rows hold more than those."""
        return features

    @property
    def _is_ours(self) -> bool:
        """Whether the extractor is fastgabor's, and so can be given many images in one call.

        A user's own transformer may use no threads, or let one image change another's row.
        """
        return isinstance(self.extractor, Extractor | BfldMatcher)

    def _describe(self, images: Array, n_jobs: int | None) -> Array:
        """The rows of a stack (n, H, W) or (n, bands, H, W), before `_finish` projects them."""
        count, images = len(images), images.reshape(-1, *images.shape[-2:])
        # A stack of narrow images could be taken for one image with bands, but a list cannot.
        given = images if self._is_ours and not could_be_bands(images.shape) else list(images)
        if isinstance(self.extractor, BfldMatcher):
            rows = replace(self.extractor.layout.coder, n_jobs=n_jobs).histograms(given)
        else:
            rows = (self.extractor.histograms if self.counts else self.extractor.transform)(given)
        return np.asarray(rows).reshape(count, -1)

    def _finish(self, rows: Array, n_jobs: int | None) -> Array:
        return (
            self.extractor.embed(rows, n_jobs) if isinstance(self.extractor, BfldMatcher) else rows
        )

    def blank_row(self, shape: tuple[int, int]) -> Array:
        """A row of the length and type that images of `shape` give."""
        blank = np.zeros((1, self.bands or 1, *shape), np.uint8)
        return self._finish(self._describe(blank, 1), 1)[0]

    def find_bad(self, items: Sequence[Item], n_jobs: int | None) -> Skipped:
        """The errors of the items that cannot be prepared."""
        return find_bad(items, self.preparation, n_jobs)

    def run(
        self, items: Sequence[Item], skip_bad: bool, n_jobs: int | None
    ) -> tuple[Array, Skipped]:
        """The rows of the good items, and by index the errors of those that were skipped."""
        skipped: Skipped | None = {} if skip_bad else None
        waiting: dict[int, Array] = {}
        parts: list[Stack] = []

        def take(index: int) -> None:
            image = prepare(self.preparation, items[index])
            if self._is_ours and image.nbytes <= _SMALL_BYTES:
                waiting[index] = image
            else:
                parts.append(Stack([index], self._describe(image[None], n_jobs)))

        def take_all(indices: range) -> None:
            for_each_image(
                len(indices),
                lambda at: attempt(take, items[indices[at]], indices[at], skipped),
                n_jobs,
            )

        for start in range(0, len(items), _WAITING_IMAGES):
            take_all(range(len(items))[start : start + _WAITING_IMAGES])
            parts += self._describe_all(list(take_stacks(waiting)), items, skipped, n_jobs)
        return self._joined(parts, items, n_jobs).values, dict(sorted((skipped or {}).items()))

    def run_prepared(
        self, stream: Iterable[Stack | Skipped], items: Sequence[Item], skip_bad: bool
    ) -> tuple[Stack, Skipped]:
        """The rows and errors of items whose `prepared_stacks` come from elsewhere."""
        parts: list[Stack] = []
        skipped: Skipped = {}
        for piece in stream:
            if isinstance(piece, Stack):
                parts += self._rows(piece, items, skipped if skip_bad else None, 1)
            else:
                skipped |= piece
        return self._joined(parts, items, 1), skipped

    def _describe_all(
        self,
        stacks: list[Stack],
        items: Sequence[Item],
        skipped: Skipped | None,
        n_jobs: int | None,
    ) -> list[Stack]:
        """The stacks' rows. Threads take whole stacks if those are many and short, else images."""
        parts: list[Stack] = []

        def work(at: int) -> None:
            parts.extend(self._rows(stacks[at], items, skipped, n_jobs))

        tallest = max((len(stack.indices) for stack in stacks), default=0)
        parallel_for(len(stacks), work, n_jobs if len(stacks) > tallest else 1)
        return parts

    def _rows(
        self, stack: Stack, items: Sequence[Item], skipped: Skipped | None, n_jobs: int | None
    ) -> list[Stack]:
        """A stack's rows from one call or, to tell which images are bad, from a call for each."""
        if self._is_ours:
            with suppress(ImageError):
                return [Stack(stack.indices, self._describe(stack.values, n_jobs))]
        images, parts = dict(zip(*stack, strict=True)), []

        def describe(index: int) -> None:
            parts.append(Stack([index], self._describe(images[index][None], n_jobs)))

        for index in stack.indices:
            attempt(describe, items[index], index, skipped)
        return parts

    def _joined(self, parts: list[Stack], items: Sequence[Item], n_jobs: int | None) -> Stack:
        indices, rows = join_rows(parts, items)
        return Stack(indices, self._finish(rows, n_jobs) if indices else rows)


def join_rows(parts: Iterable[Stack], items: Sequence[Item]) -> Stack:
    """All the rows in the order of their items, in the widest dtype that any has."""
    parts = sorted((part for part in parts if part.indices), key=lambda part: part.indices[0])
    if len(parts) < 2:
        return parts[0] if parts else Stack([], np.empty((0, 0), np.uint8))
    length = parts[0].values.shape[1]
    for part in parts:
        check_length(part.values[0], length, items[part.indices[0]])
    indices = np.sort(np.concatenate([part.indices for part in parts]))
    rows = np.empty((len(indices), length), np.result_type(*{part.values.dtype for part in parts}))
    for part in parts:
        # An item's rows all lie in one part. Each goes to the place of the item's first row, plus
        # its own distance from that row.
        own = np.array(part.indices)
        rows[indices.searchsorted(own) + np.arange(len(own)) - own.searchsorted(own)] = part.values
    return Stack(indices.tolist(), rows)


def check_length(row: Array, length: int, item: Item) -> None:
    """Refuse a row that would not fit beside the others."""
    if len(row) != length:
        raise InputError(
            f"{name_of(item, 0)}: its size gives {len(row):,} features, not {length:,}; set a size"
        )


def _has_textures(extractor: Any) -> bool:
    """Whether it is a texture extractor, or a pipeline or union with one."""
    parts = extractor.get_params().values() if isinstance(extractor, BaseEstimator) else ()
    return any(isinstance(part, TextureExtractor) for part in (extractor, *parts))


def sharing_no_data(reading: Reading, no_data: NoData) -> tuple[Reading, NoData]:
    """The reading for a texture extractor, and the `no_data` that is left to the extractor.

    A reading of stored values takes it over, since it sees them before any greying or resizing.
    """
    no_data = check_no_data(no_data)
    if not reading.raw and is_mark(no_data):
        raise InputError("no_data (--no-data) is a stored value, so the files cannot be scaled")
    return reading._replace(no_data=no_data), False if reading.raw else no_data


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
    reading = Reading(of_textures if raw is None else raw, of_textures and pages != "first")
    if isinstance(extractor, TextureExtractor):
        reading, no_data = sharing_no_data(reading, extractor.no_data)
        extractor = clone(extractor).set_params(no_data=no_data)
    preparation = Preparation(size, illumination, detector, reading=reading)
    job = Extraction.of(extractor, preparation, counts, n_jobs)
    remaining: Iterator[Item] = chain.from_iterable(
        list_shard(item, bool(skip_bad)) if is_shard(item) else [item]
        for item in (settled(paths) if isinstance(paths, Iterator) else as_items(paths))
    )
    if pages == "all":
        remaining = (page for item in remaining for page in each_page(item, bool(skip_bad)))
    report = (
        skip_bad
        if callable(skip_bad)
        else lambda error: warnings.warn(f"skipped {error}", stacklevel=3)
    )

    def batches() -> Iterator[tuple[list[Any], Array]]:
        for batch in map(list, batched(remaining, batch_size, strict=False)):
            rows, skipped = job.run(batch, bool(skip_bad), n_jobs)
            for error in skipped.values():
                report(error)
            if len(rows):
                kept = (item for index, item in enumerate(batch) if index not in skipped)
                yield [item.name if isinstance(item, Entry) else item for item in kept], rows

    return batches()
