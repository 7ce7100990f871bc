"""GaborDCVRecognizer: paper 2."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pywt

from .._runtime.arrays import Array, take
from .._runtime.checks import check_integer, check_number
from .._runtime.errors import InputError
from ..faces.described import Described, all_alike, as_collection
from ..features.wavelet import (
    WAVELET_FACE_SIZE,
    GaborWaveletFeatures,
    WaveletSettings,
    wavelet_features,
)
from ..filtering.bank import GaborBank
from ..images.collection import Images
from ..learning.dcv import DCV
from ..learning.rbf import RBFNetwork
from ..matching.dcv import DcvMatcher
from . import strangers
from .base import Recognizer
from .gallery import Gallery, check_gallery_size
from .labels import as_labels
from .state import State

# DCV sees only a few directions, in which a smooth blur can land on someone. So an image must also
# lie about as near the mean as the training faces do: within these factors of their distances.
_PAST_FARTHEST, _PAST_TYPICAL = 1.15, 1.45


_NETWORK_PARAMETERS = ("width", "solver", "normalize", "max_epochs", "tol", "random_state")


@dataclass(frozen=True)
class _WaveletDescriptor:
    settings: WaveletSettings
    sqrt: bool

    def row(self, pixels: Array) -> Array:
        features = wavelet_features(self.settings, pixels)
        return np.copysign(np.sqrt(np.abs(features)), features) if self.sqrt else features


@dataclass(frozen=True, kw_only=True)
class Trained(State):
    """The state of a GaborDCVRecognizer."""

    descriptor: _WaveletDescriptor
    matcher: DcvMatcher
    #: The features and owners to make the calibration from, until it is first needed.
    sample: list[Array]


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
    sqrt : bool
        Take signed square roots of the features.
    network : RBFNetwork, optional
    threshold, false_match_rate, detector, n_jobs
        As in `LocalGaborRecognizer`.

    Attributes
    ----------
    classes_ : array (people,)
    counts_ : array (people,)
        How many images of each it learnt from.
    dcv_ : DCV
    network_ : RBFNetwork
    aligned_ : bool
    """

    _state: Trained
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
        sqrt: bool = True,
        network: RBFNetwork | None = None,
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
        self.sqrt = sqrt
        self.network = network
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
        gallery = _without_templates(as_labels(labels, len(items)))
        if len(gallery.classes) < 2:
            raise InputError(
                f"GaborDCVRecognizer needs at least 2 people (classes), not {len(gallery.classes)}"
            )
        preparation, descriptor = self._preparation(), self._descriptor()
        faces = self._describe(items, all_alike(preparation, items), descriptor)
        assert faces.features is not None
        matcher = DcvMatcher.fit(faces.features, gallery.owners, network, self.n_jobs)
        rows = strangers.trial_rows(gallery.owners)
        distances = np.linalg.norm(faces.features[rows] - matcher.dcv.mean_, axis=1)
        self._state = Trained(
            preparation=replace(preparation, aligned_only=bool(faces.aligned.any())),
            descriptor=descriptor,
            gallery=gallery,
            matcher=matcher,
            usual_distance=float(
                max(_PAST_FARTHEST * distances.max(), _PAST_TYPICAL * distances.mean())
            ),
            sample=[faces.features[rows], gallery.owners[rows]],
        )
        return self

    def _calibration(self, state: Trained) -> strangers.Calibration | None:
        if sample := list(state.sample):
            features, owners = sample

            def trial(learnt: Array, held: Array) -> tuple[Array, None]:
                one = DcvMatcher.fit(
                    features[learnt], owners[learnt], state.matcher.network, self.n_jobs
                )
                return one.network.outputs(one.dcv.transform(features[held])), None

            state.trials.append(strangers.calibrate(owners, trial))
            state.sample.clear()
        return state.trials[0]

    def _thresholds(self, state: Trained, probes: Described, scores: Array, rate: float) -> Array:
        calibration = self._calibration(state)
        if calibration is None:
            raise strangers.no_threshold(f"DCV with {len(state.gallery.classes)} people")
        needed = calibration.search_threshold(rate, strangers.exposure(state.gallery.sizes))
        features = [probe.features for probe in state.probes(probes)]
        far = np.linalg.norm(features - state.matcher.dcv.mean_, axis=1) > state.usual_distance
        return np.where(far, np.inf, needed)

    def _to_stored(self, state: Trained) -> tuple[dict[str, Any], dict[str, Array]]:
        settings, network = state.descriptor.settings, state.matcher.network
        if settings.wavelet not in pywt.wavelist(kind="discrete"):
            raise InputError("only a model with one of PyWavelets' own wavelets can be saved")
        options = {name: getattr(network, name) for name in _NETWORK_PARAMETERS}
        if isinstance(network.random_state, np.random.RandomState):
            options["random_state"] = None
        parameters = {
            name: getattr(settings, name) for name in ("wavelet", "level", "source", "method")
        }
        parameters |= {
            "bank": settings.bank.to_json(),
            "sqrt": state.descriptor.sqrt,
            "network": options,
        }
        arrays = state.matcher.to_arrays() | {"sizes": state.gallery.sizes}
        fields = {name: arrays.pop(name)[0] for name in ("width", "epochs")}
        fields |= {"labels": state.gallery.classes.tolist(), "reach": state.usual_distance}
        return {"kind": "dcv", "parameters": parameters, **fields}, arrays

    @classmethod
    def _restored(
        cls, parameters: dict[str, Any], fields: dict[str, Any], arrays: dict[str, Array]
    ) -> Self:
        network = RBFNetwork(**parameters.pop("network"))
        model = cls(network=network, **parameters)
        preparation, descriptor = model._preparation(), model._descriptor()
        sizes = take(arrays, "sizes", np.int64, None)
        check_gallery_size(int(sizes.sum()))
        classes = as_labels(fields["labels"], check_integer("people", len(sizes), 2))
        arrays |= {
            "width": np.array([fields["width"]], float),
            "epochs": np.array([fields["epochs"]]),
        }
        n_features = descriptor.settings.feature_count(model.size)
        model._state = Trained(
            preparation=preparation,
            descriptor=descriptor,
            gallery=_without_templates(classes.repeat(sizes)),
            matcher=DcvMatcher.from_arrays(arrays, len(classes), n_features, network),
            usual_distance=check_number("reach", fields["reach"], 0),
            sample=[],
        )
        return model


def _without_templates(labels: Array) -> Gallery:
    return Gallery(labels, *np.empty((2, len(labels), 0), np.uint8))
