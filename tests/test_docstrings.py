"""Every public name and method has a whole docstring, and its examples run."""

import doctest
import inspect
import pkgutil
from functools import cached_property

import pytest
from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate

import fastgabor

# numpydoc's checks of substance. Its others are about phrasing.
CHECKS = {
    *("GL06", "GL07", "GL08", "SS01"),  # A summary, and known sections in order.
    *("PR01", "PR02", "PR03", "PR04", "PR10"),  # The signature's parameters, with types.
    *("RT01", "YD01", "EX01"),  # Returns or Yields where needed, and Examples.
}

FROM_PAPERS = [
    "BlockFLD",
    "DCV",
    "GaborBank",
    "GaborBank.from_ibsi",
    "GaborDCVRecognizer",
    "GaborWaveletFeatures",
    "LocalBinaryPatterns",
    "LocalGaborPatterns",
    "LocalGaborRecognizer",
    "RBFNetwork",
    "gabor_energy",
    "histogram_intersection",
    "lbp",
    "local_binary_pattern",
    "lxp",
    "quantize_phase",
]


def find(name):
    return pkgutil.resolve_name(f"fastgabor:{name}")


def sections(name):
    return NumpyDocString(inspect.getdoc(find(name)))


def public_names():
    """With our own methods, each once however many classes inherit it."""
    names = {find(name): name for name in fastgabor.__all__}
    for owner in filter(inspect.isclass, list(names)):
        for name, method in inspect.getmembers(owner, inspect.isroutine):
            if isinstance(method, cached_property):  # An attribute, though it counts as a routine.
                continue
            ours = (getattr(method, "__module__", None) or "").startswith("fastgabor")
            private = name.startswith("_") or ":meta private:" in (inspect.getdoc(method) or "")
            if ours and not private:
                function = inspect.unwrap(getattr(method, "__func__", method))
                names.setdefault(function, f"{owner.__name__}.{name}")
    return sorted(names.values())


NAMES = public_names()


@pytest.mark.parametrize("name", NAMES)
def test_the_docstring_is_whole(name):
    checks = CHECKS
    if fields := getattr(find(name), "_fields", None):
        # Users read a result and never make one, so its fields are under Attributes.
        assert set(fields) <= {entry.name for entry in sections(name)["Attributes"]}
        checks = CHECKS - {"PR01"}
    errors = validate(f"fastgabor.{name}")["errors"]
    assert not [message for code, message in errors if code in checks]


@pytest.mark.parametrize("name", FROM_PAPERS)
def test_a_method_from_a_paper_cites_it(name):
    assert sections(name)["References"]


@pytest.mark.parametrize("name", NAMES)
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    docstring = inspect.getdoc(find(name)) or ""
    examples = doctest.DocTestParser().get_doctest(docstring, {}, name, None, 0)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    failed, attempted = runner.run(examples)
    assert attempted and not failed
