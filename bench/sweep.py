"""Random banks and images, each against the best of its peers.

`python bench/sweep.py SEED [NUMBER...]` times those cases, or 150. A case depends on nothing else.
"""

import math
import sys
import timeit
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

import fastgabor as fg
from fastgabor.filtering.bank import MAX_TAPS

import baselines

OUTPUTS = ("complex", "magnitude", "phase", "real", "imag")
ARBITRARY = ("real", "complex", "separable real", "separable complex")
MIN_RESPONSES, MAX_RESPONSES = 2**16, 2**25
# A large kernel on tiny images is nearly all margin, which would take the peers minutes.
MAX_WITH_MARGINS = 2**27
# In pixels. A much narrower envelope covers one pixel, and its zero-sum kernel vanishes.
MIN_DEVIATION = 0.7


class Case(NamedTuple):
    seed: int
    number: int
    #: "round" or "elongated" for Gabor filters, or one of `ARBITRARY`.
    kind: str
    #: Of the largest kernel.
    window: tuple[int, int]
    filters: int
    #: How many sizes of Gabor filter there are, at most half an octave apart.
    scales: int
    output: str
    #: (batch, height, width)
    shape: tuple[int, int, int]
    dtype: str

    def __str__(self):
        scales = f" in {self.scales} scales" if self.scales > 1 else ""
        return (
            f"case {self.seed} {self.number}: {self.filters} {self.kind}"
            f" {self.window[0]} x {self.window[1]}{scales}, {self.output},"
            f" {self.shape[0]} {self.dtype} of {self.shape[1]} x {self.shape[2]}"
        )

    def bank(self):
        random = np.random.default_rng([self.seed, self.number, 1])
        if self.kind in ARBITRARY:

            def draw(*shape):
                real, imag = random.normal(size=(2, self.filters, *shape))
                return real + 1j * imag if "complex" in self.kind else real

            height, width = self.window
            if "separable" in self.kind:
                return fg.GaborBank.from_kernels(draw(height, 1) * draw(1, width))
            return fg.GaborBank.from_kernels(draw(height, width))
        aspect = 1.0 if self.kind == "round" else random.uniform(0.3, 0.8)
        deviation = self.window[0] // 2 * aspect / 3  # The window spans three on each side.
        finest = max(MIN_DEVIATION, deviation / 2 ** ((self.scales - 1) / 2))
        frequency = min(0.4, random.uniform(0.4, 1) / finest)
        options = {"max_frequency": frequency, "sigma": 2 * math.pi * frequency * finest}
        if deviation < MIN_DEVIATION:
            options["window"] = self.window[0]
        elif self.scales > 1:
            options["spacing"] = (deviation / finest) ** (1 / (self.scales - 1))
        return fg.GaborBank(self.scales, self.filters // self.scales, aspect=aspect, **options)

    def shrunk(self):
        """Much the same shape of work, but little of it."""
        count, height, width = self.shape
        window = min(self.window[0], 41), min(self.window[1], 41)
        shape = min(count, 2), min(height, 60), min(width, 60)
        return self._replace(window=window, filters=self.scales, shape=shape)

    def images(self):
        random = np.random.default_rng([self.seed, self.number, 2])
        return random.integers(0, 256, self.shape, np.uint8).astype(self.dtype)


class Timing(NamedTuple):
    case: Case
    peer: str
    theirs: float
    ours: float

    @property
    def ratio(self):
        return self.theirs / self.ours

    def __str__(self):
        times = f"{self.ours * 1e3:.3g} ms against {self.theirs * 1e3:.3g} by {self.peer}"
        return f"{self.ratio:5.2f}x  {self.case}; {times}"


def make_case(seed, number):
    """Draw until the bank is within its limits, and the call is neither trivial nor slow."""
    random = np.random.default_rng([seed, number])

    def between(low, high):
        return round(math.exp(random.uniform(math.log(low), math.log(high))))

    # These are drawn once, so that the limits do not favour any of them.
    kind = str(random.choice(["round", "elongated", random.choice(ARBITRARY)]))
    output, dtype = str(random.choice(OUTPUTS)), str(random.choice(["uint8", "float32"]))
    if kind.endswith("real") and output == "imag":
        output = "real"  # The other part is all zeros, and no work for anyone.
    form = random.choice(["tiny", "wide", "tall", "plain"], p=[0.2, 0.15, 0.15, 0.5])
    side = between(3, 400)
    window = (side - 1 | 1,) * 2
    if kind in ARBITRARY:
        window = [(side, side), (side, between(3, side)), (between(3, side), side)][
            random.choice(3, p=[0.6, 0.2, 0.2])
        ]
    while True:
        scales = between(1, 5) if kind not in ARBITRARY and side >= 16 else 1
        filters = max(1, between(1, 64) // scales) * scales
        if form == "plain":
            height = between(48, 1600)
            size = height, between(height / 1.5, height * 1.5)
        elif form == "tiny":
            size = between(4, 32), between(4, 32)
        else:
            size = (between(1, 32), between(256, 16384))[:: 1 if form == "wide" else -1]
        batch = 1 if random.random() < 0.5 else between(2, 4096)
        planes = filters * batch
        if (
            MIN_RESPONSES <= planes * math.prod(size) <= MAX_RESPONSES
            and planes * math.prod(np.add(size, window) - 1) <= MAX_WITH_MARGINS
            and math.prod(size) <= 2**21
            and size[1] not in (3, 4)  # Any such array is refused, since it looks like colour.
            and filters * math.prod(window) <= MAX_TAPS
        ):
            return Case(seed, number, kind, window, filters, scales, output, (batch, *size), dtype)


def cases(seed, count):
    return [make_case(seed, number) for number in range(count)]


def _seconds(job):
    return timeit.timeit(job, number=1)


def _quickest(job):
    """One run, and the best of a few more if that was short."""
    first = _seconds(job)
    return min([first, *(_seconds(job) for _ in range(3 if first < 0.02 else 0))])


def best_peer(bank, images, output):
    """The name of the fastest peer, and its job."""
    recipe = baselines.Recipe(bank.kernels, images.shape[1:], output, len(images))
    jobs = {"recipe": partial(recipe, images)}
    times = {"recipe": _quickest(jobs["recipe"])}
    for name, peer in ("filter2D", baselines.Filter2D), ("sepFilter2D", baselines.SepFilter2D):
        try:
            # The first kernel is the smallest, so the probe errs on the peer's side.
            some = images[: max(1, len(images) // 16)]
            probe = _quickest(partial(peer(bank.kernels[:1], output), some))
            if probe * len(bank) * len(images) / len(some) < 3 * min(times.values()):
                jobs[name] = partial(peer(bank.kernels, output), images)
                times[name] = _quickest(jobs[name])
        except baselines.HighRankError:
            continue
    name = min(times, key=times.get)
    return name, jobs[name]


def _filtered(images, bank, output):
    """A stack of narrow images could be one image with bands, so it needs a further axis."""
    return fg.gabor_filter(images[:, None], bank, output=output, n_jobs=1)[:, 0]


def _check(case, bank, images, ours, theirs):
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), str(case)
    error, sizes, share = np.abs(ours - theirs), np.abs(theirs), 1e-4
    if case.output == "phase":
        # An angle matters as far as the response has a size. cv2.phase is good to 2e-4 radians.
        sizes, share = _filtered(images, bank, "magnitude"), 3e-4
        error = np.minimum(error, np.abs(2 * math.pi - error)) * sizes
    # The second term is float32's rounding, which is all there is where a response vanishes.
    allowed = share * sizes.max(axis=(0, 2, 3)) + 1e-6 * 255 * bank.norms
    excess = (error.max(axis=(0, 2, 3)) / allowed).max()
    assert excess <= 1, f"{case}: the results differ by {excess:.3g} times the tolerance"


def time_case(case, most_rounds=15):
    """Check our result against the best peer's, then run both in turns for their best times."""
    bank, images = case.bank(), case.images()
    ours = partial(_filtered, images, bank, case.output)
    peer, theirs = best_peer(bank, images, case.output)
    _check(case, bank, images, ours(), theirs())
    their_times, our_times = [], []
    while len(our_times) < most_rounds:
        their_times.append(_seconds(theirs))
        our_times.append(_seconds(ours))
        timing = Timing(case, peer, min(their_times), min(our_times))
        # A close case gets more rounds, so that noise does not decide it.
        rounds, budget = (5, 0.5) if 0.7 < timing.ratio < 1.3 else (2, 0.1)
        if len(our_times) >= rounds and sum(their_times + our_times) > budget:
            break
    return timing


if __name__ == "__main__":
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        for number in sys.argv[2:] or range(150):
            print(time_case(make_case(int(sys.argv[1]), int(number))), flush=True)
