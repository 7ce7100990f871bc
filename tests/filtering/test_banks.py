"""Users' own kernels, and banks as sequences of filters."""

import itertools
import json
import pickle

import cv2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import fastgabor as fg
from fastgabor import GaborBank, InputError, gabor_filter

from helpers import usable

BANK = GaborBank(2, 4)


@given(
    shapes=st.lists(st.tuples(st.integers(1, 14), st.integers(1, 14)), min_size=1, max_size=4),
    method=st.sampled_from(usable("auto", "direct", "fft")),
)
def test_kernels_act_as_in_their_own_tool(shapes, method):
    rng = np.random.default_rng(np.ravel(shapes))
    image, kernels = rng.normal(size=(30, 41)), [rng.normal(size=shape) for shape in shapes]
    tools = {"scipy": ndimage.convolve, "opencv": lambda image, k: cv2.filter2D(image, -1, k)}
    for like, tool in tools.items():
        bank = GaborBank.from_kernels(iter(kernels), like=like)
        found = gabor_filter(image, bank, output="real", method=method)
        np.testing.assert_allclose(found, [tool(image, one) for one in kernels], atol=2e-4)


def test_opencv_s_default_kernel_keeps_its_sign(rng):
    image, kernel = rng.normal(size=(40, 50)), cv2.getGaborKernel((21, 21), 4, 0.5, 10, 0.5)
    given = GaborBank.from_kernels([kernel], like="opencv")
    for bank in given, GaborBank.from_opencv(21, 4, 0.5, 10, 0.5):
        found = gabor_filter(image, bank, output="real")[0]
        np.testing.assert_allclose(found, cv2.filter2D(image, -1, kernel), atol=2e-4)


def test_opencv_s_parameters_may_all_be_lists():
    lists = [2, 3], [5, 8, 9], [0.5, 1], [0, 1.0], [0.1, 0.9]
    sigmas, wavelengths, gammas, psis, thetas = lists
    bank = GaborBank.from_opencv(9, sigmas, thetas, wavelengths, gammas, psis)
    for kernel, (s, w, g, p, t) in zip(bank.kernels, itertools.product(*lists), strict=True):
        theirs = cv2.getGaborKernel((9, 9), s, t, w, g, p)
        np.testing.assert_allclose(kernel.real, theirs[::-1, ::-1], atol=1e-12)


def test_a_bank_is_a_sequence_of_banks():
    assert BANK[-1].filters == BANK.filters[-1:]
    assert BANK[1::3].filters == BANK.filters[1::3]
    assert BANK[[5, 0]].filters == (BANK.filters[5], BANK.filters[0])
    assert BANK[BANK.orientations == 0].filters == BANK.filters[::4]
    assert sum(BANK) == sum([BANK[:3], BANK[3:]]) == BANK
    assert GaborBank.from_opencv(9, 2, [0, 1], 5, 1)[0].border == "reflect"
    with pytest.raises(IndexError):
        BANK[8]
    with pytest.raises(InputError, match="from 1 to"):
        BANK[3:3]
    with pytest.raises(TypeError):
        1 + BANK


def test_a_search_may_range_over_whole_banks(people):
    """scikit-learn and pandas put the banks in arrays, and must not take them apart."""
    banks = [GaborBank(1, 2), GaborBank(1, 2, spacing=2, sigma=3.0)]
    pipeline = make_pipeline(fg.GaborTexture(), fg.RBFNetwork())
    search = GridSearchCV(pipeline, {"gabortexture__bank": banks}, cv=2)
    search.fit(people[0][:3, :4].reshape(12, 88, 80), people[1][:3, :4].ravel())
    table = pd.DataFrame(search.cv_results_)
    assert list(table["param_gabortexture__bank"]) == banks
    assert table.to_string() and "GaborBank(1, 2)" in table.to_csv()


@pytest.mark.parametrize("orientations", [None, [0.5, 0]])
def test_orientations_are_kept(orientations):
    bank = GaborBank.from_kernels(BANK.kernels[:2], like="opencv", orientations=orientations)
    from_json = GaborBank.from_json(json.loads(json.dumps(bank.to_json(), allow_nan=False)))
    for copy in from_json, pickle.loads(pickle.dumps(bank)), bank[:]:
        assert copy == bank and hash(copy) == hash(bank)
        np.testing.assert_array_equal(copy.orientations, orientations or [np.nan] * 2)


def test_given_orientations_allow_rotation_invariance(rng):
    bank, images = GaborBank(1, 4), rng.normal(size=(2, 40, 40))
    given = GaborBank.from_kernels(bank.kernels, orientations=bank.orientations)
    ours, theirs = (
        fg.GaborTexture(one, rotation_invariant=True, stride=1) for one in (given, bank)
    )
    np.testing.assert_allclose(ours.transform(images), theirs.transform(images), rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"like": "matlab"}, "like must be one of"),
        ({"orientations": [0]}, "more kernels than"),
        ({"orientations": [0, 1, 2]}, "more orientations than"),
        ({"orientations": [0, np.nan]}, "an orientation must be"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        GaborBank.from_kernels(BANK.kernels[:2], **options)
