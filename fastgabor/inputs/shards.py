"""Finds the images in shards: zip files, tar files and .npy stacks, read where they lie."""

import os
import re
import stat
import warnings
from collections.abc import Iterable, Iterator

from .._runtime.errors import ImageError
from .._runtime.files import PathLike
from .archives import images_among
from .folders import find_images, is_image
from .npy_stacks import list_stack, may_be_stack
from .shard_files import Shard, ShardEntry, Unreadable
from .tars import list_tar
from .zips import list_zip

# Compressed tars are matched too, so that they are refused with advice and not passed over.
_SUFFIXES = re.compile(r"\.(npy|zip|tar|tar\.(gz|bz2|xz|zst)|tgz|tbz2?|txz)\Z", re.IGNORECASE)


def is_shard(item: object) -> bool:
    """Whether an item is a path with a shard's ending."""
    return isinstance(item, str | os.PathLike) and bool(_SUFFIXES.search(os.fsdecode(item)))


def strip_shard_suffix(name: str) -> str:
    """A file name without its shard's ending."""
    return _SUFFIXES.sub("", name)


def list_shard(path: PathLike, skip_bad: bool) -> Iterable[ShardEntry]:
    """The images in a shard. With `skip_bad`, one that cannot be listed is a single bad image."""
    shard = Shard.at(os.fspath(path))
    try:
        if not stat.S_ISREG(os.stat(shard.path).st_mode):
            raise ImageError("not a regular file")
        if shard.name.lower().endswith(".npy"):
            return list_stack(shard)
        if shard.name.lower().endswith(".zip"):
            return images_among(shard, list_zip(shard))
        return images_among(shard, list_tar(shard))
    except ImageError as error:
        cause = error.cause
    except (OSError, ValueError, OverflowError, NotImplementedError, RecursionError) as error:
        cause = getattr(error, "strerror", None) or f"a damaged archive ({error})"
    if skip_bad:
        return [Unreadable(shard, "", cause)]
    raise ImageError(cause, shard.name)


def find_inputs(inputs: Iterable[PathLike], skip_bad: bool) -> Iterator[str | ShardEntry]:
    """The paths and entries of the images in files, shards and folders.

    A folder stands for its loose images or, if it has none, for its shards. Beside images, a
    shard is more likely a backup of them than more data.
    """
    for given in (os.fspath(name) for name in inputs):
        shards = []
        has_loose_images = False
        for path in find_images([given], _is_input):
            if is_shard(path):
                shards.append(path)
            else:
                has_loose_images = True
                yield path
        if not has_loose_images:
            for path in shards:
                yield from list_shard(path, skip_bad)
        elif shards:
            warnings.warn(
                f"{given}: only its loose images are read; to read its shards, name them"
                f" ({len(shards):,} left out, such as {shards[0]})",
                stacklevel=1,
            )


def _is_input(path: str) -> bool:
    """Whether a file in a folder counts."""
    if not is_shard(path):
        return is_image(path)
    return not path.lower().endswith(".npy") or may_be_stack(path)
