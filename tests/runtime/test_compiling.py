"""What a fresh process imports and compiles."""

import json
import os
import tempfile

import numba
import pytest

import fastgabor as fg
from fastgabor._runtime import jit

from helpers import COMPILATIONS, ROOT, needs_fft, run_python

HEAVY = {"numba", "llvmlite", "sklearn", "scipy", "joblib", "dask"}


def imported_by(statement):
    code = f"""if True:
        import sys
        import numpy as np
        import fastgabor as fg
        colour = np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8)
        image = colour[..., 0]
        {statement}
        print(*sys.modules, *(["FFTW"] if fg.gabor_filter and _has_planned() else []))"""
    planned = """if True:
        def _has_planned():
            from fastgabor.filtering.engines.transforms import _pyfftw
            return _pyfftw.cache_info().currsize
    """
    ended = run_python(planned + "\n" + code)
    assert ended.returncode == 0, ended.stderr
    return {name.partition(".")[0] for name in ended.stdout.split()}


@pytest.mark.parametrize(
    ("statement", "needs"),
    [
        ("fg.gabor_filter(image, fg.GaborBank.for_faces())", set()),
        ("fg.gabor_filter(image, fg.GaborBank(1, 2, window=5), method='direct')", set()),
        pytest.param(
            "fg.gabor_filter(image, fg.GaborBank(aspect=0.5), output='phase')",
            {"FFTW"},
            marks=needs_fft,
        ),
        ("fg.gabor_energy(image, fg.GaborBank.for_faces(), pool='max', smooth=3)", set()),
        ("fg.to_gray(colour)", {"PIL"}),
        ("fg.align_face(colour, ((100, 100), (180, 110)))", {"PIL"}),
    ],
)
def test_filtering_imports_only_what_it_needs(statement, needs):
    assert imported_by(statement) & (HEAVY | {"PIL", "FFTW", "pyfftw"}) == needs


@pytest.mark.parametrize("first", ["ours", "theirs"])
@needs_fft
def test_pyfftw_still_works_beside_our_use_of_its_module(first):
    uses = {
        "ours": "fg.gabor_filter(np.eye(40), method='fft')",
        "theirs": "import pyfftw; assert pyfftw.builders.fft(np.ones(8))()[0] == 8",
    }
    second = "theirs" if first == "ours" else "ours"
    code = f"import numpy as np, fastgabor as fg; {uses[first]}; {uses[second]}"
    ended = run_python(code + "; assert pyfftw.pyfftw.FFTW is pyfftw.FFTW")
    assert ended.returncode == 0, ended.stderr


def command(*arguments, **options):
    """Run a command in a new process. Return its modules, and each kernel's compiled versions."""
    code = f"""if True:
        import atexit, json, sys
        def report():
            jit = sys.modules.get("fastgabor._runtime.jit")
            counts = {{one.__name__: len(one.signatures) for one in (jit.KERNELS if jit else [])}}
            print(json.dumps([list(sys.modules), counts]))
        atexit.register(report)
        sys.argv[1:] = {list(map(str, arguments))!r}
        from fastgabor.__main__ import main
        main()"""
    ended = run_python(code, **options)
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout.splitlines()[-1])


@pytest.mark.parametrize(
    "model", sorted((ROOT / "tests" / "data").glob("*.fgm")), ids=lambda p: p.stem
)
def test_info_compiles_nothing(model):
    _, compiled = command("info", model)
    assert not any(compiled.values())


def test_identify_imports_no_more_than_it_uses(folder, tmp_path):
    paths = sorted(folder.glob("*/*.pgm"))
    fg.LocalGaborRecognizer().fit(paths, [path.parent.name for path in paths]).save(tmp_path / "m")
    command("identify", tmp_path / "m", paths[0])  # It may have to compile.
    modules, _ = command("identify", tmp_path / "m", paths[0])
    unused = {"scipy.stats.distributions", "sklearn.metrics", "numba.np.linalg", "PIL.ImageDraw"}
    assert not unused.intersection(modules)


def test_a_deferred_module_loads_when_it_is_used():
    code = """if True:
        from fastgabor.cli.startup import economise
        economise()
        import sklearn.base, scipy
        print(scipy.stats.norm.cdf(0))
        from scipy.stats.contingency import margins
        from sklearn.metrics import roc_auc_score
        print(roc_auc_score([0, 1], [0, 1]))"""
    assert run_python(code).stdout.split() == ["0.5", "1.0"]


def test_warm_compiles_every_version_of_every_kernel():
    """conftest.py checks that no test finds a further version."""
    _, compiled = command("warm")
    sources = "".join(path.read_text() for path in (ROOT / "fastgabor").rglob("*.py"))
    assert len(compiled) == sources.count("\n@kernel\n")
    assert compiled == {name: COMPILATIONS.get(name, 1) for name in compiled}


def test_warm_fails_if_nothing_can_be_saved(cli, monkeypatch):
    from fastgabor._runtime import kernel_cache, numba_cache
    from fastgabor.cli import warm

    def full(*_):
        raise OSError("no space left")

    monkeypatch.setattr(numba.config, "CACHE_DIR", "kernels")
    monkeypatch.setattr(kernel_cache, "unsaved", [])
    monkeypatch.setattr(numba_cache._CheckedFiles, "_open_for_write", full)
    monkeypatch.setattr(warm, "_use_every_kernel", lambda: jit.kernel(twice)(1))
    assert "no space left" in cli.error("warm")


def twice(value):
    return 2 * value


@pytest.mark.parametrize("has_other_folder", [True, False])
def test_a_cache_that_became_read_only_is_still_read(has_other_folder, tmp_path, monkeypatch):
    def refusing(dir):
        if str(dir).startswith(str(tmp_path)) or not has_other_folder:
            raise PermissionError(dir)
        return open(os.devnull, "wb")

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert jit.kernel(twice)(2) == 4
    monkeypatch.setattr(tempfile, "TemporaryFile", refusing)  # That is how Numba tries a folder.
    later = jit.kernel(twice)
    assert later(3) == 6 and later.stats.cache_hits
    assert not later.stats.cache_path.startswith(str(tmp_path))
