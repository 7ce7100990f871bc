"""
A forking data loader
=====================

Extract features in forked workers, as PyTorch's DataLoader does with a Dataset.
"""

import multiprocessing

import numpy as np

from fastgabor import LocalGaborPatterns, generate_faces


class Faces:
    """Give this to `torch.utils.data.DataLoader(Faces(...), num_workers=2)` as it is."""

    def __init__(self, images):
        self.images = images
        self.extractor = LocalGaborPatterns(n_jobs=1)  # The workers are the parallelism.

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        return self.extractor.transform([self.images[index]])[0]


dataset = Faces(generate_faces(4, 4)[0])
in_parent = dataset.extractor.transform(dataset.images)  # Use before the fork is safe.
with multiprocessing.get_context("fork").Pool(2) as pool:
    in_workers = pool.map(dataset.__getitem__, range(len(dataset)))
assert np.array_equal(in_parent, in_workers)
