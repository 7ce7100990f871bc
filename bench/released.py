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


def descriptor(images, **options):
    """Each of these jobs sets itself up, and returns the function that is timed."""
    import fastgabor as fg

    extractor = fg.LocalGaborPatterns(**options, n_jobs=1)
    return lambda: extractor.histograms(images)


def aligned(frame, **options):
    import fastgabor as fg

    return lambda: [fg.align_face(one.image, one.eyes) for one in fg.find_faces(frame, **options)]


def named(frame, **options):
    """Among 20 people."""
    import fastgabor as fg

    images, labels = fg.generate_faces(19, 3)
    faces = [
        *fg.find_faces(frame, **options),
        *(fg.Face(one, ((24, 34), (55, 34))) for one in images),
    ]
    model = fg.LocalGaborRecognizer(n_jobs=1).fit(faces, ["Eileen", *labels])
    return lambda: [match.label for match in model.identify(fg.find_faces(frame, **options))]


@contextmanager
def running(job, images, **options):
    """Yield what a job gives in the release, and a function that times one more call."""
    path = folder()
    environment = os.environ | {
        "OMP_NUM_THREADS": "1",
        "OPENCV_FOR_THREADS_NUM": "1",
        "PYTHONPATH": path,
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, __file__], env=environment, **pipes) as child:

        def ask(request=None):
            _send(request, child.stdin)
            return pickle.load(child.stdout)

        package, result = ask((job, images, options))
        assert package == os.path.join(path, "fastgabor"), f"the child imported {package}"
        yield result, ask


def _send(message, pipe):
    pickle.dump(message, pipe)
    pipe.flush()


def _serve(requests, answers):
    import fastgabor as fg

    job, images, options = pickle.load(requests)
    work = globals()[job](images, **options)
    _send((os.path.dirname(fg.__file__), work()), answers)
    while requests.peek(1):
        pickle.load(requests)
        start = time.perf_counter()
        work()
        _send(time.perf_counter() - start, answers)


if __name__ == "__main__":
    _serve(sys.stdin.buffer, sys.stdout.buffer)
