"""Jobs that race the last release. Each side runs in a child process that stays warm."""

import os
import pickle
import subprocess
import sys
import time
from contextlib import contextmanager


def descriptor(images, **options):
    """Each of these jobs sets itself up, and returns the function that is timed."""
    import fastgabor as fg

    extractor = fg.LocalGaborPatterns(**options, n_jobs=1)
    return lambda: extractor.histograms(images)


def aligned(frame):
    import fastgabor as fg

    def find():
        return fg.find_faces(frame, "yunet", n_jobs=1)

    return lambda: [fg.align_face(one.image, one.eyes) for one in find()]


def named(frame):
    """Among 20 people."""
    import fastgabor as fg

    def find():
        return fg.find_faces(frame, "yunet", n_jobs=1)

    images, labels = fg.generate_faces(19, 3)
    faces = [*find(), *(fg.Face(one, ((24, 34), (55, 34))) for one in images)]
    model = fg.LocalGaborRecognizer(n_jobs=1).fit(faces, ["Eileen", *labels])
    return lambda: [match.label for match in model.identify(find())]


def enrolled(images):
    """One person at a time, from (people, 4, H, W), with an identify after each."""
    import fastgabor as fg

    def job():
        model, found = fg.LocalGaborRecognizer(n_jobs=1), []
        for person, faces in enumerate(images):
            found.append(model.enroll(faces[:3], person).identify(faces[3:])[0].candidates[0][0])
        return found

    return job


def filtered(image):
    import fastgabor as fg

    bank = fg.GaborBank()
    return lambda: fg.gabor_filter(image, bank, output="magnitude", n_jobs=1)


@contextmanager
def running(python, job, images, **options):
    """Yield what a job gives under that Python, and a function that times one more call."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([python, __file__], env=environment, **pipes) as child:

        def ask(request=None):
            _send(request, child.stdin)
            return pickle.load(child.stdout)

        yield ask((job, images, options)), ask


def _send(message, pipe):
    pickle.dump(message, pipe)
    pipe.flush()


def _serve(requests, answers):
    job, images, options = pickle.load(requests)
    work = globals()[job](images, **options)
    _send(work(), answers)
    while requests.peek(1):
        pickle.load(requests)
        start = time.perf_counter()
        work()
        _send(time.perf_counter() - start, answers)


if __name__ == "__main__":
    _serve(sys.stdin.buffer, sys.stdout.buffer)
