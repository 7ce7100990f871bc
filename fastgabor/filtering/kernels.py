"""What one filter of a bank is: a Gabor function on a window, or an array."""

import cmath
import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.checks import check_choice, check_integer, check_number, check_pair
from .._runtime.errors import InputError
from ..images.pixels import as_numbers

MAX_WINDOW = 2049
# In cycles per pixel. Past this, rounding decides the wave's phase at the edge of a window.
MAX_FREQUENCY = 1e7
# A kernel counts as symmetric if its taps are no further from that, in all, than this share of its
# norm. It leaves room for taps that were rounded to float32.
_ASYMMETRY = 1e-7


def offsets(window: int) -> Array:
    """The positions that a window spans, with the origin at index `window // 2`."""
    return np.arange(window) - window // 2


def odd_window(reach: float) -> int:
    """The side of a window that extends `reach` pixels, rounded up, from its centre."""
    if not reach <= MAX_WINDOW // 2:
        raise InputError(
            f"a filter would need a window of {2 * reach + 1:,.0f} pixels, past the limit of"
            f" {MAX_WINDOW:,}: raise the lowest frequency, lower sigma or set a window"
        )
    return 2 * math.ceil(reach) + 1


def without_tiny(taps: Array) -> Array:
    """The taps, with zero for those whose products would be denormal in float32, which is slow."""
    return np.where(np.abs(taps) > 1e-15, taps, np.copysign(0, taps))


def parity(kernel: Array) -> int:
    """1 if half a turn leaves a real kernel as it is, -1 if it changes its sign, and otherwise 0.

    The kernel must have been divided by its norm.
    """
    if kernel.shape[0] % 2 and kernel.shape[1] % 2:
        for sign in 1, -1:
            if np.abs(kernel - sign * kernel[::-1, ::-1]).sum() <= 2 * _ASYMMETRY:
                return sign
    return 0


@dataclass(frozen=True)
class Gabor:
    """gain x exp(-(along x'^2 + across y'^2) / 2) x (exp(2 pi i frequency x') - c) x exp(i phase).

    x' runs along the wave, at `orientation` from the x axis, with y growing downward.
    c is `dc`, or for "sampled" whatever makes the sampled kernel sum to zero. Other tools allow
    a negative gain, and a frequency of 0 or past 0.5, so no engine may assume otherwise.
    """

    frequency: float
    orientation: float
    along: float
    across: float
    gain: float
    shape: tuple[int, int]
    phase: float = 0.0
    dc: float | str = 0.0

    is_real = False

    def __post_init__(self) -> None:
        check_number("frequency", self.frequency, 0, MAX_FREQUENCY)
        check_number("theta", self.orientation)
        check_number("the phase offset", self.phase)
        for width in self.along, self.across:
            check_number("1 / sigma^2", width, 0, 1e30)
        check_number("the gain", self.gain, -1e30, 1e30)
        object.__setattr__(self, "shape", check_pair("window", self.shape, MAX_WINDOW))
        if isinstance(self.dc, str):
            check_choice("dc", self.dc, ("sampled",))
        else:
            check_number("dc", self.dc, 0, 1)

    def sample(self) -> Array:
        """The kernel, as complex128."""
        y = offsets(self.shape[0])[:, None]
        x = offsets(self.shape[1])
        cos = math.cos(self.orientation)
        sin = math.sin(self.orientation)
        forward = x * cos + y * sin
        sideways = y * cos - x * sin
        envelope = np.exp(-(self.along * forward**2 + self.across * sideways**2) / 2)
        kx, ky = self.wave_vector
        wave = np.exp(1j * ky * y) * np.exp(1j * kx * x)
        dc = self.dc_term(np.sum(envelope * wave) / envelope.sum())
        return self.gain * cmath.exp(1j * self.phase) * envelope * (wave - dc)

    @property
    def is_hermitian(self) -> bool:
        """Whether flipping both axes conjugates the kernel, so that its spectrum is real."""
        return self.phase == 0 and self.shape[0] % 2 == self.shape[1] % 2 == 1

    def dc_term(self, mean_wave: Any) -> Any:
        """The c of the formula above, given the mean of the wave under the envelope."""
        return mean_wave if self.dc == "sampled" else self.dc

    @property
    def _direction(self) -> tuple[float, float]:
        """The orientation's cosine and sine, with exact zeros on the axes."""
        cos = math.cos(self.orientation)
        sin = math.sin(self.orientation)
        if abs(cos) <= 1e-12:
            cos = math.copysign(0, cos)
        if abs(sin) <= 1e-12:
            sin = math.copysign(0, sin)
        return cos, sin

    @property
    def wave_vector(self) -> tuple[float, float]:
        """(kx, ky) in radians per pixel."""
        k = 2 * math.pi * self.frequency
        cos, sin = self._direction
        return k * cos, k * sin

    @property
    def axis_envelopes(self) -> tuple[float, float] | None:
        """1 / sigma^2 along x and y, if the kernel is a row filter times a column filter."""
        cos, sin = self._direction
        if not (self.shape[0] % 2 and self.shape[1] % 2):
            return None
        if self.along == self.across or sin == 0:
            return self.along, self.across
        if cos == 0:
            return self.across, self.along
        return None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Sampled:
    """A kernel that the user gave as an array."""

    shape: tuple[int, int]
    values: bytes
    #: The orientation, if one was given. NaN would not equal itself.
    angle: float | None = None

    frequency = math.nan
    axis_envelopes = None
    is_hermitian = False

    @classmethod
    def of(cls, kernel: Any, angle: float | None = None) -> Sampled:
        array = as_numbers(kernel, "a kernel", "buifc")
        if array.ndim != 2:
            raise InputError(f"kernels must be a sequence of 2-D arrays, not of {array.ndim}-D")
        height, width = (check_integer("a kernel's side", s, 1, MAX_WINDOW) for s in array.shape)
        if not np.isfinite(array).all():
            raise InputError("a kernel contains NaN or infinity")
        if angle is not None:
            angle = check_number("an orientation", angle)
        values = array.astype(np.complex128) + 0  # This turns -0 into 0, whose bytes differ.
        return cls((height, width), values.tobytes(), angle)

    def correlating(self) -> Sampled:
        """The kernel that convolves as this one correlates: turned by half a turn."""
        rows, columns = self.shape
        # A zero after an even side brings the origin to the centre, where turning leaves it.
        odd = np.zeros((rows | 1, columns | 1), np.complex128)
        odd[:rows, :columns] = self.sample()
        return Sampled((rows | 1, columns | 1), odd[::-1, ::-1].tobytes(), self.angle)

    @property
    def orientation(self) -> float:
        return math.nan if self.angle is None else self.angle

    @property
    def is_real(self) -> bool:
        return not self.sample().imag.any()

    def sample(self) -> Array:
        return np.frombuffer(self.values, np.complex128).reshape(self.shape)

    def to_json(self) -> dict[str, Any]:
        fields = {"real": self.sample().real.tolist(), "imag": self.sample().imag.tolist()}
        if self.angle is not None:
            fields["orientation"] = self.angle
        return fields


type Filter = Gabor | Sampled


def filter_from_json(fields: dict[str, Any]) -> Filter:
    """The inverse of either kind's `to_json`."""
    if "real" in fields:
        kernel = np.array(fields["real"]) + 1j * np.array(fields["imag"])
        return Sampled.of(kernel, fields.get("orientation"))
    return Gabor(**fields)
