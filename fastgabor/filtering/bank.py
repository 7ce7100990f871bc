"""GaborBank: an immutable list of filters."""

import hashlib
import math
import pickle
from collections.abc import Callable, Iterable
from functools import cached_property, wraps
from itertools import islice
from typing import Any, NoReturn, Self, TypeVar, cast

import numpy as np

from .._runtime.arrays import Array
from .._runtime.cache import remembered
from .._runtime.checks import check_choice
from .._runtime.errors import InputError
from . import conventions
from .kernels import Filter, Sampled, filter_from_json

BORDERS = ("symmetric", "reflect", "edge", "wrap", "constant")
MAX_FILTERS = 1024
MAX_TAPS = 2**24

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _frozen(values: Any) -> Array:
    array = np.asarray(values)
    array.flags.writeable = False
    return array


def _with_singulars(function: _Function) -> _Function:
    """Also take `frequency=` and `theta=`, so that another tool's call can be pasted as it is."""

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        plurals = {"frequency": "frequencies", "theta": "thetas"}
        renamed = {plurals[name]: options.pop(name) for name in plurals if name in options}
        return function(*arguments, **options, **renamed)

    return cast(_Function, call)


class GaborBank:
    """A bank of Gabor filters: immutable, comparable and picklable. ``a + b`` joins two.

    Parameters
    ----------
    n_scales, n_orientations : int
        Filters run from the finest scale to the coarsest, and within a scale by angle.
    max_frequency : float
        Of the finest scale, in cycles per pixel.
    spacing : float
        The ratio between the frequencies of neighbouring scales.
    sigma : float
        The envelope's standard deviation in radians of the wave: 2 pi is one wavelength.
    aspect : float
        The envelope's width along the wave over its width across it.
    window : int or None
        The kernels' side in pixels. None spans three standard deviations at each scale.
    dc : "sampled", "analytic" or None
        "sampled" makes every kernel sum to zero, so that brightness has no effect.
        "analytic" is paper 1's exp(-sigma^2 / 2), and None subtracts nothing.

    Attributes
    ----------
    border : str
        What `gabor_filter` assumes beyond the image unless told otherwise.
    """

    filters: tuple[Filter, ...]
    border: str
    _name: str
    _hash: int

    def __init__(
        self,
        n_scales: int = 5,
        n_orientations: int = 8,
        *,
        max_frequency: float = 0.25,
        spacing: float = 2**0.5,
        sigma: float = 2 * math.pi,
        aspect: float = 1.0,
        window: int | None = None,
        dc: str | None = "sampled",
    ) -> None:
        options: dict[str, Any] = {
            "max_frequency": max_frequency,
            "spacing": spacing,
            "sigma": sigma,
            "aspect": aspect,
            "window": window,
            "dc": dc,
        }
        self._fill(conventions.paper_filters(n_scales, n_orientations, **options), "symmetric", "")
        defaults = GaborBank.__init__.__kwdefaults__ or {}
        changes = "".join(f", {k}={v!r}" for k, v in options.items() if v != defaults[k])
        self.__dict__["_name"] = f"GaborBank({n_scales}, {n_orientations}{changes})"

    def _fill(self, filters: Iterable[Filter], border: str, name: str) -> Self:
        taken, taps = [], 0
        for one in islice(filters, MAX_FILTERS + 1):
            taken.append(one)
            if (taps := taps + math.prod(one.shape)) > MAX_TAPS:
                raise InputError(f"the bank's windows exceed the limit of {MAX_TAPS:,} values")
        kept = tuple(taken)
        if not 0 < len(kept) <= MAX_FILTERS:
            raise InputError(f"a bank must have from 1 to {MAX_FILTERS:,} filters")
        check_choice("border", border, BORDERS)
        name = name or f"<GaborBank of {len(kept)} filters>"
        self.__dict__.update(filters=kept, border=border, _name=name, _hash=hash((kept, border)))
        return self

    @classmethod
    def _of(cls, filters: Iterable[Filter], border: str, name: str = "") -> Self:
        return cls.__new__(cls)._fill(filters, border, name)

    @classmethod
    def for_faces(cls, **changes: Any) -> Self:
        """The bank of both face features: 5 x 8 filters in a window of 33, with any changes."""
        return cls(**{"window": 33, **changes})

    @classmethod
    def from_kernels(cls, kernels: Iterable[Any]) -> Self:
        """A bank of any real or complex 2-D kernels. A kernel's origin is at (h // 2, w // 2)."""
        if not isinstance(kernels, Iterable):
            raise InputError(f"kernels must be a sequence of 2-D arrays, not {kernels!r}")
        return cls._of(map(Sampled.of, kernels), "symmetric")

    @classmethod
    @_with_singulars
    def from_skimage(
        cls,
        frequencies: Any,
        thetas: Any = 0.0,
        bandwidth: float = 1,
        sigma_x: float | None = None,
        sigma_y: float | None = None,
        n_stds: float = 3,
        offset: float = 0,
        mode: str = "reflect",
        cval: float = 0,
        *,
        dtype: Any = None,
    ) -> Self:
        """The filters of `skimage.filters.gabor`: every theta for each frequency in turn.

        The arguments are scikit-image's. `mode` sets the bank's `border`, and `dtype` is ignored.
        """
        options = bandwidth, sigma_x, sigma_y, n_stds, offset
        filters = conventions.skimage_filters(frequencies, thetas, *options)
        return cls._of(filters, conventions.skimage_border(mode, cval))

    @classmethod
    @_with_singulars
    def from_opencv(
        cls,
        ksize: Any,
        sigma: float,
        thetas: Any,
        lambd: Any,
        gamma: float,
        psi: float = math.pi / 2,
        ktype: int | None = None,
    ) -> Self:
        """Filters whose real response is that of `cv2.filter2D` with `cv2.getGaborKernel`.

        `ksize` is one number or, as in OpenCV, (width, height). Several wavelengths `lambd`
        give every theta for each in turn. `ktype` is ignored.
        """
        filters = conventions.opencv_filters(ksize, sigma, thetas, lambd, gamma, psi)
        return cls._of(filters, "reflect")

    @cached_property
    def kernels(self) -> tuple[Array, ...]:
        """One read-only complex128 array for each filter."""
        return tuple(_frozen(one.sample()) for one in self.filters)

    @cached_property
    def frequencies(self) -> Array:
        """Each filter's frequency in cycles per pixel; NaN for kernels given as arrays."""
        return _frozen([one.frequency for one in self.filters])

    @cached_property
    def orientations(self) -> Array:
        """Each filter's angle in radians; NaN for kernels given as arrays."""
        return _frozen([one.orientation for one in self.filters])

    @cached_property
    def cache_key(self) -> bytes:
        """Stands for the filters in caches, which would otherwise keep the bank alive."""
        return hashlib.sha256(pickle.dumps(self.filters)).digest()

    @property
    def nbytes(self) -> int:
        """The memory of the kernels that were given as arrays."""
        return sum(len(one.values) for one in self.filters if isinstance(one, Sampled))

    @property
    def norms(self) -> Array:
        """Each kernel's sum of magnitudes, which bounds its response; 1 for an all-zero kernel."""
        return _sums(self)[0]

    @property
    def zero_sum(self) -> bool:
        """Whether no filter responds to a constant image, to float32 precision."""
        return _sums(self)[1]

    def to_json(self) -> dict[str, Any]:
        """The bank as plain data, which `from_json` restores exactly."""
        return {"border": self.border, "filters": [one.to_json() for one in self.filters]}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        """The inverse of `to_json`."""
        return cls._of(map(filter_from_json, fields["filters"]), fields["border"])

    def __add__(self, other: "GaborBank") -> "GaborBank":
        if not isinstance(other, GaborBank):
            return NotImplemented
        if self.border != other.border:
            raise InputError(
                f"cannot join banks with the borders {self.border!r} and {other.border!r};"
                " use GaborBank.from_kernels(a.kernels + b.kernels) and choose one"
            )
        return self._of(self.filters + other.filters, self.border, f"{self!r} + {other!r}")

    def __len__(self) -> int:
        return len(self.filters)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, GaborBank):
            return NotImplemented
        return (self.border, self.filters) == (other.border, other.filters)

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return self._name

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (self.filters, self.border, self._name)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError("a GaborBank cannot be changed; make a new one")

    __delattr__ = __setattr__


@remembered
def _sums(bank: GaborBank) -> tuple[Array, bool]:
    kernels = (one.sample() for one in bank.filters)  # Unlike `bank.kernels`, these are not kept.
    norms, sums = zip(*((np.abs(k).sum() or 1.0, abs(k.sum())) for k in kernels), strict=True)
    return _frozen(norms), bool(np.all(np.array(sums) <= 2e-8 * np.array(norms)))


def check_bank(bank: Any, default: GaborBank) -> GaborBank:
    """`bank`, or `default` in place of None."""
    if bank is not None and not isinstance(bank, GaborBank):
        raise InputError(f"bank must be a GaborBank or None, not {type(bank).__name__}")
    return default if bank is None else bank


DEFAULT_BANK = GaborBank()
FACE_BANK = GaborBank.for_faces()
