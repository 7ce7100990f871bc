"""Release 0.1.0, in a child process that stays warm and times itself."""

import os
import pickle
import subprocess
import sys
import time
from contextlib import contextmanager


def folder():
    """Where the release is installed. Skips the test if that is not given."""
    import pytest  # Not at the top, since the child runs this file too.

    if not os.environ.get("FASTGABOR_RELEASED"):
        pytest.skip("FASTGABOR_RELEASED does not name a folder with release 0.1.0 installed in it")
    return os.path.realpath(os.environ["FASTGABOR_RELEASED"])


@contextmanager
def descriptor(images, **options):
    """Yield the release's histograms, and a function that returns the seconds of one more call."""
    path = folder()
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": path}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, __file__], env=environment, **pipes) as child:

        def ask(request=None):
            _send(request, child.stdin)
            return pickle.load(child.stdout)

        package, counts = ask((images, options))
        assert package == os.path.join(path, "fastgabor"), f"the child imported {package}"
        yield counts, ask


def _send(message, pipe):
    pickle.dump(message, pipe)
    pipe.flush()


def _serve(requests, answers):
    import fastgabor as fg

    images, options = pickle.load(requests)
    extractor = fg.LocalGaborPatterns(**options, n_jobs=1)
    _send((os.path.dirname(fg.__file__), extractor.histograms(images)), answers)
    while requests.peek(1):
        pickle.load(requests)
        start = time.perf_counter()
        extractor.histograms(images)
        _send(time.perf_counter() - start, answers)


if __name__ == "__main__":
    _serve(sys.stdin.buffer, sys.stdout.buffer)
