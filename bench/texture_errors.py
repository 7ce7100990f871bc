"""How far `stride="auto"` is from exact: python bench/texture_errors.py FOLDER

It takes up to 1,000 of the folder's images. Errors are in per cent of each filter's exact mean.
"""

import sys

import numpy as np

import fastgabor as fg
from fastgabor.inputs.folders import find_images

BANKS = {
    "default": fg.GaborBank(),
    "4 x 6 octaves": fg.GaborBank(4, 6, spacing=2),
    "5 x 6 broad octaves": fg.GaborBank(5, 6, max_frequency=0.4, spacing=2, sigma=0.8 * np.pi),
    "window 33": fg.GaborBank.for_faces(),
    "aspect 0.5": fg.GaborBank(3, 4, aspect=0.5),
}

if __name__ == "__main__":
    paths = list(find_images(sys.argv[1:]))
    images = [fg.read_image(path) for path in paths[:: -(-len(paths) // 1000)]]
    print(f"{len(images)} images. Each image's largest error: the median, and the worst.")
    for name, bank in BANKS.items():
        for grid in (1, 1), (3, 3):
            exact, found = (
                fg.GaborTexture(bank, grid=grid, stride=stride)
                .transform(images)
                .reshape(len(images), -1, 2)
                for stride in (1, "auto")
            )
            rounding = 1e-7 * 255 * bank.norms.max()  # All there is in a blank cell.
            errors = (np.abs(found - exact) - rounding).clip(0) / exact[..., :1].clip(rounding)
            errors = 100 * errors.max(axis=(1, 2))
            print(f"{name:22}{grid}  {np.median(errors):.2f}  {errors.max():.2f}")
