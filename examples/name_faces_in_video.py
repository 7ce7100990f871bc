"""
Naming faces in video
=====================

Name the faces in a video file, or those in front of a camera::

    python name_faces_in_video.py door.fgm clip.mp4
    python name_faces_in_video.py door.fgm 0

Make the model with ``fastgabor train people -o door.fgm --detector yunet``.
"""

import sys

import cv2

import fastgabor as fg

model, source = fg.load(sys.argv[1]), sys.argv[2]
video = cv2.VideoCapture(int(source) if source.isdecimal() else source)
if not video.isOpened():
    sys.exit(f"cannot open {source}")

number, before = 0, None
while (frame := video.read()[1]) is not None:
    # OpenCV's frames are BGR. Leaving out faces under 60 pixels halves the search.
    faces = fg.find_faces(frame[..., ::-1], model.detector, min_size=60)
    names = [match.label for match in model.identify(faces)]
    if names != before:
        print(f"frame {number}:", *zip(names, (face.box for face in faces), strict=True))
    number, before = number + 1, names
video.release()
