"""How near each detector puts the eyes to the published ones: python bench/eyes.py DATA"""

import sys

import numpy as np

import fastgabor as fg
from fastgabor.faces.detection import DETECTORS, only_face

from photographs import KINDS, read_kinds


def error(given, detector):
    """That of the worse eye, as a share of the eyes' distance."""
    try:
        apart = only_face(given.image, detector).eyes - np.array(given.eyes)
    except fg.ImageError:
        return np.inf
    return np.hypot(*apart.T).max() / np.hypot(*np.subtract(*given.eyes))


if __name__ == "__main__":
    kinds = read_kinds(sys.argv[1], {name: KINDS[name] for name in ("IMM, aligned", "Scrapshots")})
    print("| Set | Detector | Within 0.05 | 0.10 | 0.25 | Refused |")
    for name, kind in kinds.items():
        for detector in DETECTORS:
            errors = np.array([error(face, detector) for face in kind.items])
            shares = [
                *(np.mean(errors < limit) for limit in (0.05, 0.1, 0.25)),
                np.isinf(errors).mean(),
            ]
            print("|", " | ".join([name, detector, *(f"{share:.1%}" for share in shares)]), "|")
