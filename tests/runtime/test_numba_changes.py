"""A release of Numba that breaks our hook into its cache costs only the cache."""

import os

import pytest

from helpers import run_python

# It fills a cache, and then changes Numba. `rewrite` replaces some text in the source of a class's
# methods, as a new release would.
PROGRAM = """
import inspect, sys, textwrap, types
import numba
from numba.core import caching
from numba.core.caching import Cache, CacheImpl, IndexDataCacheFile, NullCache
from numba.core.dispatcher import Dispatcher

def rewrite(cls, old, new):
    sources = {
        name: inspect.getsource(method)
        for name, method in vars(cls).items() if isinstance(method, types.FunctionType)
    }
    changed = {name: source for name, source in sources.items() if old in source}
    assert changed, f"Numba's {cls.__name__} no longer has {old}"
    for name, source in changed.items():
        made = {}
        exec(textwrap.dedent(source).replace(old, new), vars(sys.modules[cls.__module__]), made)
        delattr(cls, name)
        for new_name, method in made.items():
            setattr(cls, new_name, method)

folder, change = sys.argv[1:]
sys.path.insert(0, folder)
import sums
from fastgabor._runtime import jit, kernel_cache

def run(step):
    # Each call stands for a new process, after an edit to a constant in another file.
    sys.modules.pop("fastgabor._runtime.numba_cache", None)
    kernel_cache.source_digest = lambda without: f"digest of {step}"
    sums.STEP = step
    kernel = jit.kernel(sums.plus)
    print(kernel(1))
    return kernel

run(1)
assert run(1).stats.cache_hits
exec(change)
for step in 5, 5, 7, 1:
    run(step)
"""

CHANGES = {
    "module": "sys.modules['numba.core.caching'] = None",
    "cache class": "del caching.FunctionCache",
    "file class": "del caching.IndexDataCacheFile",
    "locators": "del CacheImpl._locator_classes",
    "order of locators": "CacheImpl._locator_classes.reverse()",
    "constructor": "rewrite(Cache, '(self, py_func)', '(self, py_func, flags)')",
    "order of arguments": "rewrite(IndexDataCacheFile, 'filename_base, source_stamp)',"
    " 'source_stamp, filename_base)')",
    "stamp": "rewrite(IndexDataCacheFile, 'self._source_stamp', 'self._stamp')",
    "meaning of the stamp": "rewrite(IndexDataCacheFile, '= source_stamp', '= None')",
    "files": "rewrite(Cache, '_cache_file', '_files')",
    "implementation": "rewrite(Cache, 'self._impl', 'self._how');"
    " Cache._how_class = caching.CompileResultCacheImpl",
    "key": "rewrite(Cache, '_index_key', '_key')",
    "reading": "rewrite(IndexDataCacheFile, 'def load(', 'def read(')",
    "attribute": "rewrite(Dispatcher, 'self._cache', 'self._store')",
    "loading": "[rewrite(one, 'load_overload', 'fetch') for one in (Dispatcher, Cache, NullCache)];"
    " NullCache.__abstractmethods__ = caching.FunctionCache.__abstractmethods__ = frozenset();"
    " del caching._Cache.load_overload",
    "arguments of loading": "rewrite(Dispatcher, 'sig, self.targetctx)', 'self.targetctx, sig)')",
    "arguments of saving": "rewrite(Dispatcher, 'overload(sig, cres)', 'overload(result=cres)')",
}


@pytest.mark.parametrize("change", CHANGES)
def test_kernels_are_right_and_never_stale_after_a_change_in_numba(change, tmp_path):
    (tmp_path / "sums.py").write_text("def plus(value):\n    return value + STEP\n")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    ended = run_python(PROGRAM, tmp_path, CHANGES[change], env=environment)
    assert ended.stdout.split() == ["2", "2", "6", "6", "8", "2"], ended.stderr


def test_without_the_cache_the_package_works_and_warm_says_why_it_cannot():
    code = """if True:
        import sys, numba
        del numba.core.caching.IndexDataCacheFile
        import fastgabor as fg
        from fastgabor.cli import app, warm
        warm._use_every_kernel = lambda: print(fg.lbp([[1, 2]], 4).tolist())
        sys.exit(app.run(["warm"]))"""
    ended = run_python(code)
    assert (ended.returncode, ended.stdout) == (1, "[[15, 11]]\n"), ended.stderr
    assert "this version of Numba" in ended.stderr
