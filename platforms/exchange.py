"""Checks that models move between platforms.

    python platforms/exchange.py FOLDER

It saves this platform's models in FOLDER, with their scores. Then it opens every platform's models
there, and checks that they give the same scores and names here.
"""

import sys
import sysconfig
from pathlib import Path

import numpy as np

import fastgabor as fg

# Engines round differently, which moves a few codes.
TOLERANCE = 2e-3


def save_models(folder: Path) -> None:
    images, labels = fg.generate_faces(24, 4)
    labels = np.char.replace(labels, "person", "Zoë 李 ")
    is_probe = np.arange(len(images)) % 4 == 0
    probes = images[is_probe]
    models = {
        "patterns": fg.LocalGaborRecognizer(),
        "bfld": fg.LocalGaborRecognizer(matcher="bfld"),
        "dcv": fg.GaborDCVRecognizer(),
    }
    platform = f"{sysconfig.get_platform()}-{sysconfig.get_python_version()}"
    for name, model in models.items():
        model.fit(images[~is_probe], labels[~is_probe])
        model.save(folder / f"{platform}-{name}.fgm")
        scores = model.decision_function(probes)
        names = model.predict(probes).tolist()
        np.savez(folder / f"{platform}-{name}.npz", probes=probes, scores=scores, names=names)


def check_model(path: Path) -> None:
    model = fg.load(path)
    with np.load(path.with_suffix(".npz")) as saved:
        probes = saved["probes"]
        difference = np.abs(model.decision_function(probes) - saved["scores"]).max()
        print(f"{path.name}: scores differ by up to {difference:.1e}")
        assert difference <= TOLERANCE
        assert model.predict(probes).tolist() == saved["names"].tolist()


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    save_models(folder)
    for path in sorted(folder.glob("*.fgm")):
        check_model(path)
