"""
Finding and aligning faces
==========================

`~fastgabor.find_faces` gives each face's box and eyes, and `~fastgabor.align_face` puts the eyes
on fixed points. This uses OpenCV's cascades, which need no download.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import ndimage
from skimage import data

import fastgabor as fg

# One portrait three times over: turned one way, dimmed, and turned the other way.
portrait = data.astronaut()[:260, 110:340]
left, right = (ndimage.rotate(portrait, a, reshape=False, mode="nearest") for a in (10, -10))
photograph = np.hstack([left, portrait // 2, right])

faces = sorted(fg.find_faces(photograph, "opencv", min_size=60), key=lambda face: face.box)
assert len(faces) == 3

figure, panels = plt.subplot_mosaic("PPP;012", figsize=(7, 5.4), layout="constrained")
panels["P"].imshow(photograph)
for number, face in enumerate(faces):
    x, y, width, height = face.box
    panels["P"].add_patch(plt.Rectangle((x, y), width, height, fill=False, color="lime"))
    panels["P"].plot(*np.transpose(face.eyes), "+", color="lime")
    aligned = fg.align_face(photograph, face.eyes)
    panels[str(number)].imshow(aligned, cmap="gray", vmin=0, vmax=255)
for axes in panels.values():
    axes.set_axis_off()
plt.show()
