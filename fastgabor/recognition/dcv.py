"""GaborDCVRecognizer: paper 2."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from .._runtime.arrays import Array
from .._runtime.errors import InputError
from ..features.wavelet import WAVELET_FACE_SIZE, GaborWaveletFeatures, wavelet_features
from ..filtering.bank import GaborBank
from ..images.collection import Images, map_images
from ..images.preparation import Preparation
from ..learning.dcv import DCV
from ..learning.rbf import RBFNetwork
from . import strangers
from .base import Recognizer
from .faces import Described, all_alike, as_collection, as_labels
from .gallery import check_gallery_size

# DCV sees only a few directions, in which a smooth blur can land on someone. So an image must also
# lie about as near the mean as the training faces do: within these factors of their distances.
_PAST_FARTHEST, _PAST_TYPICAL = 1.15, 1.45


@dataclass
class Trained:
    """The state of a GaborDCVRecognizer."""

    preparation: Preparation
    recipe: Any
    classes: Array
    sizes: Array
    dcv: DCV
    network: RBFNetwork
    #: How far from the mean the features of a face can lie.
    reach: float
    #: The calibration or, until it is first needed, the features and owners to make it from.
    trials: strangers.Calibration | tuple[Array, Array] | None

    def calibration(self, n_jobs: int | None) -> strangers.Calibration | None:
        """How strangers score."""
        trials = self.trials
        if not isinstance(trials, tuple):
            return trials
        features, owners = trials

        def trial(learnt: Array, held: Array) -> tuple[Array, None]:
            dcv, network = _train(features[learnt], owners[learnt], self.network, n_jobs)
            return network.outputs(dcv.transform(features[held])), None

        self.trials = calibration = strangers.calibrate(owners, trial)
        return calibration


def _train(
    features: Array, owners: Array, network: RBFNetwork, n_jobs: int | None
) -> tuple[DCV, RBFNetwork]:
    dcv = DCV(n_jobs=n_jobs).fit(features, owners)
    return dcv, clone(network).set_params(n_jobs=n_jobs).fit(dcv.transform(features), owners)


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
        return self._fitted().dcv

    @property
    def network_(self) -> RBFNetwork:
        """The fitted network."""
        return self._fitted().network

    @property
    def counts_(self) -> Array:
        """How many images of each of `classes_` it learnt from."""
        return self._fitted().sizes

    def _recipe(self) -> Any:
        options: dict[str, Any] = {"bank": self.bank, "source": self.source, "method": self.method}
        return GaborWaveletFeatures(self.wavelet, self.level, n_jobs=1, **options)._checked(), bool(
            self.sqrt
        )

    def _extract(self, recipe: Any, pixels: Array) -> Array:
        settings, sqrt = recipe
        features = map_images(
            partial(wavelet_features, settings), pixels, self.n_jobs, WAVELET_FACE_SIZE
        )
        return np.copysign(np.sqrt(np.abs(features)), features, out=features) if sqrt else features

    def fit(self, images: Images, labels: Any) -> Self:
        """Learn two or more people."""
        network = RBFNetwork() if self.network is None else self.network
        if not isinstance(network, RBFNetwork):
            raise InputError(f"network must be an RBFNetwork, not {network!r}")
        items = as_collection(images)
        check_gallery_size(len(items))
        classes, owners, sizes = np.unique(
            as_labels(labels, len(items)), return_inverse=True, return_counts=True
        )
        if len(classes) < 2:
            raise InputError(
                f"GaborDCVRecognizer needs at least 2 people (classes), not {len(classes)}"
            )
        preparation, recipe = self._preparation(), self._recipe()
        faces = self._describe(items, all_alike(preparation, items), recipe)
        assert faces.features is not None
        learnt, rows = (
            _train(faces.features, owners, network, self.n_jobs),
            strangers.trial_rows(owners),
        )
        preparation = replace(preparation, aligned_only=bool(faces.aligned.any()))
        sample = faces.features[rows]
        distances = np.linalg.norm(sample - learnt[0].mean_, axis=1)
        reach = float(max(_PAST_FARTHEST * distances.max(), _PAST_TYPICAL * distances.mean()))
        self._state = Trained(
            preparation, recipe, classes, sizes, *learnt, reach, (sample, owners[rows])
        )
        return self

    def _scores(self, state: Trained, probes: Described, short: bool) -> Array:
        assert probes.features is not None
        return state.network.outputs(state.dcv.transform(probes.features))

    def _thresholds(self, state: Trained, probes: Described, scores: Array, rate: float) -> Array:
        calibration = state.calibration(self.n_jobs)
        if calibration is None:
            raise strangers.no_threshold(f"DCV with {len(state.classes)} people")
        needed = calibration.search_threshold(rate, strangers.exposure(state.sizes))
        far = np.linalg.norm(probes.features - state.dcv.mean_, axis=1) > state.reach
        return np.where(far, np.inf, needed)
