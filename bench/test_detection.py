"""From a camera's frame to names, against the cascades of release 0.1.0."""

import numpy as np
import pytest
from PIL import Image
from skimage import data

import fastgabor as fg

import released

# YuNet's file comes from FASTGABOR_MODELS, or else is downloaded.
FRAME = np.asarray(Image.fromarray(data.astronaut()[:384]).resize((640, 480)))


@pytest.mark.quick
@pytest.mark.parametrize(("job", "work"), [("aligned", "found and aligned"), ("named", "named")])
def test_frame(race, job, work):
    ours = getattr(released, job)(FRAME, detector="yunet", n_jobs=1)
    with released.running(job, FRAME, detector="opencv") as (theirs, their_seconds):
        assert len(ours()) == len(theirs) == 1
        work = f"A face {work} in a 640 x 480 frame, YuNet"
        race(
            work,
            "the cascades of release 0.1.0",
            their_seconds,
            ours,
            items=1,
            must=3,
            goal=8,
            rounds=8,
            self_timed=True,
        )


def test_group(deadline):
    group = Image.new("RGB", (4000, 3000), "grey")
    for place, side in enumerate([200, 250, 300, 400, 600, 1200]):
        group.paste(
            Image.fromarray(data.astronaut()).resize((side, side)), (500 * place, 300 * place)
        )
    group = np.asarray(group)
    assert len(fg.find_faces(group, "yunet")) == 6
    deadline(
        "Six faces in 12 megapixels, YuNet", lambda: fg.find_faces(group, "yunet", n_jobs=1), 2
    )
