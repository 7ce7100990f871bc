"""Generated faces for the demo, the tests and the benchmarks. They show no real person."""

import numpy as np
from scipy import ndimage

from .._runtime.arrays import Array
from .._runtime.checks import check_integer, check_pair
from ..faces.alignment import FACE_SIZE, MAX_SIDE


def generate_faces(
    n_people: int = 40, n_images: int = 10, size: tuple[int, int] = FACE_SIZE, *, seed: int = 0
) -> tuple[Array, Array]:
    """Draw face-like images whose identity survives changes of light, position and noise.

    They exercise the code, and say nothing about accuracy on photographs.

    Parameters
    ----------
    n_people : int
    n_images : int
        For each person.
    size : (height, width)
    seed : int
        With one seed, asking for more people or images keeps the earlier ones as they are.

    Returns
    -------
    images : uint8 array (n_people x n_images, height, width)
        Person after person.
    labels : array (n_people x n_images,)
        "person1", "person2" and so on.

    Examples
    --------
    >>> import fastgabor as fg
    >>> images, labels = fg.generate_faces(2, 2)
    >>> images.shape, labels.tolist()
    ((4, 88, 80), ['person1', 'person1', 'person2', 'person2'])
    """
    check_integer("n_people", n_people)
    check_integer("n_images", n_images)
    height, width = check_pair("size", size, MAX_SIDE)
    # Positions are in the pixels of an 88 x 80 face, from its centre.
    y, x = np.meshgrid(np.linspace(-44, 44, height), np.linspace(-40, 40, width), indexing="ij")
    images = np.empty((n_people, n_images, height, width), np.uint8)
    for person, pictures in enumerate(images):
        rng = np.random.default_rng([check_integer("seed", seed, 0), person])
        face = _draw_person(rng)
        for picture in pictures:
            picture[...] = _photograph(face, y, x, rng)
    labels = np.repeat([f"person{number + 1}" for number in range(n_people)], n_images)
    return images.reshape(-1, height, width), labels


_CANVAS = 112


def _draw_person(rng: np.random.Generator) -> Array:
    """How much light each point of one person's face reflects."""
    y, x = np.ogrid[:_CANVAS, :_CANVAS]
    y = y - _CANVAS / 2
    x = np.abs(x - _CANVAS / 2)

    def patch(down: float, out: float, tall: float, wide: float, slope: float = 0) -> Array:
        """A soft-edged oval of roughly these measures, on both sides of the face."""
        down = down + rng.normal(0, 1.5)
        out = out * rng.normal(1, 0.06)
        tall *= rng.uniform(0.8, 1.2)
        wide *= rng.uniform(0.8, 1.2)
        tilted = y - down - rng.normal(slope, 0.1) * (x - out)
        return np.exp(-(((tilted / tall) ** 2 + ((x - out) / wide) ** 2) ** 2))

    skin = 0.25 + 0.45 * patch(0, 0, 52, 40)
    skin *= 1 - 0.6 * patch(-19.5, 19.5, 3.5, 7)  # eyes
    skin *= 1 - 0.5 * patch(-29, 19, 2.2, 11)  # brows
    skin *= 1 + 0.2 * patch(-4, 0, 13, 3.5)  # nose
    skin *= 1 - 0.5 * patch(7, 5.5, 2, 3.5)  # nostrils
    skin *= 1 - 0.5 * patch(22, 0, 3, 15, -0.05)  # mouth
    for grain in 1.8, 4:
        marks = ndimage.gaussian_filter(rng.normal(size=skin.shape), grain)
        skin *= 1 + 0.045 * marks / marks.std()
    return skin


def _photograph(face: Array, y: Array, x: Array, rng: np.random.Generator) -> Array:
    angle = rng.normal(0, 0.02)
    zoom = rng.normal(1, 0.015)
    down, right = rng.normal(0, 1, 2)
    cos = zoom * np.cos(angle)
    sin = zoom * np.sin(angle)
    where = np.array([y * cos + x * sin + down, x * cos - y * sin + right]) + _CANVAS / 2
    light = rng.uniform(170, 270) * np.exp(rng.normal(0, 0.005) * x + rng.normal(0, 0.003) * y)
    seen = ndimage.map_coordinates(face, where, order=1, mode="nearest") * light
    return (seen + rng.normal(0, 3, y.shape)).round().clip(0, 255)
