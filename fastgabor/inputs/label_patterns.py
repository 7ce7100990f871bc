"""Regular expressions that capture labels: the user's own, and those that a message suggests."""

import re
from collections import Counter
from collections.abc import Sequence

from .._runtime.errors import InputError
from .names import composed

# How cameras and phones begin their files' names, which then say nothing of who is shown.
_CAMERA = re.compile(r"IMG|DSC|PXL|WIN_|WhatsApp|Screenshot|(photo_)?(19|20)\d\d-?\d\d-?\d\d")
# Where file names usually have the label.
_USUAL_PATTERNS = (
    r"^(\D+?)[ ._(-]*\d",  # Before the first digit.
    r"^([^ ._-]+)[ ._-].*\.",  # In the first word.
    r"(\d+)",  # In the first number.
    r"\d+\D+(\d+)",  # In the second number.
)
_WHOLE_STEM = r"(.+)\."


class LabelPattern:
    """A regular expression whose group captures the label.

    It is searched for in the file's name or, if it contains "/", in the whole path.
    """

    def __init__(self, regex: str) -> None:
        self._option = as_option(regex)
        try:
            self._regex = re.compile(composed(regex))
        except (re.error, OverflowError) as error:
            raise InputError(f"{self._option} is not a regular expression: {error}") from None
        self._group = self._regex.groupindex.get("label", 1)
        if not self._regex.groups:
            raise InputError(f'{self._option} needs brackets round the label, as in "^(\\d+)_"')
        if self._regex.groups > 1 and "label" not in self._regex.groupindex:
            raise InputError(f"{self._option} has several groups: write the label's (?P<label>...)")

    def find(self, path: str) -> str | None:
        """The label in `path`, if there is one."""
        text = path if "/" in self._regex.pattern else _file_name(path)
        match = self._regex.search(composed(text))
        if match is None or match[self._group] is None:
            return None
        return match[self._group].strip() or None

    def label(self, path: str) -> str:
        """The label in `path`, which must have one."""
        found = self.find(path)
        if found is None:
            raise InputError(f"{self._option} finds no label in {path}")
        return found


def as_option(regex: str) -> str:
    """A pattern as a message names it."""
    return f'`label_pattern="{regex}"`'


def usual_pattern(paths: Sequence[str]) -> str | None:
    """A pattern that sorts the files into several people, most of them with several images."""
    named = [path for path in paths if not _CAMERA.match(_file_name(path))]
    for regex in _USUAL_PATTERNS:
        counts = Counter(filter(None, map(LabelPattern(regex).find, named)))
        repeated = sum(count for count in counts.values() if count > 1)
        # A few files, such as a preview, may be named otherwise.
        fits_most = counts.total() >= 0.9 * len(paths)
        if len(counts) > 1 and fits_most and 2 * repeated > len(paths):
            return regex
    return None


def suggestion(paths: Sequence[str]) -> str:
    """For a message: a pattern to try on these files, and what it finds."""
    regex = usual_pattern(paths) or _WHOLE_STEM
    labels = zip(paths, map(LabelPattern(regex).find, paths), strict=True)
    found = {path: label for path, label in labels if label}
    advice = f"to take the labels from the files' names, try {as_option(regex)}"
    if not found:
        return advice
    example = next(iter(found))
    count = len(set(found.values()))
    return f"{advice}, which finds {count:,} labels, such as {found[example]!r} in {example}"


def _file_name(path: str) -> str:
    return path.rpartition("/")[2]
