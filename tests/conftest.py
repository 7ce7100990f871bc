import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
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
