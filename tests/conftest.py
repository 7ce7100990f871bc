import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from fastgabor._runtime import native

settings.register_profile(
    "quick",
    max_examples=40,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data():
    """The folder of outside data (orl, scrapshots, formats), which the project does not ship."""
    folder = os.environ.get("FASTGABOR_DATA")
    if not folder:
        pytest.skip("FASTGABOR_DATA does not point to the outside data sets")
    return Path(folder)


@pytest.fixture(params=native.VARIANTS)
def variant(request, monkeypatch):
    """Each instruction set that this CPU can run, and no compiled core at all."""
    monkeypatch.setattr(native, "variant", native.VARIANTS[request.param])


@pytest.fixture(params=native.VARIANTS)
def engine(request, monkeypatch):
    """The `method` for each variant of the separable engine, and for the FFT engine."""
    monkeypatch.setattr(native, "variant", native.VARIANTS[request.param])
    return "separable" if native.variant else "fft"
