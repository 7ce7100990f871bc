"""GaborBank: an immutable list of filters."""

import hashlib
import math
import pickle
from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from typing import Any, NoReturn, Self

import numpy as np

from .._runtime.arrays import Array
from .._runtime.cache import remembered
from .._runtime.checks import check_choice
from .._runtime.errors import InputError
from .._runtime.keywords import aliases
from . import conventions
from .kernels import Filter, Sampled, filter_from_json

BORDERS = ("symmetric", "reflect", "edge", "wrap", "constant")
MAX_FILTERS = 1024
MAX_TAPS = 2**24

# Accept `frequency` and `theta` too, so that another tool's call can be pasted as it is.
_with_singulars = aliases(frequency="frequencies", theta="thetas")


def _frozen(values: Any) -> Array:
    array = np.asarray(values)
    array.flags.writeable = False
    return array


class GaborBank:
    """A bank of Gabor filters: immutable, comparable and picklable.

    ``a + b`` and ``sum(banks)`` join banks. An index, a slice or a list of indices gives a bank of
    those filters.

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

    References
    ----------
    .. [1] S. Randive and A. Gonde, "A Novel Approach for Face Recognition Using Fusion of Local
       Gabor Patterns", IJECE 2(3), 2012, equation 1.

    Examples
    --------
    >>> from fastgabor import GaborBank
    >>> bank = GaborBank(2, 4, spacing=2)
    >>> len(bank), bank.frequencies[::4].tolist(), bank.kernels[0].shape
    (8, [0.25, 0.125], (25, 25))
    >>> sum([bank[:4], bank[4:7], bank[7]]) == bank
    True
    """

    filters: tuple[Filter, ...]
    border: str
    _name: str
    _hash: int
    #: The constructor's arguments, or None for a bank that was made in another way.
    _arguments: dict[str, Any] | None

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
        defaults = GaborBank.__init__.__kwdefaults__ or {}
        filters = conventions.paper_filters(n_scales, n_orientations, **options)
        changes = "".join(f", {k}={v!r}" for k, v in options.items() if v != defaults[k])
        name = f"GaborBank({n_scales}, {n_orientations}{changes})"
        arguments = {"n_scales": n_scales, "n_orientations": n_orientations, **options}
        self._fill(filters, "symmetric", name, arguments)

    def _fill(
        self, filters: Iterable[Filter], border: str, name: str, arguments: dict[str, Any] | None
    ) -> Self:
        taken = []
        taps = 0
        for one in islice(filters, MAX_FILTERS + 1):
            taken.append(one)
            taps += math.prod(one.shape)
            if taps > MAX_TAPS:
                raise InputError(f"the bank's windows exceed the limit of {MAX_TAPS:,} values")
        kept = tuple(taken)
        if not 0 < len(kept) <= MAX_FILTERS:
            raise InputError(f"a bank must have from 1 to {MAX_FILTERS:,} filters")
        check_choice("border", border, BORDERS)
        name = name or f"<GaborBank of {len(kept)} filters>"
        self.__dict__.update(filters=kept, border=border, _name=name, _hash=hash((kept, border)))
        self.__dict__["_arguments"] = arguments
        return self

    @classmethod
    def _of(
        cls,
        filters: Iterable[Filter],
        border: str,
        name: str = "",
        arguments: dict[str, Any] | None = None,
    ) -> Self:
        return cls.__new__(cls)._fill(filters, border, name, arguments)

    @classmethod
    def for_faces(cls, **changes: Any) -> Self:
        """The bank of both face features: 5 x 8 filters in a window of 33.

        Parameters
        ----------
        **changes
            Any of `GaborBank`'s parameters.

        Returns
        -------
        GaborBank

        Examples
        --------
        >>> from fastgabor import GaborBank
        >>> GaborBank.for_faces(n_scales=3)
        GaborBank(3, 8, window=33)
        """
        return cls(**{"window": 33, **changes})

    @classmethod
    def for_textures(cls, **changes: Any) -> Self:
        """A bank for textures: 5 x 6 broad filters, an octave apart, from 0.4 cycles per pixel.

        It is ``GaborBank(5, 6, max_frequency=0.4, spacing=2, sigma=0.8 * pi)``.

        Parameters
        ----------
        **changes
            Any of `GaborBank`'s parameters.

        Returns
        -------
        GaborBank

        Examples
        --------
        >>> from fastgabor import GaborBank
        >>> GaborBank.for_textures(n_scales=3).frequencies[::6].tolist()
        [0.4, 0.2, 0.1]
        """
        usual = {"n_orientations": 6, "max_frequency": 0.4, "spacing": 2, "sigma": 0.8 * math.pi}
        return cls(**{**usual, **changes})

    @classmethod
    def from_kernels(
        cls, kernels: Iterable[Any], *, like: str = "scipy", orientations: Any = None
    ) -> Self:
        """A bank of any kernels.

        Parameters
        ----------
        kernels : iterable of real or complex arrays (h, w)
            They may differ in size. A kernel's origin, or anchor, is at (h // 2, w // 2).
        like : "scipy" or "opencv"
            "scipy" convolves, as `scipy.ndimage.convolve` does, with the border "symmetric".
            "opencv" correlates, as `cv2.filter2D` does, with the border "reflect". The bank's
            `kernels` are then the given ones turned by half a turn, in odd windows.
        orientations : sequence of floats, optional
            Each kernel's angle in radians, for `gabor_orientation` and for rotation invariance.

        Returns
        -------
        GaborBank of one filter for each kernel, whose frequencies are NaN

        Examples
        --------
        >>> import fastgabor as fg
        >>> for like in "scipy", "opencv":
        ...     bank = fg.GaborBank.from_kernels([[[-1, 0, 1]]], like=like)
        ...     print(fg.gabor_filter([[1, 2, 4]], bank, output="real", dtype="int16"))
        [[[-1 -3 -2]]]
        [[[0 3 0]]]
        """
        border = conventions.KERNEL_BORDERS[check_choice("like", like, conventions.KERNEL_BORDERS)]
        return cls._of(conventions.given_filters(kernels, like, orientations), border)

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

        Parameters
        ----------
        frequencies, thetas : float or sequence of floats
            In cycles per pixel, and in radians. They may also be called `frequency` and `theta`.
        bandwidth : float
            In octaves. It sets whichever of `sigma_x` and `sigma_y` is not given.
        sigma_x, sigma_y : float, optional
            The envelope's standard deviations along and across the wave, in pixels.
        n_stds : float
            How many standard deviations the kernels reach.
        offset : float
            The wave's phase at the centre, in radians.
        mode : str
            scikit-image's name for the border, which sets the bank's `border`.
        cval : float
            Must be 0 if `mode` is "constant".
        dtype : optional
            Ignored.

        Returns
        -------
        GaborBank of len(frequencies) x len(thetas) filters

        Examples
        --------
        >>> from fastgabor import GaborBank
        >>> bank = GaborBank.from_skimage([0.1, 0.2], [0, 0.5, 1], mode="nearest")
        >>> len(bank), bank.border
        (6, 'edge')
        """
        options = bandwidth, sigma_x, sigma_y, n_stds, offset
        filters = conventions.skimage_filters(frequencies, thetas, *options)
        return cls._of(filters, conventions.skimage_border(mode, cval))

    @classmethod
    @_with_singulars
    def from_opencv(
        cls,
        ksize: Any,
        sigma: Any,
        thetas: Any,
        lambd: Any,
        gamma: Any,
        psi: Any = math.pi / 2,
        ktype: int | None = None,
    ) -> Self:
        """Filters whose real response is that of `cv2.filter2D` with `cv2.getGaborKernel`.

        Sequences give a filter for each combination, as nested loops over `sigma`, `lambd`,
        `gamma`, `psi` and, innermost, `thetas` would.

        Parameters
        ----------
        ksize : int or (width, height)
            An even side grows by one, and a side of 0 follows from `sigma`.
        sigma : float or sequence of floats
            The envelope's standard deviation along the wave, in pixels.
        thetas : float or sequence of floats
            In radians. It may also be called `theta`.
        lambd : float or sequence of floats
            Wavelengths in pixels.
        gamma : float or sequence of floats
            The envelope's width along the wave over its width across it.
        psi : float or sequence of floats
            The wave's phase at the centre, in radians.
        ktype : int, optional
            Ignored.

        Returns
        -------
        GaborBank, with OpenCV's border, "reflect"

        Examples
        --------
        >>> from fastgabor import GaborBank
        >>> GaborBank.from_opencv((31, 21), 4.0, [0, 0.8], 10.0, 0.5).kernels[0].shape
        (21, 31)
        """
        filters = conventions.opencv_filters(ksize, sigma, thetas, lambd, gamma, psi)
        return cls._of(filters, "reflect")

    @classmethod
    @_with_singulars
    def from_ibsi(
        cls, sigma: float, wavelength: float, gamma: float, thetas: Any, *, spacing: float = 1.0
    ) -> Self:
        """The Gabor filters of the Image Biomarker Standardisation Initiative (IBSI).

        A kernel is exp(-(x'^2 + gamma^2 y'^2) / (2 sigma^2) + 2 pi i x' / wavelength), with
        x' = x cos(theta) + y sin(theta) on arrays indexed (z, y, x). It is not normalised, keeps
        its DC response, and reaches four standard deviations. `gabor_energy` gives the standard's
        response maps.

        Parameters
        ----------
        sigma, wavelength : float
            In the units of `spacing`, such as millimetres.
        gamma : float
            The envelope's width along the wave over its width across it.
        thetas : float or sequence of floats
            In radians.
        spacing : float
            The side of a pixel or voxel, which must be the same along each axis that is filtered.

        Returns
        -------
        GaborBank of len(thetas) filters, with the border "symmetric"

        References
        ----------
        .. [1] A. Depeursinge et al., "Standardised convolutional filtering for radiomics",
           arXiv:2006.05470.

        Examples
        --------
        >>> import numpy as np
        >>> from fastgabor import GaborBank
        >>> bank = GaborBank.from_ibsi(10, 4, 0.5, np.arange(4) * np.pi / 4, spacing=2)
        >>> len(bank), float(bank.frequencies[0]), bank.kernels[0].shape
        (4, 0.5, (81, 81))
        """
        return cls._of(
            conventions.ibsi_filters(sigma, wavelength, gamma, thetas, spacing), "symmetric"
        )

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
        """Each filter's angle in radians; NaN for kernels that were given without one."""
        return _frozen([one.orientation for one in self.filters])

    @cached_property
    def reach(self) -> int:
        """How many pixels away the largest kernel looks."""
        return max(max(one.shape) for one in self.filters) // 2

    @cached_property
    def cache_key(self) -> bytes:
        """Stands for the filters in caches, which would otherwise keep the bank alive.

        :meta private:
        """
        return hashlib.sha256(pickle.dumps(self.filters)).digest()

    @property
    def nbytes(self) -> int:
        """The memory of the kernels that were given as arrays.

        :meta private:
        """
        return sum(len(one.values) for one in self.filters if isinstance(one, Sampled))

    @property
    def norms(self) -> Array:
        """Each kernel's sum of magnitudes, which bounds its response; 1 for an all-zero kernel.

        :meta private:
        """
        return _sums(self)[0]

    @property
    def zero_sum(self) -> bool:
        """Whether no filter responds to a constant image, to float32 precision.

        :meta private:
        """
        return _sums(self)[1]

    def to_json(self) -> dict[str, Any]:
        """The bank as plain data, which `from_json` restores exactly.

        Returns
        -------
        dict that `json.dumps` takes

        Examples
        --------
        >>> from fastgabor import GaborBank
        >>> fields = GaborBank(1, 2).to_json()
        >>> fields["border"], len(fields["filters"])
        ('symmetric', 2)
        """
        return {"border": self.border, "filters": [one.to_json() for one in self.filters]}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        """The inverse of `to_json`.

        Parameters
        ----------
        fields : dict
            What `to_json` gave.

        Returns
        -------
        GaborBank

        Examples
        --------
        >>> import json
        >>> from fastgabor import GaborBank
        >>> text = json.dumps(GaborBank(1, 2).to_json())
        >>> GaborBank.from_json(json.loads(text)) == GaborBank(1, 2)
        True
        """
        return cls._of(map(filter_from_json, fields["filters"]), fields["border"])

    def __add__(self, other: GaborBank) -> GaborBank:
        if not isinstance(other, GaborBank):
            return NotImplemented
        if self.border != other.border:
            raise InputError(
                f"cannot join banks with the borders {self.border!r} and {other.border!r};"
                " use GaborBank.from_kernels(a.kernels + b.kernels) and choose one"
            )
        return self._of(self.filters + other.filters, self.border, f"{self!r} + {other!r}")

    def __radd__(self, other: int) -> GaborBank:
        """`sum` starts from 0."""
        return self if type(other) is int and other == 0 else NotImplemented

    def __getitem__(self, key: Any) -> GaborBank:
        indices = np.arange(len(self.filters))[key]
        return self._of((self.filters[at] for at in np.ravel(indices)), self.border)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        """NumPy would take a bank for a sequence of banks, each of which is one again."""
        raise ValueError("a GaborBank is not an array, but its kernels are")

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
        return self._of, (self.filters, self.border, self._name, self._arguments)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError("a GaborBank cannot be changed; make a new one")

    __delattr__ = __setattr__


@remembered
def _sums(bank: GaborBank) -> tuple[Array, bool]:
    """`bank.norms` and `bank.zero_sum`."""
    norms = []
    sums = []
    for one in bank.filters:
        kernel = one.sample()  # Unlike `bank.kernels`, this is not kept.
        norms.append(np.abs(kernel).sum() or 1.0)
        sums.append(abs(kernel.sum()))
    return _frozen(norms), bool(np.all(np.array(sums) <= 2e-8 * np.array(norms)))


def check_bank(bank: Any, default: GaborBank) -> GaborBank:
    """`bank`, or `default` in place of None."""
    if bank is not None and not isinstance(bank, GaborBank):
        raise InputError(f"bank must be a GaborBank or None, not {type(bank).__name__}")
    return default if bank is None else bank


def with_changed_bank(params: dict[str, Any], bank: Any, default: GaborBank) -> dict[str, Any]:
    """The keywords of an estimator's `set_params`, with one new `bank` in place of all `bank__*`.

    scikit-learn would change the bank in place, which a bank does not allow.
    """
    changes = {
        key.removeprefix("bank__"): value
        for key, value in params.items()
        if key.startswith("bank__")
    }
    if not changes:
        return params
    bank = check_bank(params.get("bank", bank), default)
    if bank._arguments is None:
        raise InputError(
            f"bank__{min(changes)} cannot be set: {bank!r} is only a list of filters, and has no"
            " such parameters. Start from GaborBank(), for_faces() or for_textures(), or search"
            " over whole banks"
        )
    for name in changes:
        check_choice("a parameter of the bank", name, bank._arguments)
    others = {key: value for key, value in params.items() if not key.startswith("bank__")}
    return others | {"bank": GaborBank(**bank._arguments | changes)}


DEFAULT_BANK = GaborBank()
FACE_BANK = GaborBank.for_faces()
