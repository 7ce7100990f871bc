"""
Grouping photographs
====================

Sort the faces in unlabelled photographs into people::

    python group_photographs.py holiday/*.jpg

Every face is compared with every other, which suits up to a few thousand.
"""

import sys

import numpy as np
from sklearn.cluster import AgglomerativeClustering

import fastgabor as fg

# Faces join a group while their mean score with it is above this. Strangers score about 0.66.
# Faces from one camera and backdrop need this much; for varied photographs, try 0.68.
ALIKE = 0.72

model, places, described = fg.LocalGaborRecognizer(), [], []
for path in sys.argv[1:]:
    for face in fg.find_faces(path, "yunet"):
        places.append(f"{path} at {face.box}")
        described.append(model.describe([face]))  # So that the photograph need not be kept.
if len(places) < 2:
    sys.exit("there are no two faces to compare")

scores = model.compare(described, described)
grouping = AgglomerativeClustering(
    None, metric="precomputed", linkage="average", distance_threshold=1 - ALIKE
)
groups = grouping.fit_predict(1 - np.maximum(scores, scores.T))
for group, place in sorted(zip(groups, places, strict=True)):
    print(f"person {group + 1}\t{place}")
