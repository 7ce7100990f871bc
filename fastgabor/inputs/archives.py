"""Picks from an archive's members the images that its unpacked folder would show."""

import posixpath
import warnings
from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from .._runtime.errors import ImageError
from .folders import is_picture, is_visible, judge_name, natural_key
from .shard_files import Link, Member, Shard, ShardEntry, Unreadable

# The longest chain of links that is followed, as on Linux. The limit stops a circle of links.
_MOST_LINKS = 40


def images_among(shard: Shard, members: Iterable[ShardEntry | Link]) -> list[ShardEntry]:
    """The images at any depth, in natural order, without hidden or stray files."""
    files = _as_unpacked(shard, members)
    images = []
    for name in files:
        promised = judge_name(name)
        if promised is False or not name or not all(map(is_visible, name.split("/"))):
            continue
        entry = _follow(shard, name, files)
        if promised or _may_be_image(entry):
            images.append(entry)
    if not images:
        raise ImageError("no images in this archive (archives and arrays inside it are not read)")

    folder_key = cache(natural_key)

    def key(entry: ShardEntry) -> list[object]:
        *folders, name = entry.inner.split("/")
        return [*map(folder_key, folders), natural_key(name)]

    return sorted(images, key=key)


def _as_unpacked(
    shard: Shard, members: Iterable[ShardEntry | Link]
) -> dict[str, ShardEntry | Link]:
    """What would lie under each name once the archive is unpacked."""
    files: dict[str, ShardEntry | Link] = {}
    repeated = []
    for member in members:
        name = _tidy(member.inner)
        if isinstance(member, Link) and member.hard:
            member = files.get(_tidy(member.target), member)
        if name in files and judge_name(name) is not False:
            repeated.append(name)
        files[name] = member
    if repeated:
        warnings.warn(
            f"{shard.name}: of members with the same name only the last is read, as in unpacking"
            f" ({len(repeated):,} left out, such as {repeated[0]})",
            stacklevel=1,
        )
    return files


def _tidy(name: str) -> str:
    """Where unzip would put a member: never outside the folder."""
    return "/".join([part for part in name.split("/") if part not in ("", ".", "..")])


def _follow(shard: Shard, name: str, files: dict[str, ShardEntry | Link]) -> ShardEntry:
    """The entry under `name`. A link leads only to a file in the same archive."""
    place = name
    found = files.get(place)
    for _ in range(_MOST_LINKS):
        if not isinstance(found, Link) or found.hard:
            break
        place = posixpath.normpath(posixpath.join(posixpath.dirname(place), found.target))
        found = files.get(place)
    if not isinstance(found, ShardEntry):
        return Unreadable(shard, name, "a link to no file in the archive; unpack it to follow that")
    if found.inner == name:
        return found
    return replace(found, inner=name)


def _may_be_image(entry: ShardEntry) -> bool:
    """Judge by the content. An unreadable entry counts as an image, so that it is reported."""
    if not isinstance(entry, Member):
        return True
    try:
        return not entry.too_large and is_picture(entry.fetch())
    except ImageError:
        return True
