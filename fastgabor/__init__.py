"""Fast Gabor features and classical face recognition on the CPU."""

import lazy_loader

__version__ = "0.5.0"

# The public names are listed in __init__.pyi. They load on first use, so that
# `fastgabor --help` pays for neither Numba nor scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
