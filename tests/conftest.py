import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from fastgabor import generate_faces
from fastgabor._runtime import native

from helpers import COMPILATIONS, Cli, kernels, save, usable

settings.register_profile(
    "quick",
    max_examples=40,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def no_kernel_is_compiled_again():
    """So every test, with its own types, sizes and options, checks that."""
    yield
    for name, kernel in kernels().items():
        if len(kernel.signatures) > COMPILATIONS.get(name, 1):
            COMPILATIONS[name] = len(kernel.signatures)  # Blame only the first test to do it.
            pytest.fail(f"{name} was compiled again: {kernel.signatures}")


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
    """Each instruction set that this CPU can run."""
    monkeypatch.setattr(native, "variant", native.VARIANTS[request.param])


@pytest.fixture(params=usable(*native.VARIANTS, "direct", "fft"))
def engine(request, monkeypatch):
    """The `method` for each variant of the separable engine, and for the other two engines."""
    if request.param not in native.VARIANTS:
        return request.param
    monkeypatch.setattr(native, "variant", native.VARIANTS[request.param])
    return "separable"


@pytest.fixture(scope="session")
def people():
    """Generated faces as (people, images, H, W), and their labels as (people, images)."""
    images, labels = generate_faces(30, 6)
    images.flags.writeable = False
    return images.reshape(30, 6, 88, 80), labels.reshape(30, 6)


@pytest.fixture(scope="session")
def folder(people, tmp_path_factory):
    """Twelve people with four images each. Tests must not change it."""
    root = tmp_path_factory.mktemp("faces")
    for person, image in np.ndindex(12, 4):
        save(root / f"person{person + 1}" / f"{image + 1}.pgm", people[0][person, image])
    return root


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Cli(capsys)
