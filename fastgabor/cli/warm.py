"""The warm command."""

from .._runtime.errors import FastGaborError
from . import terminal


def warm() -> None:
    """Compile every Numba kernel now, as when building a container."""
    from .._runtime import kernel_cache

    _use_every_kernel()
    folders = ", ".join(sorted(kernel_cache.folders_used))
    if kernel_cache.unsaved:
        raise FastGaborError(
            f"the Numba kernels could not be saved ({kernel_cache.unsaved[0]}):"
            " set NUMBA_CACHE_DIR to a folder that can be written"
        )
    if not folders:
        raise FastGaborError("this version of Numba cannot keep our kernels: install an older one")
    terminal.result(f"every Numba kernel is compiled, and kept in {folders}")


def _use_every_kernel() -> None:
    """tests/runtime/test_compiling.py checks that this leaves nothing to compile."""
    import numpy as np

    import fastgabor as fg

    from ..patterns.square import COMPARED_AS

    faces, people = fg.generate_faces(3, 2)
    image = faces[0]
    label_image = np.arange(image.size).reshape(image.shape) // 1000

    for neighbors in 4, 8:
        fg.LocalGaborPatterns(neighbors=neighbors).transform([image])
    fg.GaborWaveletFeatures().transform([image])
    fg.GaborTexture().transform([image])
    for extractor in fg.GaborTexture(), fg.LocalBinaryPatterns():
        extractor.regions(image, label_image)
        extractor.windows(image, 32, 16)

    for dtype in np.float32, np.float64:
        pixels = image.astype(dtype)
        for completed in False, True:
            fg.LocalBinaryPatterns(completed=completed).transform([pixels])
        for method in "default", "var":
            fg.local_binary_pattern(pixels, 8, 1, method)
        fg.histogram_intersection(pixels, pixels)
    for compared_as in COMPARED_AS:
        fg.lbp(image.astype(compared_as))

    for matcher in "intersection", "bfld":
        fg.LocalGaborRecognizer(matcher=matcher).fit(faces, people).identify([image])
