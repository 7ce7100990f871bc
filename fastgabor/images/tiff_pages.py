"""Finds a TIFF's pages: which directories are images, and which are the channels of one image."""

import math
import re
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tifffile

# The formats, by tifffile's names, whose description says which directories are channels or
# previews. Each has the words that its description must hold for that to be so.
_FORMATS = dict.fromkeys(("ome", "svs", "qpi", "scn", "bif", "philips"), "")
_FORMATS |= {"imagej": "channels=", "shaped": '"axes"'}
# What slide scanners call the small pictures that they store beside the image.
_PREVIEW = re.compile(r"(thumbnail|label|macro|overview)( image)?", re.IGNORECASE)


class Plane(NamedTuple):
    """Where some pixels are, so that they can be read without following the pages before them."""

    #: The offset of their directory.
    directory: int
    #: Which plane they are, if several share that directory.
    number: int = 0


class PagePlace(NamedTuple):
    """Where a page is."""

    #: One for each of the channels that are stored apart.
    planes: tuple[Plane, ...]


def places_in(file: tifffile.TiffFile) -> Iterator[PagePlace]:
    """Each page's place. Previews, a pyramid's smaller levels and masks are not pages."""
    if series := _described_series(file):
        _check_whole(file)
        for one in series:
            yield from _series_places(file, one)
        return
    found = False
    for directory in _full_size_directories(file):
        yield from (PagePlace((plane,)) for plane in _planes(file, directory))
        found = True
    _check_whole(file)
    if not found:  # Someone has saved a smaller level by itself.
        yield PagePlace((Plane(file.pages.first.offset),))


def _full_size_directories(file: tifffile.TiffFile) -> Iterator[Any]:
    """A DNG starts with its preview, and has the image in a directory below that."""
    directories: Any = file.pages
    for directory in directories:
        candidates = [directory]
        if directory.keyframe.is_reduced and directory.pages:
            candidates = directory.pages
        for one in candidates:
            if not (one.keyframe.is_reduced or one.keyframe.is_mask):
                yield one


def _check_whole(file: tifffile.TiffFile) -> None:
    """The last directory points nowhere, unless the ones after it are lost."""
    count = len(file.pages)
    handle = file.filehandle
    layout = file.tiff
    handle.seek(file.pages.next_page_offset or 0)
    link = handle.read(layout.offsetsize).ljust(layout.offsetsize, b"\0")
    if not count or struct.unpack(layout.offsetformat, link)[0] > handle.size - 8:
        raise OSError(f"the file is cut off after {count} pages")


def _planes(file: tifffile.TiffFile, directory: Any) -> list[Plane]:
    """A directory holds several planes in a volume, or in a very large ImageJ stack."""
    is_lone = directory.offset == file.pages.first.offset and not file.pages.is_multipage
    if is_lone and directory.is_imagej:
        count = int((file.imagej_metadata or {}).get("images", 1))
    elif is_lone and _stands_for_stack(directory):
        count = file.series[0].size // directory.size
    else:
        count = directory.keyframe.imagedepth
    if count > file.filehandle.size:
        raise OSError("the file is too short for its planes")
    return [Plane(directory.offset, number) for number in range(count)]


def _stands_for_stack(directory: Any) -> bool:
    """Whether it is a MetaMorph stack, or one that tifffile saved without further directories."""
    return bool(directory.is_stk or (directory.is_shaped and "truncated" in directory.description))


def _described_series(file: tifffile.TiffFile) -> list[Any]:
    """The images that the file's description names, without previews. It may name none."""
    if not file.pages:
        return []
    first = file.pages.first
    for kind, words in _FORMATS.items():
        if getattr(first, f"is_{kind}") and words in first.description:
            series = list(file.series(kind=kind))
            if series and series[0].kind == kind:
                return [one for one in series if not _PREVIEW.fullmatch(one.name)] or series
    return []


def _series_places(file: tifffile.TiffFile, series: Any) -> Iterator[PagePlace]:
    """A page for each step along the other axes, with the planes along the axis of channels."""
    if None in series.pages:
        raise OSError("some of the planes that its description names are missing")
    planes = [plane for directory in series.pages for plane in _planes(file, directory)]
    numbers = np.arange(len(planes))[:, None]
    # The first axes run over the planes, and the others lie within each.
    for count in range(len(series.shape)):
        if math.prod(series.shape[:count]) == len(planes) and "C" in series.axes[:count]:
            axis = series.axes.index("C")
            numbers = np.moveaxis(numbers.reshape(series.shape[:count]), axis, -1)
            break
    for page in numbers.reshape(-1, numbers.shape[-1]):
        yield PagePlace(tuple(planes[number] for number in page))
