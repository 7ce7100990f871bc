"""GaborDCVRecognizer: paper 2."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import InputError
from .._runtime.keywords import images_and_labels
from .._runtime.threads import lock_of
from ..faces.face_batch import as_collection, for_first_faces
from ..features.wavelet import (
    WAVELET_FACE_SIZE,
    GaborWaveletFeatures,
    WaveletSettings,
)
from ..filtering.bank import FACE_BANK, GaborBank, with_changed_bank
from ..images.batches import map_items
from ..images.collection import Images
from ..learning.dcv import DCV
from ..learning.rbf import RBFNetwork
from ..matching.dcv import DcvMatcher
from .base import Recognizer
from .evidence import standard_layout
from .gallery import Gallery, check_gallery_size
from .labels import as_enrolled, as_labels
from .state import State


@dataclass(frozen=True)
class _WaveletDescriptor:
    settings: WaveletSettings
    sqrt: bool

    def rows(self, faces: Array, n_jobs: int | None) -> Array:
        features = map_items(self.settings._replace(n_jobs=n_jobs).describe, faces, n_jobs)
        return np.copysign(np.sqrt(np.abs(features)), features) if self.sqrt else features


class GaborDCVRecognizer(Recognizer):
    """Gabor magnitudes, wavelet reduction, discriminative common vectors and an RBF network.

    It learns a fixed set of people: to change them, `fit` again.

    Parameters
    ----------
    wavelet, source, level, bank, method : optional
        As in `GaborWaveletFeatures`.
    size : (height, width)
        Images are stretched to this, or aligned to it where their eyes are known.
    illumination : "gamma", "tan-triggs" or None
        How the lighting is corrected.
    framing : "paper" or "wide"
        As in `LocalGaborRecognizer`.
    sqrt : bool
        Take signed square roots of the features.
    network : RBFNetwork, optional
        A copy of it is fitted.
    mirror : bool
        Whether a mirror image counts as the same face, in telling strangers from known people.
    threshold, false_match_rate, detector, n_jobs : optional
        As in `LocalGaborRecognizer`.

    Attributes
    ----------
    classes_ : array (people,)
    counts_ : array (people,)
        How many images of each it learnt from.
    dcv_ : DCV
    network_ : RBFNetwork
    aligned_, calibrated_ : bool
        As in `LocalGaborRecognizer`.

    References
    ----------
    .. [1] Thangairulappan and Jeyasingh, "Face Representation Using Combined Method of Gabor
       Filters, Wavelet Transformation and DCV and Recognition Using RBF", 2012.

    Examples
    --------
    >>> import fastgabor as fg
    >>> images, labels = fg.generate_faces(2, 2)
    >>> model = fg.GaborDCVRecognizer().fit(images[::2], labels[::2])
    >>> model.predict(images[1::2]).tolist()
    ['person1', 'person2']
    """

    _nested = "network", RBFNetwork

    def __init__(
        self,
        wavelet: str = "haar",
        *,
        source: str = "gabor",
        level: int = 2,
        bank: GaborBank | None = None,
        method: str = "auto",
        size: tuple[int, int] = WAVELET_FACE_SIZE,
        illumination: str | None = "gamma",
        framing: str = "paper",
        sqrt: bool = True,
        network: RBFNetwork | None = None,
        mirror: bool = True,
        threshold: str | float = "auto",
        false_match_rate: float = 0.01,
        detector: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.wavelet = wavelet
        self.source = source
        self.level = level
        self.bank = bank
        self.method = method
        self.size = size
        self.illumination = illumination
        self.framing = framing
        self.sqrt = sqrt
        self.network = network
        self.mirror = mirror
        self.threshold = threshold
        self.false_match_rate = false_match_rate
        self.detector = detector
        self.n_jobs = n_jobs

    @classmethod
    def from_paper(cls, wavelet: str = "haar", **changes: Any) -> Self:
        """A recogniser with the paper's own settings.

        It has no DC term, illumination step or square roots, and has the paper's normalisation and
        delta rule. The normalisation needs four people.

        Parameters
        ----------
        wavelet : str
            Any discrete wavelet of PyWavelets.
        **changes
            Any of the recogniser's parameters.

        Returns
        -------
        GaborDCVRecognizer

        References
        ----------
        .. [1] Thangairulappan and Jeyasingh, "Face Representation Using Combined Method of Gabor
           Filters, Wavelet Transformation and DCV and Recognition Using RBF", 2012.

        Examples
        --------
        >>> import fastgabor as fg
        >>> fg.GaborDCVRecognizer.from_paper("db4").network.solver
        'delta'
        """
        network = RBFNetwork(solver="delta", normalize=True, random_state=0)
        paper = {
            "bank": GaborBank.for_faces(dc=None),
            "illumination": None,
            "sqrt": False,
            "network": network,
        }
        return cls(wavelet, **{**paper, **changes})

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as in scikit-learn.

        Parameters
        ----------
        **params
            The recogniser's own, or nested ones, such as `bank__n_scales` or `network__width`.
            What is None is first replaced by its default.

        Returns
        -------
        self

        Examples
        --------
        >>> import fastgabor as fg
        >>> fg.GaborDCVRecognizer().set_params(bank__n_scales=3).bank
        GaborBank(3, 8, window=33)
        """
        return super().set_params(**with_changed_bank(params, self.bank, FACE_BANK))

    @property
    def dcv_(self) -> DCV:
        """The fitted projection."""
        return self.fitted_state().matcher.dcv

    @property
    def network_(self) -> RBFNetwork:
        """The fitted network."""
        return self.fitted_state().matcher.network

    def _descriptor(self) -> _WaveletDescriptor:
        options: dict[str, Any] = {"bank": self.bank, "source": self.source, "method": self.method}
        features = GaborWaveletFeatures(self.wavelet, self.level, n_jobs=1, **options)
        return _WaveletDescriptor(features.checked(), bool(self.sqrt))

    @images_and_labels
    def fit(self, X: Images, y: Any) -> Self:
        """Learn two or more people.

        Parameters
        ----------
        X : array (n, H, W), or a sequence of images
            It may also be called `images`.
        y : array (n,)
            Each image's person: all strings, or all integers. It may also be called `labels`.

        Returns
        -------
        self

        Examples
        --------
        >>> import fastgabor as fg
        >>> images, labels = fg.generate_faces(3, 1)
        >>> fg.GaborDCVRecognizer().fit(images, labels).dcv_.components_.shape
        (2, 25760)
        """
        network = RBFNetwork() if self.network is None else self.network
        if not isinstance(network, RBFNetwork):
            raise InputError(f"network must be an RBFNetwork, not {network!r}")
        items = as_collection(X)
        check_gallery_size(len(items))
        gallery = gallery_of(as_enrolled(as_labels(y, len(items))))
        preparation = for_first_faces(replace(self._preparation(), detector=self.detector), items)
        descriptor = self._descriptor()
        faces = self._describe(items, preparation, descriptor)
        assert faces.features is not None
        assert faces.standard is not None
        assert faces.standard.features is not None
        state = State(
            preparation=preparation,
            descriptor=descriptor,
            gallery=replace(gallery, standard=faces.standard.features),
            matcher=DcvMatcher.fit(faces.features, gallery.owners, network, self.n_jobs),
            standard=standard_layout(bool(self.mirror)),
        )
        with lock_of(self):
            self._state = state
        return self


def gallery_of(labels: Array) -> Gallery:
    """A gallery of labels alone: the network holds the people, so it needs no templates."""
    nothing = np.empty((len(labels), 0), np.uint8)
    gallery = Gallery(labels, nothing, nothing, nothing)
    if len(gallery.classes) < 2:
        raise InputError(
            f"GaborDCVRecognizer needs at least 2 people (classes), not {len(gallery.classes)}"
        )
    return gallery
