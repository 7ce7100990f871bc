"""Gets a folder of people ready for training or testing, and says what was left out."""

from dataclasses import dataclass, replace

from .._runtime.errors import InputError
from .._runtime.files import PathLike
from ..faces.detection import Detector
from .datasets import Dataset, read_dataset
from .listener import Listener


@dataclass(frozen=True, kw_only=True)
class Loader:
    """How labels and eyes are found. The first three fields are `read_dataset`'s parameters."""

    eyes: PathLike | None = None
    label_pattern: str | None = None
    train_list: PathLike | None = None
    detector: Detector | str | None = None
    skip_bad: bool = False
    n_jobs: int | None = None
    listener: Listener

    def __post_init__(self) -> None:
        if self.eyes and self.detector:
            raise InputError("give `eyes=` or `detector=`, not both")

    def load(self, folder: PathLike, learnt: bool | None = None) -> Dataset:
        """Read a folder of people.

        If the set has splits, `learnt=True` keeps those to learn from, and False those to test on.
        """
        found = read_dataset(
            folder,
            eyes=self.eyes,
            own_eyes=not self.detector,
            train_list=self.train_list,
            label_pattern=self.label_pattern,
            skip_unmatched=self.skip_bad,
        )
        say = self.listener.message
        if found.wrappers:
            say(f"{folder}: the people are read from inside {'/'.join(found.wrappers)}")
        self.listener.skipped(
            f"{path}: it belongs to no person in this layout" for path in found.strays
        )
        if learnt is not None:
            whole = len(found.labels)
            found = found.side(learnt)
            if learnt and found.parts:
                raise InputError(
                    f"{folder}: all its splits are for testing; to learn from one, name its folder"
                )
            if left := whole - len(found.labels):
                purpose = "testing" if learnt else "training"
                say(f"{folder}: left out the {left:,} images that are meant for {purpose}")
        return self.usable(found, folder)

    def usable(self, found: Dataset, source: object) -> Dataset:
        """With `skip_bad`, only the usable images. With a detector, the eyes are found, once."""
        if self.skip_bad or self.detector:
            found, skipped = found.checked(self.detector, self.skip_bad, self.n_jobs)
            self.listener.skipped(skipped)
        if not len(found.labels):
            raise InputError(f"{source}: none of the images could be used")
        return found

    def merged(self, dataset: Dataset) -> Dataset:
        """The set without its parts, for a protocol that divides the images itself."""
        if dataset.parts:
            self.listener.message("the set's own splits are joined, and its images divided afresh")
        return replace(dataset, parts={})
