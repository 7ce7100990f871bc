"""Loads items, and gathers like images into stacks that can share a call of the extractor.

Worker processes import this, so it must bring in neither Numba nor scikit-learn.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .._runtime.arrays import Array
from .._runtime.threads import for_each_image, parallel_for
from ..images.collection import Item
from .bad_images import Skipped, attempt
from .loading import Loaded

# At most this many images wait to be stacked.
_WAITING_IMAGES = 256


class Stack(NamedTuple):
    """The prepared images of some items."""

    #: Each image's item, in rising order.
    indices: list[int]
    #: (images, H, W) or (images, bands, H, W). A volume has its slices just before H.
    pixels: Array
    #: An image that has one is alone in its stack.
    label_image: Array | None = None


class StackLimits(NamedTuple):
    """Which images wait for others, and for how long."""

    #: An image of more bytes than this is handed over at once.
    image_bytes: float
    #: All that wait are handed over once they take this many bytes. Only a single thread may use
    #: this limit, since others would go on adding images meanwhile.
    total_bytes: float


#: A large image is enough work for a call of its own, by the thread that has just decoded it.
ON_THREADS = StackLimits(image_bytes=1 << 18, total_bytes=math.inf)
#: Each stack from a worker process costs its parent some time under the GIL, so all images wait.
IN_A_WORKER = StackLimits(image_bytes=math.inf, total_bytes=8 << 20)


def load_stacks(
    items: Sequence[Item],
    load: Callable[[Item], Loaded],
    skip_bad: bool,
    limits: StackLimits,
    *,
    consume: Callable[[Stack], object],
    n_jobs: int | None,
) -> Skipped:
    """Give `consume` every good item once, in any order and on any thread. Return the errors."""
    skipped: Skipped = {}
    waiting: dict[int, Array] = {}
    waiting_bytes = 0

    def take(index: int) -> None:
        nonlocal waiting_bytes
        loaded = attempt(load, items[index], index, skip_bad, skipped)
        if loaded is None:
            return
        pixels, label_image = loaded
        if label_image is not None or pixels.nbytes > limits.image_bytes:
            consume(Stack([index], pixels[None], label_image))
            return
        waiting[index] = pixels
        waiting_bytes += pixels.nbytes
        if waiting_bytes >= limits.total_bytes:
            hand_over()

    def hand_over() -> None:
        nonlocal waiting_bytes
        waiting_bytes = 0
        _consume_all(_take_stacks(waiting), consume, n_jobs)

    def take_all(indices: range) -> None:
        for_each_image(len(indices), lambda at: take(indices[at]), n_jobs)
        hand_over()

    for start in range(0, len(items), _WAITING_IMAGES):
        take_all(range(start, min(start + _WAITING_IMAGES, len(items))))
    return skipped


def _take_stacks(images: dict[int, Array]) -> list[Stack]:
    """Empty `images` into one stack for each size and dtype."""
    alike = defaultdict(list)
    for index in sorted(images):
        alike[images[index].shape, images[index].dtype].append(index)
    stacks = []
    for indices in alike.values():
        stacks.append(Stack(indices, np.stack([images.pop(index) for index in indices])))
    return stacks


def _consume_all(
    stacks: list[Stack], consume: Callable[[Stack], object], n_jobs: int | None
) -> None:
    """Threads take whole stacks if those are many and short. Otherwise `consume` has them all."""
    tallest = max((len(stack.indices) for stack in stacks), default=0)
    threads = n_jobs if len(stacks) > tallest else 1
    parallel_for(len(stacks), lambda at: consume(stacks[at]), threads)
