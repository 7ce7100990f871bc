"""Matching by discriminative common vectors and an RBF network (paper 2)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.base import clone

from .._runtime.arrays import Array, take
from .._runtime.checks import check_integer, check_number
from .._runtime.errors import InputError
from ..learning.dcv import DCV
from ..learning.rbf import RBFNetwork
from .probe import Probe
from .references import References


@dataclass(frozen=True)
class DcvMatcher:
    """Scores are the network's outputs: near 1 for a face's own person, and near 0 for others."""

    dcv: DCV
    network: RBFNetwork

    name = "dcv"

    @classmethod
    def fit(cls, features: Array, owners: Array, network: RBFNetwork, n_jobs: int | None) -> Self:
        """Learn the people, with a copy of `network`."""
        dcv = DCV(n_jobs=n_jobs).fit(features, owners)
        return cls(
            dcv, clone(network).set_params(n_jobs=n_jobs).fit(_projected(dcv, features), owners)
        )

    def for_pairs(self) -> Self:
        """It knows only the people that it learnt."""
        raise InputError("a dcv model cannot compare two faces")

    def encode(self, templates: Array, n_jobs: int | None) -> Array:
        """It needs no keys, as the network holds the people."""
        return templates[:, :0].copy()

    def score(
        self, probes: list[Probe], references: References, rows: Array, n_jobs: int | None
    ) -> Array:
        """Each row gets its person's output."""
        features = np.array([probe.features for probe in probes])
        return self.network.outputs(_projected(self.dcv, features))[:, references.owners[rows]]

    def likeliest(
        self, probes: list[Probe], references: References, n_jobs: int | None
    ) -> list[Array]:
        """The network answers for everyone at once."""
        return [np.arange(len(references))] * len(probes)

    def to_arrays(self) -> dict[str, Array]:
        """DCV's axes, and the network."""
        return {
            "mean": self.dcv.mean_,
            "components": self.dcv.components_,
            "centers": self.network.centers_,
            "weights": self.network.weights_,
            "width": np.array([self.network.width_]),
            "epochs": np.array([self.network.n_epochs_], np.int64),
        }

    @classmethod
    def from_arrays(
        cls, arrays: dict[str, Array], people: int, n_features: int, network: RBFNetwork
    ) -> Self:
        """Undo `to_arrays`, for a network with the settings of `network`."""
        dcv = DCV()
        network = clone(network)
        dcv.classes_ = network.classes_ = np.arange(people)
        dcv.mean_ = take(arrays, "mean", np.float32, n_features)
        dcv.components_ = take(arrays, "components", np.float32, None, n_features)
        dcv.n_features_in_ = n_features
        network.n_features_in_ = len(dcv.components_)
        network.centers_ = take(arrays, "centers", np.float64, people, len(dcv.components_))
        network.weights_ = take(arrays, "weights", np.float64, people, people)
        network.width_ = check_number(
            "width", take(arrays, "width", np.float64, 1)[0], 1e-100, 1e100
        )
        network.n_epochs_ = check_integer("epochs", take(arrays, "epochs", np.int64, 1)[0], 0)
        return cls(dcv, network)


def _projected(dcv: DCV, features: Array) -> Array:
    """`dcv.transform` as a plain array, whatever output the user has asked scikit-learn for."""
    return np.asarray(dcv.transform(features), order="C")
