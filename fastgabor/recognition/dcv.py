"""GaborDCVRecognizer: paper 2."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import InputError
from .._runtime.threads import lock_of
from ..faces.described import as_collection, for_first_faces
from ..features.wavelet import (
    WAVELET_FACE_SIZE,
    GaborWaveletFeatures,
    WaveletSettings,
)
from ..filtering.bank import GaborBank
from ..images.collection import Images
from ..images.mapping import map_items
from ..learning.dcv import DCV
from ..learning.rbf import RBFNetwork
from ..matching.dcv import DcvMatcher
from ..storage import format2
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
    wavelet, source, level, bank, method
        As in `GaborWaveletFeatures`.
    size : (height, width)
        Images are stretched to this, or aligned to it where their eyes are known.
    illumination : "gamma", "tan-triggs" or None
    framing : "paper" or "wide"
        As in `LocalGaborRecognizer`.
    sqrt : bool
        Take signed square roots of the features.
    network : RBFNetwork, optional
    mirror : bool
        Whether a mirror image counts as the same face, in telling strangers from known people.
    threshold, false_match_rate, detector, n_jobs
        As in `LocalGaborRecognizer`.

    Attributes
    ----------
    classes_ : array (people,)
    counts_ : array (people,)
        How many images of each it learnt from.
    dcv_ : DCV
    network_ : RBFNetwork
    aligned_, calibrated_ : bool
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
        """The paper's own settings: no DC term, illumination step or square roots, and its
        normalisation and delta rule. The normalisation needs four people."""
        network = RBFNetwork(solver="delta", normalize=True, random_state=0)
        paper = {
            "bank": GaborBank.for_faces(dc=None),
            "illumination": None,
            "sqrt": False,
            "network": network,
        }
        return cls(wavelet, **{**paper, **changes})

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

    def fit(self, images: Images, labels: Any) -> Self:
        """Learn two or more people."""
        network = RBFNetwork() if self.network is None else self.network
        if not isinstance(network, RBFNetwork):
            raise InputError(f"network must be an RBFNetwork, not {network!r}")
        items = as_collection(images)
        check_gallery_size(len(items))
        gallery = _gallery(as_enrolled(as_labels(labels, len(items))))
        preparation = for_first_faces(replace(self._preparation(), detector=self.detector), items)
        descriptor = self._descriptor()
        faces = self._describe(items, preparation, descriptor)
        assert (
            faces.features is not None
            and faces.standard is not None
            and faces.standard.features is not None
        )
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

    def _to_stored(self, state: Any) -> tuple[dict[str, Any], dict[str, Array]]:
        parameters = format2.of_wavelets(state.descriptor.settings) | {
            "sqrt": state.descriptor.sqrt,
            "network": format2.of_network(state.matcher.network),
            "mirror": state.standard is None or state.standard.mirror,
        }
        return {"kind": "dcv", "parameters": parameters}, state.matcher.to_arrays()

    @classmethod
    def _restored(
        cls, parameters: dict[str, Any], fields: dict[str, Any], arrays: dict[str, Array]
    ) -> Self:
        network = RBFNetwork(**parameters.pop("network"))
        model = cls(network=network, **parameters)
        preparation, descriptor = model._preparation(), model._descriptor()
        gallery = _gallery(as_labels(fields["labels"], len(fields["labels"])))
        n_features = descriptor.settings.feature_count(model.size)
        model._state = State(
            preparation=preparation,
            descriptor=descriptor,
            gallery=gallery,
            matcher=DcvMatcher.from_arrays(arrays, len(gallery.classes), n_features, network),
            standard=standard_layout(bool(model.mirror)),
        )
        return model


def _gallery(labels: Array) -> Gallery:
    """One with no templates or keys, as the network holds the people."""
    nothing = np.empty((len(labels), 0), np.uint8)
    gallery = Gallery(labels, nothing, nothing, nothing)
    if len(gallery.classes) < 2:
        raise InputError(
            f"GaborDCVRecognizer needs at least 2 people (classes), not {len(gallery.classes)}"
        )
    return gallery
