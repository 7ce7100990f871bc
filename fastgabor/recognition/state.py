"""Everything that a fitted recogniser holds."""

from dataclasses import dataclass, field
from typing import Protocol

from .._runtime.arrays import Array
from ..faces.alignment import FRAMINGS
from ..faces.face_batch import FaceBatch
from ..faces.preparation import Preparation
from ..matching.layout import Layout
from ..matching.probe import Probe
from ..matching.protocol import Matcher
from ..matching.references import References
from .calibration import Calibration
from .gallery import Gallery


class Descriptor(Protocol):
    """Validated settings, which turn prepared faces (n, H, W) into rows of features."""

    def rows(self, faces: Array, n_jobs: int | None) -> Array: ...


@dataclass(frozen=True, kw_only=True)
class State:
    """It is replaced whole and never changed, so that searches in other threads need no lock."""

    preparation: Preparation
    descriptor: Descriptor
    gallery: Gallery
    matcher: Matcher
    #: The layout of the standard templates, by which strangers are told. None for a format 1
    #: model that has none.
    standard: Layout | None
    #: Whether that is the matcher's layout too, so that one probe serves it and the decision rule.
    is_standard: bool = False
    #: What `calibrate` found, for `identify` and for `verify`.
    searches: Calibration = field(default_factory=Calibration)
    pairs: Calibration = field(default_factory=Calibration)

    @property
    def usual_score(self) -> float:
        """What an enrolled person usually scores for another. An RBF network is taught 0."""
        return 0.0

    def probes(self, faces: FaceBatch) -> list[Probe]:
        """Faces as the matcher takes them."""
        return self._probes(faces, self.descriptor)

    def standard_probes(self, faces: FaceBatch) -> list[Probe]:
        """Faces as the decision rule takes them."""
        assert self.standard is not None
        if faces.standard is not None:
            faces = faces.standard
        return self._probes(faces, self.standard.coder)

    def _probes(self, faces: FaceBatch, descriptor: Descriptor) -> list[Probe]:
        features = [None] * len(faces) if faces.features is None else faces.features
        may_turn = turnable(faces, self.gallery.standard_references)
        parts = zip(faces.pixels, features, may_turn, strict=True)
        return [Probe(pixels, descriptor.rows, row, turns) for pixels, row, turns in parts]


def turnable(faces: FaceBatch, references: References) -> list[bool]:
    """Whether each face is worth turning. One that was aligned by its eyes is level already."""
    return [name not in FRAMINGS and not references.large for name in faces.framings.tolist()]
