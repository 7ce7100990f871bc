"""Fast Gabor features and classical face recognition on the CPU."""

import lazy_loader

# Its hook must be in place before any thread starts on the imports that are put off below.
from ._runtime import forks as _forks  # noqa: F401
from ._runtime.version import __version__ as __version__

# The public names are listed in __init__.pyi. They load on first use, so that
# `fastgabor --help` pays for neither Numba nor scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
